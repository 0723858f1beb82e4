// What the shim's wrappers of locks share.
//
// A lock that is free costs no record. A thread that finds it taken counts itself in, and then
// the holder records its release. The hand-over is all that the analysis needs.
#pragma once
#include <dlfcn.h>

#include "sync.h"

#pragma GCC visibility push(hidden)

#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define POKE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#define ADD(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_RELAXED)
#define NOWHERE ((struct site){0})

// Objects may share a slot. At worst that adds a record, or leaves a wait without its cause.
struct lock_slot {
    int waiters;
    // acquisitions counts those that were recorded, and noted is set if the holder's was.
    uint32_t acquisitions;
    bool noted;
    // A queue's threads depend on each other even when none waits. So once one has waited
    // at the object watched, so many more of its operations are recorded.
    int credit;
    const void *watched;
    // mutex is that with which a condition was last awaited.
    const void *mutex;
};

enum { LOCK_BITS = 13 };
extern struct lock_slot lock_slots[1 << LOCK_BITS];

static inline struct lock_slot *slot_of(const void *object) {
    return &lock_slots[(uint64_t)(uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOCK_BITS)];
}

static inline const struct thread_hooks *thread_hooks(void) { return __atomic_load_n(&longpole_thread_hooks, __ATOMIC_ACQUIRE); }
static inline bool is_visible(void) { return thread_hooks() && !longpole_thread.hidden; }

static inline bool note(enum record type, enum construct construct, struct site site, const void *object, uint64_t number) {
    const struct thread_hooks *hooks = thread_hooks();
    return hooks && hooks->note(type, construct, site, (uintptr_t)object, number);
}

// Returns the number of an acquisition that is recorded. The caller holds the lock.
static inline uint32_t number_acquisition(struct lock_slot *slot) {
    POKE(slot->noted, true);
    return ADD(slot->acquisitions, 1);
}

// Returns that of the acquisition which ends.
static inline uint32_t number_release(struct lock_slot *slot) {
    uint32_t number = PEEK(slot->noted) ? PEEK(slot->acquisitions) : ADD(slot->acquisitions, 1);
    POKE(slot->noted, false);
    return number;
}

// Returns a symbol's definition for programs of today. Before glibc 2.36, dlsym may find an older version in the same library.
void *find_symbol(void *handle, const char *name, const char *version);

// Begins the definition of a function of the C library, in which real_name() is the library's own.
#define WRAP(type, name, version, parameters)                                        \
    static type(*real_##name(void)) parameters {                                     \
        static type(*real) parameters;                                               \
        if (!PEEK(real)) POKE(real, find_symbol(RTLD_NEXT, #name, version));         \
        return PEEK(real);                                                           \
    }                                                                                \
    EXPORT type wrap_##name parameters __asm__(#name);                               \
    type wrap_##name parameters
#define SPREAD(...) __VA_ARGS__

#pragma GCC visibility pop
