// Operations in the journal, and requests from their start to their completion.
#include "operations.h"

// A call that waits for more requests than this names only the first.
enum { MAX_AWAITS = 64 };

static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;
// Libraries give one handle to all the requests that complete at once, so keys repeat.
static struct table requests;
static uint64_t last_id;

void lock_tables(void) {
    if (concurrent) pthread_mutex_lock(&tables_lock);
}

void unlock_tables(void) {
    if (concurrent) pthread_mutex_unlock(&tables_lock);
}

// An invalid type is left for the real call to report.
uint64_t size_of(MPI_Count count, MPI_Datatype type) {
    MPI_Count size = 0;
    if (count > 0 && type && type != MPI_DATATYPE_NULL) PMPI_Type_size_x(type, &size);
    return size > 0 ? (uint64_t)(count * size) : 0;
}

struct operation receiving(int peer, int tag, MPI_Comm comm) {
    return (struct operation){KIND_RECEIVE, find_comm(comm)->number, or_any(peer), or_any(tag), .is_void = peer == MPI_PROC_NULL};
}

struct operation sending(MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    return (struct operation){KIND_SEND, find_comm(comm)->number, or_any(peer), or_any(tag), size_of(count, type), .is_void = peer < 0};
}

static void put_collective(struct thread *t, enum record type, const struct operation *o, uint64_t id) {
    PUT(t, type, o->comm, o->peer, o->tag, id, o->bytes, o->received);
}

void put_await(struct thread *t, const struct operation *o, uint64_t id) {
    if (!o->is_void) PUT(t, RECORD_AWAIT, o->comm, o->peer, o->tag, id, o->kind);
}

void put_start(struct thread *t, const struct operation *o, uint64_t id) {
    if (o->kind == KIND_SEND) PUT(t, RECORD_SEND, o->comm, o->peer, o->tag, id, o->bytes);
    else if (o->kind == KIND_COLLECTIVE) put_collective(t, RECORD_COLLECTIVE, o, id);
    else if (id) PUT(t, RECORD_POST, id);
    else put_await(t, o, 0);
}

void put_blocking(struct thread *t, const struct operation *o) {
    if (!o->is_void) put_start(t, o, 0);
}

void put_received(struct thread *t, const struct operation *o, uint64_t id, const MPI_Status *status) {
    int count = 0;
    if (o->is_void || t->muted) return;
    if (!o->bytes) PMPI_Get_count(status, MPI_BYTE, &count);
    MPI_Count bytes = o->bytes ? (MPI_Count)o->bytes : count;
    if (count == MPI_UNDEFINED) PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
    PUT(t, RECORD_RECEIVED, o->comm, o->peer ? o->peer : or_any(status->MPI_SOURCE), o->tag ? o->tag : or_any(status->MPI_TAG),
        id, bytes > 0 ? (uint64_t)bytes : 0);
}

uint64_t new_ids(uint64_t count) { return __atomic_fetch_add(&last_id, count, __ATOMIC_RELAXED) + 1; }

static void start(struct thread *t, struct request *request) {
    if (request->exchange) start_exchange(t, request->exchange);
    request->active = !request->operation.is_void;
    request->cancelled = false;
    request->id = request->active && !t->muted ? new_ids(1) : 0;
    if (request->id && request->parts > 0) await_partitions(request);
    else if (request->id) put_start(t, &request->operation, request->id);
}

struct request started(struct thread *t, struct operation operation) {
    struct request request = {.operation = operation};
    start(t, &request);
    return request;
}

void remember(struct table *table, uint64_t key, const struct request *request) {
    struct request *copy = malloc(sizeof *copy);
    if (!copy) {
        stop_recording(STREAM_FAILED, "there is no memory left");
        return;
    }
    *copy = *request;
    lock_tables();
    table_add(table, &copy->entry, key);
    unlock_tables();
}

static void put_cancelled(struct thread *t, const struct request *request) {
    if (request->id) PUT(t, RECORD_CANCELLED, request->id);
    if (request->send_id) PUT(t, RECORD_CANCELLED, request->send_id);
}

int track(struct thread *t, struct request request, const MPI_Request *handle, int result) {
    if (result != MPI_SUCCESS) {
        put_cancelled(t, &request);
        end_exchange(t, request.exchange, false);
        free(request.exchange);
    } else if (request.active || request.persistent || request.send_id || request.exchange) {
        remember(&requests, KEY(*handle), &request);
    }
    return leave(t, result);
}

