// Neighbourhood collectives. Libraries run one as a message along each edge of the topology, and so it is recorded.
#include "amounts.h"

// As trace.NeighbourTag, plus 1 as in all records.
#define NEIGHBOUR_TAG (UINT64_C(0xe9b17a35) + 1)

struct exchange {
    // The edges have the request ids from first_id on, which is 0 unless they are under way and recorded.
    uint64_t first_id;
    int count;
    struct operation edges[];
};

// Lists the sources and then the targets, in the order of a call's buffers. Some may be MPI_PROC_NULL.
static int *list_neighbours(MPI_Comm handle, const struct comm *comm, int *sources, int *targets) {
    int topology = MPI_UNDEFINED, dimensions = 0, weighted;
    *sources = *targets = 0;
    if (comm->number) PMPI_Topo_test(handle, &topology);
    if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, sources, targets, &weighted);
    } else if (topology == MPI_GRAPH) {
        PMPI_Graph_neighbors_count(handle, comm->rank, sources);
        *targets = *sources;
    } else if (topology == MPI_CART) {
        PMPI_Cartdim_get(handle, &dimensions);
        *sources = *targets = 2 * dimensions;
    }
    // The second half takes a graph's weights.
    int count = *sources + *targets, *ranks = malloc((2 * (size_t)count + 1) * sizeof *ranks);
    if (ranks && topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors(handle, *sources, ranks, ranks + count, *targets, ranks + *sources, ranks + count + *sources);
    } else if (ranks) {
        if (topology == MPI_GRAPH) PMPI_Graph_neighbors(handle, comm->rank, *sources, ranks);
        for (int i = 0; i < dimensions; i++) PMPI_Cart_shift(handle, i, 1, &ranks[2 * i], &ranks[2 * i + 1]);
        memcpy(ranks + *sources, ranks, (size_t)*targets * sizeof *ranks);
    }
    return ranks;
}

// Open MPI 4 and MPICH send a message along an edge without data too, and wait for it. Only with one amount for all may they skip the call.
static struct exchange *new_exchange(MPI_Comm handle, struct amount out, struct amount in) {
    const struct comm *comm = find_comm(handle);
    int sources, targets, *ranks = list_neighbours(handle, comm, &sources, &targets);
    struct exchange *exchange = ranks ? calloc(1, sizeof *exchange + (size_t)(sources + targets) * sizeof *exchange->edges) : NULL;
    if (!exchange) stop_recording(STREAM_FAILED, "there is no memory left");
    for (int i = 0; exchange && i < sources + targets; i++) {
        uint64_t bytes = ranks[i] < 0 ? 0 : i < sources ? share(in, i) : share(out, i - sources);
        if (ranks[i] < 0 || (!bytes && !in.counts)) continue;
        exchange->edges[exchange->count++] = (struct operation){
            .kind = i < sources ? KIND_RECEIVE : KIND_SEND, .comm = comm->number, .peer = or_any(ranks[i]), .tag = NEIGHBOUR_TAG, .bytes = bytes};
    }
    free(ranks);
    return exchange;
}

void start_exchange(struct thread *t, struct exchange *exchange) {
    if (!exchange || t->muted) return;
    exchange->first_id = new_ids((uint64_t)exchange->count);
    for (int i = 0; i < exchange->count; i++) {
        const struct operation *o = &exchange->edges[i];
        uint64_t id = exchange->first_id + (uint64_t)i;
        if (o->kind == KIND_SEND) PUT(t, RECORD_SEND, o->comm, o->peer, o->tag, id, o->bytes);
        else PUT(t, RECORD_POST, id);
    }
}

void await_exchange(struct thread *t, const struct exchange *exchange) {
    for (int i = 0; exchange && exchange->first_id && i < exchange->count; i++) put_await(t, &exchange->edges[i], exchange->first_id + (uint64_t)i);
}

void end_exchange(struct thread *t, struct exchange *exchange, bool done) {
    if (!exchange || !exchange->first_id) return;
    for (int i = 0; i < exchange->count; i++) {
        const struct operation *o = &exchange->edges[i];
        uint64_t id = exchange->first_id + (uint64_t)i;
        if (done && o->kind == KIND_RECEIVE) PUT(t, RECORD_RECEIVED, o->comm, o->peer, o->tag, id, o->bytes);
        else PUT(t, done ? RECORD_SENT : RECORD_CANCELLED, id);
    }
    exchange->first_id = 0;
}

static struct request request_for(struct thread *t, struct exchange *exchange, bool is_persistent) {
    if (!is_persistent) start_exchange(t, exchange);
    return (struct request){.operation.is_void = true, .exchange = exchange, .persistent = is_persistent};
}

#define NEIGHBOURHOOD(name, S, sent, received, parameters, arguments)                                                  \
    int WRAPPER(Neighbor_##name##S)(SPREAD parameters, MPI_Comm comm) {                                                \
        ENTER(Neighbor_##name##S, (SPREAD arguments, comm));                                                           \
        struct exchange *exchange = new_exchange(comm, sent, received);                                                \
        start_exchange(t, exchange);                                                                                   \
        await_exchange(t, exchange);                                                                                   \
        int result = DURING(t, REAL(Neighbor_##name##S)(SPREAD arguments, comm));                                      \
        end_exchange(t, exchange, result == MPI_SUCCESS);                                                              \
        free(exchange);                                                                                                \
        return leave(t, result);                                                                                       \
    }                                                                                                                  \
    REQUEST(Ineighbor_##name##S, request_for(t, new_exchange(comm, sent, received), false),                            \
            (SPREAD parameters, MPI_Comm comm), (SPREAD arguments, comm))                                              \
    REQUEST(Neighbor_##name##_init##S, request_for(t, new_exchange(comm, sent, received), true),                       \
            (SPREAD parameters, MPI_Comm comm, MPI_Info info), (SPREAD arguments, comm, info))

#define NEIGHBOURHOODS(S, COUNT, OFFSET)                                                                                          \
    NEIGHBOURHOOD(allgather, S, SAME(n, type), SAME(in_n, in_type), (OUT(COUNT), IN(COUNT)), (OUT_NAMES, IN_NAMES))               \
    NEIGHBOURHOOD(allgatherv, S, SAME(n, type), EACH(in_ns, in_type), (OUT(COUNT), IN_V(COUNT, OFFSET)), (OUT_NAMES, IN_V_NAMES)) \
    NEIGHBOURHOOD(alltoall, S, SAME(n, type), SAME(in_n, in_type), (OUT(COUNT), IN(COUNT)), (OUT_NAMES, IN_NAMES))                \
    NEIGHBOURHOOD(alltoallv, S, EACH(ns, type), EACH(in_ns, in_type), (OUT_V(COUNT, OFFSET), IN_V(COUNT, OFFSET)),                \
                  (OUT_V_NAMES, IN_V_NAMES))                                                                                      \
    NEIGHBOURHOOD(alltoallw, S, EACH_TYPED(ns, type), EACH_TYPED(in_ns, in_type),                                                 \
                  (const void *out, const COUNT *ns, const MPI_Aint *offsets, const MPI_Datatype *type,                           \
                   void *in, const COUNT *in_ns, const MPI_Aint *in_offsets, const MPI_Datatype *in_type),                        \
                  (OUT_V_NAMES, IN_V_NAMES))

BOTH_COUNTS(NEIGHBOURHOODS)
