/* The mean of 64-bit integers. Their upper and lower halves are summed apart, in doubles, where
 * both sums are exact for FOLD_MAX_RANKS values and all steps vectorise. */
#ifndef CORE_KERNEL_LONG_MEAN_H
#define CORE_KERNEL_LONG_MEAN_H

#include "libcoll/core/kernel_float.h"

/* A partial result is the upper sum and then the lower. A block of accumulators is arranged
 * otherwise, which an addition does not mind: all upper sums, and then all lower ones. */
typedef double _Complex halves;

INLINE uint64_t as_integer(double whole)
{
    return bits_of(whole + ROUNDER) - bits_of(ROUNDER);
}

INLINE double nearest(double x)
{
    return x + ROUNDER - ROUNDER;
}

/* 'sign' is the upper half's sign bit, or 0 for an unsigned type. */
INLINE void halves_split(halves acc[], const void *in, size_t at, size_t lanes, uint64_t sign)
{
    for (size_t i = 0; i < lanes; i++) {
        uint64_t x = ELEMENT(uint64_t, in, at + i);

        ELEMENT(double, acc, i) = from_integer((x >> 32 ^ sign) - sign);
        ELEMENT(double, acc, lanes + i) = from_integer(x & UINT32_MAX);
    }
}

INLINE void halves_of_i64(halves acc[], const void *in, size_t at, size_t lanes)
{
    halves_split(acc, in, at, lanes, UINT64_C(1) << 31);
}

INLINE void halves_of_u64(halves acc[], const void *in, size_t at, size_t lanes)
{
    halves_split(acc, in, at, lanes, 0);
}

INLINE void halves_load(halves acc[], const void *in, size_t at, size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        ELEMENT(double, acc, i) = ELEMENT(double, in, 2 * (at + i));
        ELEMENT(double, acc, lanes + i) = ELEMENT(double, in, 2 * (at + i) + 1);
    }
}

INLINE void halves_store(void *out, size_t at, const halves acc[], size_t lanes,
                         [[maybe_unused]] uint32_t ranks)
{
    for (size_t i = 0; i < lanes; i++) {
        ELEMENT(double, out, 2 * (at + i)) = ELEMENT(double, acc, i);
        ELEMENT(double, out, 2 * (at + i) + 1) = ELEMENT(double, acc, lanes + i);
    }
}

/* Long division with two digits, each rounded to nearest, so that every remainder is exact. A last
 * remainder whose sign is not the sum's shows that the quotient went one too far from 0. */
INLINE void halves_divide(void *out, size_t at, const halves acc[], size_t lanes, uint32_t ranks)
{
    double reciprocal = 1.0 / ranks;

    for (size_t i = 0; i < lanes; i++) {
        double upper = ELEMENT(double, acc, i), lower = ELEMENT(double, acc, lanes + i);
        double sign = __builtin_copysign(1, upper * 0x1p32 + lower);
        double first = nearest(upper * reciprocal), rest = (upper - first * ranks) * 0x1p32 + lower;
        double second = nearest(rest * reciprocal);
        double excess = (second * ranks - rest) * sign > 0 ? sign : 0;

        ELEMENT(uint64_t, out, at + i) = (as_integer(first) << 32) + as_integer(second - excess);
    }
}

DEFINE_FORM(i64_sums, halves, true, true, halves_of_i64, halves_load, halves_divide, halves_store)
DEFINE_FORM(u64_sums, halves, true, true, halves_of_u64, halves_load, halves_divide, halves_store)
DEFINE_FOLD(avg_i64, i64_sums, a + b)
DEFINE_FOLD(avg_u64, u64_sums, a + b)

#endif
