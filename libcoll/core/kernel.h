/* Element types and reduction kernels.
 *
 * A value passes through three forms: a rank's raw input, a partial result in the accumulator type,
 * and the final result in the user's type. */
#ifndef CORE_KERNEL_H
#define CORE_KERNEL_H

#include "libcoll/core/util.h"
#include "libcoll/include/coll.h"

#define TYPE_COUNT 16
#define OP_COUNT 14

/* The most ranks that one result may cover, and the largest 'partial_size' of any kernel. */
#define FOLD_MAX_RANKS (UINT32_C(1) << 20)
#define FOLD_MAX_PARTIAL_SIZE 24

/* One reduction of n arrays, element by element and from left to right. Nothing needs alignment.
 * 'out' may be exactly any input whose elements have the same size; no other overlap is allowed.
 * All elements of one partial input must cover equally many ranks. The bits of a result depend on
 * neither its position, the count, the instruction set, nor the thread's floating-point mode. */
struct fold {
    void *out;
    const void *const *in;
    unsigned n;         /* at least 1 */
    unsigned n_partial; /* this many leading inputs are partial results, and the rest are raw */
    size_t count;
    uint32_t ranks; /* 0 leaves a partial result; otherwise the final one, over this many ranks */
};

struct kernel {
    void (*fold)(const struct fold *fold);
    /* Bytes of a partial result. Where 'widens' is false, raw input is a partial result as is. */
    uint8_t partial_size;
    bool widens;
    uint32_t max_ranks; /* that one result may cover */
    /* Gives the same results from shorter partial ones, for fewer ranks; or NULL. */
    const struct kernel *leaner;
};

/* The kernel for this CPU, or NULL if the type lacks the operation or either is out of range. */
const struct kernel *kernel_find(unsigned type, unsigned op);

/* The leanest form of a kernel for a group of this size. */
static inline const struct kernel *kernel_fit(const struct kernel *kernel, uint32_t ranks)
{
    while (kernel->leaner && ranks <= kernel->leaner->max_ranks)
        kernel = kernel->leaner;
    return kernel;
}

/* Bytes of one element: a power of two. 'type' must be below TYPE_COUNT. */
static inline size_t type_size(unsigned type)
{
    static const uint8_t sizes[TYPE_COUNT] = {1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 8, 16};

    return sizes[type];
}

#endif
