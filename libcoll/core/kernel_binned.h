/* The reproducible sum. docs/numerics.md derives its error bound.
 *
 * The exponent range is cut into bins at fixed places, and a value into one signed digit for each
 * bin. A sum keeps the highest bin that any value reaches, and the next one or two, each as an
 * integer total of digits. Totals never carry into each other, so the bins that remain in the end
 * hold the same integers in whatever order the lower ones were dropped.
 *
 * A partial result is three words, with a tag in the low bits of the last. */
#ifndef CORE_KERNEL_BINNED_H
#define CORE_KERNEL_BINNED_H

#include "libcoll/core/kernel_float.h"

#define BINNED_LANES 128
#define MAX_BINS 3

/* A tag is the number of the top bin, from 1, or one of these. The last three count down from the
 * highest tag, far enough above any real bin that all finite totals drop out. */
#define TAG_MINUS_ZERO 0                               /* every value was -0 */
#define TAG_NOT_FINITE(layout) ((layout).tag_mask - 2) /* totals count +Inf, -Inf; NaN is both */
#define TAG_HOLDS(layout, values) ((layout).tag_mask - 2 + (values)) /* one or two plain values */

struct layout {
    bool wide;    /* words have 64 bits, and not 32 */
    int bins;     /* how many are kept */
    int bin_bits; /* a total needs 21 more: for FOLD_MAX_RANKS digits, and a sign */
    int origin;   /* a digit of bin j counts units of 2^(j * bin_bits - origin) */
    int tag_mask;
};

/* The origins put 1.0 in the middle of a bin. */
#define NARROW_LAYOUT ((struct layout){false, 2, 25, 162, 15})
#define WIDE_LAYOUT ((struct layout){true, 3, 40, 1100, 63})

/* The sums of one block. Totals are two's complement, with the top bin first. */
struct binned {
    int64_t top[BINNED_LANES];
    uint64_t total[MAX_BINS][BINNED_LANES];
};

/* ---- Exact arithmetic on doubles ---- */

/* Adding this rounds a double below 2^51 to an integer, and leaves that in the low bits. */
#define ROUNDER 0x1.8p52

INLINE uint64_t bits_of(double x)
{
    return BIT_CAST(uint64_t, double, x);
}

INLINE double double_of(uint64_t bits)
{
    return BIT_CAST(double, uint64_t, bits);
}

/* For integers below 2^51 in size. Unlike a cast, it vectorises without AVX-512. */
INLINE double from_integer(uint64_t x)
{
    return double_of(x + bits_of(ROUNDER)) - ROUNDER;
}

INLINE double power_of_two(int64_t exponent)
{
    return double_of((uint64_t)(exponent + 1023) << 52);
}

/* x * 2^exponent. The wide layout's exponents are too large for one factor. */
INLINE double scale(struct layout layout, double x, int64_t exponent)
{
    int64_t half = (int64_t)((uint64_t)(exponent + 2048) / 2) - 1024;

    return layout.wide ? x * power_of_two(half) * power_of_two(exponent - half)
                       : x * power_of_two(exponent);
}

/* What rounding took from a + b. */
INLINE double sum_error(double a, double b)
{
    double sum = a + b, b_part = sum - a;

    return (a - (sum - b_part)) + (b - b_part);
}

/* a + b, rounded to the neighbour with an odd last bit if it is inexact. A later, coarser rounding
 * then gives what it would give for the exact sum. */
INLINE double sum_to_odd(double a, double b)
{
    double error = sum_error(a, b);
    uint64_t sum = bits_of(a + b), rounded_away = (sum ^ bits_of(error)) >> 63;

    return error == 0 ? a + b : double_of((sum - rounded_away) | 1);
}

/* ---- Raw inputs and final results, as doubles ---- */

OUTLINE void read_raw(coll_type type, double *restrict x, const void *in, size_t at, size_t lanes)
{
    float single[BINNED_LANES];

    if (type == COLL_F64) {
        f64_load(x, in, at, lanes);
        return;
    }
    if (type == COLL_F32)
        f32_load(single, in, at, lanes);
    else if (type == COLL_F16)
        f16_widen(single, in, at, lanes);
    else
        bf16_widen(single, in, at, lanes);
    for (size_t i = 0; i < lanes; i++)
        x[i] = single[i];
}

OUTLINE void write_final(coll_type type, void *out, size_t at, const double *restrict x,
                         size_t lanes)
{
    float single[BINNED_LANES];

    if (type == COLL_F64) {
        f64_store(out, at, x, lanes, 0);
        return;
    }
    for (size_t i = 0; i < lanes; i++)
        single[i] = (float)x[i];
    if (type == COLL_F32)
        f32_store(out, at, single, lanes, 0);
    else if (type == COLL_F16)
        f16_narrow(out, at, single, lanes, 0);
    else
        bf16_narrow(out, at, single, lanes, 0);
}

