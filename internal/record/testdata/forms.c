// Four ranks use every form of communication, and check what they get. A message's tag is
// its length in ints, so a trace can be checked without knowing the program.
#include <assert.h>
#include <mpi.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
#define NONE MPI_STATUS_IGNORE

static int rank, peer, sent, out[64], in[8][64];

#define TO(n) out, n, MPI_INT, peer, (sent++, n), WORLD
#define FROM(i, n) in[i], 64, MPI_INT, peer, n, WORLD
#define ANY(i) in[i], 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD

static void blocking(void) {
    MPI_Request r[4];
    MPI_Status s[4];
    for (int i = 0; i < 4; i++) MPI_Irecv(FROM(i, 1 + i), &r[i]);
    MPI_Barrier(WORLD);
    MPI_Send(TO(1));
    MPI_Bsend(TO(2));
    MPI_Ssend(TO(3));
    MPI_Rsend(TO(4));
    MPI_Waitall(4, r, s);
    assert(s[3].MPI_TAG == 4 && s[3].MPI_SOURCE == peer && in[3][0] == peer);
    sent += 2;
    MPI_Sendrecv(out, 5, MPI_INT, peer, 5, ANY(0), NONE);
    MPI_Sendrecv_replace(in[0], 6, MPI_INT, peer, 6, peer, 6, WORLD, NONE);
    assert(in[0][0] == rank);
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, s);
    assert(s[0].MPI_SOURCE == MPI_PROC_NULL);
}

static void completions(void) {
    for (int form = 0; form < 9; form++) {
        MPI_Request r[9];
        int done = 0, flag = 0, index, indices[9];
        for (int i = 0; i < 4; i++) MPI_Irecv(ANY(i), &r[i]);
        MPI_Barrier(WORLD);
        MPI_Isend(TO(7), &r[4]);
        MPI_Ibsend(TO(8), &r[5]);
        MPI_Issend(TO(9), &r[6]);
        MPI_Irsend(TO(10), &r[7]);
        MPI_Irecv(in[4], 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &r[8]);
        for (int left = 9; left > 0; left -= done) {
            switch (form) {
            case 0: MPI_Wait(&r[left - 1], NONE), done = 1; break;
            case 1: MPI_Waitall(9, r, MPI_STATUSES_IGNORE), done = 9; break;
            case 2: MPI_Waitany(9, r, &index, NONE), done = 1; break;
            case 3: MPI_Waitsome(9, r, &done, indices, MPI_STATUSES_IGNORE); break;
            case 4: MPI_Test(&r[left - 1], &done, NONE); break;
            case 5: MPI_Testall(9, r, &flag, MPI_STATUSES_IGNORE), done = 9 * flag; break;
            case 6: MPI_Testany(9, r, &index, &done, NONE); break;
            case 7: MPI_Testsome(9, r, &done, indices, MPI_STATUSES_IGNORE); break;
            default:
                MPI_Request_get_status(r[left - 1], &done, NONE);
                if (done) MPI_Wait(&r[left - 1], NONE);
            }
        }
    }
}

static void probes(void) {
    MPI_Status s;
    MPI_Message message;
    MPI_Request r;
    int found = 0;
    for (int n = 11; n < 15; n++) MPI_Bsend(TO(n));
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &s);
    MPI_Recv(FROM(0, s.MPI_TAG), NONE);
    while (!found) MPI_Iprobe(peer, 12, WORLD, &found, NONE);
    MPI_Recv(ANY(0), NONE);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, NONE);
    MPI_Mrecv(in[0], 64, MPI_INT, &message, &s);
    assert(s.MPI_TAG == 13);
    for (found = 0; !found;) MPI_Improbe(peer, 14, WORLD, &found, &message, NONE);
    MPI_Imrecv(in[0], 64, MPI_INT, &message, &r);
    MPI_Wait(&r, NONE);
}

static void persistent(void) {
    MPI_Request r[8];
    for (int i = 0; i < 4; i++) MPI_Recv_init(FROM(i, 15 + i), &r[i]);
    MPI_Send_init(TO(15), &r[4]);
    MPI_Bsend_init(TO(16), &r[5]);
    MPI_Ssend_init(TO(17), &r[6]);
    MPI_Rsend_init(TO(18), &r[7]);
    sent += 4;
    for (int round = 0; round < 2; round++) {
        MPI_Startall(4, r);
        MPI_Barrier(WORLD);
        for (int i = 4; i < 8; i++) MPI_Start(&r[i]);
        MPI_Waitall(8, r, MPI_STATUSES_IGNORE);
    }
    MPI_Waitall(8, r, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 8; i++) MPI_Request_free(&r[i]);
}

