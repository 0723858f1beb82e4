// regroup [FACTOR]: 4 ranks. FACTOR makes sort_keys that much faster.
//
// Planted: in each of 6 steps rank 3 spends 120 ms in sort_keys. Rank 2, its parent in the tree, waits for it
// in MPI_Reduce and works 40 ms. Rank 0 gets that through a persistent exchange on a graph of pairs and
// works 30 ms, while the rest wait in MPI_Intercomm_create. write_log on rank 1 (50 ms) is a decoy.
// A step takes 190 ms, and 130 ms with FACTOR 2.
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

__attribute__((noinline)) void sort_keys(void) { work(120 / speedup); }
__attribute__((noinline)) void pick_splitters(void) { work(40); }
__attribute__((noinline)) void plan_groups(void) { work(30); }
__attribute__((noinline)) void write_log(void) { work(50); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) speedup = atof(argv[1]);
    int from = (rank + 2) % 4, to = from, keys = 1, sum, out = 0, in, one = 1, zero = 0;
    MPI_Comm pairs, half, bridge;
    MPI_Request exchange;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &from, &one, 1, &to, &one, MPI_INFO_NULL, 0, &pairs);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
    MPI_Neighbor_alltoallv_init(&out, &one, &zero, MPI_INT, &in, &one, &zero, MPI_INT, pairs, MPI_INFO_NULL, &exchange);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int step = 0; step < 6; step++) {
        if (rank == 1) write_log();
        if (rank == 3) sort_keys();
        MPI_Reduce(&keys, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        if (rank == 2) pick_splitters();
        MPI_Start(&exchange);
        MPI_Wait(&exchange, MPI_STATUS_IGNORE);
        if (rank == 0) plan_groups();
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank < 2 ? 2 : 0, 0, &bridge);
        MPI_Comm_free(&bridge);
    }
    if (rank == 0) printf("%.3f\n", MPI_Wtime() - start);
    MPI_Request_free(&exchange);
    MPI_Finalize();
    return 0;
}
