// Two threads compute in steps of about 500 us, each with a parallel region or a barrier, and take a lock for about every 50 us of work.
// With an argument they are POSIX threads.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

enum { STEPS = 1000, PIECES = 10, ROUNDS = 30000 };

static double total;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

__attribute__((noinline)) static double piece(double x) {
    for (int i = 0; i < ROUNDS; i++) x = 0.999 * x + 1;
    return x;
}

static void *steps(void *unused) {
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < PIECES; i++) {
            double x = piece(i);
            pthread_mutex_lock(&mutex);
            total += x;
            pthread_mutex_unlock(&mutex);
        }
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    double start = MPI_Wtime();
    if (argc > 1) {
        pthread_t other;
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_create(&other, NULL, steps, NULL);
        steps(NULL);
        pthread_join(other, NULL);
    }
    for (int step = 0; step < STEPS && argc == 1; step++) {
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < 2 * PIECES; i++) {
            double x = piece(i);
#pragma omp critical
            total += x;
        }
    }
    printf("%g after %.4f s\n", total, MPI_Wtime() - start);
    return MPI_Finalize();
}
