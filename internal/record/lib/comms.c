// Communicators. Their members agree on an identity without a message: it is a hash of the
// parent's, the members, and how many like it have been made before.
#include "operations.h"

static struct comm world, alone, no_comm;
static struct table comms, births;
static uint64_t comms_defined;

struct birth {
    struct entry entry;
    uint64_t count;
};

static uint64_t count_birth(uint64_t key) {
    lock_tables();
    struct birth *birth = table_find(&births, key);
    if (!birth && (birth = calloc(1, sizeof *birth))) table_add(&births, &birth->entry, key);
    uint64_t count = birth ? birth->count++ : 0;
    unlock_tables();
    return count;
}

// Appends a group as a count of runs, and for each its first rank in the world plus 1, its stride and its length.
static uint64_t *put_group(uint64_t *at, MPI_Group group, int *ranks, int size) {
    MPI_Group all = world_group();
    int *positions = ranks + size;
    for (int i = 0; i < size; i++) positions[i] = i;
    PMPI_Group_translate_ranks(group, size, positions, all, ranks);
    PMPI_Group_free(&all);
    PMPI_Group_free(&group);
    uint64_t *runs = at++;
    *runs = 0;
    for (int i = 0, length; i < size; i += length, ++*runs) {
        int stride = i + 1 < size && ranks[i] >= 0 && ranks[i + 1] >= 0 ? ranks[i + 1] - ranks[i] : 0;
        for (length = 1; stride && i + length < size && ranks[i + length] - ranks[i + length - 1] == stride;) length++;
        *at++ = or_any(ranks[i]);
        *at++ = (uint64_t)(int64_t)stride;
        *at++ = (uint64_t)length;
    }
    return at;
}

static uint64_t hash_of(const uint64_t *from, const uint64_t *to) {
    uint64_t hash = 0;
    while (from < to) hash = mix(hash, *from++);
    return hash;
}

enum { MAX_DIMENSIONS = 16 };

static uint64_t *put_dimensions(uint64_t *at, MPI_Comm handle, enum call call) {
    int count = 0, sizes[MAX_DIMENSIONS], periodic[MAX_DIMENSIONS], place[MAX_DIMENSIONS];
    if (call == CALL_Cart_create) PMPI_Cartdim_get(handle, &count);
    if (count > MAX_DIMENSIONS) count = 0;
    if (count > 0) PMPI_Cart_get(handle, count, sizes, periodic, place);
    *at++ = (uint64_t)count;
    for (int i = 0; i < count; i++) *at++ = (uint64_t)sizes[i];
    return at;
}

// Defines a communicator with the members of model.
void describe_comm(struct comm *comm, MPI_Comm model, enum call call, uint64_t parent) {
    int inter;
    MPI_Group group;
    PMPI_Comm_test_inter(model, &inter);
    PMPI_Comm_rank(model, &comm->rank);
    PMPI_Comm_size(model, &comm->size);
    comm->peers = comm->size;
    if ((comm->inter = inter)) PMPI_Comm_remote_size(model, &comm->peers);
    size_t members = (size_t)comm->size + (size_t)comm->peers;
    uint64_t *numbers = malloc((3 * members + 6 + MAX_DIMENSIONS) * sizeof *numbers);
    int *ranks = malloc(2 * members * sizeof *ranks);
    if (numbers && ranks) {
        PMPI_Comm_group(model, &group);
        uint64_t *local = numbers + 3, *remote = put_group(local, group, ranks, comm->size), *end = remote + 1;
        *remote = 0;
        if (inter) {
            PMPI_Comm_remote_group(model, &group);
            end = put_group(remote, group, ranks, comm->peers);
        }
        // A sum is the same from both sides.
        uint64_t key = mix(parent, hash_of(local, remote) + hash_of(remote, end));
        numbers[0] = comm->number = __atomic_add_fetch(&comms_defined, 1, __ATOMIC_RELAXED);
        numbers[1] = comm->identity = mix(key, count_birth(key));
        numbers[2] = call;
        define(DEFINE_COMM, numbers, (size_t)(put_dimensions(end, model, call) - numbers), NULL);
    }
    free(numbers);
    free(ranks);
}

static void forget(MPI_Comm handle) {
    lock_tables();
    free(table_take(&comms, KEY(handle)));
    unlock_tables();
}

static const struct comm *add_comm(MPI_Comm handle, MPI_Comm model, enum call call, uint64_t parent) {
    struct comm *comm = handle == MPI_COMM_NULL ? NULL : calloc(1, sizeof *comm);
    if (!comm) return &no_comm;
    describe_comm(comm, model, call, parent);
    forget(handle);
    lock_tables();
    table_add(&comms, &comm->entry, KEY(handle));
    unlock_tables();
    return comm;
}

static void define_range(struct comm *comm, int first, int size) {
    comms_defined++;
    *comm = (struct comm){.number = comms_defined, .identity = mix(0, comms_defined), .rank = world_rank - first, .size = size, .peers = size};
    define(DEFINE_COMM, (uint64_t[]){comm->number, comm->identity, CALL_Init, 1, or_any(first), 1, (uint64_t)size, 0, 0}, 9, NULL);
}

// The library is not asked about them, since under a session they may not exist yet.
void define_first_comms(void) {
    define_range(&world, 0, world_size);
    define_range(&alone, world_rank, 1);
}

