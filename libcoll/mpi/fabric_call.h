/* A call in libcoll's terms. Inline, so that a caller whose kind is constant pays for no switch. */
#ifndef MPI_FABRIC_CALL_H
#define MPI_FABRIC_CALL_H

#include <coll.h>

#include "libcoll/mpi/call.h"
#include "libcoll/mpi/progress.h"

struct fabric_buffer {
    void *data;
    const size_t *counts, *displs;
};

struct fabric_call {
    enum kind kind;
    int root;
    coll_type type;
    coll_op op;
    size_t count; /* of 'type', in this rank's block */
    struct fabric_buffer in, out;
};

#define START(name, ...) (request ? coll_i##name(__VA_ARGS__, request) : coll_##name(__VA_ARGS__))

/* Blocks if 'request' is NULL. Returns libcoll's result. */
ALWAYS_INLINE int fabric_start(const struct fabric_call *c, coll_comm *comm, coll_request **request)
{
    void *in = c->in.data, *out = c->out.data;

    switch (c->kind) {
    case BCAST:
        return START(bcast, comm, in ? in : out, c->count, c->type, c->root);
    case REDUCE:
        return START(reduce, comm, in, out, c->count, c->type, c->op, c->root);
    case ALLREDUCE:
        return START(allreduce, comm, in, out, c->count, c->type, c->op);
    case SCAN:
        return START(scan, comm, in, out, c->count, c->type, c->op);
    case EXSCAN:
        return START(exscan, comm, in, out, c->count, c->type, c->op);
    case GATHER:
        return START(gather, comm, in, out, c->count, c->type, c->root);
    case SCATTER:
        return START(scatter, comm, in, out, c->count, c->type, c->root);
    case ALLGATHER:
        return START(allgather, comm, in, out, c->count, c->type);
    case ALLTOALL:
        return START(alltoall, comm, in, out, c->count, c->type);
    case REDUCE_SCATTER_BLOCK:
        return START(reduce_scatter, comm, in, out, c->count, c->type, c->op);
    case GATHERV:
        return START(gatherv, comm, in, c->count, out, c->out.counts, c->out.displs, c->type,
                     c->root);
    case SCATTERV:
        return START(scatterv, comm, in, c->in.counts, c->in.displs, out, c->count, c->type,
                     c->root);
    case ALLGATHERV:
        return START(allgatherv, comm, in, out, c->out.counts, c->out.displs, c->type);
    case ALLTOALLV:
        return START(alltoallv, comm, in, c->in.counts, c->in.displs, out, c->out.counts,
                     c->out.displs, c->type);
    case REDUCE_SCATTER:
        return START(reduce_scatterv, comm, in, out, c->in.counts, c->type, c->op);
    default:
        return START(barrier, comm);
    }
}

/* The blocking call, with MPI kept moving meanwhile. */
ALWAYS_INLINE int fabric_run(const struct fabric_call *call, coll_comm *comm)
{
    progress_drives_mpi = true;

    int result = fabric_start(call, comm, nullptr);

    progress_drives_mpi = false;
    return result;
}

#endif
