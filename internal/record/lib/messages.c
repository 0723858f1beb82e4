// Sends, receives and probes.
#include "operations.h"

// A matching probe takes its message from the queue, and so is where the receive is posted.
static struct table matched;

static void match(struct thread *t, MPI_Message message, const MPI_Status *status, MPI_Comm comm) {
    if (message == MPI_MESSAGE_NO_PROC) return;
    struct request request = started(t, receiving(status->MPI_SOURCE, status->MPI_TAG, comm));
    remember(&matched, KEY(message), &request);
}

static struct request take_match(const MPI_Message *message) {
    lock_tables();
    struct request *found = message ? table_take(&matched, KEY(*message)) : NULL;
    unlock_tables();
    struct request request = found ? *found : (struct request){.operation.is_void = true};
    free(found);
    return request;
}

static void await_message(struct thread *t, int peer, int tag, MPI_Comm comm) {
    struct operation operation = receiving(peer, tag, comm);
    put_await(t, &operation, 0);
}

#define NEED_STATUS \
    MPI_Status own; \
    if (status == MPI_STATUS_IGNORE) status = &own

int WRAPPER(Probe)(int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    ENTER(Probe, (peer, tag, comm, status));
    await_message(t, peer, tag, comm);
    return leave(t, DURING(t, REAL(Probe)(peer, tag, comm, status)));
}

int WRAPPER(Mprobe)(int peer, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status) {
    ENTER(Mprobe, (peer, tag, comm, message, status));
    NEED_STATUS;
    await_message(t, peer, tag, comm);
    int result = DURING(t, REAL(Mprobe)(peer, tag, comm, message, status));
    if (result == MPI_SUCCESS) match(t, *message, status, comm);
    return leave(t, result);
}

int WRAPPER(Iprobe)(int peer, int tag, MPI_Comm comm, int *flag, MPI_Status *status) {
    POLL(Iprobe, (peer, tag, comm, flag, status));
    int result = REAL(Iprobe)(peer, tag, comm, flag, status);
    bool found = result == MPI_SUCCESS && *flag;
    if (enter_poll(&poll, found) && !found) await_message(t, peer, tag, comm);
    return leave_poll(&poll, found, result);
}

int WRAPPER(Improbe)(int peer, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status) {
    POLL(Improbe, (peer, tag, comm, flag, message, status));
    NEED_STATUS;
    int result = REAL(Improbe)(peer, tag, comm, flag, message, status);
    bool found = result == MPI_SUCCESS && *flag;
    if (enter_poll(&poll, found) && !found) await_message(t, peer, tag, comm);
    if (found) match(t, *message, status, comm);
    return leave_poll(&poll, found, result);
}

static int leave_receive(struct thread *t, const struct operation *receive, uint64_t id, const MPI_Status *status, int result) {
    if (has_outcome(result)) put_received(t, receive, id, status);
    return leave(t, result);
}

#define SEND(name, COUNT)                                                                                 \
    int WRAPPER(name)(const void *data, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) { \
        ENTER(name, (data, count, type, peer, tag, comm));                                                \
        struct operation send = sending(count, type, peer, tag, comm);                                    \
        put_blocking(t, &send);                                                                           \
        return leave(t, DURING(t, REAL(name)(data, count, type, peer, tag, comm)));                       \
    }

#define ENVELOPE(name, made, COUNT, qualifier)                                                                    \
    REQUEST(name, made, (qualifier void *data, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm), \
            (data, count, type, peer, tag, comm))

#define SEND_MODE(blocking, nonblocking, S, COUNT)                                              \
    SEND(blocking##S, COUNT)                                                                    \
    ENVELOPE(nonblocking##S, started(t, sending(count, type, peer, tag, comm)), COUNT, const)   \
    ENVELOPE(blocking##_init##S, persistent(sending(count, type, peer, tag, comm)), COUNT, const)

#define RECEIVES(S, COUNT)                                                                                          \
    int WRAPPER(Recv##S)(void *data, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status) { \
        ENTER(Recv##S, (data, count, type, peer, tag, comm, status));                                               \
        NEED_STATUS;                                                                                                \
        struct operation receive = receiving(peer, tag, comm);                                                      \
        put_blocking(t, &receive);                                                                                  \
        return leave_receive(t, &receive, 0, status, DURING(t, REAL(Recv##S)(data, count, type, peer, tag, comm, status))); \
    }                                                                                                               \
    int WRAPPER(Mrecv##S)(void *data, COUNT count, MPI_Datatype type, MPI_Message *message, MPI_Status *status) {   \
        ENTER(Mrecv##S, (data, count, type, message, status));                                                      \
        NEED_STATUS;                                                                                                \
        struct request request = take_match(message);                                                               \
        int result = DURING(t, REAL(Mrecv##S)(data, count, type, message, status));                                 \
        return leave_receive(t, &request.operation, request.id, status, result);                                    \
    }                                                                                                               \
    ENVELOPE(Irecv##S, started(t, receiving(peer, tag, comm)), COUNT, )                                             \
    ENVELOPE(Recv_init##S, persistent(receiving(peer, tag, comm)), COUNT, )                                         \
    REQUEST(Imrecv##S, take_match(message), (void *data, COUNT count, MPI_Datatype type, MPI_Message *message),     \
            (data, count, type, message))

// MPICH 4.0 leaves this request's status unset, so the buffer's size stands for the message's.
static struct request exchanging(struct thread *t, struct operation send, struct operation receive, uint64_t room) {
    receive.bytes = room;
    uint64_t send_id = started(t, send).id;
    struct request request = started(t, receive);
    request.send_id = send_id;
    return request;
}

#define EXCHANGE(blocking, nonblocking, room, parameters, arguments)                                        \
    int WRAPPER(blocking)(SPREAD parameters, MPI_Status *status) {                                          \
        ENTER(blocking, (SPREAD arguments, status));                                                        \
        NEED_STATUS;                                                                                        \
        struct operation send = sending(count, type, to, tag, comm), receive = receiving(from, in_tag, comm); \
        put_blocking(t, &send);                                                                             \
        put_blocking(t, &receive);                                                                          \
        return leave_receive(t, &receive, 0, status, DURING(t, REAL(blocking)(SPREAD arguments, status)));  \
    }                                                                                                       \
    REQUEST(nonblocking, exchanging(t, sending(count, type, to, tag, comm), receiving(from, in_tag, comm), room), parameters, arguments)

#define MESSAGES(S, COUNT, OFFSET)                                                                          \
    SEND_MODE(Send, Isend, S, COUNT)                                                                        \
    SEND_MODE(Bsend, Ibsend, S, COUNT)                                                                      \
    SEND_MODE(Ssend, Issend, S, COUNT)                                                                      \
    SEND_MODE(Rsend, Irsend, S, COUNT)                                                                      \
    RECEIVES(S, COUNT)                                                                                      \
    EXCHANGE(Sendrecv##S, Isendrecv##S, size_of(in_count, in_type),                                         \
             (const void *data, COUNT count, MPI_Datatype type, int to, int tag,                            \
              void *in, COUNT in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm),         \
             (data, count, type, to, tag, in, in_count, in_type, from, in_tag, comm))                       \
    EXCHANGE(Sendrecv_replace##S, Isendrecv_replace##S, size_of(count, type),                               \
             (void *data, COUNT count, MPI_Datatype type, int to, int tag, int from, int in_tag, MPI_Comm comm), \
             (data, count, type, to, tag, from, in_tag, comm))

BOTH_COUNTS(MESSAGES)
