// thread-mutex [FACTOR]: 3 ranks. FACTOR makes insert_keys that much faster.
//
// Planted: in each of 6 steps rank 1 starts 3 threads that work 20 ms side by side, and then spend 50 ms
// each in insert_keys under a mutex. scan_keys (80 ms on the other ranks' threads) is a decoy.
// A step takes 170 ms, and 95 ms with FACTOR 2.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int rank;
static double speedup = 1;
static _Atomic int calls; // Counted after each sleep, so that no sleep is a tail call.

// Stands in for computation. Its time belongs to the caller.
__attribute__((always_inline, no_instrument_function)) static inline void work(double ms) {
    struct timespec left = {(long)ms / 1000, (long)(ms * 1e6) % 1000000000};
    while (nanosleep(&left, &left) != 0) {}
    calls++;
}

__attribute__((noinline)) void hash_keys(void) { work(20); }
__attribute__((noinline)) void insert_keys(void) { work(50 / speedup); }
__attribute__((noinline)) void scan_keys(void) { work(80); }

static void reduce(void) {
    int one = 1;
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void *worker(void *unused) {
    static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
    if (rank != 1) {
        scan_keys();
        return unused;
    }
    hash_keys();
    pthread_mutex_lock(&table);
    insert_keys();
    pthread_mutex_unlock(&table);
    return unused;
}

static void run(void) {
    for (int step = 0; step < 6; step++) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, worker, NULL);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        reduce();
    }
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) speedup = atof(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f\n", MPI_Wtime() - start);
    return MPI_Finalize();
}
