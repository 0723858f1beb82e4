// Hands the wrappers to the shim. Only their addresses matter here, not their types.
#include "recorder.h"

#define AS_DECLARATION(name) void WRAPPER(name)(void);
ALL_CALLS(AS_DECLARATION)

EXPORT void longpole_attach(struct link *link) {
#define AS_ASSIGNMENT(name) IF_HAS(name, link->wrappers[CALL_##name] = (void *)WRAPPER(name);)
    ALL_CALLS(AS_ASSIGNMENT)
    shim = link;
    read_settings();
}
