/* The integer operations, for the tests' serial references. */
#ifndef SUPPORT_INTEGERS_H
#define SUPPORT_INTEGERS_H

#include <stdint.h>

#include "libcoll/include/coll.h"

/* Exact, except that a product keeps only its low 64 bits. For a mean, this is the sum. */
static inline __int128 combine_integers(coll_op op, __int128 a, __int128 b)
{
    switch (op) {
    case COLL_PROD:
        return (__int128)((uint64_t)a * (uint64_t)b & UINT64_MAX);
    case COLL_MIN:
        return a < b ? a : b;
    case COLL_MAX:
        return a > b ? a : b;
    case COLL_BAND:
        return a & b;
    case COLL_BOR:
        return a | b;
    case COLL_BXOR:
        return a ^ b;
    case COLL_LAND:
        return a && b;
    case COLL_LOR:
        return a || b;
    case COLL_LXOR:
        return !a != !b;
    default:
        return a + b;
    }
}

#endif
