// The records of teams and of POSIX threads.
#include "recorder.h"

#include <errno.h>

// RECORD_TIME only makes the thread known. What ends a wait is recorded even in a pause.
static bool note(enum record type, enum construct construct, struct site site, uint64_t object, uint64_t number) {
    // A signal's handler may post a semaphore, but cannot afford to adopt its thread.
    if (self ? type == RECORD_TIME : (construct == CONSTRUCT_sem_post || construct == CONSTRUCT_futex_wake)) return false;
    int saved_errno = errno;
    struct thread *t = acquire();
    errno = saved_errno;
    if (!t) return false;
    t->muted = type == RECORD_TIME || (t->muted && type != RECORD_UNBLOCK && type != RECORD_TASK_END);
    uint64_t stack = stack_of(t, site);
    stamp(t);
    PUT(t, type, stack, construct, object, number);
    bool noted = !t->muted;
    relinquish(t);
    return noted;
}

// A team of one is not recorded, and the size is not known yet. So the fork is held back.
static void fork_team(struct team *team) {
    struct thread *t = acquire();
    if (!t) return;
    if (!t->muted) {
        hold(t);
        team->leader = t->number;
        team->serial = ++t->regions;
        team->forked = t->latest = now();
    }
    t->busy = false;
}

static bool begin_team(struct team *team, unsigned index, unsigned size, struct site site) {
    if (!self && LOAD(recording)) adopt_member(team->leader, index);
    struct thread *t = acquire();
    if (!t) return false;
    t->muted = size == 1;
    if (index == 0 && !t->muted) {
        uint64_t stack = stack_of(t, site);
        end_poll(t);
        put_time(t, team->forked);
        PUT(t, RECORD_FORK, stack);
    }
    stamp(t);
    PUT(t, RECORD_TEAM, team->leader, team->serial, size, (uintptr_t)team->code);
    if (index > 0) STORE(t->team, team);
    relinquish(t);
    return size > 1;
}

// The members stay in the runtime, so the end of their last barrier is left for them as that of a poll is.
static void join_team(struct team *team) {
    struct thread *t = acquire();
    if (!t) return;
    t->muted = false;
    stamp(t);
    for (struct thread *member = LOAD(newest_thread); member; member = member->older) {
        struct team *own = team;
        if (LOAD(member->team) == team && __atomic_compare_exchange_n(&member->team, &own, NULL, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            STORE(member->poll_left, t->latest);
        }
    }
    put_mark(t, RECORD_JOIN);
    relinquish(t);
}

static bool in_mpi(void) { return self && self->busy; }

static struct thread *reserve(struct thread *unused) {
    if (!unused) return reserve_stream(0, 0);
    STORE(unused->vacant, true);
    return NULL;
}

const struct thread_hooks thread_hooks = {note, fork_team, begin_team, join_team, in_mpi, reserve};
