#include "bench/collbench/backend.h"

#include <err.h>
#include <stdlib.h>

static coll_comm *world;
static coll_request *request;

static void check(int code)
{
    if (code != COLL_OK)
        errx(EXIT_FAILURE, "%s", coll_last_error());
}

const char *backend_open(int *rank, int *size)
{
    check(coll_init(&world));
    *rank = coll_rank(world);
    *size = coll_size(world);
    return "libcoll " COLL_VERSION;
}

void backend_close(void)
{
    check(coll_comm_free(world));
}

bool backend_has_type(coll_type type)
{
    return type < TYPE_COUNT;
}

bool backend_has_op(coll_op op)
{
    return op < OP_COUNT;
}

void *backend_allocate(size_t bytes)
{
    void *buffer;

    check(coll_mem_alloc(world, bytes, &buffer));
    return buffer;
}

void backend_free(void *buffer)
{
    check(coll_mem_free(buffer));
}

void backend_prepare(struct trial *trial)
{
    (void)trial; /* a trial is already in libcoll's terms */
}

#define EITHER(name, ...)                                                                          \
    (t->nonblocking ? coll_i##name(__VA_ARGS__, &request) : coll_##name(__VA_ARGS__))

static int call(const struct trial *t)
{
    switch (t->kind) {
    case CALL_BCAST:
        return EITHER(bcast, world, t->in ? t->in : t->out, t->count, t->type, t->root);
    case CALL_REDUCE:
        return EITHER(reduce, world, t->in, t->out, t->count, t->type, t->op, t->root);
    case CALL_ALLREDUCE:
        return EITHER(allreduce, world, t->in, t->out, t->count, t->type, t->op);
    case CALL_SCAN:
        return EITHER(scan, world, t->in, t->out, t->count, t->type, t->op);
    case CALL_EXSCAN:
        return EITHER(exscan, world, t->in, t->out, t->count, t->type, t->op);
    case CALL_GATHER:
        return EITHER(gather, world, t->in, t->out, t->count, t->type, t->root);
    case CALL_SCATTER:
        return EITHER(scatter, world, t->in, t->out, t->count, t->type, t->root);
    case CALL_ALLGATHER:
        return EITHER(allgather, world, t->in, t->out, t->count, t->type);
    case CALL_ALLTOALL:
        return EITHER(alltoall, world, t->in, t->out, t->count, t->type);
    case CALL_REDUCE_SCATTER:
        return EITHER(reduce_scatter, world, t->in, t->out, t->count, t->type, t->op);
    case CALL_GATHERV:
        return EITHER(gatherv, world, t->in, t->count, t->out, t->counts, t->displs, t->type,
                      t->root);
    case CALL_SCATTERV:
        return EITHER(scatterv, world, t->in, t->counts, t->displs, t->out, t->count, t->type,
                      t->root);
    case CALL_ALLGATHERV:
        return EITHER(allgatherv, world, t->in, t->out, t->counts, t->displs, t->type);
    case CALL_ALLTOALLV:
        return EITHER(alltoallv, world, t->in, t->counts, t->displs, t->out, t->counts, t->displs,
                      t->type);
    case CALL_REDUCE_SCATTERV:
        return EITHER(reduce_scatterv, world, t->in, t->out, t->counts, t->type, t->op);
    default:
        return EITHER(barrier, world);
    }
}

void backend_call(const struct trial *trial)
{
    check(call(trial));
}

void backend_wait(void)
{
    check(coll_wait(request));
}

void backend_barrier(void)
{
    check(coll_barrier(world));
}

int64_t backend_combine(int64_t value, coll_op op)
{
    check(coll_allreduce(world, &value, &value, 1, COLL_I64, op));
    return value;
}
