#include "admin/simulate/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define BATCH 256 /* elements */
#define BATCH_BYTES (BATCH * FOLD_MAX_PARTIAL_SIZE)

struct workload {
    const struct view *view;
    struct errand errand;
    const struct call_traits *traits;
    const struct kernel *kernel; /* NULL unless the call reduces */
    bool checked;
    bool combines;   /* a host's input is a partial result */
    uint64_t stride; /* elements from one block to the next */
    char *memory, *reference;
    size_t memory_bytes;
    size_t (*offsets)[2]; /* by member: of its input and its results */
};

/* The plan's blocks that one buffer holds: a rectangle, in rows of view.n_ranks. */
struct holding {
    uint64_t first_row, rows, first, width;
};

/* ---- Layout ---- */

static bool is_scan(const struct workload *w)
{
    return w->traits->base == CALL_SCAN;
}

static struct holding holding_of(const struct view *view, const struct call *call, uint32_t member,
                                 bool result)
{
    const struct call_traits *traits = &call_traits[call->kind];
    uint64_t first = view->first[member], ranks = view->first[member + 1] - first;
    bool spreads = traits->base == CALL_BCAST || traits->base == CALL_SCATTER;

    if (traits->base == CALL_BARRIER ||
        (traits->rooted && result != spreads && view->member_of[call->root] != member))
        return (struct holding){};
    if (traits->base == CALL_SCAN)
        return (struct holding){0, 1, 0, view->n_runs};
    if (traits->base == CALL_ALLTOALL)
        return result ? (struct holding){0, view->n_ranks, first, ranks}
                      : (struct holding){first, ranks, 0, view->n_ranks};
    if (result ? traits->out_blocks : traits->in_blocks)
        return (struct holding){0, 1, 0, view->n_ranks};
    if (traits->in_blocks || traits->out_blocks)
        return (struct holding){0, 1, first, ranks};
    return (struct holding){0, 1, 0, 1};
}

static size_t element_size(const struct workload *w, bool result)
{
    return w->kernel && (result ? is_scan(w) : w->combines) ? w->kernel->partial_size
                                                            : type_size(w->errand.call.type);
}

static size_t buffer_bytes(const struct workload *w, uint32_t member, bool result)
{
    struct holding holding = holding_of(w->view, &w->errand.call, member, result);

    return holding.rows * holding.width * w->stride * element_size(w, result);
}

double workload_bytes(const struct view *view, const struct call *call)
{
    double blocks = 0;

    for (uint32_t member = 0; member < view->n_members; member++) {
        struct holding in = holding_of(view, call, member, false);
        struct holding out = holding_of(view, call, member, true);

        blocks += (double)(in.rows * in.width + out.rows * out.width);
    }
    if (call_traits[call->kind].base == CALL_SCAN) /* a host touches only its own runs */
        blocks = 3.0 * view->n_runs;
    return blocks * (double)(call->count * type_size(call->type));
}

uint64_t workload_length(const struct workload *w, uint64_t block)
{
    uint64_t draw = hash_mix(~w->errand.seed, block);

    if (w->traits->counts == COUNTS_EQUAL)
        return w->stride;
    /* A third are empty or tiny, since those take other ways through the engine. */
    return (draw >> 8) % (min_u64(draw % 3 ? w->stride : 2, w->stride) + 1);
}

static char *address_of(const struct workload *w, uint32_t member, bool result, uint64_t index,
                        uint64_t from)
{
    return w->memory + w->offsets[member][result] +
           (index * w->stride + from) * element_size(w, result);
}

char *workload_locate(const struct workload *w, uint32_t member, bool result, uint64_t block,
                      uint64_t from, uint64_t count)
{
    struct holding holding = holding_of(w->view, &w->errand.call, member, result);
    uint64_t row = block / w->view->n_ranks - holding.first_row;
    uint64_t column = block % w->view->n_ranks - holding.first;

    if (row >= holding.rows || column >= holding.width || from + count > workload_length(w, block))
        return nullptr;
    return address_of(w, member, result, row * holding.width + column, from);
}

static uint64_t block_at(const struct workload *w, struct holding holding, uint64_t index)
{
    return (holding.first_row + index / holding.width) * w->view->n_ranks + holding.first +
           index % holding.width;
}

static uint64_t longest_block(const struct workload *w, uint32_t member, bool result)
{
    struct holding holding = holding_of(w->view, &w->errand.call, member, result);
    uint64_t longest = 0;

    for (uint64_t i = 0; i < holding.rows * holding.width; i++)
        longest = max_u64(longest, workload_length(w, block_at(w, holding, i)));
    return longest;
}

