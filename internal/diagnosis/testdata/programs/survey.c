// survey FAULT: in each round, rank 0 collects an image from each of 4 other ranks.
//
//   blocked  large sends block until rank 0 has run calibrate, and only then do the senders run slew.
//   order    rank 0 asks for the images in rank order, and they are ready in the opposite one.
#include <string.h>

#include "work.h"

enum { ROUNDS = 10, LARGE = 1 << 17, SMALL = 128 };

static char image[LARGE];

static void calibrate(void) { work(60); }
static void slew(void) { work(60); }
static void expose(void) { work(25 * (size - rank)); }
static void stack_image(void) { work(25); }

static void collect(int blocked) {
    if (blocked) calibrate();
    for (int from = 1; from < size; from++) {
        MPI_Recv(image, LARGE, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!blocked) stack_image();
    }
}

static void observe(int blocked) {
    if (!blocked) expose();
    MPI_Send(image, blocked ? LARGE : SMALL, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    if (blocked) slew();
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    int blocked = argc > 1 && strcmp(argv[1], "blocked") == 0, go_on = 1;
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) collect(blocked);
        else observe(blocked);
        MPI_Allreduce(MPI_IN_PLACE, &go_on, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