static void abandoned(void) {
    MPI_Request r;
    MPI_Irecv(FROM(0, 99), &r);
    MPI_Cancel(&r);
    MPI_Wait(&r, NONE);
    MPI_Isend(TO(19), &r);
    MPI_Request_free(&r);
    MPI_Recv(FROM(0, 19), NONE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert(MPI_Isend(out, 1, MPI_DATATYPE_NULL, peer, 1, WORLD, &r) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

#define BOTH(blocking, nonblocking, ...) \
    MPI_##blocking(__VA_ARGS__);         \
    MPI_##nonblocking(__VA_ARGS__, &r);  \
    MPI_Wait(&r, NONE)

static void collectives(void) {
    MPI_Request r;
    int ns[] = {2, 2, 2, 2}, at[] = {0, 2, 4, 6}, byte_at[] = {0, 8, 16, 24}, *root_ns = rank == 1 ? ns : NULL;
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT}, root_type = rank == 1 ? MPI_INT : MPI_DATATYPE_NULL;
    BOTH(Barrier, Ibarrier, WORLD);
    BOTH(Bcast, Ibcast, in, 2, MPI_INT, 1, WORLD);
    BOTH(Scatter, Iscatter, out, 2, root_type, in, 2, MPI_INT, 1, WORLD);
    BOTH(Scatterv, Iscatterv, out, root_ns, at, root_type, rank == 1 ? MPI_IN_PLACE : in, 2, MPI_INT, 1, WORLD);
    BOTH(Gather, Igather, rank == 1 ? MPI_IN_PLACE : out, 2, MPI_INT, in, 2, root_type, 1, WORLD);
    BOTH(Gatherv, Igatherv, out, 2, MPI_INT, in, root_ns, at, root_type, 1, WORLD);
    BOTH(Reduce, Ireduce, out, in, 2, MPI_INT, MPI_SUM, 1, WORLD);
    BOTH(Allgather, Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD);
    BOTH(Allgatherv, Iallgatherv, out, 2, MPI_INT, in, ns, at, MPI_INT, WORLD);
    BOTH(Alltoall, Ialltoall, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
    BOTH(Alltoallv, Ialltoallv, out, ns, at, MPI_INT, in, ns, at, MPI_INT, WORLD);
    BOTH(Alltoallw, Ialltoallw, out, ns, byte_at, types, in, ns, byte_at, types, WORLD);
    BOTH(Reduce_scatter, Ireduce_scatter, out, in, ns, MPI_INT, MPI_SUM, WORLD);
    BOTH(Reduce_scatter_block, Ireduce_scatter_block, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    BOTH(Scan, Iscan, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    BOTH(Exscan, Iexscan, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    BOTH(Allreduce, Iallreduce, out, in, 2, MPI_INT, MPI_SUM, WORLD);
    assert(in[0][0] == 6);
}

// Passes a message round a communicator, and frees it.
static void use(MPI_Comm comm) {
    int me, size, inter;
    if (comm == MPI_COMM_NULL) return;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    MPI_Comm_test_inter(comm, &inter);
    sent++;
    MPI_Sendrecv(out, 20, MPI_INT, inter ? me : (me + 1) % size, 20, in, 64, MPI_INT, MPI_ANY_SOURCE, 20, comm, NONE);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
}

static void communicators(void) {
    MPI_Comm comm, half, grid, inter;
    MPI_Group all, three;
    MPI_Request r;
    int next = (rank + 1) % 4, last = (rank + 3) % 4, one = 1;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 3, (int[]){3, 0, 1}, &three);
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &comm), use(comm);
    MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &comm), use(comm);
    MPI_Comm_idup(WORLD, &comm, &r), MPI_Wait(&r, NONE), use(comm);
    MPI_Comm_create(WORLD, three, &comm), use(comm);
    if (rank != 2) MPI_Comm_create_group(WORLD, three, 0, &comm), use(comm);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm), use(comm);
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){1, 0}, &comm), use(comm), use(grid);
    MPI_Graph_create(WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, 0, &comm), use(comm);
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &comm), use(comm);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &last, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm), use(comm);
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 3 - rank % 2, 77, &inter);
    MPI_Intercomm_merge(inter, rank % 2, &comm), use(comm), use(inter), use(half);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void since_mpi_4(void) {
    MPI_Request r;
#if MPI_VERSION >= 4
    MPI_Bsend_c(TO(21));
    MPI_Recv_c(FROM(0, 21), NONE);
#endif
    MPI_Allreduce_init(out, in, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &r);
    for (int round = 0; round < 2; round++) MPI_Start(&r), MPI_Wait(&r, NONE);
    MPI_Request_free(&r);
    sent++;
    MPI_Isendrecv(out, 22, MPI_INT, peer, 22, in, 22, MPI_INT, peer, 22, WORLD, &r);
    MPI_Wait(&r, NONE);
}
#endif

int main(int argc, char **argv) {
    static char buffer[1 << 16];
    int total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Buffer_attach(buffer, sizeof buffer);
    peer = rank ^ 1;
    for (int i = 0; i < 64; i++) out[i] = rank;
    blocking();
    completions();
    probes();
    persistent();
    abandoned();
    collectives();
    communicators();
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    since_mpi_4();
#endif
    MPI_Reduce(&sent, &total, 1, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0) printf("%d messages\n", total);
    MPI_Finalize();
    return 0;
}
