/* Seeded, awkward inputs for the reduction kernels. They are the same on every architecture. */
#ifndef UNIT_FOLD_VALUES_H
#define UNIT_FOLD_VALUES_H

#include "libcoll/core/kernel.h"

/* The type of a pair's value; any other type is its own. */
unsigned value_type(unsigned type);

/* Stored mantissa bits, or 0 for an integer. Takes no pair. */
int mantissa_bits(unsigned type);

uint64_t draw(uint64_t *seed);

/* Extremes, NaNs with payloads, zeros, subnormals, values near 1 and plain noise. Pairs tie often,
 * and have noise in their padding. */
void draw_elements(uint64_t *seed, unsigned type, void *out, size_t count);

#endif
