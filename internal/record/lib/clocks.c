// Measures each node's clock against rank 0's, at the start and at the end.
//
// A rank that is not being recorded must never get a message from here, nor be waited for
// for ever. So rank 0 addresses only ranks whose journals it has seen, and they give up on it.
#include "recorder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "table.h"

enum { TAG = 32749, ROUND_TRIPS = 16 };
#define PATIENCE_FOR_JOURNALS (5 * SECOND)
#define PATIENCE_FOR_RANK_0 (20 * SECOND)

// The first rank on each clock. Rank 0 also knows their clocks.
static MPI_Comm leaders = MPI_COMM_NULL;
static uint64_t *clocks;

static uint64_t hash_file(uint64_t hash, const char *path) {
    FILE *file = fopen(path, "re");
    for (int c; file && (c = getc(file)) != EOF;) hash = mix(hash, (uint64_t)c);
    if (file) fclose(file);
    return hash;
}

uint64_t clock_id(void) {
    uint64_t id = hash_file(hash_file(0, "/proc/sys/kernel/random/boot_id"), "/proc/self/timens_offsets");
    return id ? id : mix(now(), (uint64_t)world_rank);
}

static void pause_briefly(void) { nanosleep(&(struct timespec){0, MILLISECOND / 2}, NULL); }

static bool read_header(int rank, struct header *header, uint64_t deadline) {
    for (;; pause_briefly()) {
        int file = open_journal(rank, O_RDONLY);
        bool whole = file >= 0 && read(file, header, sizeof *header) == sizeof *header;
        if (file >= 0) close(file);
        if (whole || now() > deadline) return whole;
        // Opening the directory makes NFS forget that a file was missing.
        DIR *directory = opendir(settings.journal);
        if (directory) closedir(directory);
    }
}

static void join_leaders(const int *ranks, int count) {
    MPI_Group world, group;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_incl(world, count, ranks, &group);
    REAL(Comm_create_group)(MPI_COMM_WORLD, group, TAG, &leaders);
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
}

// Sends each recorded rank the list of leaders if it is one, and an empty list if not.
static void appoint_leaders(void) {
    size_t size = (size_t)world_size;
    struct entry *entries = calloc(size, sizeof *entries);
    int *ranks = calloc(size, sizeof *ranks), count = 0;
    struct table seen = {0};
    uint64_t deadline = now() + PATIENCE_FOR_JOURNALS;
    clocks = calloc(size, sizeof *clocks);
    for (int rank = 0; rank < world_size && entries && ranks && clocks; rank++) {
        struct header header;
        if (!read_header(rank, &header, deadline)) continue;
        if (!table_find(&seen, header.clock_id)) {
            table_add(&seen, &entries[count], header.clock_id);
            clocks[count] = header.clock_id;
            ranks[count++] = rank;
        } else {
            REAL(Send)(NULL, 0, MPI_INT, rank, TAG, MPI_COMM_WORLD);
        }
    }
    for (int i = 1; i < count; i++) REAL(Send)(ranks, count, MPI_INT, ranks[i], TAG, MPI_COMM_WORLD);
    if (count > 1) join_leaders(ranks, count);
    free(seen.buckets);
    free(entries);
    free(ranks);
}

static void await_appointment(void) {
    MPI_Status status;
    int found = 0, count = 0;
    for (uint64_t deadline = now() + PATIENCE_FOR_RANK_0; !found; pause_briefly()) {
        REAL(Iprobe)(0, TAG, MPI_COMM_WORLD, &found, &status);
        if (found || now() < deadline) continue;
        // If rank 0 is recording it is only slow, and its message will come.
        struct header header;
        if (!read_header(0, &header, 0) || now() > deadline + 5 * PATIENCE_FOR_RANK_0) return;
    }
    PMPI_Get_count(&status, MPI_INT, &count);
    int ranks[count + 1];
    REAL(Recv)(ranks, count, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (count > 0) join_leaders(ranks, count);
}

// The quickest round trip bounds the error best.
static void measure(int leader) {
    uint64_t quickest = UINT64_MAX, at = 0, offset = 0;
    for (int i = 0; i < ROUND_TRIPS; i++) {
        uint64_t sent = now(), remote;
        REAL(Send)(NULL, 0, MPI_BYTE, leader, 0, leaders);
        REAL(Recv)(&remote, 1, MPI_UINT64_T, leader, 0, leaders, MPI_STATUS_IGNORE);
        uint64_t trip = now() - sent;
        if (trip < quickest) quickest = trip, at = remote, offset = sent + trip / 2 - remote;
    }
    define(DEFINE_CLOCK, (uint64_t[]){clocks[leader], at, offset}, 3, NULL);
}

static void answer(void) {
    for (int i = 0; i < ROUND_TRIPS; i++) {
        REAL(Recv)(NULL, 0, MPI_BYTE, 0, 0, leaders, MPI_STATUS_IGNORE);
        uint64_t time = now();
        REAL(Send)(&time, 1, MPI_UINT64_T, 0, 0, leaders);
    }
}

static void measure_all(void) {
    int count = 0;
    if (leaders == MPI_COMM_NULL) return;
    PMPI_Comm_size(leaders, &count);
    if (world_rank > 0) answer();
    for (int leader = 1; world_rank == 0 && leader < count; leader++) measure(leader);
}

void measure_clocks_at_start(void) {
    if (world_rank == 0) appoint_leaders();
    else await_appointment();
    measure_all();
}

// A rank takes part even if its recording has stopped, as the others cannot know.
void measure_clocks_at_end(void) {
    measure_all();
    if (leaders != MPI_COMM_NULL) REAL(Comm_free)(&leaders);
}
