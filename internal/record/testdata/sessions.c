// sessions [world]: two ranks talk through two sessions, and rank 1 is late. With an argument, they
// also call MPI_Init once the sessions have begun.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static MPI_Comm join(MPI_Session *session, const char *name) {
    MPI_Group all;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&all);
    return comm;
}

static void swap(MPI_Comm comm) {
    int rank, data = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Sendrecv_replace(&data, 1, MPI_INT, 1 - rank, 1, 1 - rank, 1, comm, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Session first, second;
    MPI_Comm a = join(&first, "a"), b = join(&second, "b"), copy;
    int rank, with_world = argc > 1;
    if (with_world) MPI_Init(&argc, &argv);
    MPI_Comm_dup(a, &copy);
    MPI_Comm_rank(a, &rank);
    if (rank == 1) usleep(200000);
    swap(with_world ? MPI_COMM_WORLD : a), swap(b), swap(copy);
    MPI_Comm_free(&a), MPI_Comm_free(&b), MPI_Comm_free(&copy);
    MPI_Session_finalize(&second);
    MPI_Session_finalize(&first);
    if (rank == 0) puts("6 messages");
    return with_world ? MPI_Finalize() : 0;
}
