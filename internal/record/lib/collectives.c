// Collectives, each in its blocking, non-blocking and persistent form.
//
// As in Score-P's traces, bytes count once for each rank that they go to or come from.
// Arguments that MPI ignores on a rank may be garbage there, and are never looked at.
#include "amounts.h"

static uint64_t total(struct amount a, int peers) {
    if (!a.counts) return share(a, 0) * (uint64_t)peers;
    uint64_t sum = 0;
    for (int peer = 0; peer < peers; peer++) sum += share(a, peer);
    return sum;
}

static struct operation collective(enum op op, const struct comm *comm, uint64_t sent, uint64_t received) {
    return (struct operation){KIND_COLLECTIVE, comm->number, 0, op, sent, received, false};
}

// The root has an amount for all, and each member one of its own unless it is in place.
static struct operation rooted(enum op op, MPI_Comm handle, int root, struct amount roots, struct amount own, bool in_place) {
    const struct comm *comm = find_comm(handle);
    bool is_root = comm->inter ? root == MPI_ROOT : root == comm->rank;
    uint64_t all = is_root ? total(roots, comm->peers) : 0, one = 0;
    if (root >= 0 && comm->number) one = is_root && in_place ? share(roots, root) : share(own, 0);
    bool spreads = op == OP_BCAST || op == OP_SCATTER || op == OP_SCATTERV;
    struct operation operation = spreads ? collective(op, comm, all, one) : collective(op, comm, one, all);
    operation.peer = or_any(root);
    return operation;
}

static struct operation gathering(enum op op, MPI_Comm handle, const void *data, struct amount out, struct amount in) {
    const struct comm *comm = find_comm(handle);
    uint64_t one = data == MPI_IN_PLACE ? share(in, comm->rank) : share(out, 0);
    return collective(op, comm, one * (uint64_t)comm->peers, total(in, comm->peers));
}

static struct operation swapping(enum op op, MPI_Comm handle, const void *data, struct amount out, struct amount in) {
    const struct comm *comm = find_comm(handle);
    return collective(op, comm, total(data == MPI_IN_PLACE ? in : out, comm->peers), total(in, comm->peers));
}

static struct operation scattering(enum op op, MPI_Comm handle, struct amount parts) {
    const struct comm *comm = find_comm(handle);
    return collective(op, comm, total(parts, comm->size), share(parts, comm->rank) * (uint64_t)comm->peers);
}

static struct operation scanning(enum op op, MPI_Comm handle, struct amount each) {
    const struct comm *comm = find_comm(handle);
    int own = op == OP_SCAN;
    return collective(op, comm, total(each, comm->size - comm->rank - 1 + own), total(each, comm->rank + own));
}

