// The MPI calls that are intercepted, as lists to which a macro X is applied.
#pragma once
#include <mpi.h>

// Written for each build, it defines HAS_Send as a comma if the library has MPI_Send, and so on.
#include "library.h"

// Lists and wrappers may name calls that the library lacks. Those are never offered to the program.
#define IF_HAS(name, ...) CHOOSE(HAS_##name KEEP, DROP, )(__VA_ARGS__)
#define CHOOSE(...) SECOND_OF(__VA_ARGS__)
#define SECOND_OF(first, second, ...) second
#define KEEP(...) __VA_ARGS__
#define DROP(...)

// Defines wrappers in both forms, from a macro that takes the suffix and the types of counts and of offsets.
#define BOTH_COUNTS(wrappers) wrappers(, int, int) IF_HAS(Send_c, wrappers(_c, MPI_Count, MPI_Aint))

// The calls that take counts. MPI 4 gives each a twin for large counts, whose suffix S is _c.
#define COUNTED_CALLS(X, S)                                                                         \
    X(Send##S) X(Bsend##S) X(Ssend##S) X(Rsend##S) X(Isend##S) X(Ibsend##S) X(Issend##S)            \
    X(Irsend##S) X(Send_init##S) X(Bsend_init##S) X(Ssend_init##S) X(Rsend_init##S) X(Recv##S)      \
    X(Irecv##S) X(Recv_init##S) X(Mrecv##S) X(Imrecv##S) X(Sendrecv##S) X(Sendrecv_replace##S)      \
    X(Isendrecv##S) X(Isendrecv_replace##S)                                                         \
    FORMS(X, Bcast, Ibcast, S) FORMS(X, Scatter, Iscatter, S) FORMS(X, Scatterv, Iscatterv, S)      \
    FORMS(X, Gather, Igather, S) FORMS(X, Gatherv, Igatherv, S) FORMS(X, Reduce, Ireduce, S)        \
    FORMS(X, Allgather, Iallgather, S) FORMS(X, Allgatherv, Iallgatherv, S)                         \
    FORMS(X, Alltoall, Ialltoall, S) FORMS(X, Alltoallv, Ialltoallv, S)                             \
    FORMS(X, Alltoallw, Ialltoallw, S) FORMS(X, Allreduce, Iallreduce, S)                           \
    FORMS(X, Reduce_scatter, Ireduce_scatter, S)                                                    \
    FORMS(X, Reduce_scatter_block, Ireduce_scatter_block, S)                                        \
    FORMS(X, Neighbor_allgather, Ineighbor_allgather, S)                                            \
    FORMS(X, Neighbor_allgatherv, Ineighbor_allgatherv, S)                                          \
    FORMS(X, Neighbor_alltoall, Ineighbor_alltoall, S)                                              \
    FORMS(X, Neighbor_alltoallv, Ineighbor_alltoallv, S)                                            \
    FORMS(X, Neighbor_alltoallw, Ineighbor_alltoallw, S)                                            \
    FORMS(X, Scan, Iscan, S) FORMS(X, Exscan, Iexscan, S)

#define FORMS(X, blocking, nonblocking, S) X(blocking##S) X(nonblocking##S) X(blocking##_init##S)

#define WINDOW_CALLS(X)                                                                             \
    X(Win_create_dynamic) X(Win_free) X(Win_fence) X(Win_start) X(Win_complete) X(Win_post)         \
    X(Win_wait) X(Win_test) X(Win_lock) X(Win_unlock) X(Win_lock_all) X(Win_unlock_all)             \
    X(Fetch_and_op) X(Compare_and_swap) COUNTED_WINDOW_CALLS(X, ) COUNTED_WINDOW_CALLS(X, _c)

#define COUNTED_WINDOW_CALLS(X, S)                                                                  \
    X(Win_create##S) X(Win_allocate##S) X(Win_allocate_shared##S) X(Put##S) X(Get##S)               \
    X(Accumulate##S) X(Get_accumulate##S) X(Rput##S) X(Rget##S) X(Raccumulate##S)                   \
    X(Rget_accumulate##S)

// The calls of which only the time is recorded.
#define TIMED_CALLS(X)                                                                              \
    X(Buffer_detach) X(Comm_spawn) X(Comm_spawn_multiple) X(Comm_accept) X(Comm_connect)            \
    X(Win_flush) X(Win_flush_all) X(Win_flush_local) X(Win_flush_local_all)                         \
    X(File_delete) X(File_sync) X(File_set_view) X(File_set_size) X(File_preallocate)               \
    X(File_set_info) X(File_set_atomicity) X(File_seek_shared) FILE_ENDS(X, read) FILE_ENDS(X, write)

#define FILE_ENDS(X, way) X(File_##way##_all_end) X(File_##way##_at_all_end) X(File_##way##_ordered_end)

#define FILE_CALLS(X)                                                                               \
    X(File_open) X(File_close) FILE_ACCESS(X, read, ) FILE_ACCESS(X, write, )                       \
    FILE_ACCESS(X, read, _c) FILE_ACCESS(X, write, _c)

#define FILE_ACCESS(X, way, S)                                                                      \
    X(File_##way##S) X(File_##way##_at##S) X(File_##way##_all##S) X(File_##way##_at_all##S)         \
    X(File_##way##_shared##S) X(File_##way##_ordered##S) X(File_i##way##S) X(File_i##way##_at##S)   \
    X(File_i##way##_all##S) X(File_i##way##_at_all##S) X(File_i##way##_shared##S)                   \
    X(File_##way##_all_begin##S) X(File_##way##_at_all_begin##S) X(File_##way##_ordered_begin##S)

// The calls that may wait for a buffer to drain, for other ranks or for a name server. They are only timed too.
#define SERVICE_CALLS(X)                                                                            \
    X(Buffer_detach_c) X(Buffer_flush) X(Comm_detach_buffer) X(Comm_detach_buffer_c)                \
    X(Comm_flush_buffer) X(Session_detach_buffer) X(Session_detach_buffer_c)                        \
    X(Session_flush_buffer) X(Comm_join) X(Comm_set_info) X(Win_set_info) X(Publish_name)           \
    X(Unpublish_name) X(Lookup_name)

#define ALL_CALLS(X)                                                                                \
    X(Init) X(Init_thread) X(Finalize) X(Abort) X(Pcontrol) X(Session_init) X(Session_finalize)     \
    X(Comm_create_from_group) X(Intercomm_create_from_groups) SERVICE_CALLS(X)                      \
    X(Probe) X(Iprobe) X(Mprobe) X(Improbe) X(Start) X(Startall) X(Cancel) X(Request_free)          \
    X(Wait) X(Waitall) X(Waitany) X(Waitsome) X(Test) X(Testall) X(Testany) X(Testsome)             \
    X(Request_get_status) FORMS(X, Barrier, Ibarrier, )                                             \
    X(Request_get_status_all) X(Request_get_status_any) X(Request_get_status_some)                  \
    X(Comm_dup) X(Comm_dup_with_info) X(Comm_idup) X(Comm_create) X(Comm_create_group)              \
    X(Comm_split) X(Comm_split_type) X(Cart_create) X(Cart_sub) X(Graph_create)                     \
    X(Dist_graph_create) X(Dist_graph_create_adjacent) X(Intercomm_create) X(Intercomm_merge)       \
    X(Comm_free) X(Comm_disconnect) WINDOW_CALLS(X)                                                 \
    X(Pready) X(Pready_range) X(Pready_list) X(Parrived)                                            \
    X(Comm_idup_with_info) X(Psend_init) X(Precv_init) COUNTED_CALLS(X, _c)                         \
    COUNTED_CALLS(X, ) TIMED_CALLS(X) FILE_CALLS(X)

#define AS_ENUMERATOR(name) CALL_##name,
// NO_CALL stands for a call of the C library that blocks.
enum call { NO_CALL, ALL_CALLS(AS_ENUMERATOR) CALLS };
