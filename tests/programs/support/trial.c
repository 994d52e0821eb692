#include "tests/programs/support/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/support/expect.h"

/* A block's elements repeat, so that checking costs little more than reading. The period is prime,
 * so that no misplaced chunk or window fits by chance. */
#define PERIOD 251

enum extent {
    NONE,
    ONE,
    ONE_AT_ROOT,
    ONE_OFF_ROOT,
    ALL,
    ALL_AT_ROOT,
};

static const struct shape {
    const char *name;
    enum extent in, out;
    bool reduces;
} shapes[COLLECTIVES] = {
    {"barrier", NONE, NONE, false},
    {"bcast", ONE_AT_ROOT, ONE_OFF_ROOT, false},
    {"reduce", ONE, ONE_AT_ROOT, true},
    {"allreduce", ONE, ONE, true},
    {"scan", ONE, ONE, true},
    {"exscan", ONE, ONE, true},
    {"gather", ONE, ALL_AT_ROOT, false},
    {"scatter", ALL_AT_ROOT, ONE, false},
    {"allgather", ONE, ALL, false},
    {"alltoall", ALL, ALL, false},
    {"reduce_scatter", ALL, ONE, true},
    {"gatherv", ONE, ALL_AT_ROOT, false},
    {"scatterv", ALL_AT_ROOT, ONE, false},
    {"allgatherv", ONE, ALL, false},
    {"alltoallv", ALL, ALL, false},
    {"reduce_scatterv", ALL, ONE, true},
};

/* The input or the output. */
struct side {
    int blocks;
    size_t *counts, *displs, elements;
    unsigned char *data;
    struct fenced buffer;
};

struct trial {
    struct recipe recipe;
    const struct shape *shape;
    coll_comm *comm;
    int rank, size;
    size_t element;
    struct side in, out;
};

static thread_local char complaint[160];

bool collective_has_blocks(enum collective collective)
{
    return collective >= GATHER;
}

void recipe_print(const struct recipe *r, FILE *to)
{
    fprintf(to,
            "%s count=%zu type=%d op=%d rounds=%d root=%d seed=%" PRIu64 " sparse=%d symmetric=%d "
            "in_place=%d displaced=%d nulls=%d in_memory=%d out_memory=%d in_offset=%zu "
            "out_offset=%zu\n",
            shapes[r->collective].name, r->count, r->how.type, r->how.op, r->how.rounds, r->root,
            r->seed, r->sparse, r->symmetric, r->in_place, r->displaced, r->nulls, r->in_memory,
            r->out_memory, r->in_offset, r->out_offset);
}

/* ---- What rank 'from' gives for rank 'to' ---- */

static size_t block_count(const struct trial *t, int from, int to)
{
    const struct recipe *r = &t->recipe;

    if (r->collective < GATHERV)
        return r->count;
    if (r->ring)
        return to == (from + 1) % t->size ? r->count : 0;
    if (t->shape->in == ONE)
        to = from;
    if (t->shape->out == ONE)
        from = to;

    bool swap = r->symmetric && from > to;
    uint64_t state = draw_from(draw_from(r->seed, swap ? to : from), swap ? from : to);
    size_t count = draw(&state) % 4 ? draw(&state) % (r->count + 1) : r->count;

    if (draw(&state) % 100 < (uint64_t)r->sparse)
        count = 0;
    return count + r->odd_counts;
}

static void block_element(const struct trial *t, int from, int to, size_t index, void *element)
{
    uint64_t block = (uint64_t)from * t->size + (t->shape->in >= ALL ? to : 0);
    uint64_t state = draw_from(t->recipe.seed, block * PERIOD + index);

    if (t->shape->reduces) {
        reference_input(&t->recipe.how, state, element);
    } else {
        const uint64_t bits[2] = {state, ~state * 3};

        memcpy(element, bits, t->element);
    }
}

/* ---- Buffers ---- */

static int blocks_here(const struct trial *t, enum extent extent)
{
    bool root = t->rank == t->recipe.root;
    const int blocks[] = {[ONE] = 1,
                          [ONE_AT_ROOT] = root,
                          [ONE_OFF_ROOT] = !root,
                          [ALL] = t->size,
                          [ALL_AT_ROOT] = root ? t->size : 0};

    return blocks[extent];
}

static bool is_displaced(const struct trial *t)
{
    return t->recipe.displaced && t->recipe.collective >= GATHERV && !t->shape->reduces;
}

static void lay_out(struct trial *t, struct side *side, uint64_t state)
{
    bool input = side == &t->in, scattered;
    enum extent extent = input ? t->shape->in : t->shape->out;

    side->blocks = blocks_here(t, extent);
    side->counts = expect_memory(t->size, sizeof(size_t));
    side->displs = expect_memory(t->size, sizeof(size_t));
    scattered = extent >= ALL && is_displaced(t);
    for (int i = 0, turn = (int)(draw(&state) % t->size); i < side->blocks; i++) {
        int b = scattered ? (t->size - i + turn) % t->size : i;

        side->counts[b] = input ? block_count(t, t->rank, b) : block_count(t, b, t->rank);
        side->displs[b] = side->elements + (scattered ? draw(&state) % 3 * 5 : 0);
        side->elements = side->displs[b] + side->counts[b];
    }
}

