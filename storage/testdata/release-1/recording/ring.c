// Records a little of each kind that a journal holds, on two ranks.
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#include "longpole.h"

static void *helper(void *unused) {
    longpole_begin("helper");
    longpole_end("helper");
    return unused;
}

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Comm copy;
    MPI_Request request;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    pthread_create(&thread, NULL, helper, NULL);
    pthread_join(thread, NULL);
    for (int step = 0; step < 3; step++) {
        double out = step + 0.5, in, sum;
        longpole_begin("step");
        MPI_Irecv(&in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 7, copy, &request);
        longpole_begin("work");
        if (rank == 1) usleep(20000);
        for (double end = MPI_Wtime() + 0.01; MPI_Wtime() < end;) continue;
        longpole_end("work");
        MPI_Send(&out, 1, MPI_DOUBLE, 1 - rank, 7, copy);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(&in, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        longpole_probe("sum", sum, step);
        longpole_end("step");
    }
    return MPI_Finalize();
}
