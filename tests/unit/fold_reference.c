#include "tests/unit/fold_reference.h"

#include <math.h>
#include <string.h>

#include "tests/programs/support/integers.h"

static int exponent_bias(unsigned type)
{
    return (1 << (8 * type_size(type) - 2 - mantissa_bits(type))) - 1;
}

double real_of(unsigned type, uint64_t bits)
{
    int stored = mantissa_bits(type), bias = exponent_bias(type);
    int exponent = (int)(bits >> stored) & (2 * bias + 1);
    uint64_t unit = UINT64_C(1) << stored, mantissa = bits % unit;
    double size = exponent ? ldexp((double)(unit + mantissa), exponent - bias - stored)
                           : ldexp((double)mantissa, 1 - bias - stored);

    if (exponent == 2 * bias + 1)
        size = mantissa ? NAN : INFINITY;
    return bits >> (8 * type_size(type) - 1) ? -size : size;
}

uint64_t bits_of_real(unsigned type, double x)
{
    int stored = mantissa_bits(type), bias = exponent_bias(type);
    uint64_t infinity = (uint64_t)(2 * bias + 1) << stored;
    uint64_t sign = (uint64_t)(signbit(x) != 0) << (8 * type_size(type) - 1);

    if (isnan(x))
        return infinity | UINT64_C(1) << (stored - 1);
    int exponent = fabs(x) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(x);
    if (exponent > bias)
        return sign | infinity;
    uint64_t mantissa = (uint64_t)nearbyint(ldexp(fabs(x), stored - exponent));
    return sign | (((uint64_t)(exponent + bias - 1) << stored) + mantissa);
}

static uint64_t bits_at(unsigned type, const void *array, size_t at)
{
    uint64_t bits = 0;

    memcpy(&bits, (const char *)array + at * type_size(type), type_size(value_type(type)));
    return bits;
}

static __int128 integer_of(unsigned type, uint64_t bits)
{
    __int128 range = (__int128)1 << 8 * type_size(type);

    return type <= COLL_I64 && bits >= range / 2 ? bits - range : bits;
}

static uint64_t fold_integers(unsigned type, unsigned op, const void *const *in, unsigned n,
                              size_t at)
{
    __int128 acc = integer_of(type, bits_at(type, in[0], at));

    for (unsigned k = 1; k < n; k++)
        acc = combine_integers(op, acc, integer_of(type, bits_at(type, in[k], at)));
    if (op >= COLL_LAND && op <= COLL_LXOR)
        return acc != 0;
    return (uint64_t)(op == COLL_AVG ? acc / n : acc);
}

/* Rounds as the type's accumulator does. A mean of bf16 has room above the range of a float. */
static double accumulated(unsigned type, unsigned op, double x)
{
    if (type == COLL_BF16 && op == COLL_AVG && fabs(x) > 1)
        return (double)(float)(x / 0x1p40) * 0x1p40;
    return type == COLL_F64 ? x : (float)x;
}

static uint64_t fold_reals(unsigned type, unsigned op, const void *const *in, unsigned n, size_t at)
{
    double acc = real_of(type, bits_at(type, in[0], at));

    for (unsigned k = 1; k < n; k++) {
        double x = real_of(type, bits_at(type, in[k], at));

        acc = accumulated(type, op, op == COLL_PROD ? acc * x : acc + x);
    }
    return bits_of_real(type, op == COLL_AVG ? accumulated(type, op, acc / n) : acc);
}

/* Whether a is strictly the better minimum, or maximum. */
static bool beats(unsigned type, bool maximum, uint64_t a, uint64_t b)
{
    if (!mantissa_bits(type))
        return a != b && (integer_of(type, a) > integer_of(type, b)) == maximum;

    double x = real_of(type, a), y = real_of(type, b);
    if (isnan(x) || isnan(y))
        return !isnan(y);
    if (x == y)
        return a != b && !signbit(x) == maximum;
    return (x > y) == maximum;
}

static void fold_extreme(unsigned type, bool maximum, const void *const *in, unsigned n, size_t at,
                         char *out)
{
    unsigned value = value_type(type);
    uint64_t best = 0;
    int32_t best_index = 0, index = 0;

    for (unsigned k = 0; k < n; k++) {
        uint64_t x = bits_at(type, in[k], at);

        if (value != type)
            memcpy(&index, (const char *)in[k] + at * type_size(type) + type_size(value), 4);
        if (k == 0 || beats(value, maximum, x, best) ||
            (!beats(value, maximum, best, x) && index < best_index)) {
            best = x;
            best_index = index;
        }
    }
    if (mantissa_bits(value))
        best = bits_of_real(value, real_of(value, best));
    memset(out, 0, type_size(type));
    memcpy(out, &best, type_size(value));
    if (value != type)
        memcpy(out + type_size(value), &best_index, 4);
}

void reference_fold(unsigned type, unsigned op, const void *const *in, unsigned n, size_t at,
                    void *out)
{
    if (op == COLL_MIN || op == COLL_MAX || op >= COLL_MINLOC) {
        fold_extreme(type, op == COLL_MAX || op == COLL_MAXLOC, in, n, at, out);
        return;
    }
    uint64_t bits = (mantissa_bits(type) ? fold_reals : fold_integers)(type, op, in, n, at);
    memcpy(out, &bits, type_size(type));
}