static void put_completion(struct thread *t, const struct request *request, const MPI_Status *status) {
    const struct operation *o = &request->operation;
    int cancelled = 0;
    if (request->send_id) PUT(t, RECORD_SENT, request->send_id);
    if (request->exchange) end_exchange(t, request->exchange, true);
    if (!request->active) return;
    // Another thread's MPI_Cancel does not find a request that is being waited for.
    if (request->cancelled || (concurrent && o->kind == KIND_RECEIVE)) PMPI_Test_cancelled(status, &cancelled);
    if (cancelled) put_cancelled(t, request);
    else if (o->kind == KIND_RECEIVE) put_received(t, o, request->id, status);
    else if (request->id && o->kind == KIND_SEND) PUT(t, RECORD_SENT, request->id);
    else if (request->id) put_collective(t, RECORD_COLLECTIVE_DONE, o, request->id);
}

// The requests of a call that may complete them. They are out of the table meanwhile,
// since the library may give a completed one's handle to another thread at once.
struct scratch {
    int count, capacity;
    struct request **requests;
    MPI_Status *statuses;
};

static struct scratch *take_requests(struct thread *t, int count, const MPI_Request *handles) {
    struct scratch *s = t->scratch;
    if (count < 0 || !handles) count = 0;
    if (!s || count > s->capacity) {
        size_t capacity = 2 * (size_t)count + 1;
        free(s);
        s = t->scratch = malloc(sizeof *s + capacity * (sizeof *s->requests + sizeof *s->statuses));
        if (!s) {
            stop_recording(STREAM_FAILED, "there is no memory left");
            return NULL;
        }
        *s = (struct scratch){0, (int)capacity, (void *)(s + 1), (void *)((struct request **)(s + 1) + capacity)};
    }
    s->count = count;
    lock_tables();
    for (int i = 0; i < count; i++) s->requests[i] = handles[i] == MPI_REQUEST_NULL ? NULL : table_take(&requests, KEY(handles[i]));
    unlock_tables();
    return s;
}

static void put_awaits(struct thread *t, const struct scratch *s) {
    for (int i = 0, named = 0; i < s->count && named < MAX_AWAITS; i++) {
        if (s->requests[i] && s->requests[i]->exchange) await_exchange(t, s->requests[i]->exchange);
        if (!s->requests[i] || !s->requests[i]->active) continue;
        put_await(t, &s->requests[i]->operation, s->requests[i]->id);
        named++;
    }
}

// Records that done requests have completed: those at indices, or without indices the first.
static void complete(struct thread *t, struct scratch *s, int done, const int *indices, const MPI_Status *statuses, int result) {
    for (int i = 0; i < done && i < s->count; i++) {
        int index = indices ? indices[i] : i;
        struct request *request = index >= 0 && index < s->count ? s->requests[index] : NULL;
        if (!request || (result == MPI_ERR_IN_STATUS && statuses[i].MPI_ERROR == MPI_ERR_PENDING)) continue;
        put_completion(t, request, &statuses[i]);
        request->active = false;
    }
}

// Puts back the requests that still exist.
static void return_requests(struct scratch *s, const MPI_Request *handles) {
    lock_tables();
    for (int i = s->count - 1; i >= 0; i--) {
        if (!s->requests[i]) continue;
        if (handles[i] == MPI_REQUEST_NULL) {
            free(s->requests[i]->exchange);
            free(s->requests[i]);
        } else {
            table_add(&requests, &s->requests[i]->entry, KEY(handles[i]));
        }
    }
    unlock_tables();
}

bool has_outcome(int result) {
    int class = result;
    if (result != MPI_SUCCESS) PMPI_Error_class(result, &class);
    return class == MPI_SUCCESS || class == MPI_ERR_IN_STATUS || class == MPI_ERR_TRUNCATE;
}

// The statuses are needed even if the program ignores them.
#define TAKE(count, handles, ignored)                        \
    struct scratch *s = take_requests(t, count, handles);    \
    if (s && statuses == ignored) statuses = s->statuses

#define WAIT(name, parameters, arguments, count, ignored, done, indices)           \
    int WRAPPER(name) parameters {                                                 \
        ENTER(name, arguments);                                                    \
        TAKE(count, handles, ignored);                                             \
        if (s) put_awaits(t, s);                                                   \
        int result = DURING(t, REAL(name) arguments);                              \
        if (s && has_outcome(result)) complete(t, s, done, indices, statuses, result); \
        if (s) return_requests(s, handles);                                        \
        return leave(t, result);                                                   \
    }

#define TEST(name, parameters, arguments, count, ignored, done, indices)           \
    int WRAPPER(name) parameters {                                                 \
        POLL(name, arguments);                                                     \
        TAKE(count, handles, ignored);                                             \
        int result = REAL(name) arguments;                                         \
        int completed = s && has_outcome(result) ? done : 0;                       \
        if (enter_poll(&poll, completed > 0) && completed <= 0 && s) put_awaits(t, s); \
        if (s) complete(t, s, completed, indices, statuses, result);               \
        if (s) return_requests(s, handles);                                        \
        return leave_poll(&poll, completed > 0, result);                           \
    }

