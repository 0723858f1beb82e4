// rma-halo [FACTOR]: 4 ranks. FACTOR makes refine_patch that much faster.
//
// Planted: in each of 10 steps all ranks spend 40 ms in relax, and rank 2 another 120 ms in
// refine_patch. Each then exchanges with both its neighbours in one epoch. A step takes 160 ms,
// and 100 ms with FACTOR 2.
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

enum { STEPS = 10, RANKS = 4 };

__attribute__((noinline)) void refine_patch(void) { work(120 / speedup); }
__attribute__((noinline)) void relax(void) { work(40); }

static void time_step(MPI_Win window) {
    double edge = 1;
    int sides[] = {(rank + 1) % RANKS, (rank + RANKS - 1) % RANKS};
    MPI_Group world, neighbours;
    relax();
    if (rank == 2) refine_patch();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, sides, &neighbours);
    MPI_Win_post(neighbours, 0, window);
    MPI_Win_start(neighbours, 0, window);
    for (int side = 0; side < 2; side++) MPI_Put(&edge, 1, MPI_DOUBLE, sides[side], side, 1, MPI_DOUBLE, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&neighbours);
    MPI_Group_free(&world);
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
