// What the shim's wrappers of OpenMP and POSIX threads tell the recorder.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "format.h"
#include "link.h"

struct thread;

// A parallel region. It lives from its fork to its join.
struct team {
    // code is where the source has it.
    void *code;
    // The recorder sets the rest. serial is 0 if the region is not recorded.
    uint64_t serial, forked;
    uint32_t leader;
};

struct thread_hooks {
    // Writes one of the records of threads, and reports whether it did.
    bool (*note)(enum record type, enum construct construct, struct site site, uint64_t object, uint64_t number);
    void (*fork)(struct team *team);
    // Reports whether the region is recorded. If so, its leader must call join, which ends it for all.
    bool (*begin)(struct team *team, unsigned index, unsigned size, struct site site);
    void (*join)(struct team *team);
    bool (*in_mpi)(void);
    // Sets a stream aside for a new thread, so that threads are numbered as they are created. Given one, frees it.
    struct thread *(*reserve)(struct thread *unused);
};

struct thread_state {
    // hidden is set while a library runs its own code, whose threads and locks are not the program's. New threads inherit it.
    bool hidden;
    // stream is set if the thread's creation was recorded.
    struct thread *stream;
    // id is 0 unless pthread_create made the thread.
    uint64_t id;
};

// The shim defines both. The hooks are NULL until the recording starts.
EXPORT extern const struct thread_hooks *longpole_thread_hooks;
EXPORT extern THREAD_LOCAL struct thread_state longpole_thread;
