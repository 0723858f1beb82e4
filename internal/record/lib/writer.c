// The thread that moves records to the journal.
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// A run that is killed loses at most this much, and a reader is about this far behind.
#define PERIOD (50 * MILLISECOND)
// A thread that is not holding may still have read the clock this long ago.
#define SLACK MILLISECOND
#define PATIENCE_AT_END (10 * SECOND)

static int journal = -1;
static sem_t wakeup;
static bool running, woken, whole;
static uint64_t rounds, spent, stopped_at;
static uint32_t ending;
static const char *stop_reason;

static pthread_mutex_t definitions_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *definitions;
static size_t definitions_length;

int open_journal(int rank, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d-of-%d", settings.journal, rank, world_size);
    return open(path, flags | O_CLOEXEC, 0666);
}

static bool write_all(struct iovec *parts, int count) {
    while (count > 0) {
        ssize_t n = writev(journal, parts, count);
        if (n < 0 && errno != EINTR) return false;
        for (; n >= 0 && count > 0 && (size_t)n >= parts->iov_len; parts++, count--) n -= (ssize_t)parts->iov_len;
        if (n > 0) *parts = (struct iovec){(char *)parts->iov_base + n, parts->iov_len - (size_t)n};
    }
    return true;
}

// NFS sends what was written when any descriptor of the file is closed.
static bool publish(void) {
    int copy = fcntl(journal, F_DUPFD_CLOEXEC, 0);
    return copy < 0 || close(copy) == 0;
}

bool create_journal(const struct header *header) {
    journal = open_journal(world_rank, O_WRONLY | O_CREAT | O_EXCL);
    if (journal >= 0 && write_all(&(struct iovec){(void *)header, sizeof *header}, 1) && publish()) return true;
    if (errno != EEXIST) {
        fprintf(stderr, "longpole: rank %d is not recorded: %s: %s\n", world_rank, settings.journal, strerror(errno));
    } else if (world_rank == 0) {
        fprintf(stderr, "longpole: only the command's first MPI run is recorded\n");
    }
    return false;
}

void define(enum definition type, const uint64_t *numbers, size_t count, const char *text) {
    enum { LONGEST_NUMBER = 10 };
    size_t length = text ? strlen(text) : 0;
    pthread_mutex_lock(&definitions_lock);
    uint8_t *grown = realloc(definitions, definitions_length + 1 + (count + 1) * LONGEST_NUMBER + length);
    if (grown) {
        uint8_t *at = grown + definitions_length;
        *at++ = (uint8_t)type;
        for (size_t i = 0; i < count; i++) at = put_number(at, numbers[i]);
        if (text) at = mempcpy(put_number(at, length), text, length);
        definitions = grown;
        definitions_length = (size_t)(at - grown);
    }
    pthread_mutex_unlock(&definitions_lock);
    if (!grown) stop_recording(STREAM_FAILED, "there is no memory left");
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return 1;
}

static int define_module(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    // A module is defined again only if it has fallen out of this table.
    static uint64_t known[4096];
    uint64_t start = UINT64_MAX, end = 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        if (segment->p_vaddr < start) start = segment->p_vaddr;
        if (segment->p_vaddr + segment->p_memsz > end) end = segment->p_vaddr + segment->p_memsz;
    }
    uint64_t bias = object->dlpi_addr, key = mix(bias, end), *seen = &known[key % (sizeof known / sizeof *known)];
    char path[PATH_MAX];
    struct stat file;
    if (end == 0 || *seen == key) return 0;
    *seen = key;
    note_code(bias + start, bias + end);
    if (!realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", path) || stat(path, &file) != 0) return 0;
    define(DEFINE_MODULE, (uint64_t[]){bias, bias + start, bias + end, (uint64_t)file.st_size, (uint64_t)file.st_mtime}, 5, path);
    return 0;
}

// A child must not be forked while the writer holds the loader's lock.
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;
static void before_fork(void) { pthread_mutex_lock(&loader_lock); }
static void after_fork(void) { pthread_mutex_unlock(&loader_lock); }

static void in_child(void) {
    after_fork();
    recording = running = false;
    if (self) self->sampled = false;
}

static void define_modules(void) {
    static unsigned long long loads_seen;
    unsigned long long loads = 0;
    pthread_mutex_lock(&loader_lock);
    dl_iterate_phdr(count_loads, &loads);
    if (loads != loads_seen) dl_iterate_phdr(define_module, NULL);
    loads_seen = loads;
    pthread_mutex_unlock(&loader_lock);
}

static bool write_definitions(void) {
    pthread_mutex_lock(&definitions_lock);
    struct block block = {.stream = STREAM_DEFINITIONS, .length = (uint32_t)definitions_length};
    uint8_t *records = definitions;
    definitions = NULL;
    definitions_length = 0;
    pthread_mutex_unlock(&definitions_lock);
    if (!records) return true;
    spend(sizeof block + block.length);
    bool ok = write_all((struct iovec[]){{&block, sizeof block}, {records, block.length}}, 2);
    free(records);
    return ok;
}

