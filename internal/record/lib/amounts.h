// The parameters with which collectives say how much they move.
#pragma once
#include "operations.h"

// How much goes to or comes from each peer: one count for all or one each, and likewise the types.
struct amount {
    MPI_Count count;
    const void *counts;
    size_t width;
    MPI_Datatype type;
    const MPI_Datatype *types;
};
#define SAME(n, t) ((struct amount){.count = n, .type = t})
#define EACH(ns, t) ((struct amount){.counts = ns, .width = sizeof *ns, .type = t})
#define EACH_TYPED(ns, ts) ((struct amount){.counts = ns, .width = sizeof *ns, .types = ts})

static inline uint64_t share(struct amount a, int peer) {
    if (a.counts) a.count = a.width == sizeof(int) ? ((const int *)a.counts)[peer] : ((const MPI_Count *)a.counts)[peer];
    return size_of(a.count, a.types ? a.types[peer] : a.type);
}

// The usual runs of parameters, and their names.
#define OUT(COUNT) const void *out, COUNT n, MPI_Datatype type
#define IN(COUNT) void *in, COUNT in_n, MPI_Datatype in_type
#define OUT_V(COUNT, OFFSET) const void *out, const COUNT *ns, const OFFSET *offsets, MPI_Datatype type
#define IN_V(COUNT, OFFSET) void *in, const COUNT *in_ns, const OFFSET *in_offsets, MPI_Datatype in_type
#define REDUCTION(COUNT) const void *out, void *in, COUNT n, MPI_Datatype type, MPI_Op op
#define OUT_NAMES out, n, type
#define IN_NAMES in, in_n, in_type
#define OUT_V_NAMES out, ns, offsets, type
#define IN_V_NAMES in, in_ns, in_offsets, in_type
#define REDUCTION_NAMES out, in, n, type, op
