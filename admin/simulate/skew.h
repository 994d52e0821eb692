/* Hosts that make a call at different times, the same at either level. */
#ifndef SIMULATE_SKEW_H
#define SIMULATE_SKEW_H

#include "libcoll/core/util.h"

/* How late a host is, if hosts are up to 'skew' late. */
static inline double skew_of(uint32_t vertex, double skew)
{
    return skew * (double)(hash_mix(1, vertex) >> 32) * 0x1p-32;
}

#endif
