// Communicators, and the sends, receives and collectives that are under way on them.
#pragma once
#include "recorder.h"
#include "table.h"

#pragma GCC visibility push(hidden)

struct comm {
    struct entry entry;
    // number is this rank's name for it, or 0 if it is no communicator. identity is the same on all its members.
    uint64_t number, identity;
    // peers is the size of the group that ranks refer to: the remote one, if it has two.
    int rank, size, peers;
    bool inter;
};

// An operation's fields are as the journal has them.
struct operation {
    enum kind kind;
    // A collective has its root as peer, and its enum op as tag.
    uint64_t comm, peer, tag, bytes, received;
    // is_void is set for MPI_PROC_NULL.
    bool is_void;
};

struct request {
    struct entry entry;
    struct operation operation;
    // id is 0 if the start was not recorded. MPI_Isendrecv has a send as well.
    uint64_t id, send_id;
    // A neighbourhood collective has an exchange, and a void operation.
    struct exchange *exchange;
    // parts counts the partitions of a send that has any.
    int64_t parts;
    bool persistent, active, cancelled;
};

// Handles are integers or pointers, depending on the library.
#define KEY(handle) ((uint64_t)(uintptr_t)(handle))

// comms.c
void define_first_comms(void);
bool has_made_comms(void);
void describe_comm(struct comm *comm, MPI_Comm model, enum call call, uint64_t parent);
const struct comm *find_comm(MPI_Comm handle);
// The operation of a call that makes or frees a handle on a communicator.
static inline struct operation managing(uint64_t comm, enum op op) { return (struct operation){.kind = KIND_COLLECTIVE, .comm = comm, .tag = op}; }

// neighbours.c. Each does nothing for NULL.
void start_exchange(struct thread *t, struct exchange *exchange);
void await_exchange(struct thread *t, const struct exchange *exchange);
void end_exchange(struct thread *t, struct exchange *exchange, bool done);

// requests.c
// Returns the first of some request ids in a row.
uint64_t new_ids(uint64_t count);
void lock_tables(void);
void unlock_tables(void);
uint64_t size_of(MPI_Count count, MPI_Datatype type);
struct operation sending(MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm);
struct operation receiving(int peer, int tag, MPI_Comm comm);
// Records a blocking operation's start. A receive's end is for put_received.
void put_blocking(struct thread *t, const struct operation *operation);
void put_received(struct thread *t, const struct operation *operation, uint64_t id, const MPI_Status *status);
void put_await(struct thread *t, const struct operation *operation, uint64_t id);
void await_request(struct thread *t, MPI_Request handle);
void put_start(struct thread *t, const struct operation *operation, uint64_t id);
// Records a request's start, and returns it for track.
struct request started(struct thread *t, struct operation operation);
// Remembers a request under the handle that a call has returned, and leaves the call.
int track(struct thread *t, struct request request, const MPI_Request *handle, int result);
void remember(struct table *table, uint64_t key, const struct request *request);
// Whether a call's outputs say what it completed. A truncated message has still been received.
bool has_outcome(int result);

// partitions.c
void await_partitions(const struct request *request);

static inline uint64_t or_any(int number) { return number < 0 ? 0 : (uint64_t)number + 1; }
static inline struct request persistent(struct operation operation) {
    return (struct request){.operation = operation, .persistent = true};
}

// Wraps a call that returns a request, which is made before the real call.
#define REQUEST(name, made, parameters, arguments)                                      \
    int WRAPPER(name)(SPREAD parameters, MPI_Request *handle) {                         \
        ENTER(name, (SPREAD arguments, handle));                                        \
        struct request request = made;                                                  \
        return track(t, request, handle, DURING(t, REAL(name)(SPREAD arguments, handle))); \
    }

#pragma GCC visibility pop
