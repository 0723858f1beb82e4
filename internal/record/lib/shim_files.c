// The C library's calls on files.
//
// A call of stdio that its buffer serves is no I/O, and costs no record. The one that fills or
// empties the buffer is recorded, with the bytes that went between the buffer and the file.
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "shim_locks.h"

const struct file_hooks *longpole_file_hooks;

static inline const struct file_hooks *file_hooks(void) { return __atomic_load_n(&longpole_file_hooks, __ATOMIC_ACQUIRE); }

static inline bool begin(const char *name, int file, struct site site) {
    return file_hooks() && !longpole_thread.hidden && file_hooks()->begin(name, file, site);
}

static inline void end(bool noted, ssize_t read, ssize_t written) {
    if (noted) file_hooks()->end(read > 0 ? (uint64_t)read : 0, written > 0 ? (uint64_t)written : 0);
}

static inline void forget(int file) {
    if (file_hooks()) file_hooks()->forget(file);
}

// No call here has more than six arguments, and each fits a word. file is that of a descriptor.
#define SIX word a, word b, word c, word d, word e, word f
#define SYSTEM(symbol, name, file, afterwards)              \
    WRAP(long, symbol, NULL, (SIX)) {                       \
        bool noted = begin(name, file, HERE);               \
        long result = real_##symbol()(a, b, c, d, e, f);    \
        afterwards;                                         \
        return result;                                      \
    }
#define READS(symbol, name) SYSTEM(symbol, name, (int)a, end(noted, result, 0))
#define WRITES(symbol, name) SYSTEM(symbol, name, (int)a, end(noted, 0, result))
#define ON_FILE(symbol, name) SYSTEM(symbol, name, (int)a, end(noted, 0, 0))
#define ON_NAME(symbol, name) SYSTEM(symbol, name, BY_NAME, end(noted, 0, 0))
#define OPENS(symbol, name) SYSTEM(symbol, name, BY_NAME, forget((int)result); end(noted, 0, 0))
#define OPENS_STREAM(symbol, name) SYSTEM(symbol, name, BY_NAME, if (result) forget(((FILE *)result)->_fileno); end(noted, 0, 0))
#define BOTH_OFFSETS(X, symbol) X(symbol, #symbol) X(symbol##64, #symbol)

READS(read, "read") READS(__read_chk, "read") READS(readv, "readv") BOTH_OFFSETS(READS, preadv)
BOTH_OFFSETS(READS, pread) READS(__pread_chk, "pread") READS(__pread64_chk, "pread")
WRITES(write, "write") WRITES(writev, "writev") BOTH_OFFSETS(WRITES, pwrite) BOTH_OFFSETS(WRITES, pwritev)
ON_FILE(fsync, "fsync") ON_FILE(fdatasync, "fdatasync") ON_FILE(flock, "flock") BOTH_OFFSETS(ON_FILE, lockf)
BOTH_OFFSETS(ON_FILE, ftruncate) BOTH_OFFSETS(ON_FILE, posix_fallocate)
ON_NAME(unlink, "unlink") ON_NAME(remove, "remove") ON_NAME(rename, "rename")
BOTH_OFFSETS(OPENS, creat) BOTH_OFFSETS(OPENS_STREAM, fopen) OPENS(__open_2, "open") OPENS(__open64_2, "open")
SYSTEM(close, "close", (int)a, forget((int)a); end(noted, 0, 0))

// The mode is passed on whether or not the flags ask for one.
#define OPENS_WITH_MODE(symbol, name, parameters, arguments)    \
    WRAP(int, symbol, NULL, (SPREAD parameters, int flags, ...)) { \
        va_list rest;                                           \
        va_start(rest, flags);                                  \
        mode_t mode = va_arg(rest, mode_t);                     \
        va_end(rest);                                           \
        bool noted = begin(name, BY_NAME, HERE);                \
        int file = real_##symbol()(SPREAD arguments, flags, mode); \
        forget(file);                                           \
        end(noted, 0, 0);                                       \
        return file;                                            \
    }
OPENS_WITH_MODE(open, "open", (const char *path), (path))
OPENS_WITH_MODE(open64, "open", (const char *path), (path))
OPENS_WITH_MODE(openat, "openat", (int at, const char *path), (at, path))
OPENS_WITH_MODE(openat64, "openat", (int at, const char *path), (at, path))

// These fields are part of glibc's ABI. They are read without the stream's lock, so threads that share a stream get rough sizes.
static inline ssize_t unwritten(FILE *s) { return s->_IO_write_ptr - s->_IO_write_base; }
static inline ssize_t room(FILE *s) { return s->_IO_write_end - s->_IO_write_ptr; }
static inline ssize_t unread(FILE *s) { return s->_IO_read_end - s->_IO_read_ptr; }

// What a call of unknown size is expected to move at most. One that moves more is recorded with its bytes but no time.
enum { A_LINE = 128 };