bool has_made_comms(void) { return LOAD(comms_defined) > alone.number; }

// One that was made by a call which is not intercepted is defined on first use.
const struct comm *find_comm(MPI_Comm handle) {
    if (handle == MPI_COMM_WORLD) return &world;
    if (handle == MPI_COMM_SELF) return &alone;
    lock_tables();
    const struct comm *comm = table_find(&comms, KEY(handle));
    unlock_tables();
    return comm ? comm : handle ? add_comm(handle, handle, NO_CALL, 2) : &no_comm;
}

// The call is collective on over, or on what it makes if that has members whom over lacks. The identity stems from lineage.
#define CREATOR(name, over, lineage, parameters, arguments)                      \
    int WRAPPER(name)(SPREAD parameters, MPI_Comm *made) {                       \
        ENTER(name, (SPREAD arguments, made));                                   \
        struct operation operation = managing(find_comm(over)->number, OP_OTHER); \
        put_blocking(t, &operation);                                             \
        release(t);                                                              \
        int result = REAL(name)(SPREAD arguments, made);                         \
        const struct comm *child = result == MPI_SUCCESS ? add_comm(*made, *made, CALL_##name, lineage) : &no_comm; \
        returned(t, result);                                                     \
        if (!operation.comm || (child->inter && !find_comm(over)->inter)) PUT(t, RECORD_COLLECTIVE_ON, child->number); \
        return leave(t, result);                                                 \
    }
#define CHILD(name, parameters, arguments) CREATOR(name, comm, find_comm(comm)->identity, parameters, arguments)

CHILD(Comm_dup, (MPI_Comm comm), (comm))
CHILD(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info), (comm, info))
CHILD(Comm_create, (MPI_Comm comm, MPI_Group group), (comm, group))
CHILD(Comm_split, (MPI_Comm comm, int color, int key), (comm, color, key))
CHILD(Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info), (comm, type, key, info))
CHILD(Cart_create, (MPI_Comm comm, int n, const int *sizes, const int *periodic, int reorder), (comm, n, sizes, periodic, reorder))
CHILD(Cart_sub, (MPI_Comm comm, const int *remain), (comm, remain))
CHILD(Graph_create, (MPI_Comm comm, int n, const int *index, const int *edges, int reorder), (comm, n, index, edges, reorder))
CHILD(Dist_graph_create,
      (MPI_Comm comm, int n, const int *from, const int *degrees, const int *to, const int *weights, MPI_Info info, int reorder),
      (comm, n, from, degrees, to, weights, info, reorder))
CHILD(Dist_graph_create_adjacent,
      (MPI_Comm comm, int in, const int *from, const int *in_weights, int out, const int *to, const int *out_weights, MPI_Info info, int reorder),
      (comm, in, from, in_weights, out, to, out_weights, info, reorder))
CHILD(Intercomm_merge, (MPI_Comm comm, int high), (comm, high))
CREATOR(Comm_create_group, MPI_COMM_NULL, mix(find_comm(comm)->identity, (uint64_t)tag),
        (MPI_Comm comm, MPI_Group group, int tag), (comm, group, tag))
// The two sides have different parents, and only their leaders need agree on the tag.
CREATOR(Intercomm_create, comm, 3, (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag),
        (comm, leader, bridge, remote_leader, tag))

static uint64_t hash_text(const char *text) {
    uint64_t hash = 0;
    while (text && *text) hash = mix(hash, (uint64_t)*text++);
    return hash;
}

CREATOR(Comm_create_from_group, MPI_COMM_NULL, hash_text(tag), (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler),
        (group, tag, info, handler))
CREATOR(Intercomm_create_from_groups, MPI_COMM_NULL, hash_text(tag),
        (MPI_Group group, int leader, MPI_Group remote, int remote_leader, const char *tag, MPI_Info info, MPI_Errhandler handler),
        (group, leader, remote, remote_leader, tag, info, handler))

// The copy cannot be asked about until the request completes, but has its parent's members.
#define LATE_COPY(name, parameters, arguments)                                                       \
    int WRAPPER(name)(SPREAD parameters, MPI_Comm *made, MPI_Request *handle) {                      \
        ENTER(name, (SPREAD arguments, made, handle));                                               \
        struct request request = started(t, managing(find_comm(comm)->number, OP_OTHER));            \
        int result = DURING(t, REAL(name)(SPREAD arguments, made, handle));                          \
        if (result == MPI_SUCCESS) add_comm(*made, comm, CALL_##name, find_comm(comm)->identity);    \
        return track(t, request, handle, result);                                                    \
    }
LATE_COPY(Comm_idup, (MPI_Comm comm), (comm))
LATE_COPY(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info), (comm, info))

// The handle is forgotten first, as another thread may be given it at once.
#define DESTROYER(name, waits)                                                                       \
    int WRAPPER(name)(MPI_Comm *comm) {                                                              \
        bool known = comm && LOAD(recording);                                                        \
        struct operation operation = managing(known && waits ? find_comm(*comm)->number : 0, OP_FREE); \
        if (known) forget(*comm);                                                                    \
        ENTER(name, (comm));                                                                         \
        if (waits) put_blocking(t, &operation);                                                      \
        return leave(t, DURING(t, REAL(name)(comm)));                                                \
    }
DESTROYER(Comm_free, false)
DESTROYER(Comm_disconnect, true)