WAIT(Wait, (MPI_Request *handles, MPI_Status *statuses), (handles, statuses), 1, MPI_STATUS_IGNORE, 1, NULL)
WAIT(Waitall, (int n, MPI_Request *handles, MPI_Status *statuses), (n, handles, statuses), n, MPI_STATUSES_IGNORE, n, NULL)
WAIT(Waitany, (int n, MPI_Request *handles, int *index, MPI_Status *statuses), (n, handles, index, statuses),
     n, MPI_STATUS_IGNORE, 1, index)
WAIT(Waitsome, (int n, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses), (n, handles, done, indices, statuses),
     n, MPI_STATUSES_IGNORE, *done, indices)
TEST(Test, (MPI_Request *handles, int *flag, MPI_Status *statuses), (handles, flag, statuses), 1, MPI_STATUS_IGNORE, *flag != 0, NULL)
TEST(Testall, (int n, MPI_Request *handles, int *flag, MPI_Status *statuses), (n, handles, flag, statuses),
     n, MPI_STATUSES_IGNORE, (*flag ? n : 0), NULL)
TEST(Testany, (int n, MPI_Request *handles, int *index, int *flag, MPI_Status *statuses), (n, handles, index, flag, statuses),
     n, MPI_STATUS_IGNORE, *flag && *index != MPI_UNDEFINED, index)
TEST(Testsome, (int n, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses), (n, handles, done, indices, statuses),
     n, MPI_STATUSES_IGNORE, *done, indices)

void await_request(struct thread *t, MPI_Request handle) {
    lock_tables();
    const struct request *found = table_find(&requests, KEY(handle));
    struct request request = found ? *found : (struct request){0};
    unlock_tables();
    if (request.active) put_await(t, &request.operation, request.id);
}

// These complete nothing: the wait or test that must follow does.
#define PEEK_AT(name, parameters, arguments, count, handles)                                    \
    int WRAPPER(name) parameters {                                                              \
        POLL(name, arguments);                                                                  \
        int result = REAL(name) arguments;                                                      \
        struct scratch *s = enter_poll(&poll, false) ? take_requests(t, count, handles) : NULL; \
        if (s) put_awaits(t, s);                                                                \
        if (s) return_requests(s, handles);                                                     \
        return leave_poll(&poll, false, result);                                                \
    }
PEEK_AT(Request_get_status, (MPI_Request handle, int *flag, MPI_Status *status), (handle, flag, status), 1, &handle)
PEEK_AT(Request_get_status_all, (int n, MPI_Request *handles, int *flag, MPI_Status *statuses), (n, handles, flag, statuses), n, handles)
PEEK_AT(Request_get_status_any, (int n, MPI_Request *handles, int *index, int *flag, MPI_Status *status),
        (n, handles, index, flag, status), n, handles)
PEEK_AT(Request_get_status_some, (int n, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses),
        (n, handles, done, indices, statuses), n, handles)

// A start may change the handles, so they are looked up before it and stored after.
#define START(name, parameters, arguments, total)                  \
    int WRAPPER(name) parameters {                                 \
        ENTER(name, arguments);                                    \
        struct scratch *s = take_requests(t, total, handles);      \
        for (int i = 0; s && i < s->count; i++) {                  \
            if (s->requests[i]) start(t, s->requests[i]);          \
        }                                                          \
        int result = DURING(t, REAL(name) arguments);              \
        if (s) return_requests(s, handles);                        \
        return leave(t, result);                                   \
    }
START(Start, (MPI_Request *handles), (handles), 1)
START(Startall, (int n, MPI_Request *handles), (n, handles), n)

int WRAPPER(Cancel)(MPI_Request *handle) {
    ENTER(Cancel, (handle));
    lock_tables();
    struct request *request = handle ? table_find(&requests, KEY(*handle)) : NULL;
    if (request) request->cancelled = true;
    unlock_tables();
    return leave(t, DURING(t, REAL(Cancel)(handle)));
}

// A send that is freed goes on by itself. What a freed receive gets is never known.
int WRAPPER(Request_free)(MPI_Request *handle) {
    ENTER(Request_free, (handle));
    struct scratch *s = take_requests(t, 1, handle);
    int result = DURING(t, REAL(Request_free)(handle));
    const struct request *request = s && s->count && result == MPI_SUCCESS ? s->requests[0] : NULL;
    if (request && request->active && request->id) {
        PUT(t, request->operation.kind == KIND_SEND ? RECORD_SENT : RECORD_CANCELLED, request->id);
    }
    if (s) return_requests(s, handle);
    return leave(t, result);
}