// Defines result. moved is what the call took from or gave to the program.
#define PUTTING(name, size, call, moved)                                   \
    ssize_t before = unwritten(s);                                         \
    bool due = (ssize_t)(size) > room(s), noted = due && begin(name, s->_fileno, HERE); \
    __auto_type result = call;                                             \
    ssize_t bytes = before + (ssize_t)(moved) - unwritten(s);              \
    end(due ? noted : bytes > 0 && begin(name, s->_fileno, HERE), 0, bytes)
#define GETTING(name, size, call, moved)                                   \
    ssize_t before = unread(s);                                            \
    bool due = (ssize_t)(size) > before, noted = due && begin(name, s->_fileno, HERE); \
    __auto_type result = call;                                             \
    ssize_t bytes = unread(s) + (ssize_t)(moved) - before;                 \
    end(due ? noted : bytes > 0 && begin(name, s->_fileno, HERE), bytes, 0)

#define STREAM(way, type, symbol, name, parameters, arguments, size, moved) \
    WRAP(type, symbol, NULL, parameters) {                                 \
        way(name, size, real_##symbol() arguments, moved);                 \
        return result;                                                     \
    }
#define ITEMS(way, symbol, name) \
    STREAM(way, size_t, symbol, name, (void *data, size_t size, size_t n, FILE *s), (data, size, n, s), size * n, size * result)
ITEMS(PUTTING, fwrite, "fwrite") ITEMS(PUTTING, fwrite_unlocked, "fwrite")
ITEMS(GETTING, fread, "fread") ITEMS(GETTING, fread_unlocked, "fread")
STREAM(GETTING, size_t, __fread_chk, "fread", (void *data, size_t most, size_t size, size_t n, FILE *s), (data, most, size, n, s), size * n, size * result)
STREAM(PUTTING, int, fputs, "fputs", (const char *text, FILE *s), (text, s), strlen(text), result < 0 ? 0 : strlen(text))
STREAM(PUTTING, int, fputc, "fputc", (int c, FILE *s), (c, s), 1, result != EOF)
STREAM(PUTTING, int, putc, "fputc", (int c, FILE *s), (c, s), 1, result != EOF)
STREAM(GETTING, int, fgetc, "fgetc", (FILE *s), (s), 1, result != EOF)
STREAM(GETTING, int, getc, "fgetc", (FILE *s), (s), 1, result != EOF)
STREAM(GETTING, char *, fgets, "fgets", (char *text, int n, FILE *s), (text, n, s), A_LINE, result ? strlen(text) : 0)
STREAM(GETTING, char *, __fgets_chk, "fgets", (char *text, size_t most, int n, FILE *s), (text, most, n, s), A_LINE, result ? strlen(text) : 0)
STREAM(GETTING, ssize_t, getline, "getline", (char **text, size_t *n, FILE *s), (text, n, s), A_LINE, result > 0 ? result : 0)
STREAM(GETTING, ssize_t, __getdelim, "getline", (char **text, size_t *n, int last, FILE *s), (text, n, last, s), A_LINE, result > 0 ? result : 0)

#define PRINTS(symbol, listed, parameters, arguments)                                                                 \
    STREAM(PUTTING, int, listed, "fprintf", (SPREAD parameters, const char *format, va_list rest),                    \
           (SPREAD arguments, format, rest), A_LINE, result > 0 ? result : 0)                                         \
    EXPORT int wrap_##symbol(SPREAD parameters, const char *format, ...) __asm__(#symbol);                            \
    int wrap_##symbol(SPREAD parameters, const char *format, ...) {                                                   \
        va_list rest;                                                                                                 \
        va_start(rest, format);                                                                                       \
        PUTTING("fprintf", A_LINE, real_##listed()(SPREAD arguments, format, rest), result > 0 ? result : 0);         \
        va_end(rest);                                                                                                 \
        return result;                                                                                                \
    }
PRINTS(fprintf, vfprintf, (FILE *s), (s))
PRINTS(__fprintf_chk, __vfprintf_chk, (FILE *s, int checks), (s, checks))

#define FLUSHES(symbol, name, parameters, arguments)               \
    WRAP(int, symbol, NULL, parameters) {                          \
        ssize_t bytes = s ? unwritten(s) : 0;                      \
        bool noted = bytes > 0 && begin(name, s->_fileno, HERE);   \
        int result = real_##symbol() arguments;                    \
        end(noted, 0, noted ? bytes - unwritten(s) : 0);           \
        return result;                                             \
    }
FLUSHES(fflush, "fflush", (FILE *s), (s))
FLUSHES(fseek, "fseek", (FILE *s, long offset, int whence), (s, offset, whence))
FLUSHES(fseeko, "fseek", (FILE *s, off_t offset, int whence), (s, offset, whence))
FLUSHES(fseeko64, "fseek", (FILE *s, off64_t offset, int whence), (s, offset, whence))

WRAP(int, fclose, NULL, (FILE *s)) {
    int file = s->_fileno;
    ssize_t bytes = unwritten(s);
    bool noted = begin("fclose", file, HERE);
    int result = real_fclose()(s);
    forget(file);
    end(noted, 0, result ? 0 : bytes);
    return result;
}