/* ---- Partial results ---- */

INLINE int64_t read_tag(struct layout layout, const void *in, size_t at)
{
    uint64_t last =
        layout.wide ? ELEMENT(uint64_t, in, 3 * at + 2) : ELEMENT(uint32_t, in, 3 * at + 2);

    return (int64_t)(last & layout.tag_mask);
}

INLINE uint64_t sign_extend(uint64_t x, int bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);

    return (x ^ sign) - sign;
}

/* Narrow: the low 32 bits of each total, then their upper 14 bits above the tag. Wide: a 61-bit
 * total at the top of each word, but the tag displaces the third's low 6 bits to the other two. */
INLINE void unpack(struct layout layout, struct binned *restrict sum, const void *in, size_t at,
                   size_t lanes)
{
    for (size_t i = 0, word = 3 * at; i < lanes; i++, word += 3) {
        if (layout.wide) {
            uint64_t a = ELEMENT(uint64_t, in, word), b = ELEMENT(uint64_t, in, word + 1);
            uint64_t c = ELEMENT(uint64_t, in, word + 2);

            sum->total[0][i] = sign_extend(a >> 3, 61);
            sum->total[1][i] = sign_extend(b >> 3, 61);
            sum->total[2][i] = (c & ~UINT64_C(63)) | (b & 7) << 3 | (a & 7);
            sum->top[i] = (int64_t)(c & 63);
        } else {
            uint64_t a = ELEMENT(uint32_t, in, word), b = ELEMENT(uint32_t, in, word + 1);
            uint64_t c = ELEMENT(uint32_t, in, word + 2);

            sum->total[0][i] = sign_extend(c >> 18 << 32 | a, 46);
            sum->total[1][i] = sign_extend((c >> 4 & 0x3fff) << 32 | b, 46);
            sum->top[i] = (int64_t)(c & 15);
        }
    }
}

INLINE void pack(struct layout layout, void *out, size_t at, const struct binned *restrict sum,
                 size_t lanes)
{
    for (size_t i = 0, word = 3 * at; i < lanes; i++, word += 3) {
        uint64_t a = sum->total[0][i], b = sum->total[1][i], tag = sum->top[i];

        if (layout.wide) {
            uint64_t c = sum->total[2][i];

            ELEMENT(uint64_t, out, word) = a << 3 | (c & 7);
            ELEMENT(uint64_t, out, word + 1) = b << 3 | (c >> 3 & 7);
            ELEMENT(uint64_t, out, word + 2) = (c & ~UINT64_C(63)) | tag;
        } else {
            ELEMENT(uint32_t, out, word) = a;
            ELEMENT(uint32_t, out, word + 1) = b;
            ELEMENT(uint32_t, out, word + 2) = a >> 32 << 18 | (b >> 32 & 0x3fff) << 4 | tag;
        }
    }
}

/* The bound for two values leaves no room to drop a bit, so up to two travel as they are. */
INLINE void pack_values(struct layout layout, void *out, size_t at, const double *restrict a,
                        const double *restrict b, int values, size_t lanes)
{
    for (size_t i = 0, word = 3 * at; i < lanes; i++, word += 3) {
        if (layout.wide) {
            ELEMENT(uint64_t, out, word) = bits_of(canonical_f64(a[i]));
            ELEMENT(uint64_t, out, word + 1) = bits_of(canonical_f64(b[i]));
            ELEMENT(uint64_t, out, word + 2) = TAG_HOLDS(layout, values);
        } else {
            ELEMENT(uint32_t, out, word) = BIT_CAST(uint32_t, float, canonical_f32((float)a[i]));
            ELEMENT(uint32_t, out, word + 1) =
                BIT_CAST(uint32_t, float, canonical_f32((float)b[i]));
            ELEMENT(uint32_t, out, word + 2) = TAG_HOLDS(layout, values);
        }
    }
}

/* How many plain values each element of input k holds, or 0 if it holds bins. */
INLINE int plain_values(struct layout layout, const struct fold *fold, unsigned k, size_t at)
{
    int64_t values =
        k < fold->n_partial ? read_tag(layout, fold->in[k], at) - TAG_HOLDS(layout, 0) : 1;

    return values > 0 ? (int)values : 0;
}

