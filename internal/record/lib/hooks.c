// What the program reports besides MPI calls: instrumented functions, sleeps, and the calls of longpole.h.
#include "recorder.h"

#include <errno.h>

static bool keeps(struct thread *t, void *function) {
    if (!settings.excluded) return true;
    __typeof__(*t->verdicts) *verdict = &t->verdicts[mix(0, (uintptr_t)function) % VERDICTS];
    if (verdict->function != function) {
        int saved_errno = errno;
        verdict->function = function;
        verdict->kept = keeps_function(function);
        errno = saved_errno;
    }
    return verdict->kept;
}

// Records how the thread's instrumented functions have changed. Without a site, the time is the caller's to set.
void update_functions(struct thread *t, struct site site) {
    struct functions *functions = t->functions;
    if (!settings.call_paths) return;
    while (t->functions_seen > functions->unchanged) {
        if (!t->kept[--t->functions_seen]) continue;
        if (site.frame) stamp(t);
        put_mark(t, RECORD_FUNCTION_END);
        t->functions_kept--;
    }
    while (t->functions_seen < functions->depth && t->functions_seen < MAX_DEPTH) {
        void *function = functions->entered[t->functions_seen];
        if (!(t->kept[t->functions_seen++] = keeps(t, function))) continue;
        uint64_t stack = t->functions_seen == functions->depth ? stack_of(t, site) : 0;
        if (site.frame) stamp(t);
        PUT(t, RECORD_FUNCTION, (uintptr_t)function, stack);
        t->functions_kept++;
    }
    functions->unchanged = functions->depth;
}

// The threads of libraries are not recorded, so self is tested first.
static void functions_changed(struct site site) {
    struct thread *t = self ? acquire() : NULL;
    if (!t) return;
    if (!t->muted) update_functions(t, site);
    relinquish(t);
}

// The thread is not left busy, since a signal's handler may jump out of a sleep. One after a poll may be waiting, so it is always noted.
static int blocks(struct site site) {
    if (longpole_thread.hidden) return 0;
    // A thread that is older than the recording has not been heard of yet.
    struct thread *t = !self && longpole_thread.id && LOAD(recording) ? adopt_thread() : self;
    if (!t || ((!t->sampled || t->functions_kept) && !t->missed) || !(t = enter(NO_CALL, site))) return 0;
    relinquish(t);
    return 1;
}

static void resumes(void) {
    struct thread *t = acquire();
    if (t) leave(t, returned(t, 0));
}

// A yield at once after a poll that found nothing is part of that poll. One that comes later is a sleep.
static int yields(int (*real)(void), struct site site) {
    struct poll poll = {0};
    if (!self || !self->missed || longpole_thread.hidden || !begin_poll(&poll)) return real();
    if (follows_at_once(&poll)) return leave_poll(&poll, false, real());
    STORE(poll.thread->poll_left, poll.last_left);
    relinquish(poll.thread);
    int noted = blocks(site), result = real();
    if (noted) resumes();
    return result;
}

static void begin(const char *name, struct site site) {
    struct thread *t = acquire();
    if (!t) return;
    uint64_t stack = stack_of(t, site);
    stamp(t);
    PUT_NAMED(t, RECORD_REGION, name, stack);
    t->muted_regions += t->muted;
    relinquish(t);
}

// A region that was begun before a pause must end even in one.
static void end(const char *name) {
    struct thread *t = acquire();
    if (!t) return;
    if (t->muted && t->muted_regions > 0) {
        t->muted_regions--;
    } else {
        t->muted = false;
        stamp(t);
        put_record(t, RECORD_REGION_END, NULL, 0, name);
    }
    relinquish(t);
}

static void probe(const char *name, double value, int64_t step, struct site site) {
    struct thread *t = acquire();
    if (!t) return;
    uint64_t bits, stack = stack_of(t, site);
    memcpy(&bits, &value, sizeof bits);
    stamp(t);
    PUT_NAMED(t, RECORD_PROBE, name, stack, bits, (uint64_t)step);
    relinquish(t);
}

const struct hooks hooks = {functions_changed, blocks, resumes, yields, begin, end, probe};
