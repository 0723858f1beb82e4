// file-halves [FACTOR]: 4 ranks. FACTOR makes encode_tiles that much faster.
//
// Planted: in each of 5 steps rank 2 spends 160 ms in encode_tiles, and rank 3 waits for it in a write to their
// file. Rank 3 then works 80 ms, and rank 2 waits in a read. Ranks 0 and 1 do the same at 70 ms a step, with another file.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double speedup = 1;
static _Atomic int calls; // Counted after each sleep, so that no sleep is a tail call.

__attribute__((always_inline)) static inline void work(double ms) {
    struct timespec left = {0, (long)(ms * 1e6)};
    while (nanosleep(&left, &left) != 0) {}
    calls++;
}

__attribute__((noinline)) void encode_tiles(void) { work(160 / speedup); }
__attribute__((noinline)) void check_tiles(void) { work(80); }
__attribute__((noinline)) void trace_rays(void) { work(70); }

int main(int argc, char **argv) {
    static char block[256];
    int rank;
    MPI_Comm half;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) speedup = atof(argv[1]);
    double start = MPI_Wtime();
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(half, rank < 2 ? "rays.tmp" : "tiles.tmp", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    for (int step = 0; step < 5; step++) {
        if (rank < 2) trace_rays();
        if (rank == 2) encode_tiles();
        MPI_File_write_at_all(file, rank % 2 * sizeof block, block, sizeof block, MPI_BYTE, MPI_STATUS_IGNORE);
        if (rank == 3) check_tiles();
        MPI_File_read_at_all(file, 0, block, sizeof block, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f\n", MPI_Wtime() - start);
    MPI_Finalize();
}
