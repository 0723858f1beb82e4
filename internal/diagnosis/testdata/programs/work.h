// The programs sleep instead of computing, so that their ranks need no cores of their own.
#include <mpi.h>
#include <time.h>

static int rank, size;

// Not instrumented, so its time belongs to the caller.
__attribute__((no_instrument_function)) static void work(int ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0) {}
}

__attribute__((no_instrument_function)) static void start(int *argc, char ***argv) {
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}
