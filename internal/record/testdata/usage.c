// Sleeps before and after MPI. In between, a second thread and the first compete for one CPU.
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

static void *spin(void *unused) {
    struct timespec from, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - from.tv_sec) * 1e9 + (now.tv_nsec - from.tv_nsec) < 100e6);
    return unused;
}

int main(int argc, char **argv) {
    int level;
    cpu_set_t one;
    pthread_t other;
    usleep(300000);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&other, NULL, spin, NULL);
    spin(NULL);
    pthread_join(other, NULL);
    MPI_Finalize();
    usleep(200000);
}
