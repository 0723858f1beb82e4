// Threads and their rings, the entering and leaving of calls, and the joining of polls.
#include "recorder.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    // A thread takes this much of the size cap at a time.
    GRANT = 1024,
    // Polls that are fewer nanoseconds apart than this have no work between them.
    SPIN_GAP = 400,
    // A thread spins after MANY_SPINS polls that are less than LOOP_GAP apart. Then it reads its CPU time every
    // CPU_PERIOD, and one that has used less than INTERRUPTION since may only have lost its core or been sampled.
    MANY_SPINS = 32, LOOP_GAP = 2000, CPU_PERIOD = 100000, INTERRUPTION = 500000,
    MAX_THREADS = 16384,
};
// A file system that takes nothing for this long is given up.
#define PATIENCE (10 * SECOND)

THREAD_LOCAL struct thread *self;
struct thread *newest_thread;
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;

static void end_thread(void *thread) {
    struct thread *t = thread;
    stop_sampling(t);
    t->busy = longpole_thread.hidden = true;
    note_usage(t);
    STORE(t->team, NULL);
    t->muted = !LOAD(recording);
    stamp(t);
    put_mark(t, RECORD_THREAD_END);
    release(t);
    // A later destructor may yet call MPI, and then counts as another thread.
    self = longpole_thread.stream = NULL;
    longpole_thread.id = 0;
    STORE(t->vacant, true);
}

void start_threads(void) { pthread_key_create(&exit_key, end_thread); }

