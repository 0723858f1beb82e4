// The frames of a Python program, read from the interpreter's memory. Nothing is hooked, so it runs at its own speed.
#include "recorder.h"

#include <dlfcn.h>
#include <stdio.h>

// Where a version keeps the current frame in a thread's state, behind a pointer unless via is 0, and a frame's fields.
// Later versions are taken to be like the last. A frame counts only if its code has the type of code.
static const struct layout {
    size_t via, current, previous, code, instruction;
} layouts[] = {
    {0, 24, 24, 32, 104}, // 3.9
    {0, 24, 24, 32, 96},  // 3.10
    {56, 8, 48, 32, 56},  // 3.11
    {56, 0, 8, 0, 56},    // 3.12
    {0, 72, 8, 0, 56},    // 3.13
};

enum {
    FIRST_MINOR = 9, LAYOUTS = sizeof layouts / sizeof *layouts,
    // Offsets in objects, types and bytes.
    OB_TYPE = 8, OB_SIZE = 16, TP_BASICSIZE = 32, TP_MEMBERS = 240, BYTES_DATA = 32,
    FRAME_BYTES = 112, CODE_BYTES = 256, MOST_STEPS = 2048,
    CODES = 1 << CODE_BITS, PROBES = 64, KNOWN_LINES = 1 << 14, TEXT_BYTES = 8 << 20,
};

static struct {
    void *(*thread_state)(void);
    uintptr_t code_type;
    int minor;
    const struct layout *layout;
    // These are offsets in a code object, and size is where the last of them ends.
    size_t name, file, first_line, lines, instructions, size;
} python;

// A code object's number is its place here. Signal handlers add to the table, and the writer defines what is new.
static struct code {
    uint64_t key;
    const char *text;
    int first_line;
    struct code *older;
} codes[CODES], *undefined;

static char texts[TEXT_BYTES];
static size_t texts_used;
static uint64_t known_lines[KNOWN_LINES];

static uintptr_t word_at(const void *bytes, size_t offset) {
    uintptr_t value;
    memcpy(&value, (const char *)bytes + offset, sizeof value);
    return value;
}

static int int_at(const void *bytes, size_t offset) {
    int value;
    memcpy(&value, (const char *)bytes + offset, sizeof value);
    return value;
}

static size_t member_offset(const char *name) {
    const struct member {
        const char *name;
        int type;
        ssize_t offset;
        int flags;
        const char *doc;
    } *member = (const void *)word_at((const void *)python.code_type, TP_MEMBERS);
    for (; member && member->name; member++) {
        if (strcmp(member->name, name) != 0 || (size_t)member->offset + sizeof(uintptr_t) > CODE_BYTES) continue;
        if ((size_t)member->offset + sizeof(uintptr_t) > python.size) python.size = (size_t)member->offset + sizeof(uintptr_t);
        return (size_t)member->offset;
    }
    return 0;
}

static bool find_layout(const char *version) {
    if (sizeof(void *) != 8 || sscanf(version, "3.%d", &python.minor) != 1 || python.minor < FIRST_MINOR) return false;
    python.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
    // The objects of a free-threaded build have a longer head.
    if (!python.code_type || word_at((const void *)python.code_type, OB_TYPE) != (uintptr_t)dlsym(RTLD_DEFAULT, "PyType_Type")) return false;
    python.layout = &layouts[python.minor - FIRST_MINOR < LAYOUTS ? python.minor - FIRST_MINOR : LAYOUTS - 1];
    python.name = member_offset(python.minor < 11 ? "co_name" : "co_qualname");
    python.file = member_offset("co_filename");
    python.first_line = member_offset("co_firstlineno");
    python.lines = member_offset(python.minor < 10 ? "co_lnotab" : "co_linetable");
    python.instructions = word_at((const void *)python.code_type, TP_BASICSIZE);
    return python.name && python.file && python.first_line && python.lines;
}

