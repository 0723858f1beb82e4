// rma-readers [FACTOR]: 5 ranks. FACTOR makes rebuild_index that much faster.
//
// Planted: in each of 10 steps rank 1 holds the exclusive lock on rank 0 for the 100 ms of
// rebuild_index. After 20 ms ranks 2 and 3 ask for a shared lock, and then work 60 ms.
// write_log on rank 4 (105 ms) is a decoy. A step takes 160 ms, and 110 ms with FACTOR 2.
#include <mpi.h>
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

enum { STEPS = 10 };

__attribute__((noinline)) void rebuild_index(void) { work(100 / speedup); }
__attribute__((noinline)) void parse_query(void) { work(20); }
__attribute__((noinline)) void answer_query(void) { work(60); }
__attribute__((noinline)) void write_log(void) { work(105); }

static void time_step(MPI_Win window) {
    double entry;
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&entry, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
        MPI_Win_flush(0, window);
        rebuild_index();
        MPI_Win_unlock(0, window);
    } else if (rank == 2 || rank == 3) {
        parse_query();
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Get(&entry, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
        MPI_Win_unlock(0, window);
        answer_query();
    } else if (rank == 4) {
        write_log();
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    static double exposed[8];
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) speedup = atof(argv[1]);
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) time_step(window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f\n", MPI_Wtime() - start);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
