// The recorder's state, and the steps that every wrapper takes.
//
// Each thread appends records to a ring of its own. One more thread, the writer, moves them
// to the rank's journal, so the program never touches the file system once it has started.
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "format.h"
#include "link.h"
#include "sync.h"

#pragma GCC visibility push(hidden)

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

// REAL(Send) is the MPI library's PMPI_Send, and WRAPPER(Send) is what runs in its place.
#define REAL(name) REAL_EXPANDED(name)
#define REAL_EXPANDED(name) ((__typeof__(CHOOSE(HAS_##name PMPI_##name, wrap_##name, )) *)shim->real[CALL_##name])
#define WRAPPER(name) WRAPPER_EXPANDED(name)
#define WRAPPER_EXPANDED(name) wrap_##name
#define NUMBER(name) NUMBER_EXPANDED(name)
#define NUMBER_EXPANDED(name) CALL_##name
#define SPREAD(...) __VA_ARGS__

// Begins a wrapper: defines t, or makes the real call and returns if this one is not recorded.
#define ENTER(name, arguments)                      \
    struct thread *t = enter(NUMBER(name), HERE);   \
    if (!t) return REAL(name) arguments

enum { RING_SIZE = 2 << 20, LONGEST_RECORD = 4096, LONGEST_NAME = 1024, VERDICTS = 1024, MAX_PYTHON_DEPTH = 64, MAX_WORDS = 4096, PROC_FILE = 8192 };

// A thread's nanoseconds on a core and waiting for one, and its involuntary switches.
struct usage {
    uint64_t ran, queued, switches;
};

// Some words of a stack from its end on, each after its depth in words. The first so many are shared with the last listing.
struct words {
    int count, shared;
    uint64_t pairs[2 * MAX_WORDS], piece[2048];
};

struct counters {
    int files[2];
    uint64_t ids[2];
    struct reading {
        uint64_t count, enabled, running, cycles, instructions;
    } last;
};

// What the writer knows of a thread that it watches: its CPU time at the last look, and whether it was blocked then.
struct watch {
    uint64_t cpu;
    bool has_stack;
    struct words words;
};

struct thread {
    // head and tail count the bytes put into the ring and taken out. Up to granted, no check is needed.
    uint64_t head, granted;
    // written is the time of the last record, and latest the last reading of the clock.
    uint64_t written, latest;
    // While hold is set, records from that time on may still come.
    uint64_t hold;
    // When a poll finds nothing its end is kept here, since the next may prolong it.
    uint64_t poll_left;
    // missed is when the last call ended, if it was such a poll, and spins counts those in a row with no time for work between them.
    // While they are many, the thread's CPU time was cpu at cpu_read.
    uint64_t missed, spins, cpu, cpu_read;
    // busy is set inside the recorder and MPI, and muted while records are discarded.
    volatile bool busy;
    bool muted;
    // stands is set if the last record began a call that may block, so that the stack is known.
    bool stands;
    // counters_due is 0 for a thread without counters.
    uint64_t counters_due;
    struct stack_cache *stacks;
    struct scratch *scratch;

    struct functions *functions;
    // Of the instrumented functions, how many have been looked at, and how many of those recorded.
    int functions_seen, functions_kept;
    bool kept[MAX_DEPTH];
    struct {
        void *function;
        bool kept;
    } verdicts[VERDICTS];
    int muted_regions;

    // tid is 0 once the thread's usage has been noted.
    pid_t tid;
    struct usage used_before;

    timer_t timer;
    bool sampled, vacant;
    uintptr_t last_sample[MAX_DEPTH];
    int last_depth;
    uint64_t last_weight;
    clockid_t cpu_clock;
    // stack_end is 0 if the stack cannot be read word by word. python is the interpreter's state of the thread, when last seen.
    uintptr_t stack_start, stack_end, python;
    struct counters counters;

    // regions counts the parallel regions that it has forked, and team is the one that another has forked it for.
    uint64_t regions;
    struct team *team;