void find_python(void) {
    const char *(*version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (!version) return;
    uintptr_t probe;
    if (find_layout(version()) && read_safely(&probe, (uintptr_t)&python, sizeof probe)) {
        python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    } else if (world_rank == 0) {
        fprintf(stderr, "longpole: Python's functions are not recorded: that needs CPython 3.9 or later with the GIL, and process_vm_readv\n");
    }
}

uintptr_t python_state(void) { return python.thread_state ? (uintptr_t)python.thread_state() : 0; }

// Appends a string as UTF-8. Of one that is too long, the end is kept.
static char *put_string(char *at, uintptr_t string) {
    enum { STATE = 32, COMPACT = 1 << 5, ASCII = 1 << 6, LONGEST = 200 };
    uint8_t head[STATE + sizeof(int)], data[4 * LONGEST];
    if (!read_safely(head, string, sizeof head)) return at;
    size_t state = (size_t)int_at(head, STATE), width = state >> 2 & 7, all = word_at(head, OB_SIZE), length = all < LONGEST ? all : LONGEST;
    size_t start = state & ASCII ? (python.minor < 12 ? 48 : 40) : (python.minor < 12 ? 72 : 56);
    if (!(state & COMPACT) || width > 4 || !read_safely(data, string + start + (all - length) * width, length * width)) return at;
    for (size_t i = 0; i < length; i++) {
        uint32_t c = width == 1 ? data[i] : width == 2 ? (uint16_t)int_at(data, 2 * i) : (uint32_t)int_at(data, 4 * i);
        // Python keeps a path's bytes that are no text as lone surrogates.
        int more = c < 0x80 || (c >= 0xdc80 && c <= 0xdcff) ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
        *at++ = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
        while (more-- > 0) *at++ = (char)(0x80 | (c >> 6 * more & 0x3f));
    }
    return at;
}

static void describe(struct code *code, const uint8_t *object) {
    char text[2 * LONGEST_NAME], *end = put_string(text, word_at(object, python.name));
    *end++ = '\n';
    end = put_string(end, word_at(object, python.file));
    size_t length = (size_t)(end - text), start = __atomic_fetch_add(&texts_used, length + 1, __ATOMIC_RELAXED);
    if (start + length >= TEXT_BYTES) return;
    code->first_line = int_at(object, python.first_line);
    code->text = memcpy(texts + start, text, length);
    code->older = LOAD(undefined);
    while (!__atomic_compare_exchange_n(&undefined, &code->older, code, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}
}

// Returns 0 if the table is full. An object's address may be used again, so its contents go into the key.
static uint64_t number_of(uintptr_t address, const uint8_t *object) {
    uint64_t key = mix(mix(address, word_at(object, python.name)), mix(word_at(object, python.file), (uint64_t)int_at(object, python.first_line))) | 1;
    for (uint64_t probe = 0; probe < PROBES; probe++) {
        uint64_t number = 1 + (key + probe) % (CODES - 1), found = LOAD(codes[number].key);
        if (!found && __atomic_compare_exchange_n(&codes[number].key, &found, key, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            describe(&codes[number], object);
            return number;
        }
        if (found == key) return number;
    }
    return 0;
}

void define_python_code(void) {
    for (struct code *code = __atomic_exchange_n(&undefined, NULL, __ATOMIC_ACQ_REL); code; code = code->older) {
        define(DEFINE_CODE, (uint64_t[]){(uint64_t)(code - codes), (uint32_t)code->first_line}, 2, code->text);
    }
}

// A reader of the table of a code object's lines. end is the offset at which the instructions of line end.
struct lines {
    int line, shift;
    size_t end;
    unsigned change;
};

// Takes a pair of bytes, or from 3.11 on a single one. Returns false once it has passed the offset.
static bool take_lines(struct lines *l, const uint8_t *byte, size_t offset) {
    enum { NO_LINE = -128, NEXT_LINES = 10, WITH_CHANGE = 13, NO_PLACE = 15, DONE = -1 };
    if (python.minor == 9) {
        if ((l->end += byte[0]) > offset) return false;
        l->line += (int8_t)byte[1];
    } else if (python.minor == 10) {
        if ((int8_t)byte[1] != NO_LINE) l->line += (int8_t)byte[1];
        return (l->end += byte[0]) <= offset;
    } else if (*byte & 0x80) {
        if (l->end > offset) return false;
        int form = *byte >> 3 & 15;
        l->end += 2 * (1 + (*byte & 7u));
        l->line += form >= NEXT_LINES && form < WITH_CHANGE ? form - NEXT_LINES : 0;
        l->shift = form >= WITH_CHANGE && form != NO_PLACE ? 0 : DONE;
        l->change = 0;
    } else if (l->shift != DONE && l->shift < 30) {
        l->change |= (*byte & 0x3fu) << l->shift;
        l->shift = *byte & 0x40 ? l->shift + 6 : DONE;
        if (l->shift == DONE) l->line += l->change & 1 ? -(int)(l->change >> 1) : (int)(l->change >> 1);
    }
    return true;
}

static int find_line(const uint8_t *object, size_t offset) {
    struct lines l = {.line = int_at(object, python.first_line)};
    uintptr_t table = word_at(object, python.lines);
    size_t size = 0;
    uint8_t piece[512];
    read_safely(&size, table + OB_SIZE, sizeof size);
    for (size_t done = 0, n; done < size; done += n) {
        n = size - done < sizeof piece ? size - done : sizeof piece;
        if (!read_safely(piece, table + BYTES_DATA + done, n)) break;
        for (size_t i = 0; i < n; i += python.minor < 11 ? 2 : 1) {
            if (!take_lines(&l, piece + i, offset)) return l.line;
        }
    }
    return l.line;
}

static uint64_t line_of(uint64_t number, const uint8_t *object, size_t offset) {
    enum { PLACE_BITS = 24, MOST = (1 << PLACE_BITS) - 1 };
    uint64_t key = (number << PLACE_BITS | (offset & MOST)), *known = &known_lines[mix(0, key) % KNOWN_LINES], entry = LOAD(*known);
    if (entry >> PLACE_BITS != key) STORE(*known, entry = key << PLACE_BITS | ((uint64_t)find_line(object, offset) & MOST));
    return entry & MOST;
}

// A frame that has yet to start is before its first instruction.
static size_t offset_in(const uint8_t *frame, uintptr_t code) {
    intptr_t offset = python.minor < 11 ? int_at(frame, python.layout->instruction) * (python.minor == 9 ? 1 : 2)
                                        : (intptr_t)(word_at(frame, python.layout->instruction) - code - python.instructions);
    return offset > 0 ? (size_t)offset : 0;
}

static bool fetch(void *to, uintptr_t from, size_t size, bool interrupted) {
    return from && (interrupted ? read_safely(to, from, size) : memcpy(to, (const void *)from, size) != NULL);
}

int python_frames(uintptr_t state, bool interrupted, uint64_t frames[MAX_PYTHON_DEPTH]) {
    const struct layout *layout = python.layout;
    uintptr_t at = 0;
    int depth = 0;
    if (!state) return 0;
    // The layout of a version that is newer than these might lead anywhere.
    interrupted |= python.minor > 14;
    if (layout->via && !fetch(&state, state + layout->via, sizeof state, interrupted)) return 0;
    if (state) fetch(&at, state + layout->current, sizeof at, interrupted);
    uint8_t frame[FRAME_BYTES], object[CODE_BYTES];
    for (int step = 0; step < MOST_STEPS && fetch(frame, at, layout->instruction + sizeof at, interrupted); step++) {
        // From 3.14 on, the lowest bits of a reference are flags. A frame that enters the interpreter has None for its code.
        uintptr_t code = word_at(frame, layout->code) & ~(uintptr_t)7;
        at = word_at(frame, layout->previous);
        if (!fetch(object, code, interrupted ? python.size : OB_SIZE, interrupted) || word_at(object, OB_TYPE) != python.code_type) continue;
        if (!interrupted) fetch(object, code, python.size, false);
        uint64_t number = number_of(code, object);
        // Deep stacks are recursive, and their outer frames tell the most.
        if (depth == MAX_PYTHON_DEPTH) memmove(frames + depth / 2, frames + depth / 2 + 1, (size_t)(depth - depth / 2 - 1) * sizeof *frames), depth--;
        if (number) frames[depth++] = line_of(number, object, offset_in(frame, code)) << CODE_BITS | number;
    }
    return depth;
}
