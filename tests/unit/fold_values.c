#include "tests/unit/fold_values.h"

#include <string.h>

unsigned value_type(unsigned type)
{
    static const unsigned values[] = {COLL_I32, COLL_I64, COLL_F32, COLL_F64};

    return type >= COLL_I32_LOC ? values[type - COLL_I32_LOC] : type;
}

int mantissa_bits(unsigned type)
{
    static const int bits[TYPE_COUNT] = {
        [COLL_F16] = 10, [COLL_BF16] = 7, [COLL_F32] = 23, [COLL_F64] = 52};

    return bits[type];
}

uint64_t draw(uint64_t *seed)
{
    return hash_mix(0, ++*seed);
}

static uint64_t draw_value(uint64_t *seed, unsigned type)
{
    uint64_t sign = UINT64_C(1) << (8 * type_size(type) - 1), noise = draw(seed);
    uint64_t unit = UINT64_C(1) << mantissa_bits(type), infinity = sign - unit;
    uint64_t one = infinity >> 1 & infinity, kind = draw(seed) % 16;
    const uint64_t edges[] = {0, 0, 1, one, infinity, infinity - 1, unit, sign - 1};

    if (kind < 3)
        return edges[noise % ARRAY_LEN(edges)] | (draw(seed) & sign);
    if (kind < 5)
        return noise & (sign | (2 * unit - 1));
    if (kind < 12 && mantissa_bits(type))
        return (one - 4 * unit + noise % (8 * unit)) | (draw(seed) & sign);
    return noise;
}

void draw_elements(uint64_t *seed, unsigned type, void *out, size_t count)
{
    size_t size = type_size(value_type(type));

    for (char *at = out; count > 0; count--, at += type_size(type)) {
        uint64_t value = draw_value(seed, value_type(type)), index = draw(seed);

        if (type != value_type(type)) {
            value = index >> 63 ? value : value % 2 << (8 * size - 1);
            memcpy(at + size, &index, size);
        }
        memcpy(at, &value, size);
    }
}
