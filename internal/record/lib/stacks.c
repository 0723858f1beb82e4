// Call stacks: at each MPI call, and at each tick of a thread's CPU time.
#include "recorder.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

// Its default is to be ignored, so a program that resets all its handlers only loses the samples.
#define SAMPLE_SIGNAL SIGURG

enum { BUCKETS = 4096, MAX_STACKS = 4096, MAX_SLOTS = 16 * MAX_STACKS };

// The frames from the innermost on: where each goes on, and its stack pointer.
struct walk {
    uintptr_t address[MAX_DEPTH], pointer[MAX_DEPTH];
    int depth;
    // Frames below this are the recorder's own.
    uintptr_t floor;
    // whole is set if the walk came to the start of the thread, and not to code without unwind tables.
    bool whole;
};

// The interpreter's frames, from the innermost on.
struct python_walk {
    uint64_t frames[MAX_PYTHON_DEPTH], hash;
    int depth;
};

// Unwinding takes microseconds, so a stack is remembered with the places that hold its return
// addresses. If a call comes from the same site and they are unchanged, so is the stack.
struct slot {
    const uintptr_t *place;
    uintptr_t address;
};

struct stack {
    struct site site;
    uint64_t python;
    struct slot *slots, *end;
    struct stack *next;
};

struct stack_cache {
    struct stack *buckets[BUCKETS];
    int stacks_used, slots_used;
    struct stack stacks[MAX_STACKS];
    struct slot slots[MAX_SLOTS];
};

static THREAD_LOCAL sigjmp_buf *escape;
static struct sigaction programs_segv, programs_bus;

// Wrong unwind tables, as in some assembly code, must not crash the program. Any other fault is the program's own.
static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (escape) siglongjmp(*escape, 1);
    struct thread *t = self ? acquire() : NULL;
    await_writer();
    if (t) relinquish(t);
    sigaction(signal, signal == SIGSEGV ? &programs_segv : &programs_bus, NULL);
    if (info->si_code <= 0) raise(signal);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct walk *walk = data;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted), pointer = _Unwind_GetCFA(context);
    if ((walk->whole = !address)) return _URC_END_OF_STACK;
    if (walk->depth == 0 && !interrupted && pointer <= walk->floor) return _URC_NO_REASON;
    // Readers look up the byte before a return address.
    walk->address[walk->depth] = address + (interrupted != 0);
    walk->pointer[walk->depth] = pointer;
    return ++walk->depth == MAX_DEPTH ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void unwind(struct walk *walk, uintptr_t floor) {
    sigjmp_buf here;
    walk->depth = 0;
    walk->floor = floor;
    walk->whole = false;
    if (sigsetjmp(here, 0) == 0) {
        escape = &here;
        _Unwind_Backtrace(add_frame, walk);
    } else {
        walk->depth = 0;
    }
    escape = NULL;
}

static inline void walk_python(struct thread *t, bool interrupted, struct python_walk *python) {
    uintptr_t state = python_state();
    python->hash = 0;
    python->depth = state ? python_frames(state, interrupted, python->frames) : 0;
    STORE(t->python, state);
    for (int i = 0; i < python->depth; i++) python->hash = mix(python->hash, python->frames[i]);
}

// Lists a stack as the journal has it, and returns its length.
static int spell(const struct walk *walk, const struct python_walk *python, uint64_t stack[MAX_DEPTH]) {
    int n = 0, room = python->depth ? MAX_DEPTH - 1 - python->depth : MAX_DEPTH;
    for (int i = walk->depth < room ? walk->depth : room; i > 0;) stack[n++] = walk->address[--i];
    if (python->depth) stack[n++] = 0;
    for (int i = python->depth; i > 0;) stack[n++] = python->frames[--i];
    return n;
}

// x86 keeps a return address just below the caller's stack pointer, and others nearby.
static const uintptr_t *place_of(uintptr_t address, uintptr_t pointer, uintptr_t callees_pointer) {
    const uintptr_t *top = (const uintptr_t *)pointer;
#if defined(__powerpc64__)
    top += 3;
#endif
    for (const uintptr_t *place = top - 1; (uintptr_t)place >= callees_pointer && top - place < 4096; place--) {
        if (*place == address) return place;
    }
    return NULL;
}

static struct stack **bucket_of(struct stack_cache *cache, struct site site, uint64_t python) {
    return &cache->buckets[mix((uintptr_t)site.returns_to, (uintptr_t)site.frame + python) % BUCKETS];
}

static bool find_slots(struct stack *stack, const struct walk *walk) {
    for (int i = 1; i < walk->depth; i++) {
        const uintptr_t *place = place_of(walk->address[i], walk->pointer[i], walk->pointer[i - 1]);
        if (!place) return false;
        *stack->end++ = (struct slot){place, walk->address[i]};
    }
    return walk->depth > 0;
}

