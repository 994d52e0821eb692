#include "tests/programs/support/reference.h"

#include <math.h>
#include <string.h>

#include "tests/programs/support/integers.h"

typedef __int128 wide;

static const struct format {
    size_t size, value_size;
    enum {
        SIGNED,
        UNSIGNED,
        REAL
    } class;
    int fraction_bits;
} formats[] = {
    [COLL_I8] = {1, 1, SIGNED, 0},      [COLL_I16] = {2, 2, SIGNED, 0},
    [COLL_I32] = {4, 4, SIGNED, 0},     [COLL_I64] = {8, 8, SIGNED, 0},
    [COLL_U8] = {1, 1, UNSIGNED, 0},    [COLL_U16] = {2, 2, UNSIGNED, 0},
    [COLL_U32] = {4, 4, UNSIGNED, 0},   [COLL_U64] = {8, 8, UNSIGNED, 0},
    [COLL_F16] = {2, 2, REAL, 10},      [COLL_BF16] = {2, 2, REAL, 7},
    [COLL_F32] = {4, 4, REAL, 23},      [COLL_F64] = {8, 8, REAL, 52},
    [COLL_I32_LOC] = {8, 4, SIGNED, 0}, [COLL_I64_LOC] = {16, 8, SIGNED, 0},
    [COLL_F32_LOC] = {8, 4, REAL, 23},  [COLL_F64_LOC] = {16, 8, REAL, 52},
};

