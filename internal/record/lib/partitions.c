// A partitioned transfer counts as one message, which is sent when its last partition is ready.
#include "operations.h"

// Copies of the sends that have started, whose parts count down. Another thread may be waiting for the request itself.
static struct table unready;

void await_partitions(const struct request *request) {
    lock_tables();
    free(table_take(&unready, request->entry.key));
    unlock_tables();
    remember(&unready, request->entry.key, request);
}

static void ready(struct thread *t, MPI_Request handle, int64_t parts) {
    lock_tables();
    struct request *request = table_find(&unready, KEY(handle));
    request = request && (request->parts -= parts) <= 0 ? table_take(&unready, KEY(handle)) : NULL;
    unlock_tables();
    if (request) put_start(t, &request->operation, request->id);
    free(request);
}

// No tag has the top bit, which keeps these from matching ordinary messages, as in MPI.
static struct request in_parts(struct operation operation, int parts) {
    struct request request = persistent(operation);
    request.operation.tag += UINT64_C(1) << 31;
    if (operation.kind == KIND_SEND) request.parts = parts;
    return request;
}

#define PARTITIONED(name, operation)                                                                            \
    REQUEST(name, in_parts(operation, parts),                                                                  \
            (void *data, int parts, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Info info), \
            (data, parts, count, type, peer, tag, comm, info))
PARTITIONED(Psend_init, sending(parts * count, type, peer, tag, comm))
PARTITIONED(Precv_init, receiving(peer, tag, comm))

#define READY(name, parts, parameters, arguments)                                   \
    int WRAPPER(name)(SPREAD parameters, MPI_Request handle) {                      \
        ENTER(name, (SPREAD arguments, handle));                                    \
        ready(t, handle, parts);                                                    \
        return leave(t, DURING(t, REAL(name)(SPREAD arguments, handle)));           \
    }
READY(Pready, 1, (int part), (part))
READY(Pready_range, (int64_t)last - first + 1, (int first, int last), (first, last))
READY(Pready_list, n, (int n, int *parts), (n, parts))

int WRAPPER(Parrived)(MPI_Request handle, int part, int *flag) {
    POLL(Parrived, (handle, part, flag));
    int result = REAL(Parrived)(handle, part, flag);
    bool found = result == MPI_SUCCESS && *flag;
    if (enter_poll(&poll, found) && !found) await_request(t, handle);
    return leave_poll(&poll, found, result);
}
