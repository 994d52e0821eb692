/* The arguments of a collective call on which all ranks must agree. */
#ifndef CORE_CALL_H
#define CORE_CALL_H

#include "libcoll/core/kernel.h"

#define RANKS_MAX (1u << 20)
#define CALL_BUFFER_MAX_BYTES (UINT64_C(1) << 42)

enum call_kind {
    CALL_BARRIER,
    CALL_BCAST,
    CALL_REDUCE,
    CALL_ALLREDUCE,
    CALL_SCAN,
    CALL_EXSCAN,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_ALLGATHER,
    CALL_ALLTOALL,
    CALL_REDUCE_SCATTER,
    CALL_GATHERV,
    CALL_SCATTERV,
    CALL_ALLGATHERV,
    CALL_ALLTOALLV,
    CALL_REDUCE_SCATTERV,
    CALL_INVALID, /* holds the place of a call that the library refused */
    /* Sparse calls, which no algorithm plans and no rule names. */
    CALL_NEIGHBOR_ALLGATHER,
    CALL_NEIGHBOR_ALLTOALL,
    CALL_NEIGHBOR_ALLGATHERV,
    CALL_NEIGHBOR_ALLTOALLV,
    CALL_KINDS,
};

/* Fields that a kind does not use are 0, so calls compare as bytes. */
struct call {
    /* Elements in a block; the largest, if COUNTS_SHARED. With COUNTS_PAIRED it is 0, except in a
     * sparse call whose blocks are all as long. */
    uint64_t count;
    uint32_t root; /* for COUNTS_SHARED, a digest of the counts; if sparse, the graph's degree */
    uint8_t kind;
    uint8_t type;
    uint8_t op;
    uint8_t zero;
};
static_assert(sizeof(struct call) == 16, "struct call travels in frames and shared memory");

enum call_counts {
    COUNTS_EQUAL,
    COUNTS_SHARED, /* blocks differ, and every rank knows all of them */
    COUNTS_PAIRED, /* only a block's sender and receiver know its length */
};

struct call_traits {
    const char *name;
    uint8_t base;   /* the equal-count kind that moves data the same way; exscan's is scan */
    uint8_t counts; /* enum call_counts */
    bool reduces, rooted;
    bool in_blocks, out_blocks; /* whether that buffer has a block for each rank */
    bool sparse;                /* those blocks are for a topology's neighbours instead */
};

extern const struct call_traits call_traits[CALL_KINDS];

/* Blocks up to this size always pass through the library's own buffers, so a daemon may write
 * results there before it knows that all ranks agree. */
#define CALL_STAGED_BYTES (4 * KIB)

/* Whether the call moves no data on any rank, and so runs as a barrier. */
static inline bool call_is_empty(const struct call *call)
{
    return call->count == 0 && call_traits[call->kind].counts != COUNTS_PAIRED;
}

static inline bool call_equal(const struct call *a, const struct call *b)
{
    return __builtin_memcmp(a, b, sizeof(*a)) == 0;
}

/* For a valid call in a group of 'size' ranks. NULL if it reduces nothing. */
static inline const struct kernel *call_kernel(const struct call *call, uint32_t size)
{
    return call_traits[call->kind].reduces ? kernel_fit(kernel_find(call->type, call->op), size)
                                           : nullptr;
}

/* Whether daemons take the ranks' input as it is, where partial results are wider. They do if no
 * host has several ranks to combine, and input then crosses its first link in the user's type. */
static inline bool call_starts_raw(const struct call *call, uint32_t size, uint32_t hosts)
{
    const struct kernel *kernel = call_is_empty(call) ? nullptr : call_kernel(call, size);

    return kernel && kernel->widens && size == hosts && call_traits[call->kind].base != CALL_SCAN;
}

/* The most blocks that any rank has in one buffer. */
uint32_t call_blocks(const struct call *call, uint32_t size);

/* Whether the call's buffers stay within the limit. */
bool call_fits(const struct call *call, uint32_t size);

/* Whether a call from an untrusted source is well formed for a group of 'size' ranks. */
bool call_valid(const struct call *call, uint32_t size);

/* What a rank keeps in flight in this call, in elements of each block. Like the group's window, it
 * is a power of two. */
uint64_t call_window(const struct call *call, uint32_t size, uint64_t window_bytes);

/* Writes, say, "allreduce(count 8, f32, sum)". Any bytes are accepted as 'call'. */
void call_describe(const struct call *call, char *text, size_t size);

/* Lower-case names, "?" when out of range; and their inverses, -1 when unknown. */
const char *type_name(unsigned type);
const char *op_name(unsigned op);
int type_by_name(const char *name);
int op_by_name(const char *name);
int call_kind_by_name(const char *name);

#endif
