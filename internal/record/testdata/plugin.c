// Runs a library that alone brings an OpenMP runtime, as a module of Python does.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    long (*run)(void) = (long (*)(void))dlsym(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "run");
    printf("3 %ld\n", run());
    return MPI_Finalize();
}
