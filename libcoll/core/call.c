#include "libcoll/core/call.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <strings.h>

#define BLOCK_WINDOW_MIN_BYTES (8 * KIB)

#define SPARSE CALL_ALLTOALL, COUNTS_PAIRED, .in_blocks = true, .out_blocks = true, .sparse = true

const struct call_traits call_traits[CALL_KINDS] = {
    [CALL_BARRIER] = {"barrier", .base = CALL_BARRIER},
    [CALL_BCAST] = {"bcast", CALL_BCAST, .rooted = true},
    [CALL_REDUCE] = {"reduce", CALL_REDUCE, .reduces = true, .rooted = true},
    [CALL_ALLREDUCE] = {"allreduce", CALL_ALLREDUCE, .reduces = true},
    [CALL_SCAN] = {"scan", CALL_SCAN, .reduces = true},
    [CALL_EXSCAN] = {"exscan", CALL_SCAN, .reduces = true},
    [CALL_GATHER] = {"gather", CALL_GATHER, .rooted = true, .out_blocks = true},
    [CALL_SCATTER] = {"scatter", CALL_SCATTER, .rooted = true, .in_blocks = true},
    [CALL_ALLGATHER] = {"allgather", CALL_ALLGATHER, .out_blocks = true},
    [CALL_ALLTOALL] = {"alltoall", CALL_ALLTOALL, .in_blocks = true, .out_blocks = true},
    [CALL_REDUCE_SCATTER] = {"reduce_scatter", CALL_REDUCE_SCATTER, .reduces = true,
                             .in_blocks = true},
    [CALL_GATHERV] = {"gatherv", CALL_GATHER, COUNTS_PAIRED, .rooted = true, .out_blocks = true},
    [CALL_SCATTERV] = {"scatterv", CALL_SCATTER, COUNTS_PAIRED, .rooted = true, .in_blocks = true},
    [CALL_ALLGATHERV] = {"allgatherv", CALL_ALLGATHER, COUNTS_SHARED, .out_blocks = true},
    [CALL_ALLTOALLV] = {"alltoallv", CALL_ALLTOALL, COUNTS_PAIRED, .in_blocks = true,
                        .out_blocks = true},
    [CALL_REDUCE_SCATTERV] = {"reduce_scatterv", CALL_REDUCE_SCATTER, COUNTS_SHARED,
                              .reduces = true, .in_blocks = true},
    [CALL_INVALID] = {"a collective with invalid arguments", .base = CALL_BARRIER},
    [CALL_NEIGHBOR_ALLGATHER] = {"neighbor_allgather", SPARSE},
    [CALL_NEIGHBOR_ALLTOALL] = {"neighbor_alltoall", SPARSE},
    [CALL_NEIGHBOR_ALLGATHERV] = {"neighbor_allgatherv", SPARSE},
    [CALL_NEIGHBOR_ALLTOALLV] = {"neighbor_alltoallv", SPARSE},
};

static const char *const type_names[TYPE_COUNT] = {
    "i8",  "i16",  "i32", "i64", "u8",      "u16",     "u32",     "u64",
    "f16", "bf16", "f32", "f64", "i32_loc", "i64_loc", "f32_loc", "f64_loc",
};

static const char *const op_names[OP_COUNT] = {
    "sum",    "prod",   "min",  "max", "avg",  "band",
    "bor",    "bxor",   "land", "lor", "lxor", "sum_reproducible",
    "minloc", "maxloc",
};

uint32_t call_blocks(const struct call *call, uint32_t size)
{
    const struct call_traits *traits = &call_traits[call->kind];

    if (traits->sparse)
        return call->root ? call->root : 1;
    return traits->in_blocks || traits->out_blocks ? size : 1;
}

bool call_fits(const struct call *call, uint32_t size)
{
    uint64_t blocks = call_traits[call->kind].counts == COUNTS_EQUAL ? call_blocks(call, size) : 1;
    uint64_t bytes;

    return !ckd_mul(&bytes, call->count, blocks * type_size(call->type)) &&
           bytes <= CALL_BUFFER_MAX_BYTES;
}

bool call_valid(const struct call *call, uint32_t size)
{
    if (call->kind >= CALL_KINDS || call->type >= TYPE_COUNT || call->zero)
        return false;

    const struct call_traits *traits = &call_traits[call->kind];

    if (traits->reduces ? !kernel_find(call->type, call->op) : call->op != 0)
        return false;
    if (traits->sparse)
        return call->root <= COLL_NEIGHBORS_MAX && call_fits(call, size);
    if (traits->rooted ? call->root >= size : call->root && traits->counts != COUNTS_SHARED)
        return false;
    if (call->count && (traits->base == CALL_BARRIER || traits->counts == COUNTS_PAIRED))
        return false;
    return call_fits(call, size);
}

uint64_t call_window(const struct call *call, uint32_t size, uint64_t window_bytes)
{
    uint64_t bytes =
        max_u64(window_bytes >> log2_ceil(call_blocks(call, size)), BLOCK_WINDOW_MIN_BYTES);

    return bytes >> log2_floor(type_size(call->type));
}

void call_describe(const struct call *call, char *text, size_t size)
{
    char count[64] = "", root[32] = "";

    if (call->kind >= CALL_KINDS) {
        snprintf(text, size, "an unknown collective");
        return;
    }

    const struct call_traits *traits = &call_traits[call->kind];

    if (traits->base == CALL_BARRIER) {
        snprintf(text, size, "%s", traits->name);
        return;
    }
    if (traits->counts == COUNTS_EQUAL || (traits->sparse && call->count))
        snprintf(count, sizeof(count), "count %" PRIu64 ", ", call->count);
    if (traits->counts == COUNTS_SHARED)
        snprintf(count, sizeof(count), "counts up to %" PRIu64 " with digest %08x, ", call->count,
                 call->root);
    if (traits->rooted)
        snprintf(root, sizeof(root), ", root %u", call->root);
    snprintf(text, size, "%s(%s%s%s%s%s)", traits->name, count, type_name(call->type),
             traits->reduces ? ", " : "", traits->reduces ? op_name(call->op) : "", root);
}

const char *type_name(unsigned type)
{
    return type < TYPE_COUNT ? type_names[type] : "?";
}

const char *op_name(unsigned op)
{
    return op < OP_COUNT ? op_names[op] : "?";
}

static int find_name(const char *const *names, int n, const char *name)
{
    while (n-- && strcasecmp(names[n], name) != 0)
        ;
    return n;
}

int type_by_name(const char *name)
{
    return find_name(type_names, TYPE_COUNT, name);
}

int op_by_name(const char *name)
{
    return find_name(op_names, OP_COUNT, name);
}

int call_kind_by_name(const char *name)
{
    for (int kind = 0; kind < CALL_INVALID; kind++)
        if (strcasecmp(call_traits[kind].name, name) == 0)
            return kind;
    return -1;
}
