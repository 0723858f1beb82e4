/* longpole.h: named regions and probes for programs that run under `longpole record`.
 *
 *     longpole_begin("solve");
 *     longpole_probe("residual", residual, iteration);
 *     longpole_end("solve");
 *
 * There is nothing to link, except -ldl before glibc 2.34. When the program is not being
 * recorded, and outside MPI_Init and MPI_Finalize, the calls do nothing. Define
 * LONGPOLE_DISABLE to compile them away. Any thread may call them. Names are copied.
 */
#ifndef LONGPOLE_H
#define LONGPOLE_H

#include <stdint.h>

#if defined(__linux__) && defined(__GNUC__) && !defined(LONGPOLE_DISABLE)
#include <dlfcn.h>

#define LONGPOLE_FUNCTION_ static __inline__ __attribute__((always_inline, no_instrument_function, unused))
/* Looks the recorder's function up once. Until then, found holds its own address. */
#define LONGPOLE_CALL_(symbol, parameters, arguments)                    \
    static void *found = &found;                                         \
    void *address = __atomic_load_n(&found, __ATOMIC_RELAXED);           \
    if (address == &found) {                                             \
        address = dlsym((void *)0, symbol);                              \
        if (!address) dlerror();                                         \
        __atomic_store_n(&found, address, __ATOMIC_RELAXED);             \
    }                                                                    \
    if (address) (__extension__(void(*) parameters) address) arguments;  \
    __asm__ __volatile__("") /* A tail call would hide the caller. */
#else
#define LONGPOLE_FUNCTION_ static inline
#define LONGPOLE_CALL_(symbol, parameters, arguments) (void)name
#endif

/* Begins a region, which appears in call paths as a function does. Regions nest. */
LONGPOLE_FUNCTION_ void longpole_begin(const char *name) {
    LONGPOLE_CALL_("longpole_v1_begin", (const char *), (name));
}

/* Ends this thread's innermost region of that name. */
LONGPOLE_FUNCTION_ void longpole_end(const char *name) {
    LONGPOLE_CALL_("longpole_v1_end", (const char *), (name));
}

/* Records a value at this moment, with the number of the step or iteration that it belongs to. */
LONGPOLE_FUNCTION_ void longpole_probe(const char *name, double value, int64_t step) {
    (void)value;
    (void)step;
    LONGPOLE_CALL_("longpole_v1_probe", (const char *, double, int64_t), (name, value, step));
}

#ifdef __cplusplus
namespace longpole {

/* A region that ends with its scope: longpole::Region solving("solve"). The name must outlive it. */
class Region {
public:
    explicit Region(const char *name) : name_(name) { longpole_begin(name_); }
    ~Region() { longpole_end(name_); }

private:
    Region(const Region &);
    Region &operator=(const Region &);
    const char *name_;
};

} /* namespace longpole */
#endif

#endif
