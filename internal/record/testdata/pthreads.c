// Awkward uses of POSIX threads. Each asserts what the C library promises, which recording must not change.
// With an argument, both ranks then deadlock, while one more thread of each is idle on a condition.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, robust;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static long stage, total;

static void *join(pthread_t thread) {
    void *value;
    assert(pthread_join(thread, &value) == 0);
    return value;
}

static pthread_t start(void *(*routine)(void *), long argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, routine, (void *)argument) == 0);
    return thread;
}

static void unlock(void *lock) { assert(pthread_mutex_unlock(lock) == 0); }

static void *await_stage(void *wanted) {
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, &mutex);
    while (stage < (long)wanted) pthread_cond_wait(&changed, &mutex);
    pthread_cleanup_pop(1);
    pthread_exit(wanted);
}

static void *count(void *unused) {
    for (int i = 0; i < 20000; i++) {
        errno = EDOM;
        pthread_mutex_lock(&mutex);
        total++;
        pthread_mutex_unlock(&mutex);
        (i % 8 ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&shared);
        pthread_rwlock_unlock(&shared);
        assert(errno == EDOM);
    }
    return unused;
}

static void burn(long milliseconds) {
    struct timespec used;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    while (used.tv_sec == 0 && used.tv_nsec < milliseconds * 1000000);
}

static void *compute(void *unused) { return burn(30), unused; }
static void *die_holding(void *unused) { return pthread_mutex_lock(&robust), unused; }

static void *take_signals(void *all) {
    burn(30);
    assert(sigtimedwait(all, NULL, &(struct timespec){0}) == -1);
    return NULL;
}

int main(int argc, char **argv) {
    int provided, rank, status;
    pthread_t thread, older = start(await_stage, 1);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    assert(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_lock(&mutex) == EDEADLK);
    assert(pthread_cond_timedwait(&changed, &mutex, &(struct timespec){0}) == ETIMEDOUT);
    stage = 1;
    pthread_cond_broadcast(&changed);
    assert(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == EPERM);
    assert(join(older) == (void *)1);

    pthread_cancel(thread = start(await_stage, 2));
    assert(join(thread) == PTHREAD_CANCELED);

    thread = start(count, 0);
    count(NULL);
    join(thread);

    pthread_mutexattr_t robustness;
    pthread_mutexattr_init(&robustness);
    pthread_mutexattr_setrobust(&robustness, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &robustness);
    join(start(die_holding, 0));
    assert(pthread_mutex_lock(&robust) == EOWNERDEAD);

    sem_t empty;
    sem_init(&empty, 0, 0);
    assert(sem_timedwait(&empty, &(struct timespec){0}) == -1 && errno == ETIMEDOUT);

    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + 16384);
    assert(pthread_create(&thread, &small, compute, NULL) == 0);
    join(thread);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    join(start(take_signals, (long)&all));
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (fork() == 0) _exit(join(start(await_stage, 1)) != (void *)1);
    assert(wait(&status) > 0 && status == 0);

    if (argc > 1) {
        start(await_stage, 2);
        MPI_Recv(&status, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    printf("%ld\n", total);
    return MPI_Finalize();
}
