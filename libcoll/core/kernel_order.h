/* Floating-point min and max, and minloc and maxloc.
 *
 * Each is the minimum of integer keys, so that no order of operands can matter. A float's key
 * follows its value, with -0 below +0; for a maximum, 'flip' is -1 and reverses the order. A NaN
 * has the lowest key in both directions. */
#ifndef CORE_KERNEL_ORDER_H
#define CORE_KERNEL_ORDER_H

#include "libcoll/core/kernel_fold.h"

#define DEFINE_FLOAT_KEY(form, bits, infinity, nan)                                                \
    INLINE int##bits##_t form##_key(int##bits##_t x, int##bits##_t flip)                           \
    {                                                                                              \
        int##bits##_t magnitude = x & INT##bits##_MAX;                                             \
        int##bits##_t key = (x < 0 ? ~magnitude : magnitude) ^ flip;                               \
                                                                                                   \
        return magnitude > (infinity) ? INT##bits##_MIN : key;                                     \
    }                                                                                              \
    INLINE int##bits##_t form##_of_key(int##bits##_t key, int##bits##_t flip)                      \
    {                                                                                              \
        int##bits##_t x = key ^ flip;                                                              \
                                                                                                   \
        x = x < 0 ? x ^ INT##bits##_MAX : x;                                                       \
        return key == INT##bits##_MIN ? (nan) : x;                                                 \
    }

DEFINE_FLOAT_KEY(f16, 16, 0x7c00, 0x7e00)
DEFINE_FLOAT_KEY(bf16, 16, 0x7f80, 0x7fc0)
DEFINE_FLOAT_KEY(f32, 32, 0x7f800000, 0x7fc00000)
DEFINE_FLOAT_KEY(f64, 64, 0x7ff0000000000000, 0x7ff8000000000000)

#define DEFINE_INTEGER_KEY(form, type)                                                             \
    INLINE type form##_key(type x, type flip)                                                      \
    {                                                                                              \
        return x ^ flip;                                                                           \
    }                                                                                              \
    INLINE type form##_of_key(type key, type flip)                                                 \
    {                                                                                              \
        return key ^ flip;                                                                         \
    }

DEFINE_INTEGER_KEY(i32, int32_t)
DEFINE_INTEGER_KEY(i64, int64_t)

/* A pair, read as one little-endian integer, has its value in the lower half and its index above.
 * Its key has the value's key on top and the index, made unsigned, below. Padding becomes zero. */
#define INDEX_SIGN UINT32_C(0x80000000)
#define DEFINE_PAIR_KEY(form, bits, pair_type, unsigned_type)                                      \
    INLINE pair_type form##_loc_key(unsigned_type pair, int flip)                                  \
    {                                                                                              \
        unsigned_type value = (uint##bits##_t)form##_key((int##bits##_t)pair, flip);               \
                                                                                                   \
        return (pair_type)(value << (bits) | ((uint32_t)(pair >> (bits)) ^ INDEX_SIGN));           \
    }                                                                                              \
    INLINE pair_type form##_loc_of_key(unsigned_type key, int flip)                                \
    {                                                                                              \
        unsigned_type index = (uint32_t)key ^ INDEX_SIGN;                                          \
        uint##bits##_t value = form##_of_key((int##bits##_t)(key >> (bits)), flip);                \
                                                                                                   \
        return (pair_type)(index << (bits) | value);                                               \
    }

DEFINE_PAIR_KEY(i32, 32, int64_t, uint64_t)
DEFINE_PAIR_KEY(f32, 32, int64_t, uint64_t)
DEFINE_PAIR_KEY(i64, 64, __int128, unsigned __int128)
DEFINE_PAIR_KEY(f64, 64, __int128, unsigned __int128)

#define DEFINE_EXTREME(name, form, type, flip)                                                     \
    DEFINE_LOAD(name##_load, type, type, form##_key(x, flip))                                      \
    DEFINE_STORE(name##_store, type, type, form##_of_key(x, flip))                                 \
    DEFINE_PLAIN_FORM(name##_keys, type, false, name##_load, name##_store)                         \
    DEFINE_FOLD(name, name##_keys, a < b ? a : b)

#define DEFINE_EXTREMES(form, type)                                                                \
    DEFINE_EXTREME(least_##form, form, type, 0)                                                    \
    DEFINE_EXTREME(most_##form, form, type, -1)

DEFINE_EXTREMES(f16, int16_t)
DEFINE_EXTREMES(bf16, int16_t)
DEFINE_EXTREMES(f32, int32_t)
DEFINE_EXTREMES(f64, int64_t)
DEFINE_EXTREMES(i32_loc, int64_t)
DEFINE_EXTREMES(f32_loc, int64_t)
DEFINE_EXTREMES(i64_loc, __int128)
DEFINE_EXTREMES(f64_loc, __int128)

#endif
