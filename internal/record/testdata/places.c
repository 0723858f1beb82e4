// One rank does what the argument names. The tests find lines by the words in their comments.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile double sink;

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

#define SPIN(time) \
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + (time); seconds(CLOCK_THREAD_CPUTIME_ID) < end;) for (int i = 0; i < 20000; i++) sink = sink * 0.5 + 1

KEEP static void two_loops(void) {
    SPIN(0.1); // cool
    SPIN(0.3); // hot
}

KEEP static void other_work(void) { SPIN(0.1); }

KEEP static void exchange(void) {
    for (int i = 0; i < 3; i++) MPI_Barrier(MPI_COMM_WORLD); // thrice
    two_loops();
    for (int i = 0; i < 5; i++) MPI_Barrier(MPI_COMM_WORLD); // five times
    other_work();
    sink = 0;
}

// No wrapper sees this call, and with a timeout any signal would cut it short. The array makes the frame's size vary.
KEEP static double listen_in_vain(int socket, int size) {
    char buffer[size];
    double start = seconds(CLOCK_MONOTONIC);
    if (recv(socket, buffer, size, 0) >= 0 || errno != EAGAIN) puts("interrupted");
    return seconds(CLOCK_MONOTONIC) - start;
}

KEEP static void alternate(int size) {
    int sockets[2];
    double blocked = 0, start = seconds(CLOCK_MONOTONIC);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 200000}, sizeof(struct timeval));
    for (int i = 0; i < 5; i++) {
        blocked += listen_in_vain(sockets[0], size);
        SPIN(0.03);
    }
    printf("%f %f\n", blocked, seconds(CLOCK_MONOTONIC) - start);
}

#ifdef __x86_64__
// Like many a numerical kernel, it has no unwind table.
void bare_kernel(long turns);
__asm__(".text\n.type bare_kernel, @function\nbare_kernel: sub $520, %rsp\n1: dec %rdi\njnz 1b\nadd $520, %rsp\nret\n.size bare_kernel, .-bare_kernel");

KEEP static void call_bare(void) {
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.2; seconds(CLOCK_THREAD_CPUTIME_ID) < end;) bare_kernel(1000000);
}
#endif

#ifdef CLOCKS_FOR_COUNTERS
// Few test machines lend their processor's counters, so the kernel's clock of the task counts in their place.
long syscall(long number, ...) {
    long a[6], (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open) {
        struct perf_event_attr *event = (void *)a[0];
        event->type = PERF_TYPE_SOFTWARE, event->config = PERF_COUNT_SW_TASK_CLOCK;
    }
    long result = real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_perf_event_open && result < 0) puts("refused");
    return result;
}
#endif

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "lines") == 0) exchange();
    if (strcmp(argv[1], "blocks") == 0) alternate(1000 * argc);
#ifdef __x86_64__
    if (strcmp(argv[1], "bare") == 0) call_bare();
#endif
    if (strcmp(argv[1], "memory") == 0) {
        volatile char *memory = malloc(300 << 20);
        for (int i = 0; i < 300 << 20; i += 4096) memory[i] = 1;
        free((void *)memory);
    }
    MPI_Finalize();
    return 0;
}
