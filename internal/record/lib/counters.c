// Each thread's cycles and instructions, where the machine has such counters and the kernel lends them.
#include "recorder.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// They are read at a thread's first record after each PERIOD, so at both ends of any call that is longer.
#define PERIOD (MILLISECOND / 2)

// The counters take at most this part of the descriptors that the program may have.
enum { DESCRIPTORS_PART = 8 };
static uint64_t descriptors;

static int open_counter(uint64_t what, int leader) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_HARDWARE, .size = sizeof attributes, .config = what, .exclude_kernel = 1, .exclude_hv = 1,
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

// The program may have closed a descriptor, and have a file of its own there now.
static bool is_ours(const struct counters *c, int which) {
    uint64_t id = 0;
    return c->ids[which] && ioctl(c->files[which], PERF_EVENT_IOC_ID, &id) == 0 && id == c->ids[which];
}

void start_counters(struct thread *t) {
    static const uint64_t events[] = {PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS};
    struct counters *c = &t->counters;
    struct rlimit limit;
    *c = (struct counters){0};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || LOAD(descriptors) >= limit.rlim_cur / DESCRIPTORS_PART) return;
    for (int i = 0; i < 2; i++) {
        if ((c->files[i] = open_counter(events[i], i ? c->files[0] : -1)) < 0) return stop_counters(t);
        ioctl(c->files[i], PERF_EVENT_IOC_ID, &c->ids[i]);
        __atomic_add_fetch(&descriptors, 1, __ATOMIC_RELAXED);
    }
    t->counters_due = 1;
}

void stop_counters(struct thread *t) {
    t->counters_due = 0;
    for (int i = 1; i >= 0; i--) {
        if (is_ours(&t->counters, i)) syscall(SYS_close, t->counters.files[i]), __atomic_sub_fetch(&descriptors, 1, __ATOMIC_RELAXED);
        t->counters.ids[i] = 0;
    }
}

void put_counters(struct thread *t) {
    struct counters *c = &t->counters;
    struct reading reading, *last = &c->last;
    int saved_errno = errno;
    bool read = is_ours(c, 0) && syscall(SYS_read, c->files[0], &reading, sizeof reading) == sizeof reading;
    errno = saved_errno;
    t->counters_due = read ? t->latest + PERIOD : 0;
    if (!read || reading.running == last->running) return;
    // Where counters are too few, the kernel lets them take turns.
    double scale = (double)(reading.enabled - last->enabled) / (double)(reading.running - last->running);
    PUT(t, RECORD_COUNTERS, (uint64_t)(scale * (double)(reading.cycles - last->cycles)), (uint64_t)(scale * (double)(reading.instructions - last->instructions)));
    *last = reading;
}
