// A catalytic reactor in two dimensions. Fuel diffuses in from the walls and burns, which heats the gas:
//
//     dc/dt = D laplace(c) - k(y) c exp(-E / T)
//     dT/dt = D laplace(T) + Q k(y) c exp(-E / T)
//
// Each step diffuses explicitly and then reacts. The reaction is stiff in the bed of catalyst
// at the far end, and takes more substeps there. Each rank owns a band of rows.
//
//     reactor [even|weighted] [STEPS]
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 256, HEIGHT = 512 };
static const double DIFFUSION = 0.2, ACTIVATION = 4, HEAT = 0.5, LONGEST_SUBSTEP = 0.05;

struct cell {
    double fuel, temperature;
};
typedef struct cell row[WIDTH + 2];

static int rank, ranks;
// This rank owns the rows from first on. They are stored from index 1, between two rows of halo.
static int first, rows;

static double catalyst(int y) { return 0.09 + 0.4 / (1 + exp((0.7 * HEIGHT - y) / 8)); }
static int substeps(int y) { return (int)ceil(catalyst(y) / LONGEST_SUBSTEP); }

static int even_weight(int y) { return (void)y, 1; }
// Diffusing a row takes about half as long as one substep of its reaction.
static int work_weight(int y) { return 1 + 2 * substeps(y); }

// Gives each rank a band with an equal share of the weight.
static void partition(int (*weight)(int y)) {
    long total = 0, before = 0;
    for (int y = 0; y < HEIGHT; y++) total += weight(y);
    for (int y = 0; y < HEIGHT; before += weight(y++)) {
        if (before * ranks / total == rank && rows++ == 0) first = y;
    }
}

static void exchange_halos(row *field) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    int count = 2 * (WIDTH + 2);
    MPI_Request requests[4];
    MPI_Irecv(field[0], count, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(field[rows + 1], count, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(field[1], count, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(field[rows], count, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void diffuse(row *old, row *new) {
    for (int y = 1; y <= rows; y++) {
        for (int x = 1; x <= WIDTH; x++) {
            struct cell here = old[y][x], n = old[y - 1][x], s = old[y + 1][x], w = old[y][x - 1], e = old[y][x + 1];
            new[y][x].fuel = here.fuel + DIFFUSION * (n.fuel + s.fuel + w.fuel + e.fuel - 4 * here.fuel);
            new[y][x].temperature = here.temperature +
                DIFFUSION * (n.temperature + s.temperature + w.temperature + e.temperature - 4 * here.temperature);
        }
    }
}

static void react(row *field) {
    for (int y = 1; y <= rows; y++) {
        int count = substeps(first + y - 1);
        double rate = catalyst(first + y - 1) / count;
        for (int substep = 0; substep < count; substep++) {
            for (struct cell *cell = &field[y][1]; cell <= &field[y][WIDTH]; cell++) {
                double burnt = rate * cell->fuel * exp(-ACTIVATION / cell->temperature);
                cell->fuel -= burnt;
                cell->temperature += HEAT * burnt;
            }
        }
    }
}

static double hottest(row *field) {
    double own = 0, all;
    for (int y = 1; y <= rows; y++) {
        for (int x = 1; x <= WIDTH; x++) own = field[y][x].temperature > own ? field[y][x].temperature : own;
    }
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return all;
}

static double solve(int steps) {
    row *storage = malloc(2 * (size_t)(rows + 2) * sizeof(row)), *old = storage, *new = storage + rows + 2;
    double peak = 0;
    if (!storage) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int y = 0; y < 2 * (rows + 2); y++) {
        for (int x = 0; x < WIDTH + 2; x++) storage[y][x] = (struct cell){1, 1};
    }
    for (int step = 1; step <= steps; step++) {
        exchange_halos(old);
        diffuse(old, new);
        react(new);
        if (step % 10 == 0) peak = hottest(new);
        row *spare = old;
        old = new, new = spare;
    }
    free(storage);
    return peak;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    partition(argc > 1 && strcmp(argv[1], "weighted") == 0 ? work_weight : even_weight);
    if (rows == 0) {
        fprintf(stderr, "reactor: too many ranks for %d rows\n", HEIGHT);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    double start = MPI_Wtime(), peak = solve(argc > 2 ? atoi(argv[2]) : 1000);
    if (rank == 0) printf("peak temperature %.12f after %.4f s\n", peak, MPI_Wtime() - start);
    MPI_Finalize();
    return 0;
}