void workload_describe(const struct workload *w, uint32_t member, struct site *site)
{
    *site = (struct site){
        .length = w->errand.call.count,
        .takes_result = holding_of(w->view, &w->errand.call, member, true).rows,
        .exposed = w->errand.exposed,
        .in_place = w->errand.in_place,
    };
    if (w->traits->counts != COUNTS_PAIRED)
        return;
    site->length = max_u64(longest_block(w, member, false), longest_block(w, member, true));
    /* These cancel only if each is counted once. */
    site->proof = hash_mix(1, member) - hash_mix(1, (member + 1) % w->view->n_members);
}

/* ---- Values ---- */

/* Up to BATCH elements of one block. */
struct batch {
    uint64_t block, from, count;
    char *at;
};

/* What a rank puts in. With the top bits of each byte clear, any float is finite. */
static void generate(const struct workload *w, uint32_t rank, const struct batch *batch, char *out)
{
    size_t size = type_size(w->errand.call.type), skip = batch->from * size % sizeof(uint64_t);
    uint64_t key = hash_mix(hash_mix(w->errand.seed, rank), is_scan(w) ? 0 : batch->block);
    uint64_t words[BATCH_BYTES / sizeof(uint64_t)], first = batch->from * size / sizeof(uint64_t);

    for (size_t i = 0; i * sizeof(uint64_t) < skip + batch->count * size; i++)
        words[i] = hash_mix(key, first + i) & UINT64_C(0x3f3f3f3f3f3f3f3f);
    memcpy(out, (char *)words + skip, batch->count * size);
}

/* Adds a rank to a partial result, or starts one. */
static void accumulate(const struct workload *w, uint32_t rank, const struct batch *batch,
                       char *partial, bool starts)
{
    char raw[BATCH_BYTES];
    const void *inputs[] = {partial, raw};

    generate(w, rank, batch, raw);
    w->kernel->fold(&(struct fold){partial, inputs + starts, 2 - starts, !starts, batch->count, 0});
}

static void finish(const struct workload *w, const void *partial, uint64_t count, uint32_t ranks,
                   char *out)
{
    w->kernel->fold(&(struct fold){out, &partial, 1, 1, count, ranks});
}

static char *reference_at(const struct workload *w, uint64_t block, uint64_t from)
{
    return w->reference + (block * w->stride + from) * type_size(w->errand.call.type);
}

/* One rank after the other. In a scan, block r of the reference covers the runs before run r. */
static void reduce_serially(const struct workload *w, const struct batch *batch)
{
    const struct view *view = w->view;
    char partial[BATCH_BYTES];

    for (uint32_t rank = 0, run = 1; rank < view->n_ranks; rank++) {
        if (is_scan(w) && rank == view->run_first[run])
            finish(w, partial, batch->count, rank, reference_at(w, run++, batch->from));
        accumulate(w, rank, batch, partial, rank == 0);
    }
    if (!is_scan(w))
        finish(w, partial, batch->count, view->n_ranks, reference_at(w, batch->block, batch->from));
}

static bool make_reference(struct workload *w)
{
    uint64_t blocks = w->traits->in_blocks ? w->view->n_ranks : 1;

    w->reference = calloc((is_scan(w) ? w->view->n_runs : blocks) * w->stride + 1,
                          type_size(w->errand.call.type));
    for (uint64_t block = 0; w->reference && block < blocks; block++)
        for (uint64_t from = 0; from < w->stride; from += BATCH)
            reduce_serially(
                w, &(struct batch){block, from, min_u64(w->stride - from, BATCH), nullptr});
    return w->reference != nullptr;
}

/* Walks a portion of one of a member's buffers. */
struct walk {
    const struct workload *w;
    struct portion portion;
    bool result;
    uint64_t index, done;
    struct batch batch;
};

static bool walk_on(struct walk *walk)
{
    const struct workload *w = walk->w;
    uint32_t member = walk->portion.member;
    struct holding holding = holding_of(w->view, &w->errand.call, member, walk->result);

    for (; w->checked && walk->index < holding.rows * holding.width;
         walk->index++, walk->done = 0) {
        uint64_t block = block_at(w, holding, walk->index), from = walk->portion.from + walk->done;
        uint64_t end = min_u64(walk->portion.to, workload_length(w, block));

        if (from >= end || (is_scan(w) && w->view->member_of[w->view->run_first[block]] != member))
            continue;

        uint64_t count = min_u64(end - from, BATCH);

        walk->batch = (struct batch){block, from, count,
                                     address_of(w, member, walk->result, walk->index, from)};
        walk->done += count;
        return true;
    }
    return false;
}

