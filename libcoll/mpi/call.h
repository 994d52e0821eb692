/* A collective call as the program made it, in one form for all of MPI's variants. */
#ifndef MPI_CALL_H
#define MPI_CALL_H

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
    struct side send, recv;
    MPI_Op op;
    int root;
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

extern const struct shape shapes[KINDS];

static inline MPI_Count side_count(const struct side *side, bool wide, int rank)
{
    return wide ? ((const MPI_Count *)side->counts)[rank] : ((const int *)side->counts)[rank];
}

static inline MPI_Aint side_displ(const struct side *side, bool wide, int rank)
{
    return wide ? ((const MPI_Aint *)side->displs)[rank] : ((const int *)side->displs)[rank];
}

#endif
