// Stacks that cannot be unwound in place: those of blocked threads, and of code without unwind tables.
// The words on them that point to code or up the stack are recorded, and the journal's reader unwinds those.
#include "recorder.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// code has a bit for each 64 KiB that hold any. Places that are far apart share one, which only costs a few words too many.
enum { CHUNK_BITS = 16, CHUNKS = 1 << 20, ADDRESS_BITS = 47 };
static uint64_t code[CHUNKS / 64];

bool read_safely(void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    return syscall(SYS_process_vm_readv, recorded_process, &local, 1, &remote, 1, 0) == (long)size;
}

void note_code(uintptr_t start, uintptr_t end) {
    for (uint64_t chunk = start >> CHUNK_BITS; chunk <= end >> CHUNK_BITS; chunk++) {
        __atomic_fetch_or(&code[chunk % CHUNKS / 64], UINT64_C(1) << chunk % 64, __ATOMIC_RELAXED);
    }
}

static bool may_be_code(uint64_t word) {
    uint64_t chunk = word >> CHUNK_BITS;
    return chunk && !(word >> ADDRESS_BITS) && __atomic_load_n(&code[chunk % CHUNKS / 64], __ATOMIC_RELAXED) >> chunk % 64 & 1;
}

void find_stack(struct thread *t) {
    t->stack_start = t->stack_end = 0;
#ifdef __x86_64__
    pthread_attr_t attributes;
    void *start;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    if (pthread_attr_getstack(&attributes, &start, &size) == 0) t->stack_start = (uintptr_t)start, t->stack_end = (uintptr_t)start + size;
    pthread_attr_destroy(&attributes);
#endif
}

bool list_words(const struct thread *t, uintptr_t pointer, size_t most_bytes, struct words *words) {
    uintptr_t end = t->stack_end & ~(uintptr_t)7;
    int count = 0, shared = 0;
    words->shared = 0;
    bool whole = pointer >= t->stack_start && pointer < end && end - pointer <= most_bytes && pointer % 8 == 0;
    for (uintptr_t top = end; whole && top > pointer;) {
        size_t n = top - pointer < sizeof words->piece ? top - pointer : sizeof words->piece;
        whole = read_safely(words->piece, top - n, n);
        for (size_t i = n / 8; whole && i-- > 0;) {
            uint64_t word = words->piece[i], depth = (end - (top -= 8)) / 8;
            if (!may_be_code(word) && (word <= top || word >= end)) continue;
            if (!(whole = count < MAX_WORDS)) break;
            uint64_t *pair = &words->pairs[2 * count];
            if (shared == count && count < words->count && pair[0] == depth && pair[1] == word) shared++;
            pair[0] = depth, pair[1] = word, count++;
        }
    }
    words->count = whole ? count : 0;
    words->shared = shared;
    return whole;
}
