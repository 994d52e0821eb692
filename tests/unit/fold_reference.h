/* A slow, plain reduction that shares no code or method with the kernels. */
#ifndef UNIT_FOLD_REFERENCE_H
#define UNIT_FOLD_REFERENCE_H

#include "tests/unit/fold_values.h"

/* Convert between a floating-point type's bits and a double, rounding to nearest even. */
double real_of(unsigned type, uint64_t bits);
uint64_t bits_of_real(unsigned type, double x);

/* Reduces element 'at' of n arrays from left to right, into the one element at 'out'. It treats
 * COLL_SUM_REPRODUCIBLE as COLL_SUM. */
void reference_fold(unsigned type, unsigned op, const void *const *in, unsigned n, size_t at,
                    void *out);

#endif
