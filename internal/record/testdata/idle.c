// Linked into test programs, this makes Open MPI's waiting ranks sleep where they would spin.
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// A program that yields itself keeps the real call, which the recorder wraps.
#ifndef YIELDS
__attribute__((no_instrument_function)) int sched_yield(void) {
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){0, 500000}, NULL);
    return 0;
}
#endif
