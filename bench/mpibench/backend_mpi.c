/* Makes collbench an MPI benchmark. MPI's default error handler ends the job on any failure. */
#include "bench/collbench/backend.h"

#include <err.h>
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* The current trial in MPI's terms. */
static const void *in;
static void *out;
static int *counts, *displs;
static MPI_Datatype type;
static MPI_Op op;
static MPI_Comm group;
static MPI_Request request;

static MPI_Datatype mpi_type(coll_type from)
{
    const MPI_Datatype types[TYPE_COUNT] = {
        MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T,       MPI_INT64_T,       MPI_UINT8_T, MPI_UINT16_T,
        MPI_UINT32_T, MPI_UINT64_T, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT,   MPI_DOUBLE,
        MPI_2INT,     MPI_LONG_INT, MPI_FLOAT_INT,     MPI_DOUBLE_INT,
    };

    return types[from];
}

static MPI_Op mpi_op(coll_op from)
{
    const MPI_Op ops[OP_COUNT] = {
        MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_OP_NULL, MPI_BAND,   MPI_BOR,
        MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_OP_NULL, MPI_MINLOC, MPI_MAXLOC,
    };

    return ops[from];
}

const char *backend_open(int *rank, int *size)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    MPI_Init(nullptr, nullptr);
    group = MPI_COMM_WORLD;
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    counts = calloc(2 * (size_t)*size, sizeof(*counts));
    if (!counts)
        err(EXIT_FAILURE, "cannot allocate the counts");
    displs = counts + *size;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    return version;
}

void backend_close(void)
{
    MPI_Finalize();
    free(counts);
}

void backend_split(int color, int key)
{
    MPI_Comm_split(MPI_COMM_WORLD, color, key, &group);
    MPI_Barrier(group); /* or coll-offload would leave non-blocking calls on it to MPI */
}

void backend_unsplit(void)
{
    MPI_Comm_free(&group);
    group = MPI_COMM_WORLD;
}

bool backend_has_type(coll_type from)
{
    return mpi_type(from) != MPI_DATATYPE_NULL;
}

bool backend_has_op(coll_op from)
{
    return mpi_op(from) != MPI_OP_NULL;
}

void *backend_allocate(size_t bytes)
{
    void *buffer;

    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &buffer);
    return buffer;
}

void backend_free(void *buffer)
{
    MPI_Free_mem(buffer);
}

void backend_prepare(struct trial *trial)
{
    enum call_kind base = call_traits[trial->kind].base;
    void *in_place = MPI_IN_PLACE; /* NOLINT(performance-no-int-to-ptr): MPI defines it so */

    if (trial_bytes(trial) / type_size(trial->type) > INT_MAX)
        errx(EXIT_FAILURE, "MPI counts at most %d elements; lower -e", INT_MAX);
    for (size_t block = 0; block < trial_blocks(trial); block++) {
        counts[block] = (int)trial->counts[block];
        displs[block] = (int)trial->displs[block];
    }
    if (trial->in_place && base == CALL_REDUCE_SCATTER)
        trial->out = trial->in;
    in = trial->in_place && base != CALL_SCATTER ? in_place : trial->in;
    out = trial->in_place && base == CALL_SCATTER ? in_place : trial->out;
    type = mpi_type(trial->type);
    op = mpi_op(trial->op);
}

#define EITHER(blocking, starting, ...)                                                            \
    (t->nonblocking ? MPI_##starting(__VA_ARGS__, &request) : MPI_##blocking(__VA_ARGS__))

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow a request between calls */
static int call(const struct trial *t)
{
    int n = (int)t->count, root = t->root;

    switch (t->kind) {
    case CALL_BCAST:
        return EITHER(Bcast, Ibcast, t->in ? t->in : t->out, n, type, root, group);
    case CALL_REDUCE:
        return EITHER(Reduce, Ireduce, in, out, n, type, op, root, group);
    case CALL_ALLREDUCE:
        return EITHER(Allreduce, Iallreduce, in, out, n, type, op, group);
    case CALL_SCAN:
        return EITHER(Scan, Iscan, in, out, n, type, op, group);
    case CALL_EXSCAN:
        return EITHER(Exscan, Iexscan, in, out, n, type, op, group);
    case CALL_GATHER:
        return EITHER(Gather, Igather, in, n, type, out, n, type, root, group);
    case CALL_SCATTER:
        return EITHER(Scatter, Iscatter, in, n, type, out, n, type, root, group);
    case CALL_ALLGATHER:
        return EITHER(Allgather, Iallgather, in, n, type, out, n, type, group);
    case CALL_ALLTOALL:
        return EITHER(Alltoall, Ialltoall, in, n, type, out, n, type, group);
    case CALL_GATHERV:
        return EITHER(Gatherv, Igatherv, in, n, type, out, counts, displs, type, root, group);
    case CALL_SCATTERV:
        return EITHER(Scatterv, Iscatterv, in, counts, displs, type, out, n, type, root, group);
    case CALL_ALLGATHERV:
        return EITHER(Allgatherv, Iallgatherv, in, n, type, out, counts, displs, type, group);
    case CALL_ALLTOALLV:
        return EITHER(Alltoallv, Ialltoallv, in, counts, displs, type, out, counts, displs, type,
                      group);
    case CALL_REDUCE_SCATTER: /* Open MPI has a ring for this form, and none for the block form */
    case CALL_REDUCE_SCATTERV:
        return EITHER(Reduce_scatter, Ireduce_scatter, in, out, counts, type, op, group);
    default:
        return EITHER(Barrier, Ibarrier, group);
    }
}

void backend_call(const struct trial *trial)
{
    call(trial);
}

void backend_wait(void)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void backend_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

int64_t backend_combine(int64_t value, coll_op how)
{
    int64_t result;

    MPI_Allreduce(&value, &result, 1, MPI_INT64_T, mpi_op(how), MPI_COMM_WORLD);
    return result;
}
