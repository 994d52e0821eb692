#include "bench/collbench/values.h"

#include <string.h>

/* A pattern repeats, so large buffers are filled and checked at the speed of memory. The period is
 * prime, so a chunk that lands in another's place still shows. */
#define PERIOD 1021
#define ELEMENT_MAX_BYTES 16
#define SPREAD 101

static coll_type value_type(coll_type type)
{
    static const coll_type of_pair[] = {COLL_I32, COLL_I64, COLL_F32, COLL_F64};

    return type >= COLL_I32_LOC ? of_pair[type - COLL_I32_LOC] : type;
}

/* With many ranks, most operations would saturate or overflow. So two ranks give each element a
 * value, and the others give one that changes nothing. */
static int64_t input(const struct pattern *pattern, uint32_t rank, size_t index)
{
    uint64_t element = hash_mix(hash_mix(pattern->round, pattern->block), index);
    bool speaks = (element % pattern->ranks + rank) % pattern->ranks < 2;
    bool has_sign = pattern->type < COLL_U8 || pattern->type > COLL_U64;
    int64_t low = has_sign ? -SPREAD / 2 : 0;
    int64_t value = low + (int64_t)(hash_mix(element, rank) % SPREAD);

    switch (pattern->op) {
    case COLL_PROD:
        return speaks ? value | 1 : 1;
    case COLL_MIN:
    case COLL_MINLOC:
        return speaks ? value : low + SPREAD;
    case COLL_MAX:
    case COLL_MAXLOC:
        return speaks ? value : low;
    case COLL_BAND:
        return speaks ? value : -1;
    case COLL_BOR:
        return speaks ? value : 0;
    case COLL_LAND:
        return speaks ? value & 1 : 1;
    case COLL_LOR:
        return speaks ? value & 1 : 0;
    case COLL_LXOR:
        return value & 1;
    default:
        return value;
    }
}

static int64_t combine(coll_op op, int64_t a, int64_t b)
{
    switch (op) {
    case COLL_PROD:
        return a * b;
    case COLL_MIN:
    case COLL_MINLOC:
        return b < a ? b : a;
    case COLL_MAX:
    case COLL_MAXLOC:
        return b > a ? b : a;
    case COLL_BAND:
    case COLL_LAND:
        return a & b;
    case COLL_BOR:
    case COLL_LOR:
        return a | b;
    case COLL_BXOR:
    case COLL_LXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

/* Rounds to the nearest 16-bit float, ties to even. 'value' is 0 or in the format's normal range.
 */
static uint16_t narrow(float value, unsigned fraction_bits, unsigned bias)
{
    unsigned dropped = 23 - fraction_bits;
    uint32_t bits;

    if (value == 0)
        return 0;
    memcpy(&bits, &value, sizeof(bits));

    uint32_t magnitude = (bits & INT32_MAX) - ((127 - bias) << 23);

    magnitude += (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    return (bits >> 31 << 15) | magnitude >> dropped;
}

static void store(coll_type type, int64_t total, uint32_t divisor, char *to)
{
    double real = (double)total / divisor;
    union {
        int64_t whole; /* little-endian, so its first bytes are any narrower integer */
        uint16_t half;
        float f32;
        double f64;
    } value = {.whole = total / divisor};

    if (type == COLL_F16)
        value.half = narrow((float)real, 10, 15);
    if (type == COLL_BF16)
        value.half = narrow((float)real, 7, 127);
    if (type == COLL_F32)
        value.f32 = (float)real;
    if (type == COLL_F64)
        value.f64 = real;
    memcpy(to, &value, type_size(type));
}

static void compute(const struct pattern *pattern, size_t index, char *to)
{
    coll_type type = value_type(pattern->type);
    int64_t total = input(pattern, pattern->first, index);
    uint32_t winner = pattern->first;

    for (uint32_t rank = pattern->first + 1; rank <= pattern->last; rank++) {
        int64_t next = combine(pattern->op, total, input(pattern, rank, index));

        if (next != total)
            winner = rank;
        total = next;
    }
    memset(to, 0, type_size(pattern->type));
    store(type, total, pattern->op == COLL_AVG ? pattern->last - pattern->first + 1 : 1, to);
    if (type != pattern->type)
        memcpy(to + type_size(type), &winner, sizeof(winner));
}

void pattern_fill(const struct pattern *pattern, void *buffer, size_t count)
{
    size_t size = type_size(pattern->type);
    char *bytes = buffer;

    for (size_t i = 0; i < min_u64(count, PERIOD); i++)
        compute(pattern, i, bytes + i * size);
    for (size_t done = PERIOD; done < count; done += PERIOD)
        memcpy(bytes + done * size, bytes, min_u64(count - done, PERIOD) * size);
}

uint64_t pattern_count_wrong(const struct pattern *pattern, const void *buffer, size_t count)
{
    char expected[PERIOD * ELEMENT_MAX_BYTES];
    size_t size = type_size(pattern->type);
    size_t unpadded = min_u64(size, type_size(value_type(pattern->type)) + sizeof(int32_t));
    uint64_t wrong = 0;

    pattern_fill(pattern, expected, min_u64(count, PERIOD));
    for (size_t done = 0; done < count; done += PERIOD) {
        const char *got = (const char *)buffer + done * size;
        size_t n = min_u64(count - done, PERIOD);

        if (memcmp(got, expected, n * size) == 0)
            continue;
        for (size_t i = 0; i < n; i++)
            wrong += memcmp(got + i * size, expected + i * size, unpadded) != 0;
    }
    return wrong;
}