static unsigned char *block_at(const struct trial *t, const struct side *side, int block)
{
    return side->data + side->displs[block] * t->element;
}

static void allocate(struct trial *t, struct side *side)
{
    const struct recipe *r = &t->recipe;
    bool input = side == &t->in;

    fenced_alloc(&side->buffer, t->comm, input ? r->in_memory : r->out_memory,
                 input ? r->in_offset : r->out_offset, side->elements * t->element);
    side->data = side->buffer.data;
}

static void place_buffers(struct trial *t)
{
    bool in_all = t->shape->in >= ALL, out_all = t->shape->out >= ALL;
    struct side *whole = in_all ? &t->in : &t->out, *part = in_all ? &t->out : &t->in;

    allocate(t, whole);
    if (!t->recipe.in_place)
        allocate(t, part);
    else
        part->data = in_all == out_all ? whole->data : block_at(t, whole, t->rank);
}

static void fill_block(const struct trial *t, int block)
{
    unsigned char *at = block_at(t, &t->in, block);
    size_t count = t->in.counts[block], done = 0;

    for (; done < count && done < PERIOD; done++)
        block_element(t, t->rank, block, done, at + done * t->element);
    for (; done < count; done *= 2)
        memcpy(at + done * t->element, at,
               (done < count - done ? done : count - done) * t->element);
}

struct trial *trial_prepare(coll_comm *comm, const struct recipe *recipe)
{
    struct trial *t = expect_memory(1, sizeof(*t));

    *t = (struct trial){.recipe = *recipe,
                        .shape = &shapes[recipe->collective],
                        .comm = comm,
                        .rank = coll_rank(comm),
                        .size = coll_size(comm),
                        .element = element_size(recipe->how.type)};
    t->recipe.in_place &= blocks_here(t, t->shape->in) && blocks_here(t, t->shape->out) &&
                          (recipe->collective != ALLTOALLV || recipe->symmetric);
    lay_out(t, &t->in, recipe->seed + t->rank);
    lay_out(t, &t->out, recipe->seed + t->rank + !t->recipe.in_place);
    place_buffers(t);
    for (int b = 0; b < t->in.blocks; b++)
        fill_block(t, b);
    return t;
}

/* ---- The call ---- */

struct arguments {
    void *data;
    size_t *counts, *displs;
};

static struct arguments arguments_of(const struct trial *t, const struct side *side)
{
    struct arguments made = {.data = side->elements || !t->recipe.nulls ? side->data : nullptr};
    size_t bytes = t->size * sizeof(size_t);

    if (side->blocks || !t->recipe.nulls) {
        made.counts = memcpy(expect_memory(1, bytes), side->counts, bytes);
        if (is_displaced(t) || !t->recipe.nulls)
            made.displs = memcpy(expect_memory(1, bytes), side->displs, bytes);
    }
    return made;
}

static void spoil_and_free(const struct trial *t, size_t *array)
{
    if (array)
        explicit_bzero(array, t->size * sizeof(size_t));
    free(array);
}

