// render FAULT: the last rank hands 80 tiles to the others, and probes for their answers.
//
//   none    tiles take 30 to 50 ms.
//   blend   the master runs blend_tile for 20 ms on each answer.
//   mirror  tile 70 takes 600 ms.
#include <string.h>

#include "work.h"

enum { TILES = 80, STOP = -1 };

static const char *fault = "none";

static void blend_tile(void) { work(strcmp(fault, "blend") == 0 ? 20 : 0); }
static void trace_rays(int tile) { work(strcmp(fault, "mirror") == 0 && tile == 70 ? 600 : 30 + tile * 13 % 21); }

static void direct(void) {
    int next = 0, tile;
    for (; next < size - 1; next++) MPI_Send(&next, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
    for (int done = 0; done < TILES; done++) {
        MPI_Status from;
        MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &from);
        MPI_Recv(&tile, 1, MPI_INT, from.MPI_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        blend_tile();
        tile = next < TILES ? next++ : STOP;
        MPI_Send(&tile, 1, MPI_INT, from.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
}

static void paint(void) {
    for (int tile;;) {
        MPI_Recv(&tile, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (tile == STOP) return;
        trace_rays(tile);
        MPI_Send(&tile, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    if (argc > 1) fault = argv[1];
    if (rank == size - 1) direct();
    else paint();
    MPI_Finalize();
    return 0;
}
