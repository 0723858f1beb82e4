// 2 ranks, 3 time steps of 2 iterations. In iteration i, from 0 on, rank 0 sends 100 (i + 1) bytes
// inside solve. Rank 1 passes the probe "received" at least 5 ms after rank 0 has passed "sent".
#include <mpi.h>
#include <unistd.h>

#include "longpole.h"

static void iterate(int rank, int i) {
    static char data[1000];
    longpole_probe("iteration", 0, i);
    longpole_begin("solve");
    if (rank == 0) {
        longpole_probe("sent", 0, i);
        usleep(5000);
        MPI_Send(data, 100 * (i + 1), MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        longpole_probe("received", 0, i);
    }
    longpole_end("solve");
    MPI_Sendrecv_replace(data, 8, MPI_CHAR, 1 - rank, 1, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    longpole_probe("residual", 1.0 / (1 << i), i);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 3; step++) {
        longpole_begin("time_step");
        iterate(rank, 2 * step);
        iterate(rank, 2 * step + 1);
        longpole_end("time_step");
    }
    MPI_Finalize();
    return 0;
}
