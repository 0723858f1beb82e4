// POSIX threads: their creation and joins, and the calls in which one waits for another.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "shim_locks.h"

const struct thread_hooks *longpole_thread_hooks;
THREAD_LOCAL struct thread_state longpole_thread;
struct lock_slot lock_slots[1 << LOCK_BITS];

void *find_symbol(void *handle, const char *name, const char *version) {
    void *found = dlsym(handle, name), *versioned = found && version ? dlvsym(handle, name, version) : NULL;
    Dl_info a, b;
    if (versioned && versioned != found && dladdr(found, &a) && dladdr(versioned, &b) && a.dli_fbase == b.dli_fbase) return versioned;
    // The program must not take a failed lookup for its own.
    if (!found || (version && !versioned)) dlerror();
    return found;
}

#define CONDITIONS "GLIBC_2.3.2"

enum {
    CREDIT = 1000,
    // A sample is taken on the thread's own stack, so one with less than this is left alone.
    SMALLEST_STACK = 64 << 10,
    KNOWN_BITS = 14, PROBES = 16,
};

// known gives a join the id of its thread. The C library uses handles again, so nothing needs removing.
static struct known_thread {
    pthread_t handle;
    uint64_t id;
} known[1 << KNOWN_BITS];

static struct known_thread *known_thread(pthread_t handle) {
    uint64_t first = (uint64_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> (64 - KNOWN_BITS);
    for (uint64_t i = first; i < first + PROBES; i++) {
        struct known_thread *entry = &known[i % (1 << KNOWN_BITS)];
        pthread_t seen = 0;
        if (__atomic_compare_exchange_n(&entry->handle, &seen, handle, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) || seen == handle) return entry;
    }
    return NULL;
}

struct start {
    void *(*routine)(void *), *argument;
    struct thread_state state;
};

static void *run_thread(void *data) {
    struct start start = *(struct start *)data;
    longpole_thread = start.state;
    // The recorder notes the start of a thread when it first hears of it.
    if (is_visible()) note(RECORD_TIME, 0, NOWHERE, NULL, 0);
    free(data);
    return start.routine(start.argument);
}

WRAP(int, pthread_create, NULL, (pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)) {
    static uint64_t ids;
    struct start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    size_t stack = SMALLEST_STACK;
    if (attributes) pthread_attr_getstacksize(attributes, &stack);
    const struct thread_hooks *hooks = thread_hooks();
    struct thread_state state = {.hidden = longpole_thread.hidden || stack < SMALLEST_STACK || (hooks && hooks->in_mpi())};
    if (!state.hidden) {
        state.id = ADD(ids, 1);
        if (note(RECORD_PASS, CONSTRUCT_pthread_create, HERE, NULL, state.id)) state.stream = thread_hooks()->reserve(NULL);
    }
    *start = (struct start){routine, argument, state};
    int result = real_pthread_create()(thread, attributes, run_thread, start);
    struct known_thread *entry = result ? NULL : known_thread(*thread);
    if (entry) POKE(entry->id, state.id);
    if (result && state.stream) thread_hooks()->reserve(state.stream);
    if (result) free(start);
    return result;
}

WRAP(int, pthread_join, NULL, (pthread_t thread, void **value)) {
    struct known_thread *entry = is_visible() ? known_thread(thread) : NULL;
    uint64_t id = entry ? PEEK(entry->id) : 0;
    bool noted = is_visible() && note(RECORD_BLOCK, CONSTRUCT_pthread_join, HERE, NULL, 0);
    int result = real_pthread_join()(thread, value);
    if (noted) note(RECORD_UNBLOCK, CONSTRUCT_pthread_join, NOWHERE, NULL, result ? 0 : id);
    return result;
}

#define LOCK(name, attempt, parameters, arguments)                                                   \
    WRAP(int, name, NULL, parameters) {                                                              \
        if (!is_visible()) return real_##name() arguments;                                           \
        int result = attempt(lock);                                                                  \
        if (result != EBUSY) return result;                                                          \
        struct lock_slot *slot = slot_of(lock);                                                      \
        bool noted = note(RECORD_BLOCK, CONSTRUCT_##name, HERE, NULL, 0);                            \
        ADD(slot->waiters, noted);                                                                   \
        result = real_##name() arguments;                                                            \
        ADD(slot->waiters, -noted);                                                                  \
        if (noted) note(RECORD_UNBLOCK, CONSTRUCT_##name, NOWHERE, lock, result ? 0 : number_acquisition(slot)); \
        return result;                                                                               \
    }
LOCK(pthread_mutex_lock, pthread_mutex_trylock, (pthread_mutex_t *lock), (lock))
LOCK(pthread_mutex_timedlock, pthread_mutex_trylock, (pthread_mutex_t *lock, const struct timespec *until), (lock, until))
LOCK(pthread_rwlock_rdlock, pthread_rwlock_tryrdlock, (pthread_rwlock_t *lock), (lock))
LOCK(pthread_rwlock_wrlock, pthread_rwlock_trywrlock, (pthread_rwlock_t *lock), (lock))

static void watch(const void *object) {
    POKE(slot_of(object)->watched, object);
    POKE(slot_of(object)->credit, CREDIT);
}

static bool is_watched(struct lock_slot *slot, const void *object) {
    return PEEK(slot->watched) == object && PEEK(slot->credit) > 0 && ADD(slot->credit, -1) >= 0;
}

#define UNLOCK(name, type)                                                                           \
    WRAP(int, name, NULL, (type *lock)) {                                                            \
        struct lock_slot *slot = slot_of(lock);                                                      \
        if (is_visible() && (PEEK(slot->waiters) || PEEK(slot->noted) || is_watched(slot, lock))) {  \
            note(RECORD_PASS, CONSTRUCT_##name, HERE, lock, number_release(slot));                   \
        }                                                                                            \
        return real_##name()(lock);                                                                  \
    }
UNLOCK(pthread_mutex_unlock, pthread_mutex_t)
UNLOCK(pthread_rwlock_unlock, pthread_rwlock_t)

// A thread that went to sleep before the recording began is heard of when it wakes.
static void resume(bool noted, enum construct construct, const void *object, uint64_t number) {
    if (noted || (is_visible() && !longpole_thread.stream)) note(noted ? RECORD_UNBLOCK : RECORD_TIME, construct, NOWHERE, object, number);
}

// The records of a condition name its mutex. Threads that wait for it to be free are counted with those that wait for a signal.
#define AWAIT(name, version, parameters, arguments)                                                          \
    WRAP(int, name, version, (pthread_cond_t *condition, pthread_mutex_t *mutex SPREAD parameters)) {        \
        struct lock_slot *slot = slot_of(condition);                                                         \
        bool noted = is_visible() && note(RECORD_BLOCK, CONSTRUCT_##name, HERE, mutex, number_release(slot_of(mutex))); \
        if (noted) {                                                                                         \
            watch(mutex);                                                                                    \
            POKE(slot->mutex, mutex);                                                                        \
            ADD(slot->waiters, 1);                                                                           \
        }                                                                                                    \
        int result = real_##name()(condition, mutex SPREAD arguments);                                       \
        if (noted) ADD(slot->waiters, -1);                                                                   \
        resume(noted, CONSTRUCT_##name, mutex, noted ? number_acquisition(slot_of(mutex)) : 0);              \
        return result;                                                                                       \
    }
AWAIT(pthread_cond_wait, CONDITIONS, (), ())
AWAIT(pthread_cond_timedwait, CONDITIONS, (, const struct timespec *until), (, until))
#if __GLIBC_PREREQ(2, 30)
AWAIT(pthread_cond_clockwait, NULL, (, clockid_t clock, const struct timespec *until), (, clock, until))
LOCK(pthread_mutex_clocklock, pthread_mutex_trylock, (pthread_mutex_t *lock, clockid_t clock, const struct timespec *until), (lock, clock, until))
#endif

#define SIGNAL(name)                                                                                         \
    WRAP(int, name, CONDITIONS, (pthread_cond_t *condition)) {                                               \
        struct lock_slot *slot = slot_of(condition);                                                         \
        if (is_visible() && PEEK(slot->waiters)) note(RECORD_PASS, CONSTRUCT_##name, HERE, PEEK(slot->mutex), 0); \
        return real_##name()(condition);                                                                     \
    }
SIGNAL(pthread_cond_signal)
SIGNAL(pthread_cond_broadcast)

WRAP(int, pthread_barrier_wait, NULL, (pthread_barrier_t *barrier)) {
    bool noted = is_visible() && note(RECORD_BLOCK, CONSTRUCT_pthread_barrier_wait, HERE, barrier, 0);
    int result = real_pthread_barrier_wait()(barrier);
    resume(noted, CONSTRUCT_pthread_barrier_wait, NULL, 0);
    return result;
}

static bool begin_taking(enum construct construct, struct site site, const void *object, bool blocks) {
    struct lock_slot *slot = slot_of(object);
    if (!is_visible() || !(blocks || is_watched(slot, object)) || !note(RECORD_BLOCK, construct, site, object, 0)) return false;
    if (blocks && construct != CONSTRUCT_futex_wait) watch(object);
    ADD(slot->waiters, 1);
    return true;
}

static void end_taking(bool noted, enum construct construct, const void *object) {
    if (noted) ADD(slot_of(object)->waiters, -1);
    resume(noted, construct, NULL, 0);
}

static void give(enum construct construct, struct site site, const void *object) {
    struct lock_slot *slot = slot_of(object);
    if (is_visible() && (PEEK(slot->waiters) || is_watched(slot, object))) note(RECORD_PASS, construct, site, object, 0);
}

#define TAKE(name, parameters, arguments)                                                            \
    WRAP(int, name, NULL, (sem_t *semaphore SPREAD parameters)) {                                    \
        int value = 1;                                                                               \
        if (is_visible()) sem_getvalue(semaphore, &value);                                           \
        bool noted = begin_taking(CONSTRUCT_##name, HERE, semaphore, value <= 0);                    \
        int result = real_##name()(semaphore SPREAD arguments);                                      \
        end_taking(noted, CONSTRUCT_##name, semaphore);                                              \
        return result;                                                                               \
    }
TAKE(sem_wait, (), ())
TAKE(sem_timedwait, (, const struct timespec *until), (, until))

WRAP(int, sem_post, NULL, (sem_t *semaphore)) {
    give(CONSTRUCT_sem_post, HERE, semaphore);
    return real_sem_post()(semaphore);
}

// C++ futures and latches go straight to the kernel. A system call has at most six arguments, of a word each.
WRAP(long, syscall, NULL, (long call, long a, long b, long c, long d, long e, long f)) {
    int operation = call == SYS_futex ? (int)b & FUTEX_CMD_MASK : -1;
    if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET) give(CONSTRUCT_futex_wake, HERE, (void *)a);
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) return real_syscall()(call, a, b, c, d, e, f);
    bool noted = begin_taking(CONSTRUCT_futex_wait, HERE, (void *)a, true);
    long result = real_syscall()(call, a, b, c, d, e, f);
    end_taking(noted, CONSTRUCT_futex_wait, (void *)a);
    return result;
}
