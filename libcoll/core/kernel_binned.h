/* The reproducible sum. docs/numerics.md derives its error bound.
 *
 * The exponent range is cut into bins at fixed places, and a value into one signed digit for each
 * bin. A sum keeps the highest bin that any value reaches, and the next one or two, each as an
 * integer total of digits. Totals never carry into each other, so the bins that remain in the end
 * hold the same integers in whatever order the lower ones were dropped.
 *
 * A partial result is three words, with a tag at the top of the last. Smaller groups need shorter
 * totals, which leave low bytes of the last word unused; it then overlaps the second by as many. */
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
    int bin_bits; /* a total of under 2^n digits needs n more */
    int origin;   /* a digit of bin j counts units of 2^(j * bin_bits - origin) */
    int tag_mask;
    int headroom; /* that n */
};

/* Each makes a narrow partial result a whole number of bytes. The last holds FOLD_MAX_RANKS. */
#define HEADROOM_SMALL 9
#define HEADROOM_MEDIUM 13
#define HEADROOM_LARGE 17
#define HEADROOM_FULL 21

/* The origins put 1.0 in the middle of a bin. */
#define NARROW_BIN_BITS 25
#define WIDE_BIN_BITS 40
#define NARROW_LAYOUT(headroom) ((struct layout){false, 2, NARROW_BIN_BITS, 162, 15, headroom})
#define WIDE_LAYOUT(headroom) ((struct layout){true, 3, WIDE_BIN_BITS, 1100, 63, headroom})

/* Of a partial result: the totals and the tag. */
#define NARROW_BYTES(headroom) ((2 * (NARROW_BIN_BITS + (headroom)) + 4 + 7) / 8)
#define WIDE_BYTES(headroom) ((3 * (WIDE_BIN_BITS + (headroom)) + 6 + 7) / 8)

/* The sums of one block. Totals are two's complement, with the top bin first. */
struct binned {
    int64_t top[BINNED_LANES];
    uint64_t total[MAX_BINS][BINNED_LANES];
};

/* ---- Exact arithmetic on doubles ---- */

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

INLINE size_t partial_bytes(struct layout layout)
{
    return layout.wide ? WIDE_BYTES(layout.headroom) : NARROW_BYTES(layout.headroom);
}

INLINE int tag_shift(struct layout layout)
{
    return layout.wide ? 58 : 28;
}

INLINE uint64_t read_word(struct layout layout, const void *in, size_t at, int word)
{
    const char *start = (const char *)in + (at + (word == 2)) * partial_bytes(layout);
    int index = word == 2 ? -1 : word;

    return layout.wide ? ELEMENT(uint64_t, start, index) : ELEMENT(uint32_t, start, index);
}

INLINE int64_t read_tag(struct layout layout, const void *in, size_t at)
{
    return (int64_t)(read_word(layout, in, at, 2) >> tag_shift(layout));
}

/* One block's partial results, a word at a time, so that the work on them can be vectorised. */
struct words {
    uint64_t word[3][BINNED_LANES];
};

INLINE void read_words(struct layout layout, struct words *restrict w, const void *in, size_t at,
                       size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        w->word[0][i] = read_word(layout, in, at + i, 0);
        w->word[1][i] = read_word(layout, in, at + i, 1);
        w->word[2][i] = read_word(layout, in, at + i, 2);
    }
}

/* The last word goes first, so that the second wins where they overlap. */
INLINE void write_words(struct layout layout, void *out, size_t at, const struct words *restrict w,
                        size_t lanes)
{
    for (size_t i = 0; i < lanes; i++) {
        char *start = (char *)out + (at + i) * partial_bytes(layout);

        if (layout.wide) {
            ELEMENT(uint64_t, start + partial_bytes(layout), -1) = w->word[2][i];
            ELEMENT(uint64_t, start, 0) = w->word[0][i];
            ELEMENT(uint64_t, start, 1) = w->word[1][i];
        } else {
            ELEMENT(uint32_t, start + partial_bytes(layout), -1) = w->word[2][i];
            ELEMENT(uint32_t, start, 0) = w->word[0][i];
            ELEMENT(uint32_t, start, 1) = w->word[1][i];
        }
    }
}

INLINE uint64_t sign_extend(uint64_t x, int bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);

    return (x ^ sign) - sign;
}

INLINE uint64_t field(uint64_t x, int from, int bits)
{
    return x >> from & ((UINT64_C(1) << bits) - 1);
}

/* Narrow: the low 32 bits of each total, then the rest of both below the tag. Wide: a total at the
 * top of each of two words, with the third's low bits under them and its rest below the tag. */
INLINE void unpack(struct layout layout, struct binned *restrict sum, const void *in, size_t at,
                   size_t lanes)
{
    int bits = layout.bin_bits + layout.headroom, tag = tag_shift(layout);
    int spare = 64 - bits, rest = layout.wide ? bits - 2 * spare : bits - 32;
    struct words w;

    read_words(layout, &w, in, at, lanes);
    for (size_t i = 0; i < lanes; i++) {
        uint64_t a = w.word[0][i], b = w.word[1][i], c = w.word[2][i];
        uint64_t high = field(c, tag - rest, rest);

        if (layout.wide) {
            sum->total[0][i] = sign_extend(a >> spare, bits);
            sum->total[1][i] = sign_extend(b >> spare, bits);
            sum->total[2][i] = sign_extend(
                (high << spare | field(b, 0, spare)) << spare | field(a, 0, spare), bits);
        } else {
            sum->total[0][i] = sign_extend(high << 32 | a, bits);
            sum->total[1][i] = sign_extend(field(c, tag - 2 * rest, rest) << 32 | b, bits);
        }
        sum->top[i] = (int64_t)(c >> tag);
    }
}

