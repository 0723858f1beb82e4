// OpenMP's teams, barriers, tasks and locks. LLVM's and Intel's runtimes report teams through the
// standard's tool interface. GCC's has none, so the calls that the compiler emits are wrapped.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "shim_locks.h"

#define FORKS(X)                                                                                                  \
    X(GOMP_parallel) X(GOMP_parallel_sections) X(GOMP_parallel_reductions) X(GOMP_parallel_loop_static)           \
    X(GOMP_parallel_loop_dynamic) X(GOMP_parallel_loop_guided) X(GOMP_parallel_loop_runtime)                      \
    X(GOMP_parallel_loop_nonmonotonic_dynamic) X(GOMP_parallel_loop_nonmonotonic_guided)                          \
    X(GOMP_parallel_loop_nonmonotonic_runtime) X(GOMP_parallel_loop_maybe_nonmonotonic_runtime)
#define WAITS(X)                                                                                                  \
    X(GOMP_barrier, barrier) X(GOMP_barrier_cancel, barrier) X(GOMP_loop_end, implicit_barrier)                   \
    X(GOMP_loop_end_cancel, implicit_barrier) X(GOMP_sections_end, implicit_barrier)                              \
    X(GOMP_sections_end_cancel, implicit_barrier) X(GOMP_taskwait, taskwait) X(GOMP_taskgroup_end, taskwait)
#define TASKS(X) X(GOMP_task) X(GOMP_taskloop) X(GOMP_taskloop_ull)
// The last column tells one section from another.
#define SECTIONS(X)                                                                                               \
    X(GOMP_critical_start, GOMP_critical_end, critical, &unnamed)                                                 \
    X(GOMP_critical_name_start, GOMP_critical_name_end, critical, a) X(__kmpc_critical, __kmpc_end_critical, critical, c) \
    X(GOMP_ordered_start, GOMP_ordered_end, ordered, &ordered) X(__kmpc_ordered, __kmpc_end_ordered, ordered, &ordered)
#define LOCKS(X) X(lock, ) X(lock, _) X(nest_lock, ) X(nest_lock, _)

#define ALL_ENTRIES                                                                                               \
    FORKS(ONE) WAITS(FIRST) TASKS(ONE) SECTIONS(BOTH) LOCKS(OF_LOCK)                                              \
    ONE(__kmpc_critical_with_hint) ONE(omp_get_thread_num) ONE(omp_get_num_threads)
#define FIRST(name, ...) ONE(name)
#define BOTH(start, end, ...) ONE(start) ONE(end)
#define OF_LOCK(kind, suffix) ONE(omp_set_##kind##suffix) ONE(omp_unset_##kind##suffix) ONE(omp_test_##kind##suffix)
#define ONE(name) ENTRY_##name,
enum entry { ALL_ENTRIES ENTRIES };
#undef ONE
#define ONE(name) #name,
static const char *const entry_names[] = {ALL_ENTRIES};

// The runtime that a module's calls would have reached. Python's modules each have their own, out of RTLD_NEXT's sight.
struct runtime {
    uintptr_t start, end;
    const char *module;
    any_call *calls[ENTRIES];
    // reports is set if it uses the tool interface, even for GCC's calls.
    bool reports;
    struct runtime *next;
};

// Where a thread is in the program's parallel regions.
struct place {
    struct runtime *runtime;
    // code is the place of a region that the runtime has reported.
    void *code;
    // recorded is set in a recorded team, and waiting while in one of its barriers or waiting for tasks.
    bool recorded, waiting, in_task;
};
static THREAD_LOCAL struct place place;

static void *base_of(void *address) {
    Dl_info info = {0};
    dladdr(address, &info);
    return info.dli_fbase;
}

// Looks in a module and in the libraries that it needs, or without one where the loader looks first.
static void *find_entry(const char *module, const char *name) {
    void *handle = module ? dlopen(module, RTLD_LAZY | RTLD_NOLOAD) : RTLD_NEXT;
    void *found = handle ? find_symbol(handle, name, "OMP_3.0") : NULL;
    Dl_info info;
    // What is found here is remembered, so its library must stay.
    if (module && found && dladdr(found, &info)) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (module && handle) dlclose(handle);
    return found && base_of(found) != base_of(lock_slots) ? found : NULL;
}

