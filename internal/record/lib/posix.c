// The records of the C library's calls on files.
#include "recorder.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

// A descriptor can change unseen, as by dup2, so what is known of it holds for only so many calls.
enum { DESCRIPTORS = 4096, TRUSTED_CALLS = 64 };

// verdicts counts down from above 0 for a file, and up from below 0 for anything else.
static int8_t verdicts[DESCRIPTORS];

// Sockets, terminals and pipes without a name are no files: a thread may sit in a read of one for ever.
static bool looks_like_file(int file) {
    struct stat status;
    struct statfs system;
    if (fstat(file, &status) != 0) return false;
    return S_ISREG(status.st_mode) || S_ISBLK(status.st_mode) || S_ISDIR(status.st_mode) ||
           (S_ISFIFO(status.st_mode) && fstatfs(file, &system) == 0 && system.f_type != PIPEFS_MAGIC);
}

static bool is_file(int file) {
    if (file < 0) return file == BY_NAME;
    if (file >= DESCRIPTORS) return looks_like_file(file);
    int verdict = LOAD(verdicts[file]);
    if (!verdict) verdict = looks_like_file(file) ? TRUSTED_CALLS : -TRUSTED_CALLS;
    STORE(verdicts[file], (int8_t)(verdict > 0 ? verdict - 1 : verdict + 1));
    return verdict > 0;
}

static void forget(int file) {
    if (file >= 0 && file < DESCRIPTORS) STORE(verdicts[file], 0);
}

// The thread is not left busy, since it may be cancelled in the call.
static bool begin(const char *name, int file, struct site site) {
    struct thread *t = self ? acquire() : NULL;
    if (!t) return false;
    int saved_errno = errno;
    bool noted = !t->muted && is_file(file) && !is_excluded(name);
    if (noted) {
        uint64_t stack = site_of(t, site);
        stamp(t);
        PUT_NAMED(t, RECORD_FILE_CALL, name, stack);
    }
    errno = saved_errno;
    relinquish(t);
    return noted;
}

static void end(uint64_t read, uint64_t written) {
    struct thread *t = acquire();
    if (!t) return;
    t->muted = false;
    stamp(t);
    if (read || written) PUT(t, RECORD_FILE_BYTES, read, written);
    leave(t, 0);
}

const struct file_hooks file_hooks = {begin, end, forget};
