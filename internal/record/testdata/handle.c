// handle LIBRARY: two ranks open Open MPI themselves and look its calls up in that handle, as some
// language bindings do. Other lookups must give what they give without the recorder.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>

// What comes next after the program is the first preloaded library, and not what comes after that.
static void check_next(void) { assert(dlsym(RTLD_NEXT, "nanosleep") == dlsym(RTLD_DEFAULT, "nanosleep")); }

static void *find(void *library, const char *name) {
    void *found = dlsym(library, name);
    assert(found && !dlerror());
    return found;
}

int main(int argc, char **argv) {
    void *mpi = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), *maths = dlopen("libm.so.6", RTLD_NOW);
    assert(mpi && maths);
    check_next();
    assert(!dlsym(maths, "MPI_Init") && dlerror());
    assert(!dlsym(mpi, "MPI_Send_c") && dlerror());
    int (*init)(int *, char ***) = find(mpi, "MPI_Init"), (*finalize)(void) = find(mpi, "MPI_Finalize");
    int (*rank_in)(void *, int *) = find(mpi, "MPI_Comm_rank"), rank, data = 0;
    int (*send)(void *, int, void *, int, int, void *) = find(mpi, "PMPI_Send");
    void *world = find(mpi, "ompi_mpi_comm_world"), *type = find(mpi, "ompi_mpi_int");
    init(&argc, &argv);
    int (*receive)(void *, int, void *, int, int, void *, void *) = find(mpi, "MPI_Recv");
    rank_in(world, &rank);
    if (rank == 0) send(&data, 1, type, 1, 1, world), puts("1 messages");
    else receive(&data, 1, type, 0, 1, world, NULL);
    return finalize();
}
