// The shim is what LD_PRELOAD names. It needs no MPI library, so it is harmless in launchers
// and shells. At a process's first MPI call it loads the recorder, if that was built for the
// same MPI as the program, and otherwise passes all calls on.
//
// It defines PMPI_X as well as MPI_X, since Fortran bindings call either. One set of
// wrappers thus serves every language.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include "link.h"

#define AS_NAME(name) [CALL_##name] = "MPI_" #name,
static const char *const names[CALLS] = {"", ALL_CALLS(AS_NAME)};

static THREAD_LOCAL struct functions functions;
static struct functions *own_functions(void) { return &functions; }
static struct link shared = {.names = names, .functions = own_functions};

static void bind_calls(void);
static pthread_once_t bound = PTHREAD_ONCE_INIT;
static any_call *mpi_targets[CALLS], *pmpi_targets[CALLS];

// Until the calls are bound, each entry comes here and says which it is.
static THREAD_LOCAL any_call **unbound;

static int first_call(WORDS) {
    any_call **target = unbound;
    pthread_once(&bound, bind_calls);
    return (*target)(PASS_WORDS);
}

#define ENTRY(symbol, slot)                                 \
    EXPORT int entry_##symbol(WORDS) __asm__(#symbol);      \
    int entry_##symbol(WORDS) {                             \
        any_call *target = slot;                            \
        if (!target) unbound = &slot, target = first_call;  \
        return target(PASS_WORDS);                          \
    }
#define AS_ENTRIES(name) IF_HAS(name, ENTRY(MPI_##name, mpi_targets[CALL_##name]) ENTRY(PMPI_##name, pmpi_targets[CALL_##name]))
ALL_CALLS(AS_ENTRIES)

typedef void *lookup(void *handle, const char *name);

// A program that looks calls up in the MPI library's own handle passes by preloaded symbols, so dlsym is wrapped too.
// RTLD_NEXT depends on who calls, so that takes a machine on which a tail call leaves no trace.
#if defined __x86_64__ || defined __aarch64__
#define WRAPS_DLSYM
static lookup *real_dlsym(void) {
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static lookup *real;
    for (size_t i = 0; !real && i < sizeof versions / sizeof *versions; i++) real = (lookup *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return real;
}
#define dlsym(handle, name) real_dlsym()(handle, name)
#endif

static Dl_info place_of(void *address) {
    Dl_info place = {0};
    dladdr(address, &place);
    return place;
}

struct nth_object {
    int skip;
    const char *name;
};

static int find_object(struct dl_phdr_info *object, size_t size, void *data) {
    struct nth_object *nth = data;
    (void)size;
    nth->name = object->dlpi_name;
    return nth->skip-- == 0;
}

// Returns a handle in which the program's MPI is found. Python loads it where RTLD_NEXT does not look.
static void *find_mpi(void) {
    if (dlsym(RTLD_NEXT, "MPI_Init")) return RTLD_NEXT;
    for (int n = 1;; n++) {
        struct nth_object nth = {n, NULL};
        if (!dl_iterate_phdr(find_object, &nth)) return RTLD_NEXT;
        void *object = dlopen(nth.name, RTLD_LAZY | RTLD_NOLOAD);
        void *init = object ? dlsym(object, "MPI_Init") : NULL;
        if (init && place_of(init).dli_fbase != place_of(&shared).dli_fbase) return object;
        if (object) dlclose(object);
    }
}

static void load_recorder(void *programs_init) {
    const char *shim = place_of(&shared).dli_fname;
    char path[4096];
    snprintf(path, sizeof path, "%.*s/liblongpole-recorder.so", (int)(strrchr(shim, '/') - shim), shim);
    void *recorder = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!recorder) {
        fprintf(stderr, "longpole: not recording: %s\n", dlerror());
        return;
    }
    void *recorders_init = dlsym(recorder, "PMPI_Init");
    if (recorders_init != programs_init) {
        fprintf(stderr, "longpole: not recording: the program uses %s, but the recorder was built for %s; "
                        "name the program's MPI compiler with --cc\n",
                place_of(programs_init).dli_fname, place_of(recorders_init).dli_fname);
        return;
    }
    ((void (*)(struct link *))dlsym(recorder, "longpole_attach"))(&shared);
}

static int missing_call(WORDS) { return MPI_ERR_OTHER; }

static void bind_calls(void) {
    void *mpi = find_mpi();
    for (int call = 1; call < CALLS; call++) {
        char name[64];
        snprintf(name, sizeof name, "P%s", names[call]);
        shared.real[call] = dlsym(mpi, name);
    }
    if (shared.real[CALL_Init] && getenv("LONGPOLE_JOURNAL")) load_recorder(shared.real[CALL_Init]);
    for (int call = 1; call < CALLS; call++) {
        void *real = shared.real[call], *public = dlsym(mpi, names[call]);
        void *target = !real ? (void *)missing_call : shared.wrappers[call] ? shared.wrappers[call] : real;
        // Another tool's MPI_X keeps its turn, and comes back through PMPI_X.
        int is_tool = public && public != real && place_of(public).dli_fbase != place_of(real).dli_fbase;
        pmpi_targets[call] = (any_call *)target;
        mpi_targets[call] = (any_call *)(is_tool ? public : target);
    }
}

