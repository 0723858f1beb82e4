// What the system knows of a rank: how long its process lives outside MPI, and how its threads got their cores.
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t finalized_by;
static uint64_t finalized_at;

// Plain system calls, so that these are not taken for the program's I/O.
bool read_proc(pid_t thread, const char *name, char text[PROC_FILE]) {
    int saved_errno = errno;
    snprintf(text, PROC_FILE, "/proc/self/task/%d/%s", thread, name);
    long file = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : syscall(SYS_read, file, text, PROC_FILE - 1);
    if (file >= 0) syscall(SYS_close, file);
    text[length > 0 ? length : 0] = 0;
    errno = saved_errno;
    return length > 0;
}

// The kernel's time of birth includes the loading of libraries. It counts in ticks of 10 ms since boot.
void note_start_up(uint64_t entered) {
    enum { FIELDS_AFTER_NAME = 20 };
    char text[PROC_FILE];
    char *field = read_proc(getpid(), "stat", text) ? strrchr(text, ')') : NULL;
    for (int i = 0; i < FIELDS_AFTER_NAME && field; i++) field = strchr(field + 1, ' ');
    if (!field) return;
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK), born = strtoull(field, NULL, 10) * tick + tick / 2;
    uint64_t began = read_clock(CLOCK_BOOTTIME) - (now() - entered);
    if (born < began + tick) define(DEFINE_START_UP, (uint64_t[]){began > born ? began - born : 0}, 1, NULL);
}

void begin_shut_down(void) {
    finalized_by = getpid();
    finalized_at = now();
}

// The journal has ended by now, and the program may have closed its descriptor.
__attribute__((destructor)) static void note_shut_down(void) {
    if (finalized_by != getpid() || !journal_is_whole()) return;
    struct {
        struct block block;
        uint8_t records[16];
    } last = {.block.stream = STREAM_DEFINITIONS, .records = {DEFINE_SHUT_DOWN}};
    last.block.length = (uint32_t)(put_number(last.records + 1, now() - finalized_at) - last.records);
    int journal = open_journal(world_rank, O_WRONLY | O_APPEND);
    if (journal < 0) return;
    syscall(SYS_write, journal, &last, sizeof last.block + last.block.length);
    close(journal);
}

// A kernel that keeps no such figures has no schedstat, or one of zeros.
static bool read_usage(pid_t thread, struct usage *usage, char cpus[LONGEST_NAME]) {
    char text[PROC_FILE];
    uint64_t slices = 0;
    if (!read_proc(thread, "schedstat", text)) return false;
    sscanf(text, "%" SCNu64 " %" SCNu64 " %" SCNu64, &usage->ran, &usage->queued, &slices);
    if (!slices || !read_proc(thread, "status", text)) return false;
    const char *allowed = strstr(text, "\nCpus_allowed_list:"), *switches = strstr(text, "\nnonvoluntary_ctxt_switches:");
    *cpus = 0;
    if (allowed) sscanf(allowed, "%*s %1023s", cpus);
    if (switches) sscanf(switches, "%*s %" SCNu64, &usage->switches);
    return true;
}

void start_usage(struct thread *t) {
    char cpus[LONGEST_NAME];
    pid_t thread = (pid_t)syscall(SYS_gettid);
    t->used_before = (struct usage){0};
    // One whose creation was recorded has no past.
    if (longpole_thread.stream || read_usage(thread, &t->used_before, cpus)) STORE(t->tid, thread);
}

// Whichever of the thread and MPI_Finalize comes first notes it.
void note_usage(struct thread *t) {
    char cpus[LONGEST_NAME];
    struct usage used = {0}, *before = &t->used_before;
    pid_t thread = __atomic_exchange_n(&t->tid, 0, __ATOMIC_ACQ_REL);
    if (!thread || !LOAD(recording) || !read_usage(thread, &used, cpus)) return;
    define(DEFINE_USAGE, (uint64_t[]){t->number, used.ran - before->ran, used.queued - before->queued, used.switches - before->switches}, 4, cpus);
}

void note_all_usage(void) {
    for (struct thread *t = LOAD(newest_thread); t; t = t->older) note_usage(t);
}

// The writer calls it now and then, so that a rank which is killed for its memory has a figure too.
void note_peak_memory(void) {
    static uint64_t noted;
    char text[PROC_FILE];
    uint64_t kib = 0;
    const char *peak = read_proc(recorded_process, "status", text) ? strstr(text, "\nVmHWM:") : NULL;
    if (peak && sscanf(peak, "%*s %" SCNu64, &kib) == 1 && kib > noted) define(DEFINE_PEAK_MEMORY, (uint64_t[]){1024 * (noted = kib)}, 1, NULL);
}
