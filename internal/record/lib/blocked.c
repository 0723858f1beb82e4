// Samples of threads that are blocked, in whatever call. A signal would cut the call short,
// so the writer asks the kernel where the thread stands, and reads its stack from outside.
#include "recorder.h"

#include <inttypes.h>
#include <stdio.h>

// A thread that ran for all but 1/RAN_THROUGH of the time is not looked at. A look stands for at most LONGEST_LOOK periods.
enum { RAN_THROUGH = 50, LONGEST_LOOK = 4, MOST_BYTES = 16 << 20 };

uint64_t watch_period(void) {
    const uint64_t shortest = 10 * MILLISECOND;
    return !settings.call_paths || !settings.sample_period ? 0 : settings.sample_period > shortest ? settings.sample_period : shortest;
}

// The file ends with the stack pointer and the address, unless the thread can run.
static bool find_blocked(pid_t thread, uint64_t *pointer, uint64_t *address) {
    char text[PROC_FILE], *last = read_proc(thread, "syscall", text) ? strrchr(text, ' ') : NULL;
    if (!last) return false;
    *last = 0;
    char *before = strrchr(text, ' ');
    return before && sscanf(before, "%" SCNx64, pointer) == 1 && sscanf(last + 1, "%" SCNx64, address) == 1;
}

static uint64_t cpu_time(const struct thread *t) {
    struct timespec time = {0};
    clock_gettime(t->cpu_clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static void look_at(struct thread *t, uint64_t time, uint64_t passed) {
    static uint64_t numbers[16 + 2 * MAX_WORDS + MAX_PYTHON_DEPTH];
    struct watch *w = &t->watch;
    uint64_t cpu = cpu_time(t), ran = cpu - w->cpu, pointer, address, frames[MAX_PYTHON_DEPTH];
    size_t n = 0;
    w->cpu = cpu;
    numbers[n++] = t->number, numbers[n++] = time, numbers[n++] = passed;
    if (ran == 0 && w->has_stack) {
        numbers[n++] = 0;
        define(DEFINE_BLOCKED, numbers, n, NULL);
        return;
    }
    w->has_stack = false;
    if (ran > passed - passed / RAN_THROUGH || !find_blocked(LOAD(t->tid), &pointer, &address)) return;
    int depth = python_frames(LOAD(t->python), true, frames);
    // If it has run since, the stack may be a mix of two.
    if (!list_words(t, pointer, MOST_BYTES, &w->words) || cpu_time(t) != cpu) {
        w->words.count = 0;
        return;
    }
    numbers[n++] = address + 1, numbers[n++] = t->stack_end, numbers[n++] = pointer;
    numbers[n++] = (uint64_t)w->words.shared, numbers[n++] = (uint64_t)(w->words.count - w->words.shared);
    for (int i = 2 * w->words.shared; i < 2 * w->words.count; i++) numbers[n++] = w->words.pairs[i];
    for (numbers[n++] = (uint64_t)depth; depth > 0;) numbers[n++] = frames[--depth];
    define_python_code();
    define(DEFINE_BLOCKED, numbers, n, NULL);
    w->has_stack = true;
}

void watch_threads(void) {
    static uint64_t last;
    uint64_t time = now(), passed = time - last < LONGEST_LOOK * watch_period() ? time - last : LONGEST_LOOK * watch_period();
    bool first = !last;
    last = time;
    for (struct thread *t = LOAD(newest_thread); t && !first && !LOAD(paused); t = t->older) {
        if (LOAD(t->sampled) && t->stack_end && !t->busy && !LOAD(t->stands) && !LOAD(t->functions_kept)) look_at(t, time, passed);
        else t->watch.has_stack = false;
    }
}