// Decides what a thread's next block holds. The order of the loads matters.
static void survey(struct thread *t, uint64_t time, bool last) {
    uint64_t left = LOAD(t->poll_left), held = LOAD(t->hold);
    t->flush_to = LOAD(t->head);
    t->block = (struct block){t->number, (uint32_t)(t->flush_to - t->tail), held ? held : time, 0};
    if (!left) return;
    if ((last || left < time) && __atomic_compare_exchange_n(&t->poll_left, &left, 0, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        t->block.left = left;
    } else if (left && left < t->block.complete) {
        t->block.complete = left;
    }
}

static bool write_thread(struct thread *t) {
    size_t start = t->tail % RING_SIZE, length = t->block.length;
    size_t first = length < RING_SIZE - start ? length : RING_SIZE - start;
    bool ok = write_all((struct iovec[]){{&t->block, sizeof t->block}, {t->ring + start, first}, {t->ring, length - first}}, 3);
    spend(sizeof t->block);
    STORE(t->tail, t->flush_to);
    return ok;
}

// Definitions are taken after the records that use them, and written before. New threads come
// first, so that a reader knows of them before the others move the rank's clock on.
static bool write_round(uint64_t time, bool last) {
    struct thread *newest = LOAD(newest_thread);
    for (struct thread *t = newest; t; t = t->older) survey(t, time, last);
    if (settings.call_paths) define_modules();
    define_python_code();
    if (last || rounds % (SECOND / PERIOD) == 0) note_peak_memory();
    bool ok = write_definitions();
    for (struct thread *t = newest; t && ok; t = t->older) ok = write_thread(t);
    return ok && publish();
}

static bool is_woken_within(uint64_t time) {
    uint64_t until = read_clock(CLOCK_REALTIME) + time;
    return sem_timedwait(&wakeup, &(struct timespec){(time_t)(until / SECOND), (long)(until % SECOND)}) == 0;
}

// It looks for blocked threads meanwhile, at uneven times, so as not to keep step with a program's loop.
static void await_wakeup(void) {
    static uint64_t next_look;
    for (uint64_t time = now(), end = time + PERIOD; time < end; time = now()) {
        if (watch_period() && time >= next_look) {
            define_modules();
            watch_threads();
            next_look = time + watch_period() / 2 + mix(time, rounds) % watch_period();
        }
        if (is_woken_within((watch_period() && next_look < end ? next_look : end) - time)) break;
    }
    STORE(woken, false);
}

static void *run_writer(void *unused) {
    bool ok = true;
    for (uint64_t time = now(); ok && !LOAD(stopped_at); time = now()) {
        ok = write_round(time - SLACK, false);
        STORE(rounds, rounds + 1);
        if (ok) await_wakeup();
    }
    struct block end = {.stream = ending, .complete = stopped_at};
    if (!ok || !write_round(stopped_at, true) || !write_all(&(struct iovec){&end, sizeof end}, 1) || !publish()) {
        STORE(recording, false);
        fprintf(stderr, "longpole: rank %d runs on unrecorded: %s: %s\n", world_rank, settings.journal, strerror(errno));
    } else if (stop_reason) {
        fprintf(stderr, "longpole: rank %d runs on unrecorded: %s\n", world_rank, stop_reason);
    } else {
        STORE(whole, ending == STREAM_ENDED);
    }
    STORE(running, false);
    return unused;
}

// The writer takes no signal: none of the program's, nor the one for a file that is too large.
void start_writer(void) {
    pthread_t writer;
    sigset_t all, before;
    sigfillset(&all);
    pthread_atfork(before_fork, after_fork, in_child);
    sem_init(&wakeup, 0, 0);
    running = true;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer, NULL, run_writer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        recording = running = false;
        fprintf(stderr, "longpole: rank %d is not recorded: starting a thread: %s\n", world_rank, strerror(error));
        return;
    }
    pthread_detach(writer);
}

void wake_writer(void) {
    if (LOAD(running) && !__atomic_exchange_n(&woken, true, __ATOMIC_ACQ_REL)) sem_post(&wakeup);
}

// Waits until all that has been recorded is in the journal. A signal handler may call it.
void await_writer(void) {
    uint64_t enough = LOAD(rounds) + 2, deadline = now() + PATIENCE_AT_END;
    while (LOAD(running) && (LOAD(rounds) < enough || LOAD(stopped_at)) && now() < deadline) {
        wake_writer();
        nanosleep(&(struct timespec){0, MILLISECOND / 5}, NULL);
    }
}

void stop_recording(uint32_t how, const char *reason) {
    if (!__atomic_exchange_n(&recording, false, __ATOMIC_ACQ_REL)) return;
    ending = how;
    stop_reason = reason;
    STORE(stopped_at, now());
    wake_writer();
}

// It also runs if the program exits without MPI_Finalize.
__attribute__((destructor)) void finish_recording(void) {
    static bool finished;
    if (__atomic_exchange_n(&finished, true, __ATOMIC_ACQ_REL)) return;
    stop_recording(STREAM_ENDED, NULL);
    await_writer();
}

bool journal_is_whole(void) { return LOAD(whole); }

// Counts bytes against the rank's share of the size cap.
bool spend(uint64_t bytes) {
    if (!settings.max_bytes || __atomic_add_fetch(&spent, bytes, __ATOMIC_RELAXED) <= settings.max_bytes) return true;
    stop_recording(STREAM_CAPPED, NULL);
    return false;
}
