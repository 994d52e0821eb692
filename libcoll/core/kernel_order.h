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

/* A short pair, read as one little-endian integer, has its value in the lower half and its index
 * above. Its key has the value's key on top and the index, made unsigned, below. All steps work on
 * the whole word, since vectors that mix widths spend their time on shuffles. */
#define UPPER(half) ((int64_t)((uint64_t)(half) << 32))
#define INDEX_SIGN INT64_C(0x80000000)
#define INDEX_BITS INT64_C(0xffffffff)

INLINE int64_t swap_halves(uint64_t x)
{
    return (int64_t)(x << 32 | x >> 32);
}

INLINE int64_t i32_loc_key(int64_t pair, int flip)
{
    return swap_halves(pair) ^ (UPPER(flip) | INDEX_SIGN);
}

INLINE int64_t i32_loc_of_key(int64_t key, int flip)
{
    return swap_halves(key ^ (UPPER(flip) | INDEX_SIGN));
}

INLINE int64_t f32_loc_key(int64_t pair, int flip)
{
    int64_t x = swap_halves(pair) ^ INDEX_SIGN;
    int64_t key = x ^ (-(int64_t)(x < 0) & UPPER(INT32_MAX)) ^ UPPER(flip);

    return (x & UPPER(INT32_MAX)) > UPPER(0x7f800000) ? INT64_MIN | (x & INDEX_BITS) : key;
}

INLINE int64_t f32_loc_of_key(int64_t key, int flip)
{
    int64_t x = key ^ UPPER(flip);

    x ^= -(int64_t)(x < 0) & UPPER(INT32_MAX);
    x = key <= (INT64_MIN | INDEX_BITS) ? UPPER(0x7fc00000) | (x & INDEX_BITS) : x;
    return swap_halves(x ^ INDEX_SIGN);
}

/* A long pair is a vector of its value and its index. So is its key, in which the index is made
 * unsigned. Padding becomes zero. */
typedef int64_t long_pair __attribute__((vector_size(16)));

INLINE long_pair choose(long_pair mask, long_pair yes, long_pair no)
{
    return (yes & mask) | (no & ~mask);
}

INLINE long_pair i64_loc_key(long_pair pair, int flip)
{
    return (pair & (long_pair){-1, INDEX_BITS}) ^ (long_pair) { flip, INDEX_SIGN };
}

INLINE long_pair i64_loc_of_key(long_pair key, int flip)
{
    return key ^ (long_pair){flip, INDEX_SIGN};
}

INLINE long_pair f64_loc_key(long_pair pair, int flip)
{
    long_pair magnitude = {INT64_MAX, 0};
    long_pair is_nan = (pair & magnitude) > 0x7ff0000000000000;

    return choose(is_nan, (long_pair){INT64_MIN, 0},
                  i64_loc_key(pair ^ ((pair < 0) & magnitude), flip));
}

INLINE long_pair f64_loc_of_key(long_pair key, int flip)
{
    long_pair x = i64_loc_of_key(key, flip);

    return choose(key == INT64_MIN, (long_pair){0x7ff8000000000000, 0},
                  x ^ ((x < 0) & (long_pair){INT64_MAX, 0}));
}

INLINE long_pair lesser_long_pair(long_pair a, long_pair b)
{
    long_pair less = a < b, same = a == b;
    long_pair wins = less | (same & (long_pair){less[1], less[1]});

    return choose((long_pair){wins[0], wins[0]}, a, b);
}

#define LESSER(a, b) ((a) < (b) ? (a) : (b))

#define DEFINE_EXTREME(name, form, type, lesser, flip)                                             \
    DEFINE_LOAD(name##_load, type, type, form##_key(x, flip))                                      \
    DEFINE_STORE(name##_store, type, type, form##_of_key(x, flip))                                 \
    DEFINE_PLAIN_FORM(name##_keys, type, false, name##_load, name##_store)                         \
    DEFINE_FOLD(name, name##_keys, lesser(a, b))

#define DEFINE_EXTREMES(form, type, lesser)                                                        \
    DEFINE_EXTREME(least_##form, form, type, lesser, 0)                                            \
    DEFINE_EXTREME(most_##form, form, type, lesser, -1)

DEFINE_EXTREMES(f16, int16_t, LESSER)
DEFINE_EXTREMES(bf16, int16_t, LESSER)
DEFINE_EXTREMES(f32, int32_t, LESSER)
DEFINE_EXTREMES(f64, int64_t, LESSER)
DEFINE_EXTREMES(i32_loc, int64_t, LESSER)
DEFINE_EXTREMES(f32_loc, int64_t, LESSER)
DEFINE_EXTREMES(i64_loc, long_pair, lesser_long_pair)
DEFINE_EXTREMES(f64_loc, long_pair, lesser_long_pair)

#endif