// Finds the module that holds code, or without that the one after skipping some.
struct search {
    uintptr_t code;
    int skip;
    struct runtime *found;
};

static int find_module(struct dl_phdr_info *object, size_t size, void *data) {
    struct search *search = data;
    (void)size;
    search->found->module = object->dlpi_name;
    for (int i = 0; search->code && i < object->dlpi_phnum; i++) {
        uintptr_t start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr, end = start + object->dlpi_phdr[i].p_memsz;
        if (object->dlpi_phdr[i].p_type != PT_LOAD || search->code < start || search->code >= end) continue;
        search->found->start = start;
        search->found->end = end;
        return 1;
    }
    return !search->code && search->skip-- == 0;
}

static struct runtime *runtime_at(void *code) {
    static struct runtime *runtimes;
    struct runtime *r = __atomic_load_n(&runtimes, __ATOMIC_ACQUIRE);
    while (r && ((uintptr_t)code < r->start || (uintptr_t)code >= r->end)) r = r->next;
    if (r) return r;
    if (!(r = calloc(1, sizeof *r))) abort();
    if (!dl_iterate_phdr(find_module, &(struct search){(uintptr_t)code, 0, r})) {
        // Code that was compiled at run time.
        *r = (struct runtime){.start = (uintptr_t)code, .end = (uintptr_t)code + 1, .module = ""};
    }
    for (int i = 0; i < ENTRIES; i++) r->calls[i] = (any_call *)(find_entry(NULL, entry_names[i]) ?: find_entry(r->module, entry_names[i]));
    r->reports = r->calls[ENTRY___kmpc_critical] && base_of(r->calls[ENTRY___kmpc_critical]) == base_of(r->calls[ENTRY_GOMP_parallel]);
    r->next = PEEK(runtimes);
    while (!__atomic_compare_exchange_n(&runtimes, &r->next, r, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
    return r;
}

// After a tail call the caller's module is not known, and any that has the entry must do.
static any_call *real(struct runtime *r, enum entry entry) {
    struct runtime other;
    for (int n = 0; !PEEK(r->calls[entry]); n++) {
        if (!dl_iterate_phdr(find_module, &(struct search){0, n, &other})) {
            fprintf(stderr, "longpole: the program calls %s, but has loaded no OpenMP runtime\n", entry_names[entry]);
            abort();
        }
        any_call *found = (any_call *)find_entry(other.module, entry_names[entry]);
        if (found) POKE(r->calls[entry], found);
    }
    return PEEK(r->calls[entry]);
}

// A team's threads do not ask the loader, whose lock their leader may hold.
#define RUNTIME (place.runtime ? place.runtime : runtime_at(__builtin_return_address(0)))
#define WRAP(name) EXPORT int wrap_##name(WORDS) __asm__(#name); int wrap_##name(WORDS)
#define LATER_WORDS c, d, e, f, g, h, i, j, k, l, m

static void fork_team(struct team *team) {
    if (is_visible()) thread_hooks()->fork(team);
    longpole_thread.hidden = true;
}

static bool begin_team(struct team *team, unsigned index, unsigned size, struct site site) {
    longpole_thread.hidden = false;
    return team->serial && thread_hooks()->begin(team, index, size, site);
}

// Tasks within tasks are many and short, so only the outermost are recorded.
static bool begin_wait(enum construct construct, struct site site, void *code) {
    place.waiting = place.recorded && !place.in_task && note(RECORD_BLOCK, construct, site, code, 0);
    longpole_thread.hidden = true;
    return place.waiting;
}

static void end_wait(void) {
    if (place.waiting) note(RECORD_UNBLOCK, CONSTRUCT_barrier, NOWHERE, NULL, 0);
    place.waiting = longpole_thread.hidden = false;
}

// GCC's runtime.

struct region {
    // GOMP_parallel_reductions looks for this at the start of the data.
    void *reductions;
    void (*function)(void *), *data;
    struct runtime *runtime;
    struct team team;
};

static void run_region(void *data) {
    struct region *region = data;
    struct runtime *r = region->runtime;
    int (*index)(void) = (void *)r->calls[ENTRY_omp_get_thread_num], (*size)(void) = (void *)r->calls[ENTRY_omp_get_num_threads];
    place = (struct place){r, .recorded = begin_team(&region->team, (unsigned)index(), (unsigned)size(), HERE)};
    region->function(region->data);
    // The runtime's closing barrier follows, from which only the leader comes back.
    begin_wait(CONSTRUCT_implicit_barrier, HERE, NULL);
}

static inline int run_parallel(enum entry entry, WORDS) {
    struct runtime *r = place.runtime ? place.runtime : runtime_at((void *)a);
    if (r->reports) return real(r, entry)(PASS_WORDS);
    struct region region = {entry == ENTRY_GOMP_parallel_reductions ? *(void **)b : NULL, (void *)a, (void *)b, r, {.code = (char *)a + 1}};
    struct place outer = place;
    bool hidden = longpole_thread.hidden;
    fork_team(&region.team);
    int result = real(r, entry)((word)run_region, (word)&region, LATER_WORDS);
    if (place.recorded) thread_hooks()->join(&region.team);
    place = outer;
    longpole_thread.hidden = hidden;
    return result;
}

#define AS_FORK(name) WRAP(name) { return run_parallel(ENTRY_##name, PASS_WORDS); }
FORKS(AS_FORK)

#define AS_WAIT(name, construct)                                                     \
    WRAP(name) {                                                                     \
        struct runtime *r = RUNTIME;                                                 \
        if (r->reports || !place.recorded) return real(r, ENTRY_##name)(PASS_WORDS); \
        begin_wait(CONSTRUCT_##construct, HERE, __builtin_return_address(0));        \
        int result = real(r, ENTRY_##name)(PASS_WORDS);                              \
        end_wait();                                                                  \
        return result;                                                               \
    }
WAITS(AS_WAIT)

// The runtime copies a task's data, so there is no place for the task's function in it. Each function gets a thunk instead.
static void (*task_functions[256])(void *);

static __attribute__((noinline)) void run_task(void *data, int number) {
    struct place outer = place;
    bool hidden = longpole_thread.hidden, noted = place.waiting && note(RECORD_TASK, CONSTRUCT_task, NOWHERE, NULL, 0);
    place.waiting = longpole_thread.hidden = false;
    place.in_task = true;
    PEEK(task_functions[number])(data);
    if (noted) note(RECORD_TASK_END, CONSTRUCT_task, NOWHERE, NULL, 0);
    place = outer;
    longpole_thread.hidden = hidden;
}

#define FOUR(X, n) X(n##0) X(n##1) X(n##2) X(n##3)
#define EIGHT(X, n) FOUR(X, n) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define OCTAL_NUMBERS(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03)
#define AS_THUNK(n) static void thunk_##n(void *data) { run_task(data, n); }
#define AS_THUNK_NAME(n) thunk_##n,
OCTAL_NUMBERS(AS_THUNK)
static void (*const thunks[])(void *) = {OCTAL_NUMBERS(AS_THUNK_NAME)};

// Once the thunks are used up, further tasks pass for waiting.
static word thunk_for(word function) {
    enum { COUNT = sizeof thunks / sizeof *thunks };
    for (word i = function / 16; i < function / 16 + COUNT; i++) {
        void (*seen)(void *) = PEEK(task_functions[i % COUNT]);
        if (!seen && __atomic_compare_exchange_n(&task_functions[i % COUNT], &seen, (void *)function, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) seen = (void *)function;
        if ((word)seen == function) return (word)thunks[i % COUNT];
    }
    return function;
}

// A loop of tasks ends in a wait for them, unless it has the clause nogroup.
static bool awaits_tasks(enum entry entry, word flags) {
    enum { NO_GROUP = 1 << 11 };
    return entry != ENTRY_GOMP_task && !(flags & NO_GROUP);
}

#define AS_TASK(name)                                                                        \
    WRAP(name) {                                                                             \
        struct runtime *r = place.runtime ? place.runtime : runtime_at((void *)a);           \
        if (r->reports || !place.recorded) return real(r, ENTRY_##name)(PASS_WORDS);         \
        bool awaits = awaits_tasks(ENTRY_##name, f);                                         \
        if (!place.in_task) note(RECORD_PASS, CONSTRUCT_create_task, HERE, NULL, 0);         \
        if (awaits) begin_wait(CONSTRUCT_taskwait, HERE, __builtin_return_address(0));       \
        int result = real(r, ENTRY_##name)(thunk_for(a), b, LATER_WORDS);                    \
        if (awaits) end_wait();                                                              \
        return result;                                                                       \
    }
TASKS(AS_TASK)

// Locks, in every runtime. The tool interface tells of a release only afterwards, when the next holder may have gone on.

#define HIDDEN(call)                        \
    longpole_thread.hidden = true;          \
    int result = call;                      \
    longpole_thread.hidden = false

static int wait_for_lock(any_call *call, enum construct construct, struct site site, const void *lock, WORDS) {
    bool noted = note(RECORD_BLOCK, construct, site, site.returns_to, 0);
    HIDDEN(call(PASS_WORDS));
    if (noted) note(RECORD_UNBLOCK, construct, NOWHERE, lock, number_acquisition(slot_of(lock)));
    return result;
}

// Only the addresses of these matter.
static char unnamed, ordered;

// A section cannot be tried, so its holder counts among the waiters, recording or not. An ordered one may block though nobody is in it.
#define AS_START(name, construct, lock)                                                                          \
    WRAP(name) {                                                                                                 \
        any_call *call = real(RUNTIME, ENTRY_##name);                                                            \
        if (longpole_thread.hidden) return call(PASS_WORDS);                                                     \
        if (ADD(slot_of((void *)lock)->waiters, 1) > 1 || CONSTRUCT_##construct == CONSTRUCT_ordered) {          \
            return wait_for_lock(call, CONSTRUCT_##construct, HERE, (void *)lock, PASS_WORDS);                   \
        }                                                                                                        \
        HIDDEN(call(PASS_WORDS));                                                                                \
        return result;                                                                                           \
    }
#define AS_END(name, construct, lock, leaving)                                                                   \
    WRAP(name) {                                                                                                 \
        any_call *call = real(RUNTIME, ENTRY_##name);                                                            \
        if (longpole_thread.hidden) return call(PASS_WORDS);                                                     \
        struct lock_slot *slot = slot_of((void *)lock);                                                          \
        if ((leaving ? ADD(slot->waiters, -1) : PEEK(slot->waiters)) > 0 || PEEK(slot->noted)) {                 \
            note(RECORD_PASS, CONSTRUCT_##construct, HERE, (void *)lock, number_release(slot));                  \
        }                                                                                                        \
        HIDDEN(call(PASS_WORDS));                                                                                \
        return result;                                                                                           \
    }
#define AS_SECTION(start, end, construct, lock) AS_START(start, construct, lock) AS_END(end, construct, lock, true)
SECTIONS(AS_SECTION)
AS_START(__kmpc_critical_with_hint, critical, c)

#define AS_LOCK(kind, suffix)                                                                                    \
    WRAP(omp_set_##kind##suffix) {                                                                               \
        struct runtime *r = RUNTIME;                                                                             \
        any_call *call = real(r, ENTRY_omp_set_##kind##suffix);                                                  \
        if (!is_visible()) return call(PASS_WORDS);                                                              \
        if (real(r, ENTRY_omp_test_##kind##suffix)(PASS_WORDS)) return 0;                                        \
        ADD(slot_of((void *)a)->waiters, 1);                                                                     \
        wait_for_lock(call, CONSTRUCT_omp_set_##kind, HERE, (void *)a, PASS_WORDS);                              \
        ADD(slot_of((void *)a)->waiters, -1);                                                                    \
        return 0;                                                                                                \
    }                                                                                                            \
    AS_END(omp_unset_##kind##suffix, omp_set_##kind, a, false)
LOCKS(AS_LOCK)

// The tool interface, with the numbers of OpenMP 5.1.

typedef union {
    uint64_t value;
    void *pointer;
} ompt_data;

enum { ON_FORK = 3, ON_JOIN = 4, ON_TASK = 5, ON_SWITCH = 6, ON_IMPLICIT_TASK = 7, ON_WAIT = 16 };
enum { SCOPE_BEGIN = 1, TASK_IMPLICIT = 2 };
enum { WAIT_EXPLICIT = 3, WAIT_TASKS = 5, WAIT_GROUP = 6 };
// What the data of an implicit task holds. That of any other is 0.
enum { WORKING = 1, WAITING };

struct reported_region {
    struct team team;
    struct place outer;
    bool hidden;
};

static void on_fork(ompt_data *task, const void *frame, ompt_data *parallel, unsigned size, int flags, void *code) {
    (void)task, (void)frame, (void)size, (void)flags;
    struct reported_region *region = parallel->pointer = malloc(sizeof *region);
    if (!region) return;
    *region = (struct reported_region){{.code = code}, place, longpole_thread.hidden};
    fork_team(&region->team);
    place = (struct place){0};
}

// A member's end is reported only when it is next woken, so the leader's join stands for it.
static void on_implicit_task(int scope, ompt_data *parallel, ompt_data *task, unsigned size, unsigned index, int flags) {
    if (!(flags & TASK_IMPLICIT)) return;
    if (scope == SCOPE_BEGIN) {
        struct reported_region *region = parallel->pointer;
        place = (struct place){.code = region ? region->team.code : NULL, .recorded = region && begin_team(&region->team, index, size, HERE)};
        task->value = WORKING;
    } else {
        longpole_thread.hidden = true;
    }
}

static void on_join(ompt_data *parallel, ompt_data *task, int flags, void *code) {
    (void)task, (void)flags, (void)code;
    struct reported_region *region = parallel->pointer;
    if (!region) return;
    if (place.recorded) thread_hooks()->join(&region->team);
    place = region->outer;
    longpole_thread.hidden = region->hidden;
    parallel->pointer = NULL;
    free(region);
}

static void on_wait(int kind, int scope, ompt_data *parallel, ompt_data *task, void *code) {
    (void)parallel;
    if (!task || !task->value) {
        // An explicit task waits for its own.
        longpole_thread.hidden = scope == SCOPE_BEGIN;
    } else if (scope == SCOPE_BEGIN) {
        bool for_tasks = kind == WAIT_TASKS || kind == WAIT_GROUP;
        task->value = WAITING;
        // The closing barrier has a place only on the leader, and must have one name on all.
        if (code == place.code) code = NULL;
        begin_wait(for_tasks ? CONSTRUCT_taskwait : kind == WAIT_EXPLICIT ? CONSTRUCT_barrier : CONSTRUCT_implicit_barrier, HERE, code);
    } else {
        task->value = WORKING;
        end_wait();
    }
}

static void on_task(ompt_data *parent) {
    if (place.recorded && parent && parent->value) note(RECORD_PASS, CONSTRUCT_create_task, HERE, NULL, 0);
}

static void on_switch(ompt_data *prior, int status, ompt_data *next) {
    (void)status;
    if (!prior || !next) return;
    longpole_thread.hidden = next->value == WAITING;
    if (place.waiting && prior->value == WAITING) note(RECORD_TASK, CONSTRUCT_task, NOWHERE, NULL, 0);
    if (place.waiting && next->value == WAITING) note(RECORD_TASK_END, CONSTRUCT_task, NOWHERE, NULL, 0);
}

static int start_tool(void *(*lookup)(const char *), int device, ompt_data *tool) {
    (void)device, (void)tool;
    int (*set_callback)(int, void *) = lookup("ompt_set_callback");
    set_callback(ON_FORK, on_fork);
    set_callback(ON_IMPLICIT_TASK, on_implicit_task);
    set_callback(ON_JOIN, on_join);
    set_callback(ON_WAIT, on_wait);
    set_callback(ON_TASK, on_task);
    set_callback(ON_SWITCH, on_switch);
    return 1;
}

static void end_tool(ompt_data *tool) { (void)tool; }

// A runtime takes only one tool, and the program's own comes first.
EXPORT void *ompt_start_tool(unsigned version, const char *runtime) {
    static struct {
        void *start, *end;
        ompt_data data;
    } tool = {start_tool, end_tool, {0}};
    void *(*next)(unsigned, const char *) = find_symbol(RTLD_NEXT, "ompt_start_tool", NULL);
    void *other = next ? next(version, runtime) : NULL;
    const char *libraries = getenv("OMP_TOOL_LIBRARIES");
    return other || (libraries && *libraries) ? other : &tool;
}