#define COLLECTIVE(blocking, nonblocking, S, described, parameters, arguments)      \
    int WRAPPER(blocking##S) parameters {                                           \
        ENTER(blocking##S, arguments);                                              \
        struct operation operation = described;                                     \
        put_blocking(t, &operation);                                                \
        return leave(t, DURING(t, REAL(blocking##S) arguments));                    \
    }                                                                               \
    REQUEST(nonblocking##S, started(t, described), parameters, arguments)           \
    REQUEST(blocking##_init##S, persistent(described), (SPREAD parameters, MPI_Info info), (SPREAD arguments, info))

COLLECTIVE(Barrier, Ibarrier, , collective(OP_BARRIER, find_comm(comm), 0, 0), (MPI_Comm comm), (comm))

#define COLLECTIVES(S, COUNT, OFFSET)                                                                                       \
    COLLECTIVE(Bcast, Ibcast, S, rooted(OP_BCAST, comm, root, SAME(n, type), SAME(n, type), false),                         \
               (void *data, COUNT n, MPI_Datatype type, int root, MPI_Comm comm), (data, n, type, root, comm))              \
    COLLECTIVE(Scatter, Iscatter, S, rooted(OP_SCATTER, comm, root, SAME(n, type), SAME(in_n, in_type), in == MPI_IN_PLACE), \
               (OUT(COUNT), IN(COUNT), int root, MPI_Comm comm), (OUT_NAMES, IN_NAMES, root, comm))                         \
    COLLECTIVE(Scatterv, Iscatterv, S, rooted(OP_SCATTERV, comm, root, EACH(ns, type), SAME(in_n, in_type), in == MPI_IN_PLACE), \
               (OUT_V(COUNT, OFFSET), IN(COUNT), int root, MPI_Comm comm), (OUT_V_NAMES, IN_NAMES, root, comm))             \
    COLLECTIVE(Gather, Igather, S, rooted(OP_GATHER, comm, root, SAME(in_n, in_type), SAME(n, type), out == MPI_IN_PLACE),  \
               (OUT(COUNT), IN(COUNT), int root, MPI_Comm comm), (OUT_NAMES, IN_NAMES, root, comm))                         \
    COLLECTIVE(Gatherv, Igatherv, S, rooted(OP_GATHERV, comm, root, EACH(in_ns, in_type), SAME(n, type), out == MPI_IN_PLACE), \
               (OUT(COUNT), IN_V(COUNT, OFFSET), int root, MPI_Comm comm), (OUT_NAMES, IN_V_NAMES, root, comm))             \
    COLLECTIVE(Reduce, Ireduce, S, rooted(OP_REDUCE, comm, root, SAME(n, type), SAME(n, type), false),                      \
               (REDUCTION(COUNT), int root, MPI_Comm comm), (REDUCTION_NAMES, root, comm))                                  \
    COLLECTIVE(Allgather, Iallgather, S, gathering(OP_ALLGATHER, comm, out, SAME(n, type), SAME(in_n, in_type)),            \
               (OUT(COUNT), IN(COUNT), MPI_Comm comm), (OUT_NAMES, IN_NAMES, comm))                                         \
    COLLECTIVE(Allgatherv, Iallgatherv, S, gathering(OP_ALLGATHERV, comm, out, SAME(n, type), EACH(in_ns, in_type)),        \
               (OUT(COUNT), IN_V(COUNT, OFFSET), MPI_Comm comm), (OUT_NAMES, IN_V_NAMES, comm))                             \
    COLLECTIVE(Alltoall, Ialltoall, S, swapping(OP_ALLTOALL, comm, out, SAME(n, type), SAME(in_n, in_type)),                \
               (OUT(COUNT), IN(COUNT), MPI_Comm comm), (OUT_NAMES, IN_NAMES, comm))                                         \
    COLLECTIVE(Alltoallv, Ialltoallv, S, swapping(OP_ALLTOALLV, comm, out, EACH(ns, type), EACH(in_ns, in_type)),           \
               (OUT_V(COUNT, OFFSET), IN_V(COUNT, OFFSET), MPI_Comm comm), (OUT_V_NAMES, IN_V_NAMES, comm))                 \
    COLLECTIVE(Alltoallw, Ialltoallw, S, swapping(OP_ALLTOALLW, comm, out, EACH_TYPED(ns, type), EACH_TYPED(in_ns, in_type)), \
               (const void *out, const COUNT *ns, const OFFSET *offsets, const MPI_Datatype *type,                          \
                void *in, const COUNT *in_ns, const OFFSET *in_offsets, const MPI_Datatype *in_type, MPI_Comm comm),        \
               (OUT_V_NAMES, IN_V_NAMES, comm))                                                                             \
    COLLECTIVE(Allreduce, Iallreduce, S, swapping(OP_ALLREDUCE, comm, out, SAME(n, type), SAME(n, type)),                   \
               (REDUCTION(COUNT), MPI_Comm comm), (REDUCTION_NAMES, comm))                                                  \
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, S, scattering(OP_REDUCE_SCATTER, comm, EACH(n, type)),                      \
               (REDUCTION(const COUNT *), MPI_Comm comm), (REDUCTION_NAMES, comm))                                          \
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, S, scattering(OP_REDUCE_SCATTER_BLOCK, comm, SAME(n, type)),    \
               (REDUCTION(COUNT), MPI_Comm comm), (REDUCTION_NAMES, comm))                                                  \
    COLLECTIVE(Scan, Iscan, S, scanning(OP_SCAN, comm, SAME(n, type)), (REDUCTION(COUNT), MPI_Comm comm), (REDUCTION_NAMES, comm)) \
    COLLECTIVE(Exscan, Iexscan, S, scanning(OP_EXSCAN, comm, SAME(n, type)), (REDUCTION(COUNT), MPI_Comm comm), (REDUCTION_NAMES, comm))

BOTH_COUNTS(COLLECTIVES)
