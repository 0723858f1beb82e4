// The journal of one rank: a header, and then blocks of records. ../journal reads it.
// A record is its type and then numbers, seven bits to a byte. A text is a length and bytes.
#pragma once
#include <stdint.h>

#define JOURNAL_MAGIC "LPJRNL01"

struct header {
    char magic[8];
    uint32_t rank, ranks;
    // Ranks with the same clock_id read the same clock.
    uint64_t clock_id;
    // The moment at which MPI_Init was entered, on that clock and on the calendar.
    uint64_t start, calendar_start;
    char host[64];
};

// A block's stream is a thread's number, or one of these. An ending has no records.
#define STREAM_DEFINITIONS UINT32_MAX
#define STREAM_ENDED (UINT32_MAX - 1)
#define STREAM_CAPPED (UINT32_MAX - 2)
#define STREAM_FAILED (UINT32_MAX - 3)

struct block {
    uint32_t stream, length;
    // No later record of the stream has an earlier time than this.
    uint64_t complete;
    // Unless 0, the open call was left at this time, after the block's records.
    uint64_t left;
};

enum definition {
    DEFINE_CALL,   // number, name
    DEFINE_MODULE, // bias, start, end, file's size, file's time, path
    DEFINE_COMM,   // number, identity, creating call, members, remote members, dimensions
    DEFINE_CLOCK,  // clock_id, its time, what to add to get rank 0's

    DEFINE_START_UP = 70, // nanoseconds from the start of the process to MPI_Init
    DEFINE_SHUT_DOWN,     // nanoseconds from MPI_Finalize to its exit; the only record after an ending
    DEFINE_USAGE,         // stream, a thread's CPU time, its wait for a core, involuntary switches, list of CPUs
    DEFINE_PEAK_MEMORY,   // the most bytes that have been resident so far

    DEFINE_CODE = 90, // number of a Python function, its first line; its name, a new line and its file
    // stream, time, nanoseconds that it stands for, address; unless that is 0, for the same stack again: the fields of RECORD_WORDS, count, Python frames
    DEFINE_BLOCKED,
};

// In a stack, a 0 may follow the addresses, and then Python's frames from the outermost on: each a line, above its function's number.
enum { CODE_BITS = 16 };

// A peer or root is its position in the communicator plus 1, or 0 for any or none. So is a tag.
// Request 0 is a blocking operation, and stack 0 is unknown.
enum record {
    RECORD_TIME,            // nanoseconds since the last; it holds for the records that follow
    RECORD_ENTER,           // call, stack
    RECORD_LEAVE,           //
    RECORD_SEND,            // comm, peer, tag, request, bytes
    RECORD_RECEIVED,        // comm, peer, tag, request, bytes
    RECORD_POST,            // request
    RECORD_SENT,            // request
    RECORD_CANCELLED,       // request
    RECORD_COLLECTIVE,      // comm, root, operation, request, bytes sent, bytes received
    RECORD_COLLECTIVE_DONE, // the same
    RECORD_AWAIT,           // comm, peer or root, tag or operation, request, kind
    RECORD_STACK,           // number, count, addresses from the outermost on
    RECORD_SAMPLE,          // count shared with the last sample, count, addresses
    RECORD_FUNCTION,        // address, stack
    RECORD_FUNCTION_END,    //
    RECORD_REGION,          // stack, name
    RECORD_REGION_END,      // name
    RECORD_PROBE,           // stack, bits of the value, step, name
    RECORD_PAUSE,           // stack
    RECORD_RESUME,          //
    RECORD_THREAD_END,      //
    RECORD_STALLED,         // nanoseconds spent waiting for room in the buffer

    // Threads. The first five have a stack, a construct, an object and a number.
    RECORD_BLOCK = 30,      // the object is the place of a directive, or what is awaited; a condition releases its mutex
    RECORD_UNBLOCK,         // the number is that of a lock's acquisition or of a joined thread, or 0
    RECORD_PASS,            // a call that never blocks; the number is that of a lock's acquisition or of a new thread
    RECORD_TASK,            // a thread that waits in OpenMP runs a task meanwhile
    RECORD_TASK_END,        //
    RECORD_FORK,            // stack
    RECORD_TEAM,            // leader, its number for the region, size, place; a member's RECORD_LEAVE in a barrier ends it
    RECORD_JOIN,            //
    RECORD_THREAD,          // its number, whether its creation is recorded

    RECORD_WINDOW = 45,     // comm, peer or 0 for all, window_event, whether a lock is exclusive or bytes sent, bytes received

    RECORD_FILE_CALL = 60,  // stack, name; enters a call of the C library
    RECORD_FILE_BYTES,      // bytes read, bytes written

    RECORD_COLLECTIVE_ON = 80, // comm; the open call's collective has turned out to be on this one

    RECORD_SPUN = 88,       // since its last poll, the thread has only been interrupted

    // The next sample's outermost frame has callers, which are to be found among these words of the stack.
    RECORD_WORDS = 90,      // end of the stack, that frame's stack pointer, count shared with the last, count, pairs of depth and word
    RECORD_COUNTERS,        // cycles and instructions since the last
    RECORD_WEIGHT,          // nanoseconds of CPU time that each sample from now on stands for
};

// Journals store these numbers.
enum construct {
    CONSTRUCT_barrier, CONSTRUCT_implicit_barrier, CONSTRUCT_taskwait, CONSTRUCT_task, CONSTRUCT_critical, CONSTRUCT_ordered,
    CONSTRUCT_omp_set_lock, CONSTRUCT_omp_set_nest_lock, CONSTRUCT_pthread_create, CONSTRUCT_pthread_join,
    CONSTRUCT_pthread_mutex_lock, CONSTRUCT_pthread_mutex_timedlock, CONSTRUCT_pthread_mutex_clocklock, CONSTRUCT_pthread_mutex_unlock,
    CONSTRUCT_pthread_rwlock_rdlock, CONSTRUCT_pthread_rwlock_wrlock, CONSTRUCT_pthread_rwlock_unlock,
    CONSTRUCT_pthread_cond_wait, CONSTRUCT_pthread_cond_timedwait, CONSTRUCT_pthread_cond_clockwait,
    CONSTRUCT_pthread_cond_signal, CONSTRUCT_pthread_cond_broadcast, CONSTRUCT_pthread_barrier_wait,
    CONSTRUCT_sem_wait, CONSTRUCT_sem_timedwait, CONSTRUCT_sem_post, CONSTRUCT_futex_wait, CONSTRUCT_futex_wake, CONSTRUCT_create_task,
};

enum window_event { WINDOW_FENCE, WINDOW_SYNC, WINDOW_LOCK, WINDOW_UNLOCK, WINDOW_TRANSFER, WINDOW_MISS };

enum kind { KIND_SEND, KIND_RECEIVE, KIND_COLLECTIVE };

// In the order of trace.Collective.
enum op {
    OP_OTHER, OP_BARRIER, OP_BCAST, OP_SCATTER, OP_SCATTERV, OP_GATHER, OP_GATHERV, OP_REDUCE,
    OP_ALLGATHER, OP_ALLGATHERV, OP_ALLTOALL, OP_ALLREDUCE, OP_REDUCE_SCATTER,
    OP_REDUCE_SCATTER_BLOCK, OP_ALLTOALLV, OP_ALLTOALLW, OP_SCAN, OP_EXSCAN,
    // These have numbers of their own.
    OP_FREE = 80,
    // A collective read or write, whose bytes are those written and those read.
    OP_FILE_ACCESS = 60,
};