#define CALL(name, ...)                                                                            \
    (request ? coll_i##name(t->comm, __VA_ARGS__, request) : coll_##name(t->comm, __VA_ARGS__))

static int dispatch(const struct trial *t, struct arguments in, struct arguments out,
                    coll_request **request)
{
    size_t count = t->recipe.count;
    coll_type type = t->recipe.how.type;
    coll_op op = t->recipe.how.op;
    int root = t->recipe.root;

    switch (t->recipe.collective) {
    case BCAST:
        return CALL(bcast, t->in.blocks ? in.data : out.data, count, type, root);
    case REDUCE:
        return CALL(reduce, in.data, out.data, count, type, op, root);
    case ALLREDUCE:
        return CALL(allreduce, in.data, out.data, count, type, op);
    case SCAN:
        return CALL(scan, in.data, out.data, count, type, op);
    case EXSCAN:
        return CALL(exscan, in.data, out.data, count, type, op);
    case GATHER:
        return CALL(gather, in.data, out.data, count, type, root);
    case SCATTER:
        return CALL(scatter, in.data, out.data, count, type, root);
    case ALLGATHER:
        return CALL(allgather, in.data, out.data, count, type);
    case ALLTOALL:
        return CALL(alltoall, in.data, out.data, count, type);
    case REDUCE_SCATTER:
        return CALL(reduce_scatter, in.data, out.data, count, type, op);
    case GATHERV:
        return CALL(gatherv, in.data, t->in.elements, out.data, out.counts, out.displs, type, root);
    case SCATTERV:
        return CALL(scatterv, in.data, in.counts, in.displs, out.data, t->out.elements, type, root);
    case ALLGATHERV:
        return CALL(allgatherv, in.data, out.data, out.counts, out.displs, type);
    case ALLTOALLV:
        return CALL(alltoallv, in.data, in.counts, in.displs, out.data, out.counts, out.displs,
                    type);
    case REDUCE_SCATTERV:
        return CALL(reduce_scatterv, in.data, out.data, in.counts, type, op);
    default:
        return request ? coll_ibarrier(t->comm, request) : coll_barrier(t->comm);
    }
}

int trial_call(struct trial *t, coll_request **request)
{
    struct arguments in = arguments_of(t, &t->in), out = arguments_of(t, &t->out);

    if (t->recipe.bad_input)
        in.data = nullptr;

    int code = dispatch(t, in, out, request);

    /* The library must have its own copies by now. */
    spoil_and_free(t, in.counts);
    spoil_and_free(t, in.displs);
    spoil_and_free(t, out.counts);
    spoil_and_free(t, out.displs);
    return code;
}

/* ---- Checking ---- */

static bool element_is_right(const struct trial *t, const struct side *side, int block,
                             size_t index, const void *got)
{
    unsigned char elements[t->size * ELEMENT_MAX];
    enum collective collective = t->recipe.collective;

    if (side == &t->out && t->shape->reduces) {
        int n = collective == SCAN ? t->rank + 1 : collective == EXSCAN ? t->rank : t->size;

        for (int from = 0; from < n; from++)
            block_element(t, from, t->rank, index, elements + from * t->element);
        return reference_accepts(&t->recipe.how, elements, n, got);
    }
    if (side == &t->in)
        block_element(t, t->rank, block, index, elements);
    else
        block_element(t, t->shape->out >= ALL ? block : t->recipe.root, t->rank, index, elements);
    return memcmp(elements, got, t->element) == 0;
}

static bool block_is_right(const struct trial *t, const struct side *side, int block)
{
    size_t count = side->counts[block], stride = PERIOD * t->element;
    const unsigned char *at = block_at(t, side, block);

    for (size_t first = 0; first < count; first += PERIOD, at += stride) {
        size_t n = count - first < PERIOD ? count - first : PERIOD;

        if (first && memcmp(at, at - stride, n * t->element) == 0)
            continue;
        for (size_t i = 0; i < n; i++) {
            if (element_is_right(t, side, block, i, at + i * t->element))
                continue;

            uint64_t bits = 0;

            memcpy(&bits, at + i * t->element, t->element < 8 ? t->element : 8);
            snprintf(complaint, sizeof(complaint),
                     "%s block %d has the wrong value 0x%" PRIx64 " in element %zu of %zu",
                     side == &t->in ? "input" : "output", block, bits, first + i, count);
            return false;
        }
    }
    return true;
}

static bool overwritten(const struct trial *t, int in_block)
{
    return t->recipe.in_place &&
           (t->shape->in < ALL || t->shape->out >= ALL || in_block == t->rank);
}

static void blank(const struct trial *t, const struct side *side)
{
    for (int b = 0; b < side->blocks; b++)
        memset(block_at(t, side, b), FENCE_BYTE, side->counts[b] * t->element);
}

static const char *find_fault(const struct trial *t, int code)
{
    bool undefined = code != COLL_OK && code != COLL_EMISMATCH && code != COLL_EINVAL;
    bool written = code == COLL_OK && (t->recipe.collective != EXSCAN || t->rank > 0);

    for (int b = 0; b < t->out.blocks && written; b++)
        if (!block_is_right(t, &t->out, b))
            return complaint;
    for (int b = 0; b < t->in.blocks; b++)
        if (!((written || undefined) && overwritten(t, b)) && !block_is_right(t, &t->in, b))
            return complaint;
    blank(t, &t->in);
    if (written || undefined)
        blank(t, &t->out);
    if (!fenced_is_blank(&t->in.buffer) || !fenced_is_blank(&t->out.buffer))
        return "bytes changed that the call must leave alone";
    return nullptr;
}

uint64_t trial_digest(const struct trial *t)
{
    size_t bytes = t->out.elements * t->element;
    uint64_t digest = 0;

    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        if (bytes - at >= sizeof(word))
            memcpy(&word, t->out.data + at, sizeof(word));
        else
            memcpy(&word, t->out.data + at, bytes - at);
        digest = (digest << 7 | digest >> 57) * 0x100000001b3 + word;
    }
    return digest;
}

static void side_free(struct side *side)
{
    fenced_free(&side->buffer);
    free(side->counts);
    free(side->displs);
}

const char *trial_finish(struct trial *t, int code)
{
    const char *fault = find_fault(t, code);

    side_free(&t->in);
    side_free(&t->out);
    free(t);
    return fault;
}

void trial_expect(coll_comm *comm, const struct recipe *recipe)
{
    struct trial *t = trial_prepare(comm, recipe);
    int code = trial_call(t, nullptr);
    const char *fault = trial_finish(t, code);

    if (code || fault) {
        fprintf(stderr, "rank %d: %s: ", coll_rank(comm), fault ? fault : coll_strerror(code));
        recipe_print(recipe, stderr);
    }
    EXPECT(code == COLL_OK && !fault);
}
