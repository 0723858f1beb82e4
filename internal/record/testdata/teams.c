// Each of OpenMP's constructs once, in teams of three. It prints sums that recording must not change.
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <time.h>

#define APART __attribute__((noinline))

static _Atomic int naps;

APART void nap(void) {
    nanosleep(&(struct timespec){0, 20000000}, NULL);
    naps++;
}

APART void spin(void) {
    struct timespec from, to;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    while ((to.tv_sec - from.tv_sec) * 1000 + (to.tv_nsec - from.tv_nsec) / 1000000 < 80);
}

APART long loops(void) {
    long sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
    for (int i = 0; i < 100; i++) sum += i;
#pragma omp parallel for schedule(guided)
    for (int i = 0; i < 100; i++) naps += 0;
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < 100; i++) naps += 0;
#pragma omp parallel for ordered schedule(static, 1)
    for (int i = 0; i < 9; i++) {
#pragma omp ordered
        sum = 2 * sum + i;
    }
#pragma omp parallel sections
    {
#pragma omp section
        sum++;
#pragma omp section
        naps += 0;
    }
#pragma omp parallel if (sum < 0)
    sum++;
    return sum;
}

APART long locks(void) {
    long sum = 0;
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
#pragma omp parallel
    {
#pragma omp barrier
#pragma omp critical(named)
        {
            nap();
            sum++;
        }
#pragma omp barrier
        omp_set_nest_lock(&lock);
        omp_set_nest_lock(&lock);
        nap();
        sum *= 2;
        omp_unset_nest_lock(&lock);
        omp_unset_nest_lock(&lock);
    }
    return sum;
}

APART int fibonacci(int n) {
    int a, b;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

APART long tasks(void) {
    long sum = 0;
#pragma omp parallel reduction(task, + : sum)
#pragma omp single
    {
#pragma omp taskloop in_reduction(+ : sum)
        for (int i = 0; i < 100; i++) sum += i;
#pragma omp task in_reduction(+ : sum)
        sum += fibonacci(12);
    }
    return sum;
}

APART long nested(void) {
    _Atomic long sum = 0;
    omp_set_max_active_levels(2);
    for (int round = 0; round < 3; round++) {
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
        sum += 10 * omp_get_ancestor_thread_num(1) + omp_get_thread_num();
    }
    return sum;
}

APART void sampled(void) {
#pragma omp parallel
    if (omp_get_thread_num() == 2) spin();
    naps += 0;
}

// The team is older than the recording.
APART long early(void) {
    _Atomic long threads = 0;
    omp_set_num_threads(3);
#pragma omp parallel
    threads++;
    return threads;
}

// A library for plugin.c has this in place of main.
long run(void) {
    omp_set_num_threads(3);
    sampled();
    return loops() + locks() + tasks() + nested();
}

int main(int argc, char **argv) {
    int provided;
    long threads = early();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    printf("%ld %ld\n", threads, run());
    return MPI_Finalize();
}
