/* Kernels for integers. Signed types share the unsigned kernels wherever the bits agree, which also
 * makes overflow wrap. */
#ifndef CORE_KERNEL_INTEGER_H
#define CORE_KERNEL_INTEGER_H

#include "libcoll/core/kernel_fold.h"

#define DEFINE_COPY(form, type)                                                                    \
    DEFINE_LOAD(form##_load, type, type, x)                                                        \
    DEFINE_STORE(form##_store, type, type, x)

#define DEFINE_INTEGER(form, type)                                                                 \
    DEFINE_COPY(form, type)                                                                        \
    DEFINE_PLAIN_FORM(form, type, false, form##_load, form##_store)                                \
    DEFINE_FOLD(least_##form, form, a < b ? a : b)                                                 \
    DEFINE_FOLD(most_##form, form, a > b ? a : b)

/* The 1U keeps a 16-bit product from overflowing an int. */
#define DEFINE_WIDTH(bits)                                                                         \
    DEFINE_INTEGER(i##bits, int##bits##_t)                                                         \
    DEFINE_INTEGER(u##bits, uint##bits##_t)                                                        \
    DEFINE_FOLD(sum_u##bits, u##bits, a + b)                                                       \
    DEFINE_FOLD(prod_u##bits, u##bits, 1U * a * b)                                                 \
    DEFINE_FOLD(band_u##bits, u##bits, (a & b))                                                    \
    DEFINE_FOLD(bor_u##bits, u##bits, a | b)                                                       \
    DEFINE_FOLD(bxor_u##bits, u##bits, a ^ b)                                                      \
    DEFINE_LOAD(truth##bits##_load, uint##bits##_t, uint##bits##_t, x != 0)                        \
    DEFINE_PLAIN_FORM(truth##bits, uint##bits##_t, false, truth##bits##_load, u##bits##_store)     \
    DEFINE_FOLD(land_u##bits, truth##bits, (a & b))                                                \
    DEFINE_FOLD(lor_u##bits, truth##bits, a | b)                                                   \
    DEFINE_FOLD(lxor_u##bits, truth##bits, a ^ b)

DEFINE_WIDTH(8)
DEFINE_WIDTH(16)
DEFINE_WIDTH(32)
DEFINE_WIDTH(64)

/* A mean sums in a type that is exact for FOLD_MAX_RANKS values. Up to 32 bits it divides doubles,
 * which vectorises: a quotient below 2^32 that is no integer is at least 2^-20 away from one, so
 * rounding never carries it across. */
#define DEFINE_MEAN(form, type, wide, acc_type, computes, quotient)                                \
    DEFINE_LOAD(mean_##form##_widen, type, acc_type, (acc_type)x)                                  \
    DEFINE_STORE(mean_##form##_narrow, type, acc_type, (type)(quotient))                           \
    DEFINE_FORM(mean_##form, acc_type, true, computes, mean_##form##_widen, wide##_load,           \
                mean_##form##_narrow, wide##_store)                                                \
    DEFINE_FOLD(avg_##form, mean_##form, a + b)

DEFINE_COPY(whole, double)
DEFINE_COPY(i128, __int128)

/* Most sums fit the machine's own division, which is much faster. */
INLINE __int128 divide_i128(__int128 sum, uint32_t ranks)
{
    return sum == (int64_t)sum ? (int64_t)sum / ranks : sum / ranks;
}

DEFINE_MEAN(i8, int8_t, i32, int32_t, true, (double)x / ranks)
DEFINE_MEAN(u8, uint8_t, i32, int32_t, true, (double)x / ranks)
DEFINE_MEAN(i16, int16_t, whole, double, true, x / ranks)
DEFINE_MEAN(u16, uint16_t, whole, double, true, x / ranks)
DEFINE_MEAN(i32, int32_t, whole, double, true, x / ranks)
DEFINE_MEAN(u32, uint32_t, whole, double, true, x / ranks)
DEFINE_MEAN(i64, int64_t, i128, __int128, false, divide_i128(x, ranks))
DEFINE_MEAN(u64, uint64_t, i128, __int128, false, divide_i128(x, ranks))

#endif
