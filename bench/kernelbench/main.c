/* kernelbench [KIB]: prints, as JSON, how fast each kernel reduces two arrays of that size into a
 * third. A speed is of all bytes read and written, as a multiple of memcpy's, which takes turns
 * with it. */
#include <err.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/collbench/values.h"
#include "libcoll/core/call.h"

#define TRIES 5
#define TRY_BYTES (4 * MIB) /* at least, so that the clock's own time does not count */
#define INPUTS 2

struct arrays {
    char *in[INPUTS], *out;
    size_t bytes;
};

/* Both move three arrays' bytes, from the same memory. */
static void copy(const struct fold *fold)
{
    size_t half = fold->count / 2;

    memcpy(fold->out, fold->in[0], fold->count);
    memcpy(fold->out, fold->in[1], half);
}

static double time_once(void (*run)(const struct fold *), const struct fold *fold, size_t bytes)
{
    clock_t start = clock(); /* processor time, so that a busy machine disturbs less */

    for (size_t done = 0; done < TRY_BYTES; done += bytes)
        run(fold);
    return (double)(clock() - start) / CLOCKS_PER_SEC / (double)div_ceil(TRY_BYTES, bytes);
}

static json_t *measure(const struct arrays *arrays, coll_type type, coll_op op)
{
    const struct kernel *kernel = kernel_fit(kernel_find(type, op), INPUTS);
    const void *in[] = {arrays->in[0], arrays->in[1]};
    struct fold fold = {arrays->out, in, INPUTS, 0, arrays->bytes / type_size(type), INPUTS};
    struct fold bytes = {.out = arrays->out, .in = in, .count = arrays->bytes};
    double folding = INFINITY, copying = INFINITY;

    for (uint32_t rank = 0; rank < INPUTS; rank++)
        pattern_fill(&(struct pattern){type, op, INPUTS, rank, rank, 0, 0}, arrays->in[rank],
                     fold.count);
    for (int i = 0; i < TRIES; i++) {
        copying = fmin(copying, time_once(copy, &bytes, arrays->bytes));
        folding = fmin(folding, time_once(kernel->fold, &fold, arrays->bytes));
    }
    if (pattern_count_wrong(&(struct pattern){type, op, INPUTS, 0, INPUTS - 1, 0, 0}, arrays->out,
                            fold.count))
        errx(EXIT_FAILURE, "%s of %s is wrong", op_name(op), type_name(type));
    return json_pack("{ss ss sf sf}", "type", type_name(type), "op", op_name(op),
                     "bytes_per_second", 3.0 * (double)arrays->bytes / folding, "against_memcpy",
                     copying / folding);
}

int main(int argc, char **argv)
{
    char *end = "";
    uint64_t kib = argc > 1 ? strtoull(argv[1], &end, 10) : 32 * KIB;

    if (argc > 2 || *end || !kib || kib > MIB)
        errx(2, "usage: kernelbench [KIB], from 1 to 1048576; the default is 32768");

    size_t bytes = kib * KIB;
    char *memory = aligned_alloc(KIB, 3 * bytes);
    json_t *rows = json_array();

    if (!memory)
        err(EXIT_FAILURE, "cannot allocate the arrays");

    struct arrays arrays = {{memory, memory + bytes}, memory + 2 * bytes, bytes};

    for (unsigned pair = 0; pair < TYPE_COUNT * OP_COUNT; pair++)
        if (kernel_find(pair / OP_COUNT, pair % OP_COUNT))
            json_array_append_new(rows, measure(&arrays, pair / OP_COUNT, pair % OP_COUNT));
    json_dumpf(rows, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(3));
    putchar('\n');
    json_decref(rows);
    free(memory);
    return EXIT_SUCCESS;
}