static struct thread *add_stream(void) {
    uint32_t number = newest_thread ? newest_thread->number + 1 : 0;
    if (number == MAX_THREADS) return NULL;
    struct thread *t = mmap(NULL, sizeof *t, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (t == MAP_FAILED) return NULL;
    t->number = number;
    t->older = newest_thread;
    t->latest = now();
    t->vacant = true;
    STORE(newest_thread, t);
    return t;
}

// A new thread continues the stream of one that has ended, so memory follows the threads alive at once.
// A team's member comes after its leader, and if it can at the place that OpenMP's numbers give it.
static struct thread *find_stream(uint32_t leader, uint32_t index) {
    struct thread *found = NULL;
    while (index && newest_thread->number < leader + index && add_stream()) {}
    for (struct thread *t = newest_thread; t && t->number > leader; t = t->older) {
        if (LOAD(t->vacant) && (!found || t->number >= leader + index)) found = t;
    }
    return found ? found : add_stream();
}

struct thread *reserve_stream(uint32_t leader, uint32_t index) {
    bool hidden = longpole_thread.hidden;
    longpole_thread.hidden = true;
    pthread_mutex_lock(&threads_lock);
    struct thread *t = find_stream(leader, index);
    if (t) t->vacant = false;
    pthread_mutex_unlock(&threads_lock);
    longpole_thread.hidden = hidden;
    return t;
}

struct thread *adopt_member(uint32_t leader, uint32_t index) {
    struct thread *t = longpole_thread.stream ? longpole_thread.stream : reserve_stream(leader, index);
    if (!t) {
        stop_recording(STREAM_FAILED, "there is no room for another thread");
        return NULL;
    }
    t->busy = true;
    self = t;
    t->functions = shim->functions();
    t->functions_seen = t->functions_kept = t->muted_regions = 0;
    pthread_setspecific(exit_key, t);
    start_usage(t);
    start_sampling(t);
    // The first thread has yet to record MPI_Init, which began earlier.
    t->muted = t->number == 0 || LOAD(paused);
    if (!t->muted && longpole_thread.id) {
        stamp(t);
        PUT(t, RECORD_THREAD, longpole_thread.id, longpole_thread.stream != NULL);
    }
    if (!t->muted) update_functions(t, (struct site){0});
    relinquish(t);
    return t;
}

static bool has_room(struct thread *t) { return t->head + GRANT + 2 * LONGEST_RECORD <= LOAD(t->tail) + RING_SIZE; }

bool make_room(struct thread *t) {
    int saved_errno = errno;
    uint64_t stalled = 0;
    if (t->head - LOAD(t->tail) > RING_SIZE / 2) wake_writer();
    for (uint64_t since = has_room(t) ? 0 : now(); !has_room(t) && LOAD(recording); stalled = now() - since) {
        if (stalled > PATIENCE) stop_recording(STREAM_FAILED, "the file system has taken nothing for 10 s");
        nanosleep(&(struct timespec){0, MILLISECOND / 10}, NULL);
    }
    errno = saved_errno;
    if (!LOAD(recording) || !spend(t->head + GRANT - t->granted)) return false;
    t->granted = t->head + GRANT;
    if (stalled) PUT(t, RECORD_STALLED, stalled);
    return true;
}

struct thread *enter(enum call call, struct site site) {
    struct thread *t = acquire();
    if (!t) return NULL;
    uint64_t stack = site_of(t, site);
    stamp(t);
    PUT(t, RECORD_ENTER, call, stack);
    t->missed = 0;
    return t;
}

int returned(struct thread *t, int result) {
    stamp(t);
    return result;
}

int leave(struct thread *t, int result) {
    put_mark(t, RECORD_LEAVE);
    relinquish(t);
    return result;
}

// Whichever of the thread and the writer takes poll_left records it.
static uint64_t take_poll(struct thread *t) { return __atomic_exchange_n(&t->poll_left, 0, __ATOMIC_ACQ_REL); }

static void put_poll_end(struct thread *t, uint64_t left) {
    if (!left) return;
    put_time(t, left);
    put_mark(t, RECORD_LEAVE);
}

void end_poll(struct thread *t) { put_poll_end(t, take_poll(t)); }

bool begin_poll(struct poll *poll) {
    struct thread *t = poll->thread = acquire();
    if (!t) return false;
    if (t->muted) return true;
    hold(t);
    poll->last_left = take_poll(t);
    poll->entered = t->latest = now();
    return true;
}

bool follows_at_once(const struct poll *poll) { return poll->last_left && poll->entered - poll->last_left < SPIN_GAP; }

// Counts a turn of a loop, and reports whether the time since the last only looks like work.
static bool was_interrupted(struct poll *poll) {
    struct thread *t = poll->thread;
    uint64_t gap = poll->entered - t->missed;
    if (gap < LOOP_GAP) {
        t->spins++;
        return false;
    }
    if (t->missed && t->spins >= MANY_SPINS) {
        uint64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID) - t->cpu;
        // A sample and the writer both take the last poll's end.
        if (used < INTERRUPTION && (used < gap / 2 || !poll->last_left)) return true;
    }
    t->spins = 0;
    return false;
}

bool enter_poll(struct poll *poll, bool found) {
    struct thread *t = poll->thread;
    if (t->muted) return false;
    bool interrupted = was_interrupted(poll);
    if (!found && follows_at_once(poll)) return false;
    put_poll_end(t, poll->last_left);
    if (!found && excluded_calls[poll->call]) {
        t->muted = true;
        return false;
    }
    uint64_t stack = site_of(t, poll->site);
    put_time(t, poll->entered);
    if (interrupted) put_mark(t, RECORD_SPUN);
    PUT(t, RECORD_ENTER, poll->call, stack);
    if (found) stamp(t);
    return true;
}

int leave_poll(struct poll *poll, bool found, int result) {
    struct thread *t = poll->thread;
    t->missed = 0;
    if (found) return leave(t, result);
    if (!t->muted) {
        if (t->spins >= MANY_SPINS && poll->entered - t->cpu_read > CPU_PERIOD) {
            t->cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
            t->cpu_read = poll->entered;
        }
        t->stands = false;
        STORE(t->poll_left, t->missed = t->latest = now());
    }
    relinquish(t);
    return result;
}
