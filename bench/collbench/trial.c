#include "bench/collbench/trial.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "bench/collbench/backend.h"
#include "bench/collbench/values.h"

#define RUBBISH 0x7b

size_t trial_blocks(const struct trial *trial)
{
    const struct call_traits *traits = &call_traits[trial->kind];

    return traits->in_blocks || traits->out_blocks ? trial->size : 1;
}

/* Variable-count blocks are by turns half as long again as the mean, and half as long. */
static size_t block_count(const struct trial *trial, int block)
{
    /* Two ranks exchange equal amounts, as alltoallv in place requires. */
    int turn = trial->kind == CALL_ALLTOALLV ? (block + trial->rank) % trial->size : block;
    size_t mean = trial->mean_count;

    if (call_traits[trial->kind].counts == COUNTS_EQUAL || (turn ^ 1) >= trial->size)
        return mean;
    return turn % 2 ? mean - mean / 2 : mean + mean / 2;
}

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);

    if (!memory)
        err(EXIT_FAILURE, "cannot allocate %zu bytes; lower -e", bytes);
    return memory;
}

static size_t buffer_bytes(const struct trial *trial, bool has_blocks)
{
    return has_blocks ? trial_bytes(trial) : trial->count * type_size(trial->type);
}

static char *new_buffer(struct trial *trial, bool has_blocks)
{
    size_t bytes = buffer_bytes(trial, has_blocks);
    void *buffer = trial->library_memory ? backend_allocate(bytes) : allocate(bytes);

    trial->owned[trial->owned[0] != nullptr] = buffer;
    return buffer;
}

static char *block_at(const struct trial *trial, char *buffer, int block)
{
    return buffer + trial->displs[block] * type_size(trial->type);
}

static void place_buffers(struct trial *trial)
{
    const struct call_traits *traits = &call_traits[trial->kind];
    bool is_root = trial->rank == trial->root;
    bool from_root = traits->base == CALL_BCAST || traits->base == CALL_SCATTER;
    bool sends = !from_root || is_root;
    bool receives = from_root ? !is_root || traits->in_blocks : is_root || !traits->rooted;

    trial->in_place = trial->in_place && sends && receives;
    if (!trial->in_place) {
        trial->in = sends ? new_buffer(trial, traits->in_blocks) : nullptr;
        trial->out = receives ? new_buffer(trial, traits->out_blocks) : nullptr;
        return;
    }
    trial->in = trial->out = new_buffer(trial, traits->in_blocks || traits->out_blocks);
    if (traits->in_blocks && !traits->out_blocks)
        trial->out = block_at(trial, trial->in, trial->rank);
    if (traits->out_blocks && !traits->in_blocks)
        trial->in = block_at(trial, trial->out, trial->rank);
}

void trial_open(struct trial *trial)
{
    size_t offset = 0;

    trial->counts = allocate(2 * sizeof(size_t) * trial->size);
    trial->displs = trial->counts + trial->size;
    for (int block = 0; block < trial->size; block++) {
        trial->counts[block] = block_count(trial, block);
        trial->displs[block] = offset;
        offset += trial->counts[block];
    }
    trial->count = block_count(trial, trial->rank);
    if (trial->kind != CALL_BARRIER)
        place_buffers(trial);
}

void trial_close(struct trial *trial)
{
    for (size_t i = 0; i < ARRAY_LEN(trial->owned) && trial->owned[i]; i++)
        (trial->library_memory ? backend_free : free)(trial->owned[i]);
    free(trial->counts);
}

static struct pattern pattern_of(const struct trial *trial, int first, int last, int block)
{
    return (struct pattern){trial->type, trial->op, trial->size, first, last, block, trial->round};
}

void trial_fill(struct trial *trial)
{
    const struct call_traits *traits = &call_traits[trial->kind];

    trial->round++;
    if (trial->out)
        memset(trial->out, RUBBISH, buffer_bytes(trial, traits->out_blocks));
    for (int block = 0; trial->in && block < (traits->in_blocks ? trial->size : 1); block++) {
        struct pattern pattern = pattern_of(trial, trial->rank, trial->rank, block);

        pattern_fill(&pattern, block_at(trial, trial->in, block),
                     traits->in_blocks ? trial->counts[block] : trial->count);
    }
}

/* What belongs in one block of this rank's output. */
static struct pattern expected(const struct trial *trial, int block)
{
    const struct call_traits *traits = &call_traits[trial->kind];
    int input_block = traits->in_blocks ? trial->rank : 0;
    int source = traits->out_blocks ? block : trial->root;

    if (traits->base == CALL_SCAN)
        return pattern_of(trial, 0, trial->rank - (trial->kind == CALL_EXSCAN), 0);
    if (traits->reduces)
        return pattern_of(trial, 0, trial->size - 1, input_block);
    return pattern_of(trial, source, source, input_block);
}

uint64_t trial_count_wrong(const struct trial *trial)
{
    bool has_blocks = call_traits[trial->kind].out_blocks;
    uint64_t wrong = 0;

    if (!trial->out || (trial->kind == CALL_EXSCAN && trial->rank == 0))
        return 0;
    for (int block = 0; block < (has_blocks ? trial->size : 1); block++) {
        struct pattern pattern = expected(trial, block);

        wrong += pattern_count_wrong(&pattern, block_at(trial, trial->out, block),
                                     has_blocks ? trial->counts[block] : trial->count);
    }
    return wrong;
}
