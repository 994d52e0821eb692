/* The collectives' entry points. */
#include <stdlib.h>

#include "libcoll/client/arguments.h"
#include "libcoll/client/traffic.h"

/* Each entry point names only the arguments that it has. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

int comm_check(const coll_comm *comm)
{
    if (!comm)
        return refuse(COLL_EINVAL, "the communicator is NULL; get one from coll_init");
    if (atomic_load_explicit(&comm->session->state, memory_order_relaxed) == SESSION_FORKED)
        return refuse(COLL_EINVAL, "the communicator belongs to the process that forked this one; "
                                   "a child must create its own");
    return COLL_OK;
}

int comm_skip_call(coll_comm *comm, int code)
{
    struct error reason = last_error;
    coll_request *request = malloc(sizeof(*request));

    if (request) {
        arguments_read(request, comm, &(struct arguments){CALL_INVALID});
        request->detached = true;
        request_start(request);
    } else {
        comm_lock(comm);
        comm_fail(comm, comm->next_seq, COLL_ENOMEM, &reason);
        comm_unlock(comm);
    }
    last_error = reason;
    return code;
}

void request_drop_skipped(coll_request *request)
{
    free(request);
}

static int run(coll_comm *comm, const struct arguments *arguments)
{
    coll_request request;
    int code = comm_check(comm);

    if (code || quick_run(comm, arguments, &code))
        return code;
    code = arguments_read(&request, comm, arguments);
    if (code)
        return comm_skip_call(comm, code);
    request.blocking = true;
    if (comm->job_ranks)
        traffic_count(&request);
    else
        quick_learn(&request, arguments);
    request_start(&request);
    return request_finish(&request);
}

static int start(coll_comm *comm, const struct arguments *arguments, coll_request **handle)
{
    int code = comm_check(comm);

    if (handle)
        *handle = nullptr;
    if (code)
        return code;
    if (!handle)
        return comm_skip_call(comm,
                              refuse(COLL_EINVAL, "%s: request is NULL; pass where to store it",
                                     call_traits[arguments->kind].name));

    coll_request *request = request_new(comm);

    if (!request)
        return comm_skip_call(comm, refuse(COLL_ENOMEM, "out of memory for a request"));
    code = arguments_read(request, comm, arguments);
    if (code) {
        request_delete(request);
        return comm_skip_call(comm, code);
    }
    if (comm->job_ranks)
        traffic_count(request);
    request_start(request);
    *handle = request;
    return COLL_OK;
}

#define UNWRAP(...) __VA_ARGS__

/* Defines coll_NAME and its twin coll_iNAME, from their parameters and their struct arguments. */
#define COLLECTIVE(name, parameters, ...)                                                          \
    int coll_##name(UNWRAP parameters)                                                             \
    {                                                                                              \
        return run(comm, &(struct arguments){__VA_ARGS__});                                        \
    }                                                                                              \
    int coll_i##name(UNWRAP parameters, coll_request **request)                                    \
    {                                                                                              \
        return start(comm, &(struct arguments){__VA_ARGS__}, request);                             \
    }

/* clang-format off */
COLLECTIVE(barrier,
    (coll_comm *comm),
    CALL_BARRIER)
COLLECTIVE(bcast,
    (coll_comm *comm, void *buf, size_t count, coll_type type, int root),
    CALL_BCAST, count, type, .root = root, .in = {buf}, .out = {buf})
COLLECTIVE(reduce,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op,
     int root),
    CALL_REDUCE, count, type, op, root, {in}, {out})
COLLECTIVE(allreduce,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op),
    CALL_ALLREDUCE, count, type, op, .in = {in}, .out = {out})
COLLECTIVE(scan,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op),
    CALL_SCAN, count, type, op, .in = {in}, .out = {out})
COLLECTIVE(exscan,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op),
    CALL_EXSCAN, count, type, op, .in = {in}, .out = {out})
COLLECTIVE(gather,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, int root),
    CALL_GATHER, count, type, .root = root, .in = {in}, .out = {out})
COLLECTIVE(scatter,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, int root),
    CALL_SCATTER, count, type, .root = root, .in = {in}, .out = {out})
COLLECTIVE(allgather,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type),
    CALL_ALLGATHER, count, type, .in = {in}, .out = {out})
COLLECTIVE(alltoall,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type),
    CALL_ALLTOALL, count, type, .in = {in}, .out = {out})
COLLECTIVE(reduce_scatter,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op),
    CALL_REDUCE_SCATTER, count, type, op, .in = {in}, .out = {out})
COLLECTIVE(gatherv,
    (coll_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
     const size_t *displs, coll_type type, int root),
    CALL_GATHERV, .type = type, .root = root, .in = {in, .count = count}, .out = {out, counts,
    displs})
COLLECTIVE(scatterv,
    (coll_comm *comm, const void *in, const size_t *counts, const size_t *displs, void *out,
     size_t count, coll_type type, int root),
    CALL_SCATTERV, .type = type, .root = root, .in = {in, counts, displs}, .out = {out,
    .count = count})
COLLECTIVE(allgatherv,
    (coll_comm *comm, const void *in, void *out, const size_t *counts, const size_t *displs,
     coll_type type),
    CALL_ALLGATHERV, .type = type, .in = {in}, .out = {out, counts, displs})
COLLECTIVE(alltoallv,
    (coll_comm *comm, const void *in, const size_t *in_counts, const size_t *in_displs, void *out,
     const size_t *out_counts, const size_t *out_displs, coll_type type),
    CALL_ALLTOALLV, .type = type, .in = {in, in_counts, in_displs}, .out = {out, out_counts,
    out_displs})
COLLECTIVE(reduce_scatterv,
    (coll_comm *comm, const void *in, void *out, const size_t *counts, coll_type type,
     coll_op op),
    CALL_REDUCE_SCATTERV, .type = type, .op = op, .in = {in, counts}, .out = {out})
COLLECTIVE(neighbor_allgather,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type),
    CALL_NEIGHBOR_ALLGATHER, count, type, .in = {in, .count = count, .repeats = true},
    .out = {out, .count = count})
COLLECTIVE(neighbor_alltoall,
    (coll_comm *comm, const void *in, void *out, size_t count, coll_type type),
    CALL_NEIGHBOR_ALLTOALL, count, type, .in = {in, .count = count}, .out = {out, .count = count})
COLLECTIVE(neighbor_allgatherv,
    (coll_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
     const size_t *displs, coll_type type),
    CALL_NEIGHBOR_ALLGATHERV, .type = type, .in = {in, .count = count, .repeats = true},
    .out = {out, counts, displs, .varies = true})
COLLECTIVE(neighbor_alltoallv,
    (coll_comm *comm, const void *in, const size_t *in_counts, const size_t *in_displs, void *out,
     const size_t *out_counts, const size_t *out_displs, coll_type type),
    CALL_NEIGHBOR_ALLTOALLV, .type = type, .in = {in, in_counts, in_displs, .varies = true},
    .out = {out, out_counts, out_displs, .varies = true})
/* clang-format on */