void workload_fill(struct workload *w, struct portion portion)
{
    const struct view *view = w->view;

    for (struct walk walk = {.w = w, .portion = portion}; walk_on(&walk);) {
        const struct batch *batch = &walk.batch;
        const uint32_t *range =
            is_scan(w) ? &view->run_first[batch->block] : &view->first[portion.member];

        if (!w->combines)
            generate(w, w->kernel ? view->rank_at[range[0]] : 0, batch, batch->at);
        for (uint32_t i = range[0]; w->combines && i < range[1]; i++)
            accumulate(w, is_scan(w) ? i : view->rank_at[i], batch, batch->at, i == range[0]);
    }
}

void workload_spoil(struct workload *w, struct portion portion)
{
    for (struct walk walk = {.w = w, .portion = portion}; walk_on(&walk);)
        memset(walk.batch.at, 0x5a, walk.batch.count * element_size(w, false));
}

/* Ranks of one host exchange among themselves, and a scan's first run has nothing before it. */
static bool is_owed(const struct workload *w, uint32_t member, uint64_t block)
{
    if (w->kernel)
        return !is_scan(w) || block > 0;
    return !workload_locate(w, member, false, block, 0, 0);
}

static bool is_right(const struct workload *w, const struct batch *batch)
{
    size_t bytes = batch->count * type_size(w->errand.call.type);
    char scratch[BATCH_BYTES];

    if (!batch->at)
        return false;
    if (!w->kernel) {
        generate(w, 0, batch, scratch);
        return memcmp(batch->at, scratch, bytes) == 0;
    }
    if (is_scan(w))
        finish(w, batch->at, batch->count, w->view->run_first[batch->block], scratch);
    return memcmp(is_scan(w) ? scratch : batch->at, reference_at(w, batch->block, batch->from),
                  bytes) == 0;
}

int workload_check(const struct workload *w, struct portion portion, struct error *err)
{
    for (struct walk walk = {.w = w, .portion = portion, .result = true}; walk_on(&walk);) {
        const struct batch *batch = &walk.batch;

        if (is_owed(w, portion.member, batch->block) && !is_right(w, batch))
            return fail(err, -EINVAL,
                        "%s got a wrong result in block %" PRIu64 ", within %" PRIu64
                        " elements of element %" PRIu64,
                        w->view->fabric->vertices[w->view->members[portion.member]].name,
                        batch->block, batch->count, batch->from);
    }
    return 0;
}

/* ---- Memory ---- */

static void lay_out(struct workload *w)
{
    size_t end = 0;

    for (uint32_t member = 0; member < w->view->n_members; member++) {
        size_t in = w->checked ? end : 0;
        size_t out = w->errand.in_place ? in : in + buffer_bytes(w, member, false);

        w->offsets[member][false] = in;
        w->offsets[member][true] = out;
        end = max_u64(
            end, max_u64(in + buffer_bytes(w, member, false), out + buffer_bytes(w, member, true)));
    }
    w->memory_bytes = end + 1;
}

struct workload *workload_create(const struct view *view, const struct errand *errand, bool checked)
{
    const struct call *call = &errand->call;
    const struct call_traits *traits = &call_traits[call->kind];
    struct workload *w = malloc(sizeof(*w));

    if (!w)
        return nullptr;
    *w = (struct workload){
        .view = view,
        .errand = *errand,
        .traits = traits,
        .kernel = traits->reduces ? call_kernel(call, view->n_ranks) : nullptr,
        .checked = checked,
        .combines = traits->reduces && !call_starts_raw(call, view->n_ranks, view->n_members),
        .stride = traits->counts == COUNTS_PAIRED ? errand->longest : call->count,
        .memory = MAP_FAILED,
        .offsets = calloc(view->n_members, sizeof(*w->offsets))};
    w->errand.in_place &= (call->kind == CALL_REDUCE || call->kind == CALL_ALLREDUCE) &&
                          element_size(w, false) == element_size(w, true);
    if (w->offsets) {
        lay_out(w);
        w->memory = mmap(nullptr, w->memory_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    if (w->memory != MAP_FAILED && (!checked || !w->kernel || make_reference(w)))
        return w;
    workload_free(w);
    return nullptr;
}

void workload_free(struct workload *w)
{
    if (!w)
        return;
    if (w->memory != MAP_FAILED)
        munmap(w->memory, w->memory_bytes);
    free(w->reference);
    free(w->offsets);
    free(w);
}
