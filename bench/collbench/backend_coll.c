#include "bench/collbench/backend.h"

#include <err.h>
#include <stdlib.h>

static coll_comm *world, *group;
static coll_request *request;

static void check(int code)
{
    if (code != COLL_OK)
        errx(EXIT_FAILURE, "%s", coll_last_error());
}

const char *backend_open(int *rank, int *size)
{
    check(coll_init(&world));
    group = world;
    *rank = coll_rank(world);
    *size = coll_size(world);
    return "libcoll " COLL_VERSION;
}

void backend_close(void)
{
    check(coll_comm_free(world));
}

void backend_split(int color, int key)
{
    check(coll_split(world, color, key, &group));
}

void backend_unsplit(void)
{
    check(coll_comm_free(group));
    group = world;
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
        return EITHER(bcast, group, t->in ? t->in : t->out, t->count, t->type, t->root);
    case CALL_REDUCE:
        return EITHER(reduce, group, t->in, t->out, t->count, t->type, t->op, t->root);
    case CALL_ALLREDUCE:
        return EITHER(allreduce, group, t->in, t->out, t->count, t->type, t->op);
    case CALL_SCAN:
        return EITHER(scan, group, t->in, t->out, t->count, t->type, t->op);
    case CALL_EXSCAN:
        return EITHER(exscan, group, t->in, t->out, t->count, t->type, t->op);
    case CALL_GATHER:
        return EITHER(gather, group, t->in, t->out, t->count, t->type, t->root);
    case CALL_SCATTER:
        return EITHER(scatter, group, t->in, t->out, t->count, t->type, t->root);
    case CALL_ALLGATHER:
        return EITHER(allgather, group, t->in, t->out, t->count, t->type);
    case CALL_ALLTOALL:
        return EITHER(alltoall, group, t->in, t->out, t->count, t->type);
    case CALL_REDUCE_SCATTER:
        return EITHER(reduce_scatter, group, t->in, t->out, t->count, t->type, t->op);
    case CALL_GATHERV:
        return EITHER(gatherv, group, t->in, t->count, t->out, t->counts, t->displs, t->type,
                      t->root);
    case CALL_SCATTERV:
        return EITHER(scatterv, group, t->in, t->counts, t->displs, t->out, t->count, t->type,
                      t->root);
    case CALL_ALLGATHERV:
        return EITHER(allgatherv, group, t->in, t->out, t->counts, t->displs, t->type);
    case CALL_ALLTOALLV:
        return EITHER(alltoallv, group, t->in, t->counts, t->displs, t->out, t->counts, t->displs,
                      t->type);
    case CALL_REDUCE_SCATTERV:
        return EITHER(reduce_scatterv, group, t->in, t->out, t->counts, t->type, t->op);
    default:
        return EITHER(barrier, group);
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
