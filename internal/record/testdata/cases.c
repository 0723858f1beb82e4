// Two ranks do what the argument names.
#include <assert.h>
#include <errno.h>
#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "longpole.h"

#define WORLD MPI_COMM_WORLD
#define KEEP __attribute__((noinline))

static int rank, in[4], out[4];
static volatile double sink;

static void swap(int times) {
    for (int i = 0; i < times; i++) MPI_Sendrecv(out, 1, MPI_INT, 1 - rank, 1, in, 1, MPI_INT, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
}

static void talk_to_self(int times) {
    for (int i = 0; i < times; i++) MPI_Sendrecv(out, 1, MPI_INT, rank, 1, in, 1, MPI_INT, rank, 1, WORLD, MPI_STATUS_IGNORE);
}

static void deadlock(void) {
    MPI_Request request;
    swap(3);
    if (rank == 0) MPI_Ssend(out, 1, MPI_INT, 1, 7, WORLD);
    MPI_Irecv(in, 1, MPI_INT, 0, 8, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

#define COMPUTE(turns) \
    for (int i = 0; i < (turns); i++) sink = sink * 0.5 + 1

KEEP static void long_kernel(void) { COMPUTE(150000); }
KEEP static void short_kernel(void) { COMPUTE(50000); }
KEEP static void tiny(void) { sink = 0; }

// Each step is far shorter than the time between two samples.
static void steps(void) {
    for (int step = 0; step < 1000; step++) {
        tiny();
        long_kernel();
        short_kernel();
        MPI_Barrier(MPI_COMM_SELF);
    }
}

KEEP static void meet(void) { MPI_Barrier(MPI_COMM_SELF), sink = 0; }
KEEP static void by_left(void) { meet(), sink = 1; }
KEEP static void by_right(void) { meet(), sink = 2; }
KEEP static void descend(int depth) { depth ? descend(depth - 1) : meet(), sink = 3; }

// The calls have the same return address and the same stack pointer, but not the same callers.
static void twins(void) {
    for (int i = 0; i < 5; i++) by_left(), by_right(), by_right();
    for (int depth = 0; depth < 200; depth++) descend(depth);
}

static void pauses(void) {
    longpole_begin("outer");
    swap(2);
    MPI_Pcontrol(0);
    longpole_begin("unseen");
    swap(50);
    longpole_end("unseen");
    longpole_end("outer");
    MPI_Pcontrol(1);
    swap(3);
    MPI_Pcontrol(2);
    MPI_Pcontrol(0);
    swap(50);
}

static void polls(void) {
    for (int i = 0, found; i < 200000; i++) MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

// Nothing that blocks may be cut short, and a child must be left alone.
static void undisturbed(void) {
    sigset_t none;
    int status;
    sigemptyset(&none);
    for (int i = 0; i < 40; i++) {
        COMPUTE(500000);
        assert(usleep(1000) == 0 && poll(NULL, 0, 1) == 0);
        assert(sigtimedwait(&none, NULL, &(struct timespec){0, 2000000}) == -1 && errno == EAGAIN);
    }
    if (fork() == 0) usleep(1), exit(5);
    assert(wait(&status) > 0 && WEXITSTATUS(status) == 5);
}

static void poll_for_ever(void) {
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 8, WORLD, &request);
    for (int done = 0; !done; usleep(1000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void fill_disk(void) {
    swap(3);
    MPI_Pcontrol(2);
    if (rank == 1) setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000});
    talk_to_self(300000);
    swap(3);
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
static int die(MPI_Comm comm, int key, void *value, void *state) { return raise(SIGKILL); }

static void die_in_finalize(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, die, &key, NULL);
    if (rank == 1) MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

int main(int argc, char **argv) {
    longpole_probe("too early", 0, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("deadlock")) deadlock();
    if (IS("poll-for-ever")) poll_for_ever();
    if (IS("steps")) steps();
    if (IS("twins")) twins();
    if (IS("pauses")) pauses();
    if (IS("polls")) polls();
    if (IS("undisturbed")) undisturbed();
    if (IS("fill-disk")) fill_disk();
    if (IS("die-in-finalize")) die_in_finalize();
    if (IS("chatter")) talk_to_self(200000);
    int dies = IS("abort") || IS("crash") || IS("die-in-finalize");
    if (IS("swap") || dies) swap(3);
    // Open MPI 4.1's mpirun may hang or crash if one rank dies while another is in MPI_Finalize.
    if (dies && rank == 0) MPI_Barrier(WORLD);
    if (IS("abort") && rank == 1) MPI_Abort(WORLD, 9);
    if (IS("crash") && rank == 1) *(volatile int *)NULL = 0;
    MPI_Finalize();
    if (rank == 0) puts("finished");
    return argc > 2 ? atoi(argv[2]) : 0;
}
