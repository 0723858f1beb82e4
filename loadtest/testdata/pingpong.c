// Two ranks pass eight bytes back and forth from a few functions down, and print how long that took.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank;
static volatile int returns;

__attribute__((noinline)) static void round_trip(void) {
    double ball = 0;
    if (rank == 0) MPI_Send(&ball, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&ball, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&ball, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

__attribute__((noinline)) static void rally(int depth, int trips) {
    if (depth > 0) rally(depth - 1, trips);
    for (int i = 0; depth == 0 && i < trips; i++) round_trip();
    returns++;
}

int main(int argc, char **argv) {
    enum { DEPTH = 8, WARM_UP = 1000 };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    rally(DEPTH, WARM_UP);
    double start = MPI_Wtime();
    rally(DEPTH, atoi(argv[1]));
    if (rank == 0) printf("done after %.6f s\n", MPI_Wtime() - start);
    MPI_Finalize();
    return 0;
}