#ifdef WRAPS_DLSYM
// The answer is the entry of PMPI_X, as a tool that asks for MPI_X must not be led back to itself.
// A layer that loads another MPI behind its own calls gets that one's.
static void *find_call(void *handle, const char *name) {
#define AS_PMPI_ENTRY(name) IF_HAS(name, [CALL_##name] = entry_PMPI_##name, )
    static any_call *const entries[CALLS] = {ALL_CALLS(AS_PMPI_ENTRY)};
    int call = 1;
    while (call < CALLS && strcmp(names[call], name + (*name == 'P'))) call++;
    if (call == CALLS || !entries[call]) return dlsym(handle, name);
    void *mpi = find_mpi(), *library = place_of(dlsym(mpi, "PMPI_Init")).dli_fbase;
    if (mpi != RTLD_NEXT) dlclose(mpi);
    void *found = dlsym(handle, name);
    return found && place_of(found).dli_fbase == library ? (void *)entries[call] : found;
}

EXPORT void *entry_dlsym(void *handle, const char *name) __asm__("dlsym");
void *entry_dlsym(void *handle, const char *name) {
    bool is_call = handle != RTLD_NEXT && handle != RTLD_DEFAULT && !strncmp(name + (*name == 'P'), "MPI_", 4);
    return (is_call ? find_call : real_dlsym())(handle, name);
}
#endif

EXPORT void __cyg_profile_func_enter(void *function, void *caller) {
    (void)caller;
    if (functions.depth < MAX_DEPTH) functions.entered[functions.depth] = function;
    functions.depth++;
    if (shared.hooks) shared.hooks->functions_changed(HERE);
}

EXPORT void __cyg_profile_func_exit(void *function, void *caller) {
    (void)caller;
    int depth = functions.depth - 1;
    // longjmp skips exits.
    while (depth >= 0 && depth < MAX_DEPTH && functions.entered[depth] != function) depth--;
    if (depth < 0) return;
    functions.depth = depth;
    if (depth < functions.unchanged) functions.unchanged = depth;
    if (shared.hooks) shared.hooks->functions_changed(HERE);
}

// longpole.h looks these three up.

EXPORT void longpole_v1_begin(const char *name) {
    if (shared.hooks && name) shared.hooks->begin(name, HERE);
}

EXPORT void longpole_v1_end(const char *name) {
    if (shared.hooks && name) shared.hooks->end(name);
}

EXPORT void longpole_v1_probe(const char *name, double value, int64_t step) {
    if (shared.hooks && name) shared.hooks->probe(name, value, step, HERE);
}

// Samples follow CPU time, so that they never cut a sleep short. These calls use none,
// and say themselves where the thread is.
#define BLOCKING(type, name, may_block, parameters, arguments)                       \
    EXPORT type blocking_##name parameters __asm__(#name);                           \
    type blocking_##name parameters {                                                \
        static type(*real) parameters;                                               \
        if (!real) real = (type(*) parameters)dlsym(RTLD_NEXT, #name);               \
        int noted = shared.hooks && (may_block) && shared.hooks->blocks(HERE);       \
        type result = real arguments;                                                \
        if (noted) shared.hooks->resumes();                                          \
        return result;                                                               \
    }
BLOCKING(unsigned, sleep, 1, (unsigned seconds), (seconds))
BLOCKING(int, usleep, 1, (useconds_t time), (time))
BLOCKING(int, nanosleep, 1, (const struct timespec *time, struct timespec *left), (time, left))
BLOCKING(int, clock_nanosleep, 1, (clockid_t clock, int flags, const struct timespec *time, struct timespec *left),
         (clock, flags, time, left))
BLOCKING(int, poll, timeout != 0, (struct pollfd *files, nfds_t n, int timeout), (files, n, timeout))
BLOCKING(int, select, !timeout || timeout->tv_sec || timeout->tv_usec,
         (int n, fd_set *in, fd_set *out, fd_set *errors, struct timeval *timeout), (n, in, out, errors, timeout))
BLOCKING(int, system, 1, (const char *command), (command))

EXPORT int blocking_sched_yield(void) __asm__("sched_yield");
int blocking_sched_yield(void) {
    static int (*real)(void);
    if (!real) real = (int (*)(void))dlsym(RTLD_NEXT, "sched_yield");
    return shared.hooks ? shared.hooks->yields(real, HERE) : real();
}
