/* A collective call as the program made it, in one form for all of MPI's variants. */
#ifndef MPI_CALL_H
#define MPI_CALL_H

#include <stddef.h>

#include "libcoll/mpi/bind.h"

enum kind {
    BARRIER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    SCAN,
    EXSCAN,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE_SCATTER_BLOCK,
    GATHERV,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    REDUCE_SCATTER,
    ALLTOALLW,
    KINDS,
};

/* Why a call goes to MPI. Every rank of a communicator finds the same reason. */
enum reason {
    OFFLOADED,
    NOT_STARTED,
    NOT_SET_UP,
    INTERCOMMUNICATOR,
    STRANGERS,
    NO_GROUP,
    GPU_DRIVER,
    NO_DAEMON,
    USER_OPERATION,
    UNKNOWN_REDUCTION,
    UNKNOWN_COLLECTIVE,
    REASONS,
};

/* The send or the receive arguments. */
struct side {
    const void *base;
    MPI_Datatype type;
    MPI_Count count;
    const void *counts, *displs; /* of int; or, in a wide call, of MPI_Count and MPI_Aint */
};

struct call {
    enum kind kind;
    bool wide; /* one of the large-count functions */
    const struct side *send, *recv;
    MPI_Op op;
    int root;
    const MPI_Datatype *types[2]; /* of Alltoallw: each block's, to send and to receive */
};

enum extent {
    ONE_BLOCK,
    EQUAL_BLOCKS,  /* one for each rank */
    VARIED_BLOCKS, /* likewise, by counts and displacements */
};

struct shape {
    const char *name;
    enum extent send, recv;
    bool reduces;
    bool root_sends, root_receives; /* that buffer matters at the root alone */
};

ALWAYS_INLINE struct shape shape_of(enum kind kind)
{
    static const struct shape shapes[KINDS] = {
        [BARRIER] = {"Barrier"},
        [BCAST] = {"Bcast", .root_sends = true},
        [REDUCE] = {"Reduce", .reduces = true, .root_receives = true},
        [ALLREDUCE] = {"Allreduce", .reduces = true},
        [SCAN] = {"Scan", .reduces = true},
        [EXSCAN] = {"Exscan", .reduces = true},
        [GATHER] = {"Gather", .recv = EQUAL_BLOCKS, .root_receives = true},
        [SCATTER] = {"Scatter", .send = EQUAL_BLOCKS, .root_sends = true},
        [ALLGATHER] = {"Allgather", .recv = EQUAL_BLOCKS},
        [ALLTOALL] = {"Alltoall", .send = EQUAL_BLOCKS, .recv = EQUAL_BLOCKS},
        [REDUCE_SCATTER_BLOCK] = {"Reduce_scatter_block", .send = EQUAL_BLOCKS, .reduces = true},
        [GATHERV] = {"Gatherv", .recv = VARIED_BLOCKS, .root_receives = true},
        [SCATTERV] = {"Scatterv", .send = VARIED_BLOCKS, .root_sends = true},
        [ALLGATHERV] = {"Allgatherv", .recv = VARIED_BLOCKS},
        [ALLTOALLV] = {"Alltoallv", .send = VARIED_BLOCKS, .recv = VARIED_BLOCKS},
        [REDUCE_SCATTER] = {"Reduce_scatter", .send = VARIED_BLOCKS, .reduces = true},
        [ALLTOALLW] = {"Alltoallw"},
    };

    return shapes[kind];
}

/* Whether the send arguments matter on this rank, and likewise the receive arguments. */
ALWAYS_INLINE bool call_sends(const struct call *call, int rank)
{
    return rank == call->root || !shape_of(call->kind).root_sends;
}

ALWAYS_INLINE bool call_receives(const struct call *call, int rank)
{
    if (call->kind == BCAST)
        return rank != call->root;
    return rank == call->root || !shape_of(call->kind).root_receives;
}

static inline bool side_is_in_place(const struct side *side)
{
    return side->base == MPI_IN_PLACE; /* NOLINT(performance-no-int-to-ptr): MPI's constant */
}

static inline bool spans_overlap(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    return a_bytes && b_bytes && a < b + b_bytes && b < a + a_bytes;
}

static inline MPI_Count side_count(const struct side *side, bool wide, int rank)
{
    return wide ? ((const MPI_Count *)side->counts)[rank] : ((const int *)side->counts)[rank];
}

static inline MPI_Aint side_displ(const struct side *side, bool wide, int rank)
{
    return wide ? ((const MPI_Aint *)side->displs)[rank] : ((const int *)side->displs)[rank];
}

#endif