    uint32_t number;
    struct thread *older;
    // The writer's own.
    uint64_t tail, flush_to;
    struct block block;
    struct watch watch;
    // The thread's own.
    struct words words;
    // A record that passes the end is copied to the start.
    uint8_t ring[RING_SIZE + LONGEST_RECORD];
};

struct settings {
    const char *journal;
    bool call_paths;
    uint64_t sample_period, max_bytes;
    // Patterns of names, with slashes between them.
    const char *excluded;
};

extern struct link *shim;
extern struct settings settings;
// has_world is set once MPI_COMM_WORLD exists, which a session does not bring about.
extern bool has_world, recording, paused, concurrent;
extern int world_rank, world_size;
extern pid_t recorded_process;
extern THREAD_LOCAL struct thread *self;
extern struct thread *newest_thread;

// lifecycle.c
void read_settings(void);
int count_initialising(int change);
void start_recording(enum call call, struct site site, uint64_t entered);

// sessions.c
MPI_Group world_group(void);

// threads.c
void start_threads(void);
struct thread *reserve_stream(uint32_t leader, uint32_t index);
struct thread *adopt_member(uint32_t leader, uint32_t index);
static inline struct thread *adopt_thread(void) { return adopt_member(0, 0); }
void end_poll(struct thread *t);
bool make_room(struct thread *t);

// writer.c
bool create_journal(const struct header *header);
int open_journal(int rank, int flags);
void start_writer(void);
void wake_writer(void);
void await_writer(void);
void stop_recording(uint32_t ending, const char *reason);
void finish_recording(void);
bool journal_is_whole(void);
bool spend(uint64_t bytes);
void define(enum definition type, const uint64_t *numbers, size_t count, const char *text);

// stacks.c
uint64_t stack_at(struct thread *t, struct site site);
void prepare_sampling(void);
void start_sampling(struct thread *t);
void stop_sampling(struct thread *t);

// words.c
bool read_safely(void *to, uintptr_t from, size_t size);
void note_code(uintptr_t start, uintptr_t end);
void find_stack(struct thread *t);
// Reports whether it has listed all the words above a stack pointer. If not, the next listing shares none.
bool list_words(const struct thread *t, uintptr_t pointer, size_t most_bytes, struct words *words);

// blocked.c. The period is 0 if no thread is watched.
uint64_t watch_period(void);
void watch_threads(void);

// python.c
void find_python(void);
uintptr_t python_state(void);
// Lists a thread's frames from the innermost on. Those of one that was interrupted may be half made.
int python_frames(uintptr_t state, bool interrupted, uint64_t frames[MAX_PYTHON_DEPTH]);
void define_python_code(void);

// counters.c
void start_counters(struct thread *t);
void stop_counters(struct thread *t);
void put_counters(struct thread *t);

// hooks.c and filter.c
extern const struct hooks hooks;
extern bool excluded_calls[CALLS];
void update_functions(struct thread *t, struct site site);
bool is_excluded(const char *name);
bool keeps_function(void *function);

// sync.c
extern const struct thread_hooks thread_hooks;

// usage.c
bool read_proc(pid_t thread, const char *name, char text[PROC_FILE]);
void note_peak_memory(void);
void note_start_up(uint64_t entered);
void begin_shut_down(void);
void start_usage(struct thread *t);
void note_usage(struct thread *t);
void note_all_usage(void);

// posix.c
extern const struct file_hooks file_hooks;

// clocks.c
uint64_t clock_id(void);
void measure_clocks_at_start(void);
void measure_clocks_at_end(void);