INLINE void read_plain(struct layout layout, coll_type type, double *restrict x,
                       const struct fold *fold, unsigned k, int value, size_t at, size_t lanes)
{
    const void *in = fold->in[k];

    if (k >= fold->n_partial) {
        read_raw(type, x, in, at, lanes);
        return;
    }
    for (size_t i = 0, word = 3 * at + value; i < lanes; i++, word += 3)
        x[i] = layout.wide ? ELEMENT(double, in, word) : ELEMENT(float, in, word);
}

/* ---- Adding ---- */

INLINE int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* An integer that grows with the size of x, and is 0 for -0 alone. */
INLINE int64_t size_key(double x)
{
    return (int64_t)((bits_of(x) & INT64_MAX) | ~bits_of(x) >> 63);
}

/* The lowest bin such that a value has no digit above it: it is below half a unit of the next. */
INLINE int64_t top_of(struct layout layout, int64_t key)
{
    int64_t exponent = (int64_t)((uint64_t)key >> 52);
    int64_t place = exponent - 1023 + layout.origin + 1;
    /* Divides by bin_bits, exactly for all places that a finite value has. */
    int64_t bin = (int64_t)((uint64_t)place * (65536 / layout.bin_bits + 1) >> 16);

    bin = place < layout.bin_bits ? 1 : bin;
    bin = exponent == 0x7ff ? TAG_NOT_FINITE(layout) : bin;
    return key == 0 ? TAG_MINUS_ZERO : bin;
}

/* Makes 'sum' zero, with the top bins that the whole fold needs. */
INLINE void start_bins(struct layout layout, coll_type type, struct binned *restrict sum,
                       const struct fold *fold, size_t at, size_t lanes)
{
    int64_t largest[BINNED_LANES];
    double x[BINNED_LANES];

    for (size_t i = 0; i < lanes; i++)
        largest[i] = sum->top[i] = 0;
    for (unsigned k = 0; k < fold->n; k++) {
        int values = plain_values(layout, fold, k, at);

        for (size_t i = 0; values == 0 && i < lanes; i++)
            sum->top[i] = larger(sum->top[i], read_tag(layout, fold->in[k], at + i));
        for (int value = 0; value < values; value++) {
            read_plain(layout, type, x, fold, k, value, at, lanes);
            for (size_t i = 0; i < lanes; i++)
                largest[i] = larger(largest[i], size_key(x[i]));
        }
    }
    for (size_t i = 0; i < lanes; i++) {
        sum->top[i] = larger(sum->top[i], top_of(layout, largest[i]));
        sum->total[0][i] = sum->total[1][i] = sum->total[2][i] = 0;
    }
}

INLINE void add_values(struct layout layout, struct binned *restrict sum, const double *restrict x,
                       size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        double rest = scale(layout, x[i], layout.origin - sum->top[i] * layout.bin_bits);

        rest = sum->top[i] == TAG_NOT_FINITE(layout) ? 0 : rest;
        sum->total[0][i] += x[i] < __builtin_inf() ? 0 : 1;
        sum->total[1][i] += x[i] > -__builtin_inf() ? 0 : 1;
        UNROLLED for (int j = 0; j < layout.bins; j++)
        {
            double rounded = rest + ROUNDER;

            sum->total[j][i] += bits_of(rounded) - bits_of(ROUNDER);
            rest = (rest - (rounded - ROUNDER)) * power_of_two(layout.bin_bits);
        }
    }
}

INLINE void add_bins(struct layout layout, struct binned *restrict sum,
                     const struct binned *restrict other, size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        int64_t below = sum->top[i] - other->top[i];

        UNROLLED for (int j = 0; j < layout.bins; j++)
        {
            UNROLLED for (int from = 0; from <= j; from++)
            {
                sum->total[j][i] += other->total[from][i] & -(uint64_t)(from + below == j);
            }
        }
    }
}

/* ---- Rounding ---- */

/* In units of the lowest bin, and ready to be rounded to a float. */
INLINE double narrow_total(uint64_t high, uint64_t low)
{
    return sum_to_odd(from_integer(high) * power_of_two(NARROW_LAYOUT.bin_bits), from_integer(low));
}

/* In units of the lowest bin, correctly rounded. The totals are 40 bits apart and too long for
 * doubles, so they are first carried into three pieces that lie 48 bits apart. */
