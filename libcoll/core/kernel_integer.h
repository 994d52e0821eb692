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

/* A mean sums in a type that is exact for FOLD_MAX_RANKS values, or a lean one for fewer. */
#define DEFINE_MEAN(name, type, wide, acc_type, computes, quotient)                                \
    DEFINE_LOAD(name##_widen, type, acc_type, (acc_type)x)                                         \
    DEFINE_STORE(name##_narrow, type, acc_type, (type)(quotient))                                  \
    DEFINE_FORM(name##_sums, acc_type, true, computes, name##_widen, wide##_load, name##_narrow,   \
                wide##_store)                                                                      \
    DEFINE_FOLD(name, name##_sums, a + b)

DEFINE_COPY(whole, double)

/* Quotients are taken in floating point, which vectorises. One that is no integer is at least
 * 1 / ranks away from the next. So a reciprocal may be a little too large, as these are, and no
 * whole quotient then falls short. The first is for sums of 16 bits, and the second for 36. */
INLINE int32_t divide_short(float sum, uint32_t ranks)
{
    return (int32_t)(sum * ((1 + 0x1p-20F) / (float)ranks));
}

INLINE int32_t divide_long(double sum, uint32_t ranks)
{
    return (int32_t)(sum * ((1 + 0x1p-48) / ranks));
}

DEFINE_MEAN(lean_avg_i8, int8_t, i16, int16_t, true, divide_short(x, ranks))
DEFINE_MEAN(lean_avg_u8, uint8_t, u16, uint16_t, true, divide_short(x, ranks))
DEFINE_MEAN(lean_avg_i16, int16_t, i32, int32_t, true, divide_long(x, ranks))
DEFINE_MEAN(lean_avg_u16, uint16_t, i32, int32_t, true, divide_long(x, ranks))
DEFINE_MEAN(avg_i8, int8_t, i32, int32_t, true, divide_long(x, ranks))
DEFINE_MEAN(avg_u8, uint8_t, i32, int32_t, true, divide_long(x, ranks))
DEFINE_MEAN(avg_i16, int16_t, whole, double, true, divide_long(x, ranks))
DEFINE_MEAN(avg_u16, uint16_t, whole, double, true, divide_long(x, ranks))
/* These leave no room for a reciprocal's error, but a division's rounding never crosses. */
DEFINE_MEAN(avg_i32, int32_t, whole, double, true, x / ranks)
DEFINE_MEAN(avg_u32, uint32_t, whole, double, true, x / ranks)

#define DEFINE_LEAN_MEAN(name, max_ranks)                                                          \
    static const struct kernel name##_kernel = {name, name##_partial_size, true, max_ranks,        \
                                                nullptr};

DEFINE_LEAN_MEAN(lean_avg_i8, 256)
DEFINE_LEAN_MEAN(lean_avg_u8, 256)
DEFINE_LEAN_MEAN(lean_avg_i16, 32768)
DEFINE_LEAN_MEAN(lean_avg_u16, 32768)

#endif
