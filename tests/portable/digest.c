/* Prints a digest of each kernel's partial and final results, to compare between CPUs. */
#include "tests/unit/fold_values.h"

#include <inttypes.h>
#include <stdio.h>

#define COUNT 2047
#define INPUTS 5

static uint64_t digest_bytes(uint64_t digest, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = hash_mix(digest, bytes[i]);
    return digest;
}

static uint64_t digest_kernel(const struct kernel *kernel, unsigned type)
{
    static uint8_t raw[INPUTS][COUNT * 16], partial[COUNT * FOLD_MAX_PARTIAL_SIZE], out[COUNT * 16];
    const void *in[1 + INPUTS] = {partial};
    uint64_t seed = 0, digest = 0;

    for (unsigned n = 1; n <= INPUTS; n++) {
        draw_elements(&seed, type, raw[n - 1], COUNT);
        in[n] = raw[n - 1];
        kernel->fold(&(struct fold){partial, in + 1, n, 0, COUNT, 0});
        digest = digest_bytes(digest, partial, COUNT * kernel->partial_size);
        kernel->fold(&(struct fold){out, in, n, 1, COUNT, 2 * n - 1});
        digest = digest_bytes(digest, out, COUNT * type_size(type));
    }
    return digest;
}

int main(void)
{
    for (unsigned type = 0; type < TYPE_COUNT; type++)
        for (unsigned op = 0; op < OP_COUNT; op++) {
            for (const struct kernel *kernel = kernel_find(type, op); kernel;
                 kernel = kernel->leaner)
                printf("type %u op %u: %016" PRIx64 "\n", type, op, digest_kernel(kernel, type));
        }
    return 0;
}