INLINE void pack(struct layout layout, void *out, size_t at, const struct binned *restrict sum,
                 size_t lanes)
{
    int bits = layout.bin_bits + layout.headroom, tag = tag_shift(layout);
    int spare = 64 - bits, rest = layout.wide ? bits - 2 * spare : bits - 32;
    struct words w;

    for (size_t i = 0; i < lanes; i++) {
        uint64_t a = sum->total[0][i], b = sum->total[1][i], c = sum->total[2][i], last;

        if (layout.wide) {
            w.word[0][i] = a << spare | field(c, 0, spare);
            w.word[1][i] = b << spare | field(c, spare, spare);
            last = field(c, 2 * spare, rest) << (tag - rest);
        } else {
            w.word[0][i] = a;
            w.word[1][i] = b;
            last = (field(a, 32, rest) << rest | field(b, 32, rest)) << (tag - 2 * rest);
        }
        w.word[2][i] = (uint64_t)sum->top[i] << tag | last;
    }
    write_words(layout, out, at, &w, lanes);
}

INLINE uint64_t plain_word(struct layout layout, double x)
{
    return layout.wide ? bits_of(canonical_f64(x))
                       : BIT_CAST(uint32_t, float, canonical_f32((float)x));
}

/* The bound for two values leaves no room to drop a bit, so up to two travel as they are. */
INLINE void pack_values(struct layout layout, void *out, size_t at, const double *restrict a,
                        const double *restrict b, int values, size_t lanes)
{
    struct words w;

    for (size_t i = 0; i < lanes; i++) {
        w.word[0][i] = plain_word(layout, a[i]);
        w.word[1][i] = plain_word(layout, b[i]);
        w.word[2][i] = (uint64_t)TAG_HOLDS(layout, values) << tag_shift(layout);
    }
    write_words(layout, out, at, &w, lanes);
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
    for (size_t i = 0; i < lanes; i++) {
        const char *partial = (const char *)in + (at + i) * partial_bytes(layout);

        x[i] = layout.wide ? ELEMENT(double, partial, value) : ELEMENT(float, partial, value);
    }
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
        for (int j = 0; j < layout.bins; j++) {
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

        for (int j = 0; j < layout.bins; j++) {
            for (int from = 0; from <= j; from++) {
                sum->total[j][i] += other->total[from][i] & -(uint64_t)(from + below == j);
            }
        }
    }
}

/* ---- Rounding ---- */

/* In units of the lowest bin, and ready to be rounded to a float. */
INLINE double narrow_total(uint64_t high, uint64_t low)
{
    return sum_to_odd(from_integer(high) * power_of_two(NARROW_BIN_BITS), from_integer(low));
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

#define DEFINE_LAYOUT(name, LAYOUT)                                                                \
    OUTLINE void name(coll_type type, int headroom, const struct fold *fold)                       \
    {                                                                                              \
        for (size_t at = 0; at < fold->count; at += BINNED_LANES) {                                \
            size_t lanes = min_u64(fold->count - at, BINNED_LANES);                                \
                                                                                                   \
            if (!fold_few(LAYOUT(headroom), type, fold, at, lanes))                                \
                fold_many(LAYOUT(headroom), type, fold, at, lanes);                                \
        }                                                                                          \
    }

DEFINE_LAYOUT(fold_NARROW, NARROW_LAYOUT)
DEFINE_LAYOUT(fold_WIDE, WIDE_LAYOUT)

#define DEFINE_HEADROOM(name, type, WIDTH, headroom)                                               \
    enum {                                                                                         \
        name##_partial_size = WIDTH##_BYTES(headroom),                                             \
        name##_widens = true                                                                       \
    };                                                                                             \
    OUTLINE void name(const struct fold *fold)                                                     \
    {                                                                                              \
        if (float_mode_is_default())                                                               \
            fold_##WIDTH(type, headroom, fold);                                                    \
        else                                                                                       \
            fold_in_default_mode(name, fold);                                                      \
    }

#define DEFINE_LEANER(form, type, WIDTH, SIZE, leaner)                                             \
    DEFINE_HEADROOM(form##_##SIZE, type, WIDTH, HEADROOM_##SIZE)                                   \
    static const struct kernel form##_##SIZE##_kernel = {                                          \
        form##_##SIZE, form##_##SIZE##_partial_size, form##_##SIZE##_widens,                       \
        (1 << HEADROOM_##SIZE) - 1, leaner};

#define DEFINE_BINNED(form, type, WIDTH)                                                           \
    DEFINE_LEANER(form, type, WIDTH, SMALL, nullptr)                                               \
    DEFINE_LEANER(form, type, WIDTH, MEDIUM, &form##_SMALL_kernel)                                 \
    DEFINE_LEANER(form, type, WIDTH, LARGE, &form##_MEDIUM_kernel)                                 \
    DEFINE_HEADROOM(binned_##form, type, WIDTH, HEADROOM_FULL)

DEFINE_BINNED(f16, COLL_F16, NARROW)
DEFINE_BINNED(bf16, COLL_BF16, NARROW)
DEFINE_BINNED(f32, COLL_F32, NARROW)
DEFINE_BINNED(f64, COLL_F64, WIDE)

#endif
