/* Sorted sets of 64-bit keys. */
#ifndef FABRIC_SORT_H
#define FABRIC_SORT_H

#include "libcoll/core/util.h"

/* A key that sorts by 'major' first. Casting it to uint32_t gives 'minor' back. */
static inline uint64_t sort_key(uint32_t major, uint32_t minor)
{
    return (uint64_t)major << 32 | minor;
}

/* Sorts and drops repeats. Returns how many keys remain. */
size_t sort_distinct(uint64_t *keys, size_t n);

/* How many of the sorted keys are below 'key'. */
size_t sort_rank(const uint64_t *keys, size_t n, uint64_t key);

#endif
