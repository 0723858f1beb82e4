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
};

// Unwinding takes microseconds, so a stack is remembered with the places that hold its return
// addresses. If a call comes from the same site and they are unchanged, so is the stack.
struct slot {
    const uintptr_t *place;
    uintptr_t address;
};

struct stack {
    struct site site;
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
    if (!address) return _URC_END_OF_STACK;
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
    if (sigsetjmp(here, 0) == 0) {
        escape = &here;
        _Unwind_Backtrace(add_frame, walk);
    } else {
        walk->depth = 0;
    }
    escape = NULL;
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

static struct stack **bucket_of(struct stack_cache *cache, struct site site) {
    return &cache->buckets[mix((uintptr_t)site.returns_to, (uintptr_t)site.frame) % BUCKETS];
}

static bool find_slots(struct stack *stack, const struct walk *walk) {
    for (int i = 1; i < walk->depth; i++) {
        const uintptr_t *place = place_of(walk->address[i], walk->pointer[i], walk->pointer[i - 1]);
        if (!place) return false;
        *stack->end++ = (struct slot){place, walk->address[i]};
    }
    return walk->depth > 0;
}

static __attribute__((noinline)) uint64_t define_stack(struct thread *t, struct site site) {
    struct stack_cache *cache = t->stacks;
    if (cache->stacks_used == MAX_STACKS || cache->slots_used + MAX_DEPTH > MAX_SLOTS) {
        memset(cache->buckets, 0, sizeof cache->buckets);
        cache->stacks_used = cache->slots_used = 0;
    }
    struct walk walk;
    unwind(&walk, (uintptr_t)site.frame);
    struct stack *stack = &cache->stacks[cache->stacks_used], **bucket = bucket_of(cache, site);
    struct slot *slots = &cache->slots[cache->slots_used];
    *stack = (struct stack){site, slots, slots, *bucket};
    uint64_t numbers[2 + MAX_DEPTH] = {(uint64_t)cache->stacks_used + 1, (uint64_t)walk.depth};
    if (find_slots(stack, &walk)) {
        *bucket = stack;
        cache->stacks_used++;
        cache->slots_used += (int)(stack->end - slots);
    }
    for (int i = 0; i < walk.depth; i++) numbers[2 + i] = walk.address[walk.depth - 1 - i];
    put_record(t, RECORD_STACK, numbers, 2 + walk.depth, NULL);
    return numbers[0];
}

uint64_t stack_at(struct thread *t, struct site site) {
    if (!site.frame || !t->stacks) return 0;
    for (struct stack *stack = *bucket_of(t->stacks, site); stack; stack = stack->next) {
        if (stack->site.returns_to != site.returns_to || stack->site.frame != site.frame) continue;
        const struct slot *slot = stack->slots;
        while (slot < stack->end && *slot->place == slot->address) slot++;
        if (slot == stack->end) return (uint64_t)(stack - t->stacks->stacks) + 1;
    }
    return define_stack(t, site);
}

static void put_sample(struct thread *t) {
    struct walk walk;
    unwind(&walk, UINTPTR_MAX);
    if (walk.depth == 0) return;
    uint64_t numbers[2 + MAX_DEPTH];
    int shared = 0;
    while (shared < walk.depth && shared < t->last_depth && t->last_sample[shared] == walk.address[walk.depth - 1 - shared]) shared++;
    for (int i = shared; i < walk.depth; i++) numbers[2 + i - shared] = t->last_sample[i] = walk.address[walk.depth - 1 - i];
    t->last_depth = walk.depth;
    numbers[0] = (uint64_t)shared;
    numbers[1] = (uint64_t)(walk.depth - shared);
    stamp(t);
    put_record(t, RECORD_SAMPLE, numbers, 2 + walk.depth - shared, NULL);
}

static void on_tick(int signal) {
    (void)signal;
    int saved_errno = errno;
    struct thread *t = self && !longpole_thread.hidden ? acquire() : NULL;
    if (t) {
        if (wants_stacks(t)) put_sample(t);
        relinquish(t);
    }
    errno = saved_errno;
}

void prepare_sampling(void) {
    if (!settings.call_paths) return;
    struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGSEGV, &fault, &programs_segv);
    sigaction(SIGBUS, &fault, &programs_bus);
    // The unwinder sets itself up on first use, which must not be in a handler.
    struct walk walk;
    unwind(&walk, 0);

    struct sigaction tick = {.sa_handler = on_tick, .sa_flags = SA_RESTART}, before;
    sigaction(SAMPLE_SIGNAL, NULL, &before);
    if (before.sa_handler != SIG_DFL) settings.sample_period = 0;
    if (settings.sample_period) sigaction(SAMPLE_SIGNAL, &tick, NULL);
}

void start_sampling(struct thread *t) {
    if (!settings.call_paths) return;
    if (!t->stacks) t->stacks = calloc(1, sizeof *t->stacks);
    if (!settings.sample_period) return;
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
}
