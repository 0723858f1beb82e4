// isendrecv [FACTOR]: 3 ranks, Open MPI 5. FACTOR makes trace_rays that much faster.
//
// Planted: in each of 4 steps rank 2 spends 200 ms in trace_rays before it swaps with rank 1 by
// MPI_Isendrecv. Rank 1 waits for that, works 60 ms and is the root of a persistent broadcast,
// after which all work 40 ms. shade on ranks 0 and 1 (120 ms) is a decoy. A step takes 300 ms.
// With FACTOR 2 the decoy sets the pace, at 220 ms.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 4, TRACE_MS = 200, SHADE_MS = 120, BLEND_MS = 60, DRAW_MS = 40 };

static double speedup = 1;
static _Atomic int calls; // Counted after each sleep, so that no sleep is a tail call.

// Stands in for computation. Its time belongs to the caller.
__attribute__((always_inline)) static inline void work(double ms) {
    struct timespec left = {(long)ms / 1000, (long)(ms * 1e6) % 1000000000};
    while (nanosleep(&left, &left) != 0) {}
    calls++;
}

__attribute__((noinline)) void trace_rays(void) { work(TRACE_MS / speedup); }
__attribute__((noinline)) void shade(void) { work(SHADE_MS); }
__attribute__((noinline)) void blend(void) { work(BLEND_MS); }
__attribute__((noinline)) void draw(void) { work(DRAW_MS); }

int main(int argc, char **argv) {
    int rank, out = 0, in, frame = 0;
    MPI_Request swap, broadcast;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) speedup = atof(argv[1]);
    MPI_Bcast_init(&frame, 1, MPI_INT, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &broadcast);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        if (rank == 2) trace_rays();
        else shade();
        if (rank > 0) {
            MPI_Isendrecv(&out, 1, MPI_INT, 3 - rank, 0, &in, 1, MPI_INT, 3 - rank, 0, MPI_COMM_WORLD, &swap);
            MPI_Wait(&swap, MPI_STATUS_IGNORE);
        }
        if (rank == 1) blend();
        MPI_Start(&broadcast);
        MPI_Wait(&broadcast, MPI_STATUS_IGNORE);
        draw();
    }
    MPI_Request_free(&broadcast);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f\n", MPI_Wtime() - start);
    MPI_Finalize();
    return 0;
}
