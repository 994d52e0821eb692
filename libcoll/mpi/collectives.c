/* MPI's collective calls. Each is listed once, and defined in its blocking, non-blocking and
 * large-count forms. */
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/request.h"
#include "libcoll/mpi/shortcut.h"
#include "libcoll/mpi/stats.h"
#include "libcoll/mpi/traffic.h"

/* No MPI code is negative. */
#define PASS_ON (-1)

static int raise_for(MPI_Comm comm, int error, MPI_Request *request)
{
    if (request)
        *request = MPI_REQUEST_NULL;
    return error_raise(comm, error);
}

/* Opens the transfer, and runs or starts it. Sets *reason, and *bytes if that is OFFLOADED. */
static int carry_out(const struct call *call, struct channel *channel, MPI_Request *request,
                     enum reason *reason, size_t *bytes)
{
    struct pending *pending = request ? pending_take() : nullptr;
    struct transfer own, *transfer = pending ? &pending->transfer : &own;
    int error = transfer_open(transfer, call, channel);

    *reason = transfer->reason;
    *bytes = transfer->bytes;
    if (*reason == OFFLOADED && error == MPI_SUCCESS)
        return pending ? pending_start(pending, request)
                       : transfer_finish(transfer, fabric_run(&transfer->call, channel->coll));
    if (pending)
        pending_put_back(pending);
    return error;
}

/* Returns an MPI code, already raised, or PASS_ON. The call blocks if 'request' is NULL. */
static int offload(const struct call *call, MPI_Comm comm, MPI_Request *request)
{
    uint64_t since = settings.stats ? clock_ns() : 0;
    int error = MPI_SUCCESS;
    struct channel *channel = channel_find(comm, !request, &error);
    enum reason reason = call->kind == ALLTOALLW ? UNKNOWN_COLLECTIVE : channel->reason;
    size_t bytes = 0;

    if (error != MPI_SUCCESS)
        return error;
    if (reason == OFFLOADED)
        error = carry_out(call, channel, request, &reason, &bytes);
    if (settings.stats)
        stats_count(call->kind, reason, bytes, since);
    if (reason != OFFLOADED)
        return PASS_ON;
    return error == MPI_SUCCESS ? error : raise_for(comm, error, request);
}

static int start_directly(const struct fabric_call *call, struct channel *channel, size_t bytes,
                          MPI_Request *request)
{
    struct pending *pending = pending_take();

    transfer_init(&pending->transfer, channel, call, bytes);
    return pending_start(pending, request);
}

/* The same, but PASS_ON leaves the call to offload(). */
ALWAYS_INLINE int offload_quickly(const struct call *call, MPI_Comm comm, MPI_Request *request)
{
    struct channel *channel = channel_recall(comm);
    struct shortcut_arrays arrays[2];
    struct fabric_call direct;
    size_t bytes;

    if (!channel || channel->reason != OFFLOADED ||
        !shortcut(call, channel, arrays, &direct, &bytes))
        return PASS_ON;

    uint64_t since = settings.stats ? clock_ns() : 0;
    int result = request ? COLL_OK : fabric_run(&direct, channel->coll);
    int error = request             ? start_directly(&direct, channel, bytes, request)
                : result == COLL_OK ? MPI_SUCCESS
                                    : error_from_coll(result);

    if (settings.stats)
        stats_count(call->kind, OFFLOADED, bytes, since);
    return error == MPI_SUCCESS ? error : raise_for(comm, error, request);
}

/* The Fortran layers convert handles and sentinels and then call PMPI_name, so that is the entry
 * point for Fortran. Anyone else who calls it, MPI itself included, is asking for MPI.
 * The call is built anew for each use, so that the compiler may take the first for a constant. */
#define DEFINE(name, parameters, arguments, fields, blocks, request)                               \
    int MPI_##name(LIST parameters)                                                                \
    {                                                                                              \
        int error = (blocks) || (request)                                                          \
                        ? offload_quickly(&(struct call){LIST fields}, comm, request)              \
                        : PASS_ON;                                                                 \
                                                                                                   \
        if (error == PASS_ON && ((blocks) || (request)))                                           \
            error = offload(&(struct call){LIST fields}, comm, request);                           \
        if (error == PASS_ON)                                                                      \
            error = PMPI(name)(LIST arguments);                                                    \
        if (__builtin_expect(profile_on, 0) && error == MPI_SUCCESS)                               \
            traffic_collective(comm, &(struct call){LIST fields});                                 \
        return error;                                                                              \
    }                                                                                              \
    int PMPI_##name(LIST parameters)                                                               \
    {                                                                                              \
        return bind_is_fortran(__builtin_return_address(0)) ? MPI_##name(LIST arguments)           \
                                                            : PMPI(name)(LIST arguments);          \
    }

/* 'parameters' and 'arguments' are those before the communicator, each with its comma. */
#define COLLECTIVE(name, iname, parameters, arguments, ...)                                        \
    DEFINE(name, (LIST parameters MPI_Comm comm), (LIST arguments comm), (__VA_ARGS__), true,      \
           nullptr)                                                                                \
    DEFINE(iname, (LIST parameters MPI_Comm comm, MPI_Request * request),                          \
           (LIST arguments comm, request), (__VA_ARGS__), false, request)

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */

#define SEND(Count) const void *in, Count in_count, MPI_Datatype in_type
#define RECV(Count) void *out, Count out_count, MPI_Datatype out_type
#define SENDV(Count, Displ) \
    const void *in, const Count in_counts[], const Displ in_displs[], MPI_Datatype in_type
#define RECVV(Count, Displ) \
    void *out, const Count out_counts[], const Displ out_displs[], MPI_Datatype out_type

