// ocean FAULT: a time loop on a ring of 6 ranks, with one of these faults or "none".
//
//   coast    mix_layers takes three times as long on ranks 1 and 4.
//   shelf    the same on rank 2 alone, with non-blocking calls to both neighbours.
//   storm    track_storm runs on another rank in each step.
//   archive  rank 0 runs compress_fields while the others wait for its broadcast.
//   diary    the ranks run append_diary one after another, passing a token.
//   fence    a barrier parts two phases whose imbalances would cancel out.
//   floats   each of 400 floats moves to the next rank in a message of its own.
#include <string.h>

#include "work.h"

enum { STEPS = 12, FLOATS = 400 };

static const char *fault = "none";
#define PLANTED(name) (strcmp(fault, name) == 0)

static void advect(void) { work(PLANTED("floats") ? 2 : PLANTED("fence") && rank % 2 ? 90 : 30); }
static void mix_layers(void) {
    int slow = (PLANTED("coast") && rank % 3 == 1) || (PLANTED("shelf") && rank == 2) || (PLANTED("fence") && rank % 2 == 0);
    work(PLANTED("floats") ? 2 : slow ? 90 : 30);
}
static void track_storm(void) { work(80); }
static void compress_fields(void) { work(70); }
static void append_diary(void) { work(20); }

__attribute__((no_instrument_function)) static void shift(int doubles) {
    static double out[256], in[256];
    MPI_Sendrecv(out, doubles, MPI_DOUBLE, (rank + 1) % size, 0, in, doubles, MPI_DOUBLE, (rank + size - 1) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void swap_edges(void) { shift(256); }

static void swap_both_edges(void) {
    static double out[256], in[2][256];
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++) {
        int peer = (rank + (side ? 1 : size - 1)) % size;
        MPI_Isend(out, 256, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &requests[side]);
        MPI_Irecv(in[side], 256, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void move_floats(void) {
    for (int i = 0; i < FLOATS; i++) shift(2);
}

static void archive(void) {
    int done = 1;
    if (rank == 0) compress_fields();
    MPI_Bcast(&done, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void keep_diary(void) {
    int token = 0;
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    append_diary();
    if (rank < size - 1) MPI_Send(&token, 1, MPI_INT, rank + 1, 1, MPI_COMM_WORLD);
}

static void advance(int step) {
    double limit = 1;
    advect();
    if (PLANTED("fence")) MPI_Barrier(MPI_COMM_WORLD);
    mix_layers();
    if (PLANTED("storm") && rank == step * 5 % size) track_storm();
    if (PLANTED("floats")) move_floats();
    if (PLANTED("shelf")) swap_both_edges();
    else swap_edges();
    if (PLANTED("archive")) archive();
    if (PLANTED("diary")) keep_diary();
    MPI_Allreduce(MPI_IN_PLACE, &limit, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    if (argc > 1) fault = argv[1];
    for (int step = 0; step < STEPS; step++) advance(step);
    MPI_Finalize();
    return 0;
}
