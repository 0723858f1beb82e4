// One-sided communication. A window is defined as a communicator of its own, with its parent's members.
#include "operations.h"

// The ranks in the group of an epoch, as positions in the window.
struct partners {
    int count, *ranks;
};

struct window {
    struct comm comm;
    MPI_Group group;
    struct partners origins, targets;
};

static struct table windows;
static struct window no_window;

static struct window *find_window(MPI_Win handle) {
    lock_tables();
    struct window *window = table_find(&windows, KEY(handle));
    unlock_tables();
    return window ? window : &no_window;
}

static void add_window(MPI_Win handle, MPI_Comm parent, enum call call) {
    struct window *window = calloc(1, sizeof *window);
    if (!window) return;
    describe_comm(&window->comm, parent, call, find_comm(parent)->identity);
    PMPI_Comm_group(parent, &window->group);
    lock_tables();
    table_add(&windows, &window->comm.entry, KEY(handle));
    unlock_tables();
}

static void put_window(struct thread *t, const struct window *window, enum window_event event, int peer, uint64_t a, uint64_t b) {
    if (window->comm.number && peer != MPI_PROC_NULL) PUT(t, RECORD_WINDOW, window->comm.number, or_any(peer), event, a, b);
}

static void put_partners(struct thread *t, const struct window *window, const struct partners *partners, enum window_event event) {
    for (int i = 0; i < partners->count; i++) put_window(t, window, event, partners->ranks[i], 0, 0);
}

static void open_epoch(struct thread *t, struct window *window, struct partners *partners, MPI_Group group) {
    int count = 0;
    if (!window->comm.number) return;
    if (group != MPI_GROUP_NULL) PMPI_Group_size(group, &count);
    free(partners->ranks);
    int *ranks = count ? malloc(2 * (size_t)count * sizeof *ranks) : NULL;
    *partners = (struct partners){ranks ? count : 0, ranks};
    if (!ranks) return;
    for (int i = 0; i < count; i++) ranks[count + i] = i;
    PMPI_Group_translate_ranks(group, count, ranks + count, window->group, ranks);
    put_partners(t, window, partners, WINDOW_SYNC);
}

// These calls can be excluded, and then still hide those that the library makes inside them.
static struct thread *enter_window(enum call call, struct site site) {
    struct thread *t = excluded_calls[call] ? acquire() : enter(call, site);
    if (t) t->muted |= excluded_calls[call];
    return t;
}
#define ENTER_WINDOW(name, arguments)                      \
    struct thread *t = enter_window(NUMBER(name), HERE);   \
    if (!t) return REAL(name) arguments

#define CREATOR(name, parameters, arguments)                                    \
    int WRAPPER(name)(SPREAD parameters, MPI_Win *made) {                       \
        ENTER_WINDOW(name, (SPREAD arguments, made));                           \
        struct operation operation = managing(find_comm(comm)->number, OP_OTHER); \
        put_blocking(t, &operation);                                            \
        release(t);                                                             \
        int result = REAL(name)(SPREAD arguments, made);                        \
        if (result == MPI_SUCCESS) add_window(*made, comm, NUMBER(name));       \
        return leave(t, returned(t, result));                                   \
    }

// The handle is forgotten first, as another thread may be given it at once.
int WRAPPER(Win_free)(MPI_Win *handle) {
    ENTER_WINDOW(Win_free, (handle));
    lock_tables();
    struct window *window = handle ? table_take(&windows, KEY(*handle)) : NULL;
    unlock_tables();
    if (window) {
        struct operation operation = managing(window->comm.number, OP_FREE);
        put_blocking(t, &operation);
        PMPI_Group_free(&window->group);
        free(window->origins.ranks);
        free(window->targets.ranks);
        free(window);
    }
    return leave(t, DURING(t, REAL(Win_free)(handle)));
}

// What a call does is recorded before it, so that one which hangs says on whom.
#define ON_WINDOW(name, record, parameters, arguments)          \
    int WRAPPER(name) parameters {                              \
        ENTER_WINDOW(name, arguments);                          \
        struct window *window = find_window(win);               \
        record;                                                 \
        return leave(t, DURING(t, REAL(name) arguments));       \
    }
#define EVENT(...) put_window(t, window, __VA_ARGS__)
enum { ALL_RANKS = -1000 };