#define SEND_ARGS in, in_count, in_type
#define RECV_ARGS out, out_count, out_type
#define SENDV_ARGS in, in_counts, in_displs, in_type
#define RECVV_ARGS out, out_counts, out_displs, out_type

#define SEND_SIDE .send = &(struct side){in, in_type, in_count, nullptr, nullptr}
#define RECV_SIDE .recv = &(struct side){out, out_type, out_count, nullptr, nullptr}
#define SENDV_SIDE .send = &(struct side){in, in_type, 0, in_counts, in_displs}
#define RECVV_SIDE .recv = &(struct side){out, out_type, 0, out_counts, out_displs}
#define BOTH_SIDES(in, out) \
    .send = &(struct side){in, type, count, nullptr, nullptr}, .recv = &(struct side){out, type, count, nullptr, nullptr}

#define REDUCTION(name, iname, Count, KIND) \
    COLLECTIVE(name, iname, (const void *in, void *out, Count count, MPI_Datatype type, MPI_Op op,), \
               (in, out, count, type, op,), .kind = KIND, BOTH_SIDES(in, out), .op = op)

#define COLLECTIVES(c, Count, Displ, is_wide) \
    COLLECTIVE(Bcast##c, Ibcast##c, (void *data, Count count, MPI_Datatype type, int root,), \
               (data, count, type, root,), .kind = BCAST, BOTH_SIDES(data, data), .root = root) \
    COLLECTIVE(Reduce##c, Ireduce##c, \
               (const void *in, void *out, Count count, MPI_Datatype type, MPI_Op op, int root,), \
               (in, out, count, type, op, root,), \
               .kind = REDUCE, BOTH_SIDES(in, out), .op = op, .root = root) \
    REDUCTION(Allreduce##c, Iallreduce##c, Count, ALLREDUCE) \
    REDUCTION(Scan##c, Iscan##c, Count, SCAN) \
    REDUCTION(Exscan##c, Iexscan##c, Count, EXSCAN) \
    REDUCTION(Reduce_scatter_block##c, Ireduce_scatter_block##c, Count, REDUCE_SCATTER_BLOCK) \
    COLLECTIVE(Reduce_scatter##c, Ireduce_scatter##c, \
               (const void *in, void *out, const Count counts[], MPI_Datatype type, MPI_Op op,), \
               (in, out, counts, type, op,), .kind = REDUCE_SCATTER, .wide = is_wide, \
               .send = &(struct side){in, type, 0, counts, nullptr}, .recv = &(struct side){out, type, 0, nullptr, nullptr}, .op = op) \
    COLLECTIVE(Gather##c, Igather##c, (SEND(Count), RECV(Count), int root,), \
               (SEND_ARGS, RECV_ARGS, root,), .kind = GATHER, SEND_SIDE, RECV_SIDE, .root = root) \
    COLLECTIVE(Scatter##c, Iscatter##c, (SEND(Count), RECV(Count), int root,), \
               (SEND_ARGS, RECV_ARGS, root,), .kind = SCATTER, SEND_SIDE, RECV_SIDE, .root = root) \
    COLLECTIVE(Allgather##c, Iallgather##c, (SEND(Count), RECV(Count),), \
               (SEND_ARGS, RECV_ARGS,), .kind = ALLGATHER, SEND_SIDE, RECV_SIDE) \
    COLLECTIVE(Alltoall##c, Ialltoall##c, (SEND(Count), RECV(Count),), \
               (SEND_ARGS, RECV_ARGS,), .kind = ALLTOALL, SEND_SIDE, RECV_SIDE) \
    COLLECTIVE(Gatherv##c, Igatherv##c, (SEND(Count), RECVV(Count, Displ), int root,), \
               (SEND_ARGS, RECVV_ARGS, root,), \
               .kind = GATHERV, .wide = is_wide, SEND_SIDE, RECVV_SIDE, .root = root) \
    COLLECTIVE(Scatterv##c, Iscatterv##c, (SENDV(Count, Displ), RECV(Count), int root,), \
               (SENDV_ARGS, RECV_ARGS, root,), \
               .kind = SCATTERV, .wide = is_wide, SENDV_SIDE, RECV_SIDE, .root = root) \
    COLLECTIVE(Allgatherv##c, Iallgatherv##c, (SEND(Count), RECVV(Count, Displ),), \
               (SEND_ARGS, RECVV_ARGS,), \
               .kind = ALLGATHERV, .wide = is_wide, SEND_SIDE, RECVV_SIDE) \
    COLLECTIVE(Alltoallv##c, Ialltoallv##c, (SENDV(Count, Displ), RECVV(Count, Displ),), \
               (SENDV_ARGS, RECVV_ARGS,), \
               .kind = ALLTOALLV, .wide = is_wide, SENDV_SIDE, RECVV_SIDE) \
    COLLECTIVE(Alltoallw##c, Ialltoallw##c, \
               (const void *in, const Count in_counts[], const Displ in_displs[], \
                const MPI_Datatype in_type[], void *out, const Count out_counts[], \
                const Displ out_displs[], const MPI_Datatype out_type[],), \
               (SENDV_ARGS, RECVV_ARGS,), .kind = ALLTOALLW, .wide = is_wide, \
               .send = &(struct side){.base = in, .counts = in_counts}, \
               .recv = &(struct side){.base = out, .counts = out_counts}, .types = {in_type, out_type})

/* NOLINTEND(bugprone-macro-parentheses) */

COLLECTIVE(Barrier, Ibarrier, (), (), .kind = BARRIER)
COLLECTIVES(, int, int, false)
#ifdef HAS_LARGE_COUNTS
COLLECTIVES(_c, MPI_Count, MPI_Aint, true)
#endif
