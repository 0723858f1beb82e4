// thread-queue [FACTOR]: 3 ranks. FACTOR makes decode_tile that much faster.
//
// Planted: rank 2's loader takes 120 ms for each of 10 items in decode_tile. The other loaders take 80 ms
// in fetch_tile, so their queues are full and their consumers never wait for them. With FACTOR 2 they do.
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

__attribute__((noinline)) void decode_tile(void) { work(120 / speedup); }
__attribute__((noinline)) void fetch_tile(void) { work(80); }
__attribute__((noinline)) void render(void) { work(20); }

static void reduce(void) {
    int one = 1;
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER, emptied = PTHREAD_COND_INITIALIZER;
static int items;

static void change(int by, int unless, pthread_cond_t *awaited, pthread_cond_t *told) {
    pthread_mutex_lock(&mutex);
    while (items == unless) pthread_cond_wait(awaited, &mutex);
    items += by;
    pthread_cond_signal(told);
    pthread_mutex_unlock(&mutex);
}

static void *load(void *unused) {
    for (int step = 0; step < 10; step++) {
        if (rank == 2) decode_tile();
        else fetch_tile();
        change(1, 2, &emptied, &filled);
    }
    return unused;
}

static void run(void) {
    pthread_t loader;
    pthread_create(&loader, NULL, load, NULL);
    for (int step = 0; step < 10; step++) {
        change(-1, 0, &filled, &emptied);
        render();
        reduce();
    }
    pthread_join(loader, NULL);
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