uint64_t draw(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;

    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

uint64_t draw_from(uint64_t a, uint64_t b)
{
    b += draw(&a);
    return draw(&b);
}

size_t element_size(coll_type type)
{
    return formats[type].size;
}

bool type_has_op(coll_type type, coll_op op)
{
    if (type >= COLL_I32_LOC || op >= COLL_MINLOC)
        return type >= COLL_I32_LOC && op >= COLL_MINLOC;
    return formats[type].class != REAL || op < COLL_BAND || op > COLL_LXOR;
}

/* ---- Values in memory, little-endian ---- */

static uint64_t load_bits(const struct format *format, const void *at)
{
    uint64_t bits = 0;

    memcpy(&bits, at, format->value_size);
    return bits;
}

static wide load_integer(const struct format *format, const void *at)
{
    wide value = load_bits(format, at), range = (wide)1 << 8 * format->value_size;

    return format->class == SIGNED && value >= range / 2 ? value - range : value;
}

static int exponent_bias(const struct format *format)
{
    return (1 << (8 * format->value_size - 2 - format->fraction_bits)) - 1;
}

static long double decode(const struct format *format, uint64_t bits)
{
    uint64_t one = UINT64_C(1) << format->fraction_bits, fraction = bits % one;
    int bias = exponent_bias(format), exponent = (int)(bits / one) & (2 * bias + 1);
    long double size;

    if (exponent == 2 * bias + 1)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexpl(fraction, 1 - bias - format->fraction_bits);
    else
        size = ldexpl(one + fraction, exponent - bias - format->fraction_bits);
    return bits >> (8 * format->value_size - 1) ? -size : size;
}

/* Rounds to nearest, ties to even. */
static uint64_t encode(const struct format *format, long double value)
{
    int bias = exponent_bias(format), shift = format->fraction_bits;
    uint64_t sign = (uint64_t)(signbit(value) != 0) << (8 * format->value_size - 1);
    uint64_t infinity = (uint64_t)(2 * bias + 1) << shift;

    if (isnan(value))
        return infinity | UINT64_C(1) << (shift - 1);
    if (value == 0)
        return sign;

    int exponent = ilogbl(value);

    if (exponent > bias)
        return sign | infinity;
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    /* The leading one, and a carry out of the fraction, add to the exponent's field. */
    return sign | (((uint64_t)(exponent + bias - 1) << shift) +
                   (uint64_t)rintl(ldexpl(fabsl(value), shift - exponent)));
}

static long double load_real(const struct format *format, const void *at)
{
    return decode(format, load_bits(format, at));
}

/* ---- Inputs ---- */

static uint64_t integer_input(const struct format *format, coll_op op, uint64_t state)
{
    uint64_t top = UINT64_C(1) << (8 * format->value_size - 1);
    const uint64_t edges[] = {0, 1, top, top - 1, UINT64_MAX};
    uint64_t a = draw(&state), b = draw(&state), c = draw(&state), pick = draw(&state) % 16;

    /* Biased, so that the result over many ranks is not always the same. */
    switch (op) {
    case COLL_PROD:
        return pick ? a | 1 : a;
    case COLL_BAND:
        return a | b | c;
    case COLL_BOR:
        return a & b & c;
    case COLL_LAND:
        return pick ? top >> a % (8 * format->value_size) : 0;
    case COLL_LOR:
        return pick ? 0 : top >> a % (8 * format->value_size);
    case COLL_MINLOC:
    case COLL_MAXLOC:
        return pick ? a % 5 - 2 : edges[b % 5];
    default:
        return pick < 4 ? edges[b % 5] : a;
    }
}

static long double real_input(const struct reduction *how, uint64_t state)
{
    static const long double specials[] = {NAN, INFINITY, -INFINITY, 0.0L, -0.0L};
    uint64_t a = draw(&state), b = draw(&state);
    long double unit = ldexpl(a, -64), sign = b & 1 ? -1 : 1;

    b >>= 1;
    switch (how->op) {
    case COLL_MINLOC:
    case COLL_MAXLOC:
        return sign * (1 + a % 3);
    case COLL_MIN:
    case COLL_MAX:
        return b % 16 ? sign * unit : specials[a % 5];
    case COLL_PROD:
        return sign * (how->rounds ? 0.75L + unit / 2 : ldexpl(1, (int)(a % 3) - 1));
    default:
        if (b % 512 == 0)
            return specials[a % 3];
        return how->rounds ? sign * ldexpl(unit, (int)(b % 16) - 8) : (long double)(a % 511) - 255;
    }
}

void reference_input(const struct reduction *how, uint64_t random, void *element)
{
    const struct format *format = &formats[how->type];
    uint64_t bits = format->class == REAL ? encode(format, real_input(how, random))
                                          : integer_input(format, how->op, random);
    int32_t index = (int32_t)(random % 200) - 50;

    memset(element, 0, format->size);
    memcpy(element, &bits, format->value_size);
    if (format->size > format->value_size)
        memcpy((char *)element + format->value_size, &index, sizeof(index));
}

/* ---- Results ---- */

static bool accepts_integer(const struct format *format, coll_op op, const char *inputs, int n,
                            const void *got)
{
    wide want = load_integer(format, inputs);

    for (int i = 1; i < n; i++)
        want = combine_integers(op, want, load_integer(format, inputs + i * format->size));
    if (op == COLL_AVG)
        want /= n;
    if (op >= COLL_LAND && op <= COLL_LXOR)
        want = want != 0;
    return memcmp(&want, got, format->size) == 0;
}

static bool accepts_extreme(const struct format *format, coll_op op, const char *inputs, int n,
                            const void *got)
{
    long double want = load_real(format, inputs);

    for (int i = 1; i < n && !isnan(want); i++) {
        long double x = load_real(format, inputs + i * format->size);
        bool below = x < want || (x == want && signbit(x));

        if (isnan(x) || below == (op == COLL_MIN))
            want = x;
    }
    return isnan(want) ? isnan(load_real(format, got))
                       : load_bits(format, got) == encode(format, want);
}

static bool accepts_arithmetic(const struct reduction *how, const char *inputs, int n,
                               const void *got)
{
    const struct format *format = &formats[how->type];
    long double want = how->op == COLL_PROD, scale = 0, result = load_real(format, got);

    for (int i = 0; i < n; i++) {
        long double x = load_real(format, inputs + i * format->size);

        want = how->op == COLL_PROD ? want * x : want + x;
        scale = how->op == COLL_PROD ? fabsl(want) : scale + fabsl(x);
    }
    if (!isfinite(want))
        return isnan(want) ? isnan(result) : result == want;
    if (how->op == COLL_AVG) {
        want /= n;
        scale = how->rounds ? scale / n : fabsl(want);
    }

    /* The worst case of a plain sum in the accumulator's type, and then one rounding. */
    int roundings = (how->rounds ? n : 0) + (how->op == COLL_AVG);
    long double slack = roundings * ldexpl(scale, how->type == COLL_F64 ? -53 : -24);

    return result >= decode(format, encode(format, want - slack)) &&
           result <= decode(format, encode(format, want + slack));
}

static bool accepts_location(const struct format *format, coll_op op, const char *inputs, int n,
                             const void *got)
{
    const char *best = inputs;
    long double best_value = 0;
    int32_t index, best_index = 0;

    for (int i = 0; i < n; i++) {
        const char *at = inputs + i * format->size;
        long double value =
            format->class == REAL ? load_real(format, at) : (long double)load_integer(format, at);

        memcpy(&index, at + format->value_size, sizeof(index));
        if (op == COLL_MAXLOC)
            value = -value;
        if (i == 0 || value < best_value || (value == best_value && index < best_index)) {
            best = at;
            best_value = value;
            best_index = index;
        }
    }
    return memcmp(best, got, format->value_size + sizeof(index)) == 0;
}

bool reference_accepts(const struct reduction *how, const void *inputs, int n, const void *got)
{
    const struct format *format = &formats[how->type];

    if (how->op >= COLL_MINLOC)
        return accepts_location(format, how->op, inputs, n, got);
    if (format->class != REAL)
        return accepts_integer(format, how->op, inputs, n, got);
    if (how->op == COLL_MIN || how->op == COLL_MAX)
        return accepts_extreme(format, how->op, inputs, n, got);
    return accepts_arithmetic(how, inputs, n, got);
}
