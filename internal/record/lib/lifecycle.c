// The start and end of a recording, MPI_Pcontrol, and the calls that are only timed.
#include "operations.h"

#include <unistd.h>

// The trace is about twice as large as the journals, and the cap is for both.
enum { JOURNALS_SHARE = 4 };

struct link *shim;
struct settings settings;
bool has_world, recording, paused, concurrent, excluded_calls[CALLS];
int world_rank, world_size;
pid_t recorded_process;

static char *text_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? strdup(value) : NULL;
}

static uint64_t number_setting(const char *name) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : 0;
}

void read_settings(void) {
    settings = (struct settings){
        .journal = text_setting("LONGPOLE_JOURNAL"),
        .call_paths = number_setting("LONGPOLE_JOURNAL_PATHS"),
        .sample_period = number_setting("LONGPOLE_JOURNAL_PERIOD"),
        .max_bytes = number_setting("LONGPOLE_JOURNAL_BYTES"),
        .excluded = text_setting("LONGPOLE_JOURNAL_EXCLUDE"),
    };
    // Launchers drop empty variables, so the list starts with a slash even if it has no pattern.
    if (settings.excluded && !settings.excluded[1]) settings.excluded = NULL;
}

void start_recording(enum call call, struct site site, uint64_t entered) {
    if (!settings.journal) return;
    recorded_process = getpid();
    MPI_Group world = world_group();
    PMPI_Group_rank(world, &world_rank);
    PMPI_Group_size(world, &world_size);
    PMPI_Group_free(&world);
    if (settings.max_bytes) settings.max_bytes = settings.max_bytes / JOURNALS_SHARE / (uint64_t)world_size + 1;

    struct header header = {.rank = (uint32_t)world_rank, .ranks = (uint32_t)world_size, .clock_id = clock_id(), .start = entered};
    header.calendar_start = read_clock(CLOCK_REALTIME) - (now() - entered);
    memcpy(header.magic, JOURNAL_MAGIC, sizeof header.magic);
    gethostname(header.host, sizeof header.host - 1);
    if (!create_journal(&header)) return;
    for (uint64_t number = 1; number < CALLS; number++) {
        define(DEFINE_CALL, &number, 1, shim->names[number]);
        excluded_calls[number] = is_excluded(shim->names[number]);
    }
    note_start_up(entered);
    define_first_comms();
    if (has_world) measure_clocks_at_start();
    start_threads();
    prepare_sampling();

    STORE(recording, true);
    struct thread *t = acquire();
    if (!t) return;
    put_time(t, entered);
    update_functions(t, (struct site){0});
    uint64_t stack = site_of(t, site);
    PUT(t, RECORD_ENTER, call, stack);
    hold(t);
    // With these in place, the writer is not taken for a thread of the program.
    STORE(longpole_thread_hooks, &thread_hooks);
    start_writer();
    leave(t, returned(t, 0));
    shim->hooks = &hooks;
    STORE(longpole_file_hooks, &file_hooks);
}

// One form of MPI_Init may call the other.
static THREAD_LOCAL int initialising;

// The threads that the library starts meanwhile are not the program's.
int count_initialising(int change) {
    initialising += change;
    longpole_thread.hidden = initialising > 0;
    return initialising;
}

static void join_world(enum call call, struct site site, uint64_t entered) {
    MPI_Comm parent;
    int level;
    has_world = true;
    PMPI_Comm_get_parent(&parent);
    PMPI_Query_thread(&level);
    concurrent |= level == MPI_THREAD_MULTIPLE;
    if (parent != MPI_COMM_NULL) return;
    // A session may have begun the recording. Other ranks may have had none, and expect this one.
    if (!world_size) start_recording(call, site, entered);
    else if (LOAD(recording)) measure_clocks_at_start();
}

#define INIT(name, parameters, arguments)                                                                   \
    int WRAPPER(name) parameters {                                                                          \
        uint64_t entered = now();                                                                           \
        struct thread *t = enter(CALL_##name, HERE);                                                        \
        if (t) release(t);                                                                                  \
        count_initialising(1);                                                                              \
        int result = REAL(name) arguments;                                                                  \
        if (count_initialising(-1) == 0 && result == MPI_SUCCESS) join_world(CALL_##name, HERE, entered);   \
        return t ? leave(t, returned(t, result)) : result;                                                  \
    }
INIT(Init, (int *argc, char ***argv), (argc, argv))
INIT(Init_thread, (int *argc, char ***argv, int required, int *provided), (argc, argv, required, provided))

static void put_resume(struct thread *t, struct site site) {
    t->muted = false;
    t->muted_regions = 0;
    stamp(t);
    update_functions(t, site);
    put_mark(t, RECORD_RESUME);
}

int WRAPPER(Finalize)(void) {
    struct thread *t = acquire();
    if (t && t->muted) put_resume(t, HERE);
    if (t) relinquish(t);
    STORE(paused, false);
    if ((t = enter(CALL_Finalize, HERE))) release(t);
    note_all_usage();
    measure_clocks_at_end();
    // The launcher kills a rank that is still in here once another has exited with an error.
    await_writer();
    int result = REAL(Finalize)();
    if (t) leave(t, returned(t, result));
    if (self) stop_sampling(self);
    finish_recording();
    begin_shut_down();
    return result;
}

int WRAPPER(Abort)(MPI_Comm comm, int code) {
    struct thread *t = enter(CALL_Abort, HERE);
    if (t) release(t);
    finish_recording();
    return REAL(Abort)(comm, code);
}

// The levels are the standard's: 0 pauses, 1 resumes and 2 flushes.
int WRAPPER(Pcontrol)(int level) {
    struct thread *t = acquire();
    if (!t) return MPI_SUCCESS;
    if (level == 0 && !t->muted) {
        uint64_t stack = stack_of(t, HERE);
        stamp(t);
        PUT(t, RECORD_PAUSE, stack);
    } else if (level == 1 && t->muted) {
        put_resume(t, HERE);
    } else if (level == 2) {
        await_writer();
    }
    if (level == 0 || level == 1) STORE(paused, level == 0);
    relinquish(t);
    return MPI_SUCCESS;
}

// One that is excluded still hides the calls that the library makes inside it.
static __attribute__((noinline)) struct thread *enter_timed(enum call call, struct site site) {
    struct thread *t = excluded_calls[call] ? acquire() : enter(call, site);
    if (!t) return NULL;
    t->muted |= excluded_calls[call];
    release(t);
    return t;
}

static __attribute__((noinline)) int leave_timed(struct thread *t, int result) {
    return t ? leave(t, returned(t, result)) : result;
}

#define AS_TIMED_WRAPPER(name)                                                       \
    int WRAPPER(name)(WORDS) {                                                       \
        struct thread *t = enter_timed(CALL_##name, HERE);                           \
        return leave_timed(t, ((any_call *)shim->real[CALL_##name])(PASS_WORDS));    \
    }
TIMED_CALLS(AS_TIMED_WRAPPER)
SERVICE_CALLS(AS_TIMED_WRAPPER)
