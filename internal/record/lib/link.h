// What the preloaded shim and the recorder know of each other.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "calls.h"

#define EXPORT __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// No MPI call has more than 13 arguments, and each fits a word. Passing on 13 words
// therefore forwards any call, whatever its types are in the program's MPI.
typedef uintptr_t word;
#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m
#define PASS_WORDS a, b, c, d, e, f, g, h, i, j, k, l, m
typedef int any_call(WORDS);

// A site tells the callers of a function apart without unwinding.
struct site {
    void *returns_to, *frame;
};
#define HERE ((struct site){__builtin_return_address(0), __builtin_frame_address(0)})

enum { MAX_DEPTH = 256 };

// The functions built with -finstrument-functions that a thread is in. The shim keeps
// them, as main is entered before there is a recorder.
struct functions {
    void *entered[MAX_DEPTH];
    // unchanged is the least depth since the recorder last looked.
    int depth, unchanged;
};

struct hooks {
    void (*functions_changed)(struct site);
    // If blocks returns non-zero, resumes should follow.
    int (*blocks)(struct site);
    void (*resumes)(void);
    int (*yields)(int (*real)(void), struct site site);
    void (*begin)(const char *name, struct site);
    void (*end)(const char *name);
    void (*probe)(const char *name, double value, int64_t step, struct site);
};

// BY_NAME stands for the descriptor in a call that is given a file's name.
enum { BY_NAME = -1000 };

struct file_hooks {
    // If begin reports that it has recorded the call, end must follow.
    bool (*begin)(const char *name, int file, struct site);
    void (*end)(uint64_t read, uint64_t written);
    // Says that a descriptor was opened or closed.
    void (*forget)(int file);
};

// The shim defines it. It is NULL until the recording starts.
EXPORT extern const struct file_hooks *longpole_file_hooks;

struct link {
    // The shim sets these.
    const char *const *names;
    void *real[CALLS];
    struct functions *(*functions)(void);
    // The recorder sets these.
    void *wrappers[CALLS];
    const struct hooks *hooks;
};