INLINE double wide_total(uint64_t high, uint64_t middle, uint64_t low)
{
    const uint64_t piece = (UINT64_C(1) << 48) - 1;
    uint64_t c = low + ((middle & 0xff) << 40);
    uint64_t b = sign_extend(middle >> 8, 56) + sign_extend(c >> 48, 16) + ((high & 0xffff) << 32);
    uint64_t a = sign_extend(high >> 16, 48) + sign_extend(b >> 48, 16);
    double x = from_integer(a) * 0x1p96, y = from_integer(b & piece) * 0x1p48;
    double z = from_integer(c & piece);

    return (x + (y + z)) + sum_to_odd(sum_error(x, y + z), sum_error(y, z));
}

INLINE void round_bins(struct layout layout, double *restrict x, const struct binned *restrict sum,
                       size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        uint64_t first = sum->total[0][i], second = sum->total[1][i];
        int64_t top = sum->top[i], lowest = top - (layout.bins - 1);
        double total =
            layout.wide ? wide_total(first, second, sum->total[2][i]) : narrow_total(first, second);
        double infinite = (first ? __builtin_inf() : 0) - (second ? __builtin_inf() : 0);

        total = scale(layout, total, lowest * layout.bin_bits - layout.origin);
        total = top == TAG_NOT_FINITE(layout) ? infinite : total;
        x[i] = top == TAG_MINUS_ZERO ? -0.0 : total;
    }
}

/* ---- Folding ---- */

/* Folds a block that has only one or two values in each element, or else returns false. */
INLINE bool fold_few(struct layout layout, coll_type type, const struct fold *fold, size_t at,
                     size_t lanes)
{
    int first = plain_values(layout, fold, 0, at), values = first;
    double a[BINNED_LANES], b[BINNED_LANES];

    if (fold->n == 2 && first == 1 && plain_values(layout, fold, 1, at) == 1)
        values = 2;
    else if (fold->n > 1 || first == 0)
        return false;
    read_plain(layout, type, a, fold, 0, 0, at, lanes);
    read_plain(layout, type, b, fold, fold->n - 1, first - 1, at, lanes);
    if (!fold->ranks) {
        pack_values(layout, fold->out, at, a, b, values, lanes);
        return true;
    }
    /* Rounding a sum of two floats first to a double changes nothing. */
    for (size_t i = 0; values == 2 && i < lanes; i++)
        a[i] += b[i];
    write_final(type, fold->out, at, a, lanes);
    return true;
}

INLINE void fold_many(struct layout layout, coll_type type, const struct fold *fold, size_t at,
                      size_t lanes)
{
    struct binned sum, other;
    double x[BINNED_LANES];

    start_bins(layout, type, &sum, fold, at, lanes);
    for (unsigned k = 0; k < fold->n; k++) {
        int values = plain_values(layout, fold, k, at);

        if (values == 0) {
            unpack(layout, &other, fold->in[k], at, lanes);
            add_bins(layout, &sum, &other, lanes);
        }
        for (int value = 0; value < values; value++) {
            read_plain(layout, type, x, fold, k, value, at, lanes);
            add_values(layout, &sum, x, lanes);
        }
    }
    if (fold->ranks) {
        round_bins(layout, x, &sum, lanes);
        write_final(type, fold->out, at, x, lanes);
    } else {
        pack(layout, fold->out, at, &sum, lanes);
    }
}

#define DEFINE_LAYOUT(name, layout)                                                                \
    OUTLINE void name(coll_type type, const struct fold *fold)                                     \
    {                                                                                              \
        for (size_t at = 0; at < fold->count; at += BINNED_LANES) {                                \
            size_t lanes = min_u64(fold->count - at, BINNED_LANES);                                \
                                                                                                   \
            if (!fold_few(layout, type, fold, at, lanes))                                          \
                fold_many(layout, type, fold, at, lanes);                                          \
        }                                                                                          \
    }

DEFINE_LAYOUT(fold_narrow_layout, NARROW_LAYOUT)
DEFINE_LAYOUT(fold_wide_layout, WIDE_LAYOUT)

#define DEFINE_BINNED(form, type, fold_layout)                                                     \
    enum {                                                                                         \
        binned_##form##_partial_size = 3 * sizeof(form##_acc),                                     \
        binned_##form##_widens = true                                                              \
    };                                                                                             \
    OUTLINE void binned_##form(const struct fold *fold)                                            \
    {                                                                                              \
        if (float_mode_is_default())                                                               \
            fold_layout(type, fold);                                                               \
        else                                                                                       \
            fold_in_default_mode(binned_##form, fold);                                             \
    }

DEFINE_BINNED(f16, COLL_F16, fold_narrow_layout)
DEFINE_BINNED(bf16, COLL_BF16, fold_narrow_layout)
DEFINE_BINNED(f32, COLL_F32, fold_narrow_layout)
DEFINE_BINNED(f64, COLL_F64, fold_wide_layout)

#endif