static __attribute__((noinline)) uint64_t define_stack(struct thread *t, struct site site, const struct python_walk *python) {
    struct stack_cache *cache = t->stacks;
    if (cache->stacks_used == MAX_STACKS || cache->slots_used + MAX_DEPTH > MAX_SLOTS) {
        memset(cache->buckets, 0, sizeof cache->buckets);
        cache->stacks_used = cache->slots_used = 0;
    }
    struct walk walk;
    unwind(&walk, (uintptr_t)site.frame);
    struct stack *stack = &cache->stacks[cache->stacks_used], **bucket = bucket_of(cache, site, python->hash);
    struct slot *slots = &cache->slots[cache->slots_used];
    *stack = (struct stack){site, python->hash, slots, slots, *bucket};
    uint64_t numbers[2 + MAX_DEPTH] = {(uint64_t)cache->stacks_used + 1};
    if (find_slots(stack, &walk)) {
        *bucket = stack;
        cache->stacks_used++;
        cache->slots_used += (int)(stack->end - slots);
    }
    numbers[1] = (uint64_t)spell(&walk, python, numbers + 2);
    put_record(t, RECORD_STACK, numbers, 2 + (int)numbers[1], NULL);
    return numbers[0];
}

uint64_t stack_at(struct thread *t, struct site site) {
    if (!site.frame || !t->stacks) return 0;
    struct python_walk python;
    walk_python(t, false, &python);
    for (struct stack *stack = *bucket_of(t->stacks, site, python.hash); stack; stack = stack->next) {
        if (stack->site.returns_to != site.returns_to || stack->site.frame != site.frame || stack->python != python.hash) continue;
        const struct slot *slot = stack->slots;
        while (slot < stack->end && *slot->place == slot->address) slot++;
        if (slot == stack->end) return (uint64_t)(stack - t->stacks->stacks) + 1;
    }
    return define_stack(t, site, &python);
}

// The words go into as many records as they need, each of which shares all the earlier ones.
static void put_words(struct thread *t, uintptr_t pointer) {
    enum { MOST_BYTES = 512 << 10, PAIRS = 128 };
    struct words *words = &t->words;
    if (!list_words(t, pointer, MOST_BYTES, words)) return;
    int done = words->shared;
    do {
        int n = words->count - done < PAIRS ? words->count - done : PAIRS;
        uint64_t numbers[4 + 2 * PAIRS] = {t->stack_end, pointer, (uint64_t)done, (uint64_t)n};
        memcpy(numbers + 4, words->pairs + 2 * done, 2 * (size_t)n * sizeof *numbers);
        put_record(t, RECORD_WORDS, numbers, 4 + 2 * n, NULL);
        done += n;
    } while (done < words->count);
}

static void put_sample(struct thread *t, uint64_t weight) {
    struct walk walk;
    struct python_walk python;
    unwind(&walk, UINTPTR_MAX);
    if (walk.depth == 0) return;
    walk_python(t, true, &python);
    stamp(t);
    if (weight != t->last_weight) PUT(t, RECORD_WEIGHT, t->last_weight = weight);
    if (!walk.whole && walk.depth < MAX_DEPTH / 2) put_words(t, walk.pointer[walk.depth - 1]);
    uint64_t numbers[2 + MAX_DEPTH], *stack = numbers + 2;
    int depth = spell(&walk, &python, stack), shared = 0;
    while (shared < depth && shared < t->last_depth && t->last_sample[shared] == stack[shared]) shared++;
    for (int i = shared; i < depth; i++) t->last_sample[i] = stack[i];
    t->last_depth = depth;
    numbers[shared] = (uint64_t)shared;
    numbers[shared + 1] = (uint64_t)(depth - shared);
    put_record(t, RECORD_SAMPLE, numbers + shared, 2 + depth - shared, NULL);
}

// The kernel looks at the timer only at its ticks, which a thread that shares its core may miss. It counts the periods that have passed.
static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    int saved_errno = errno;
    struct thread *t = self && !longpole_thread.hidden ? acquire() : NULL;
    if (t) {
        if (wants_stacks(t) && info->si_code == SI_TIMER) put_sample(t, (1 + (uint64_t)info->si_overrun) * settings.sample_period);
        relinquish(t);
    }
    errno = saved_errno;
}

void prepare_sampling(void) {
    if (!settings.call_paths) return;
    find_python();
    struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGSEGV, &fault, &programs_segv);
    sigaction(SIGBUS, &fault, &programs_bus);
    // The unwinder sets itself up on first use, which must not be in a handler.
    struct walk walk;
    unwind(&walk, 0);

    struct sigaction tick = {.sa_sigaction = on_tick, .sa_flags = SA_RESTART | SA_SIGINFO}, before;
    sigaction(SAMPLE_SIGNAL, NULL, &before);
    if (before.sa_handler != SIG_DFL) settings.sample_period = 0;
    if (settings.sample_period) sigaction(SAMPLE_SIGNAL, &tick, NULL);
}

void start_sampling(struct thread *t) {
    if (!settings.call_paths) return;
    if (!t->stacks) t->stacks = calloc(1, sizeof *t->stacks);
    if (!settings.sample_period) return;
    // Python's thread-local storage may be allocated on first use, which must not be in a handler.
    t->python = python_state();
    find_stack(t);
    pthread_getcpuclockid(pthread_self(), &t->cpu_clock);
    start_counters(t);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    struct timespec period = {(time_t)(settings.sample_period / SECOND), (long)(settings.sample_period % SECOND)};
    t->sampled = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &t->timer) == 0;
    // A thread that blocks the signal may be the one that takes all the program's with sigwait.
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (t->sampled && !sigismember(&blocked, SAMPLE_SIGNAL)) timer_settime(t->timer, 0, &(struct itimerspec){period, period}, NULL);
}

void stop_sampling(struct thread *t) {
    if (t->sampled) timer_delete(t->timer);
    t->sampled = false;
    stop_counters(t);
}
