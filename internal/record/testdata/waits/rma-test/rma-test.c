// Each rank exposes its window to the one before it in a ring, and polls for the end of that with MPI_Win_test and
// sched_yield. Rank 2 packs its halo during its access, so rank 3 polls for long, and only then unpacks.
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 10, SLOW_RANK = 2 };

static double factor = 1;

static inline __attribute__((always_inline)) void work(double ms) {
    struct timespec left = {0, (long)(ms * 1e6)};
    while (nanosleep(&left, &left) != 0) {}
}

__attribute__((noinline)) static void relax(void) { work(20); }
__attribute__((noinline)) static void pack_halo(void) { work(80 / factor); }
__attribute__((noinline)) static void unpack_halo(void) { work(30); }

int main(int argc, char **argv) {
    int rank, size, *halo;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) factor = atof(argv[1]);
    int before = (rank + size - 1) % size, after = (rank + 1) % size;
    MPI_Group all, origin, target;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &before, &origin);
    MPI_Group_incl(all, 1, &after, &target);
    MPI_Win window;
    MPI_Win_allocate(sizeof *halo, sizeof *halo, MPI_INFO_NULL, MPI_COMM_WORLD, &halo, &window);

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        relax();
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        if (rank == SLOW_RANK) pack_halo();
        MPI_Put(&step, 1, MPI_INT, after, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
        for (int done = 0; !done; sched_yield()) MPI_Win_test(window, &done);
        if (before == SLOW_RANK) unpack_halo();
        MPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("%.4f\n", MPI_Wtime() - start);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