static inline uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a ^ (a >> 29)) * UINT64_C(0x9e3779b97f4a7c15) + b;
    x = (x ^ (x >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ (x >> 32);
}

static inline uint8_t *put_number(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7) *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static inline void put_record(struct thread *t, enum record type, const uint64_t *numbers, int count, const char *text) {
    if (t->muted || (t->head >= t->granted && !make_room(t))) return;
    uint8_t *start = t->ring + t->head % RING_SIZE, *at = start;
    *at++ = (uint8_t)type;
    if (type != RECORD_TIME && type != RECORD_SAMPLE && type != RECORD_COUNTERS && type != RECORD_WORDS && type != RECORD_WEIGHT) {
        t->stands = type == RECORD_ENTER || type == RECORD_FILE_CALL || type == RECORD_BLOCK;
    }
    for (int i = 0; i < count; i++) at = put_number(at, numbers[i]);
    if (text) {
        size_t length = strnlen(text, LONGEST_NAME);
        at = mempcpy(put_number(at, length), text, length);
    }
    if (at > t->ring + RING_SIZE) memcpy(t->ring, t->ring + RING_SIZE, (size_t)(at - t->ring) - RING_SIZE);
    STORE(t->head, t->head + (uint64_t)(at - start));
}

#define PUT_NAMED(t, type, text, ...)                                               \
    do {                                                                            \
        const uint64_t numbers_[] = {__VA_ARGS__};                                  \
        put_record(t, type, numbers_, sizeof numbers_ / sizeof *numbers_, text);    \
    } while (0)
#define PUT(t, type, ...) PUT_NAMED(t, type, NULL, __VA_ARGS__)

static inline void put_mark(struct thread *t, enum record type) { put_record(t, type, NULL, 0, NULL); }

static inline void put_time(struct thread *t, uint64_t time) {
    if (t->muted || time <= t->written) return;
    PUT(t, RECORD_TIME, time - t->written);
    t->written = time;
}

static inline void hold(struct thread *t) { STORE(t->hold, t->latest); }
static inline void release(struct thread *t) { STORE(t->hold, 0); }

// Gives the records that follow the present time. The caller must release.
static inline void stamp(struct thread *t) {
    if (t->muted) return;
    hold(t);
    if (LOAD(t->poll_left)) end_poll(t);
    put_time(t, t->latest = now());
    if (t->counters_due && t->latest >= t->counters_due) put_counters(t);
}

// Returns the calling thread, now busy, or NULL if it is busy already or nothing is recorded.
static inline struct thread *acquire(void) {
    struct thread *t = self;
    if (!LOAD(recording) || (!t && !(t = adopt_thread())) || t->busy) return NULL;
    t->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    t->muted = LOAD(paused);
    return t;
}

static inline void relinquish(struct thread *t) {
    release(t);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    t->busy = false;
}

// Inside instrumented functions the path is known without the stack.
static inline bool wants_stacks(struct thread *t) { return settings.call_paths && !t->functions_kept && !t->muted; }
static inline uint64_t stack_of(struct thread *t, struct site site) { return wants_stacks(t) ? stack_at(t, site) : 0; }
// A call of MPI or on a file needs it even there, for its line.
static inline uint64_t site_of(struct thread *t, struct site site) { return settings.call_paths && !t->muted ? stack_at(t, site) : 0; }

// A wrapper calls enter, records what begins, makes the real call in DURING, records what ended, and calls leave.
struct thread *enter(enum call call, struct site site);
int returned(struct thread *t, int result);
int leave(struct thread *t, int result);
#define DURING(t, call) (release(t), returned(t, call))

// A poll is recorded once it has returned, so that a loop which only polls makes one long call.
struct poll {
    struct thread *thread;
    enum call call;
    struct site site;
    uint64_t entered, last_left;
};
bool begin_poll(struct poll *poll);
bool follows_at_once(const struct poll *poll);
// Returns false if the poll is left out, or only prolongs the last one.
bool enter_poll(struct poll *poll, bool found);
int leave_poll(struct poll *poll, bool found, int result);

#define POLL(name, arguments)                                 \
    struct poll poll = {.call = CALL_##name, .site = HERE};   \
    if (!begin_poll(&poll)) return REAL(name) arguments;      \
    struct thread *t = poll.thread

#pragma GCC visibility pop
