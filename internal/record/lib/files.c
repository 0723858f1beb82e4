// MPI-IO. The bytes are those that a call asks for.
#include "operations.h"

struct file {
    struct entry entry;
    // comm is the number of the communicator on which it was opened.
    uint64_t comm;
};

static struct table files;

static uint64_t comm_of(MPI_File handle) {
    lock_tables();
    const struct file *file = table_find(&files, KEY(handle));
    uint64_t comm = file ? file->comm : 0;
    unlock_tables();
    return comm;
}

static void forget_file(MPI_File handle) {
    lock_tables();
    free(table_take(&files, KEY(handle)));
    unlock_tables();
}

static void add_file(MPI_File handle, uint64_t comm) {
    struct file *file = malloc(sizeof *file);
    if (!file) return;
    file->comm = comm;
    forget_file(handle);
    lock_tables();
    table_add(&files, &file->entry, KEY(handle));
    unlock_tables();
}

// A call that is excluded still hides those that the library makes inside it.
static struct thread *enter_file(enum call call, struct site site) {
    struct thread *t = excluded_calls[call] ? acquire() : enter(call, site);
    if (t) t->muted |= excluded_calls[call];
    return t;
}
#define ENTER_FILE(name, arguments)                     \
    struct thread *t = enter_file(NUMBER(name), HERE);  \
    if (!t) return REAL(name) arguments

int WRAPPER(File_open)(MPI_Comm comm, const char *path, int mode, MPI_Info info, MPI_File *handle) {
    ENTER_FILE(File_open, (comm, path, mode, info, handle));
    int result = DURING(t, REAL(File_open)(comm, path, mode, info, handle));
    if (result == MPI_SUCCESS) add_file(*handle, find_comm(comm)->number);
    return leave(t, result);
}

int WRAPPER(File_close)(MPI_File *handle) {
    ENTER_FILE(File_close, (handle));
    if (handle) forget_file(*handle);
    return leave(t, DURING(t, REAL(File_close)(handle)));
}

enum way { WAY_read, WAY_write };

static struct operation accessing(MPI_File file, enum way way, uint64_t bytes) {
    uint64_t comm = comm_of(file);
    return (struct operation){KIND_COLLECTIVE, comm, 0, OP_FILE_ACCESS, way == WAY_write ? bytes : 0, way == WAY_read ? bytes : 0, .is_void = !comm};
}

static int leave_with_bytes(struct thread *t, enum way way, MPI_Count n, MPI_Datatype type, int result) {
    uint64_t bytes = result == MPI_SUCCESS ? size_of(n, type) : 0;
    if (bytes) PUT(t, RECORD_FILE_BYTES, way == WAY_read ? bytes : 0, way == WAY_write ? bytes : 0);
    return leave(t, result);
}

// The halves of a split collective count as independent here. The analysis knows them by name.
#define INDEPENDENT(name, way, parameters, arguments)                                       \
    int WRAPPER(name) parameters {                                                          \
        ENTER_FILE(name, arguments);                                                        \
        return leave_with_bytes(t, way, n, type, DURING(t, REAL(name) arguments));          \
    }
#define TOGETHER(name, way, parameters, arguments)                                          \
    int WRAPPER(name)(SPREAD parameters, MPI_Status *status) {                              \
        ENTER_FILE(name, (SPREAD arguments, status));                                       \
        struct operation operation = accessing(file, way, size_of(n, type));                \
        put_blocking(t, &operation);                                                        \
        return leave(t, DURING(t, REAL(name)(SPREAD arguments, status)));                   \
    }
#define BEGUN_TOGETHER(name, way, parameters, arguments)                                    \
    int WRAPPER(name)(SPREAD parameters, MPI_Request *handle) {                             \
        ENTER_FILE(name, (SPREAD arguments, handle));                                       \
        struct request request = started(t, accessing(file, way, size_of(n, type)));        \
        return track(t, request, handle, DURING(t, REAL(name)(SPREAD arguments, handle)));  \
    }

// last is a status or a request.
#define PLACED(way, at, S, parameters, arguments)                                                                   \
    INDEPENDENT(File_##way##at##S, WAY_##way, (SPREAD parameters, void *last), (SPREAD arguments, last))            \
    INDEPENDENT(File_i##way##at##S, WAY_##way, (SPREAD parameters, void *last), (SPREAD arguments, last))
#define ALL_PLACED(way, at, S, parameters, arguments)                                                               \
    PLACED(way, at, S, parameters, arguments)                                                                       \
    TOGETHER(File_##way##at##_all##S, WAY_##way, parameters, arguments)                                             \
    BEGUN_TOGETHER(File_i##way##at##_all##S, WAY_##way, parameters, arguments)                                      \
    INDEPENDENT(File_##way##at##_all_begin##S, WAY_##way, parameters, arguments)
#define ONE_WAY(way, S, COUNT)                                                                                      \
    ALL_PLACED(way, , S, (MPI_File file, DATA(COUNT)), (file, data, n, type))                                       \
    ALL_PLACED(way, _at, S, (MPI_File file, MPI_Offset offset, DATA(COUNT)), (file, offset, data, n, type))         \
    PLACED(way, _shared, S, (MPI_File file, DATA(COUNT)), (file, data, n, type))                                    \
    TOGETHER(File_##way##_ordered##S, WAY_##way, (MPI_File file, DATA(COUNT)), (file, data, n, type))               \
    INDEPENDENT(File_##way##_ordered_begin##S, WAY_##way, (MPI_File file, DATA(COUNT)), (file, data, n, type))
#define DATA(COUNT) void *data, COUNT n, MPI_Datatype type
#define ACCESSES(S, COUNT, OFFSET) ONE_WAY(read, S, COUNT) ONE_WAY(write, S, COUNT)

BOTH_COUNTS(ACCESSES)