CREATOR(Win_create_dynamic, (MPI_Info info, MPI_Comm comm), (info, comm))
ON_WINDOW(Win_fence, EVENT(WINDOW_FENCE, ALL_RANKS, 0, 0), (int mode, MPI_Win win), (mode, win))
ON_WINDOW(Win_post, open_epoch(t, window, &window->origins, group), (MPI_Group group, int mode, MPI_Win win), (group, mode, win))
ON_WINDOW(Win_start, open_epoch(t, window, &window->targets, group), (MPI_Group group, int mode, MPI_Win win), (group, mode, win))
ON_WINDOW(Win_complete, put_partners(t, window, &window->targets, WINDOW_SYNC), (MPI_Win win), (win))
ON_WINDOW(Win_wait, put_partners(t, window, &window->origins, WINDOW_SYNC), (MPI_Win win), (win))
ON_WINDOW(Win_lock, EVENT(WINDOW_LOCK, rank, type == MPI_LOCK_EXCLUSIVE, 0), (int type, int rank, int mode, MPI_Win win), (type, rank, mode, win))
ON_WINDOW(Win_unlock, EVENT(WINDOW_UNLOCK, rank, 0, 0), (int rank, MPI_Win win), (rank, win))
ON_WINDOW(Win_lock_all, EVENT(WINDOW_LOCK, ALL_RANKS, 0, 0), (int mode, MPI_Win win), (mode, win))
ON_WINDOW(Win_unlock_all, EVENT(WINDOW_UNLOCK, ALL_RANKS, 0, 0), (MPI_Win win), (win))

int WRAPPER(Win_test)(MPI_Win win, int *flag) {
    POLL(Win_test, (win, flag));
    int result = REAL(Win_test)(win, flag);
    bool found = result == MPI_SUCCESS && *flag;
    if (enter_poll(&poll, found)) {
        struct window *window = find_window(win);
        put_partners(t, window, &window->origins, found ? WINDOW_SYNC : WINDOW_MISS);
    }
    return leave_poll(&poll, found, result);
}

#define MOVES(sent, received) EVENT(WINDOW_TRANSFER, rank, sent, received)
#define TRANSFER(blocking, requested, record, parameters, arguments)                                       \
    ON_WINDOW(blocking, record, (SPREAD parameters, MPI_Win win), (SPREAD arguments, win))                 \
    ON_WINDOW(requested, record, (SPREAD parameters, MPI_Win win, MPI_Request *request), (SPREAD arguments, win, request))

ON_WINDOW(Fetch_and_op, MOVES(size_of(op != MPI_NO_OP, type), size_of(1, type)),
          (const void *out, void *in, MPI_Datatype type, int rank, MPI_Aint at, MPI_Op op, MPI_Win win), (out, in, type, rank, at, op, win))
ON_WINDOW(Compare_and_swap, MOVES(size_of(2, type), size_of(1, type)),
          (const void *out, const void *old, void *in, MPI_Datatype type, int rank, MPI_Aint at, MPI_Win win), (out, old, in, type, rank, at, win))

#define OUT(COUNT) const void *out, COUNT n, MPI_Datatype type
#define IN(COUNT) void *in, COUNT in_n, MPI_Datatype in_type
#define TARGET(COUNT) int rank, MPI_Aint at, COUNT target_n, MPI_Datatype target_type
#define TARGET_NAMES rank, at, target_n, target_type
#define ALLOCATOR(name, OFFSET) \
    CREATOR(name, (MPI_Aint size, OFFSET unit, MPI_Info info, MPI_Comm comm, void *base), (size, unit, info, comm, base))

#define WINDOWS(S, COUNT, OFFSET)                                                                                                       \
    CREATOR(Win_create##S, (void *base, MPI_Aint size, OFFSET unit, MPI_Info info, MPI_Comm comm), (base, size, unit, info, comm))      \
    ALLOCATOR(Win_allocate##S, OFFSET) ALLOCATOR(Win_allocate_shared##S, OFFSET)                                                        \
    TRANSFER(Put##S, Rput##S, MOVES(size_of(n, type), 0), (OUT(COUNT), TARGET(COUNT)), (out, n, type, TARGET_NAMES))                    \
    TRANSFER(Get##S, Rget##S, MOVES(0, size_of(in_n, in_type)), (IN(COUNT), TARGET(COUNT)), (in, in_n, in_type, TARGET_NAMES))          \
    TRANSFER(Accumulate##S, Raccumulate##S, MOVES(size_of(n, type), 0), (OUT(COUNT), TARGET(COUNT), MPI_Op op),                         \
             (out, n, type, TARGET_NAMES, op))                                                                                          \
    TRANSFER(Get_accumulate##S, Rget_accumulate##S, MOVES(op == MPI_NO_OP ? 0 : size_of(n, type), size_of(in_n, in_type)),              \
             (OUT(COUNT), IN(COUNT), TARGET(COUNT), MPI_Op op), (out, n, type, in, in_n, in_type, TARGET_NAMES, op))
BOTH_COUNTS(WINDOWS)
