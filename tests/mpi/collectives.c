/* collectives SEED ROUNDS: random collectives on random communicators, in which each rank describes
 * the same integers with datatypes of its own choosing. Results come from a formula, and every
 * byte of both buffers is checked, gaps included. Rank 0 makes ROUNDS + 3 calls. */
#include <stdint.h>

#include "tests/mpi/check.h"

#define RANKS_MAX 16
#define GAP (-7)

enum kind {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    REDUCE,
    ALLREDUCE,
    SCAN,
    EXSCAN,
    SCATTERED_SUM,
    SCATTERED_SUMV,
    BARRIER,
    KINDS,
};

/* A way to lay integers out: 'ints' to an item, at these places, and an item every 'extent'. */
static struct form {
    int ints, places[2], extent;
    MPI_Datatype type;
} forms[] = {
    {.ints = 1, .places = {}, .extent = 1},     {.ints = 2, .places = {0, 1}, .extent = 2},
    {.ints = 1, .places = {}, .extent = 2},     {.ints = 2, .places = {1, 0}, .extent = 2},
    {.ints = 2, .places = {0, 3}, .extent = 4}, {.ints = 2, .places = {1, 2}, .extent = 2},
};

struct buffer {
    const struct form *form;
    int counts[RANKS_MAX], displs[RANKS_MAX]; /* in items */
    MPI_Count wide_counts[RANKS_MAX];
    MPI_Aint wide_displs[RANKS_MAX];
    int *memory, *wanted, origin, length;
    void *base;
};

struct round {
    int number;
    enum kind kind;
    MPI_Comm comm;
    int rank, size, root, scale;
    bool varied, in_place, blocking, wide;
    bool plain; /* this rank uses MPI_INT, and no negative displacement */
    struct buffer in, out;
    MPI_Request request;
};

static uint64_t seed, shared_state, own_state;

static int mix(uint64_t x, int bound)
{
    x = (x ^ x >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return (int)((x >> 33) % bound);
}

static int draw(uint64_t *state, int bound)
{
    return mix(++*state, bound);
}

static void make_forms(void)
{
    forms[0].type = MPI_INT;
    MPI_Type_contiguous(2, MPI_INT, &forms[1].type);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &forms[2].type);
    MPI_Type_create_indexed_block(2, 1, forms[3].places, MPI_INT, &forms[3].type);
#if HAS_LARGE_COUNTS
    MPI_Type_vector_c(2, 1, 3, MPI_INT, &forms[4].type);
#else
    MPI_Type_vector(2, 1, 3, MPI_INT, &forms[4].type);
#endif
    MPI_Type_create_indexed_block(1, 2, forms[5].places, MPI_INT, &forms[5].type);
    for (size_t i = 1; i < ARRAY_LEN(forms); i++)
        MPI_Type_commit(&forms[i].type);
}

/* Integers in the block that passes between two ranks; even, and the same in both directions. */
static int block_ints(const struct round *r, int a, int b)
{
    int pair = r->kind == ALLTOALLV ? (a + 1) * (b + 1) : a;

    return 2 * r->scale * (r->varied ? mix(r->number * 1000 + pair, 4) : 1);
}

static int value(const struct round *r, int source, int block, int i)
{
    return mix(((uint64_t)r->number << 40) + ((uint64_t)source << 32) + (block << 24) + i, 1000000);
}

static const struct form *draw_form(const struct round *r)
{
    return &forms[r->plain ? 0 : draw(&own_state, ARRAY_LEN(forms))];
}

/* Varied blocks lie in reverse order, apart, and on both sides of the base address. */
static void lay_out(const struct round *r, struct buffer *b, int blocks, int only, bool displaced)
{
    int items = 0;

    b->form = r->kind >= REDUCE && b == &r->out ? r->in.form : draw_form(r);
    for (int n = 0; n < blocks; n++) {
        int block = displaced ? blocks - 1 - n : n;

        b->counts[block] = block_ints(r, blocks == 1 ? only : block, r->rank) / b->form->ints;
        b->displs[block] = items;
        items += b->counts[block] + displaced;
    }

    int before_base = displaced && !r->plain ? items / 2 : 0;

    for (int block = 0; block < blocks; block++) {
        b->displs[block] -= before_base;
        b->wide_counts[block] = b->counts[block];
        b->wide_displs[block] = b->displs[block];
    }
    b->origin = 4 + before_base * b->form->extent;
    b->length = items * b->form->extent + 8;
    b->memory = zeroed(b->length, sizeof(int));
    b->wanted = zeroed(b->length, sizeof(int));
    for (int i = 0; i < b->length; i++)
        b->memory[i] = b->wanted[i] = GAP;
    b->base = b->memory + b->origin;
}

static int place(const struct buffer *b, int block, int i)
{
    const struct form *form = b->form;

    return b->origin + (b->displs[block] + i / form->ints) * form->extent +
           form->places[i % form->ints];
}

/* Puts this rank's input number 'number' in a block. */
static void give(const struct round *r, struct buffer *b, int block, int number)
{
    for (int i = 0; i < b->counts[block] * b->form->ints; i++)
        b->memory[place(b, block, i)] = b->wanted[place(b, block, i)] =
            value(r, r->rank, number, i);
}

/* Expects, in a block, the sum of input 'number' over ranks 'first' to 'end' - 1. */
static void want(const struct round *r, struct buffer *b, int block, int ints, int first, int end,
                 int number)
{
    for (int i = 0; first < end && i < ints; i++) {
        int sum = 0;

        for (int source = first; source < end; source++)
            sum += value(r, source, number, i);
        b->wanted[place(b, block, i)] = sum;
    }
}

static void fill(struct round *r)
{
    enum kind kind = r->kind;
    bool root = r->rank == r->root, gathers = kind == GATHER || kind == GATHERV;
    bool scatters = kind == SCATTER || kind == SCATTERV;
    bool exchanges = kind == ALLTOALL || kind == ALLTOALLV;
    bool splits = kind == SCATTERED_SUM || kind == SCATTERED_SUMV;
    bool collects = gathers || exchanges || kind == ALLGATHER || kind == ALLGATHERV;
    int in_blocks = scatters || exchanges || splits ? r->size : 1;
    int out_blocks = collects || (splits && r->in_place) ? r->size : 1;
    int ints = block_ints(r, r->rank, r->rank), end = r->size;

    r->in_place &= kind != BCAST && (root || !(gathers || scatters || kind == REDUCE));
    lay_out(r, &r->in, in_blocks, r->rank, r->varied && in_blocks > 1 && !splits);
    lay_out(r, &r->out, out_blocks, r->rank, r->varied && out_blocks > 1 && !splits);
    for (int block = 0; block < in_blocks; block++)
        if (r->in_place && !scatters)
            give(r, &r->out, in_blocks == out_blocks ? block : r->rank, block);
        else
            give(r, kind == BCAST && root ? &r->out : &r->in, block, block);
    if (r->in_place)
        (scatters ? &r->out : &r->in)->base = MPI_IN_PLACE;
    if (kind == BARRIER || (!root && (gathers || kind == REDUCE)) || (scatters && r->in_place))
        return;
    if (kind == SCAN || kind == EXSCAN)
        end = r->rank + (kind == SCAN);
    if (kind >= REDUCE)
        want(r, &r->out, 0, ints, 0, end, splits ? r->rank : 0);
    else if (!collects)
        want(r, &r->out, 0, ints, r->root, r->root + 1, scatters ? r->rank : 0);
    for (int from = 0; collects && from < r->size; from++)
        want(r, &r->out, from, block_ints(r, from, r->rank), from, from + 1,
             exchanges ? r->rank : 0);
}

#define CALL(name, iname, c, ...)                                                                  \
    (r->blocking ? MPI_##name##c(__VA_ARGS__, r->comm)                                             \
                 : MPI_##iname##c(__VA_ARGS__, r->comm, &r->request))
#define ONE(b) (b)->base, (b)->counts[0], (b)->form->type
#define MANY(b, width) (b)->base, (b)->width##counts, (b)->width##displs, (b)->form->type
#define SUM(counts) in->base, out->base, counts, in->form->type, MPI_SUM

#define DEFINE_START(function, c, width)                                                           \
    static int function(struct round *r, const struct buffer *in, const struct buffer *out)        \
    {                                                                                              \
        switch (r->kind) {                                                                         \
        case BCAST:                                                                                \
            return CALL(Bcast, Ibcast, c, ONE(out), r->root);                                      \
        case GATHER:                                                                               \
            return CALL(Gather, Igather, c, ONE(in), ONE(out), r->root);                           \
        case GATHERV:                                                                              \
            return CALL(Gatherv, Igatherv, c, ONE(in), MANY(out, width), r->root);                 \
        case SCATTER:                                                                              \
            return CALL(Scatter, Iscatter, c, ONE(in), ONE(out), r->root);                         \
        case SCATTERV:                                                                             \
            return CALL(Scatterv, Iscatterv, c, MANY(in, width), ONE(out), r->root);               \
        case ALLGATHER:                                                                            \
            return CALL(Allgather, Iallgather, c, ONE(in), ONE(out));                              \
        case ALLGATHERV:                                                                           \
            return CALL(Allgatherv, Iallgatherv, c, ONE(in), MANY(out, width));                    \
        case ALLTOALL:                                                                             \
            return CALL(Alltoall, Ialltoall, c, ONE(in), ONE(out));                                \
        case ALLTOALLV:                                                                            \
            return CALL(Alltoallv, Ialltoallv, c, MANY(in, width), MANY(out, width));              \
        case REDUCE:                                                                               \
            return CALL(Reduce, Ireduce, c, SUM(in->counts[0]), r->root);                          \
        case ALLREDUCE:                                                                            \
            return CALL(Allreduce, Iallreduce, c, SUM(in->counts[0]));                             \
        case SCAN:                                                                                 \
            return CALL(Scan, Iscan, c, SUM(in->counts[0]));                                       \
        case EXSCAN:                                                                               \
            return CALL(Exscan, Iexscan, c, SUM(in->counts[0]));                                   \
        case SCATTERED_SUM:                                                                        \
            return CALL(Reduce_scatter_block, Ireduce_scatter_block, c, SUM(in->counts[0]));       \
        case SCATTERED_SUMV:                                                                       \
            return CALL(Reduce_scatter, Ireduce_scatter, c, SUM(in->width##counts));               \
        default:                                                                                   \
            return r->blocking ? MPI_Barrier(r->comm) : MPI_Ibarrier(r->comm, &r->request);        \
        }                                                                                          \
    }

DEFINE_START(start, , )
#if HAS_LARGE_COUNTS
DEFINE_START(start_wide, _c, wide_)
#else
DEFINE_START(start_wide, , )
#endif

static void begin(struct round *r, int number, MPI_Comm comm)
{
    static const int scales[] = {0, 1, 1, 3, 50, 700, 9000};
    enum kind kind = number % KINDS;

    *r = (struct round){number,        kind,          comm,
                        rank_in(comm), size_of(comm), .request = MPI_REQUEST_NULL};
    r->root = draw(&shared_state, r->size);
    r->scale = scales[draw(&shared_state, ARRAY_LEN(scales))];
    r->in_place = draw(&shared_state, 2);
    r->blocking = draw(&shared_state, 2);
    r->plain = draw(&own_state, 2);
    r->wide = draw(&own_state, 2);
    r->varied = kind == GATHERV || kind == SCATTERV || kind == ALLGATHERV || kind == ALLTOALLV ||
                kind == SCATTERED_SUMV;
    fill(r);
    CHECK(r->in.form && r->out.form, "no layout");
    CHECK_EQUAL((r->wide ? start_wide : start)(r, &r->in, &r->out), MPI_SUCCESS);
}

static void verify(const struct round *r, struct buffer *b)
{
    for (int i = 0; i < b->length; i++)
        CHECK(
            b->memory[i] == b->wanted[i],
            "seed %llu round %d kind %d rank %d of %d, in place %d, form %d: %s[%d] is %d, not %d",
            (unsigned long long)seed, r->number, r->kind, r->rank, r->size, r->in_place,
            (int)(b->form - forms), b == &r->in ? "in" : "out", i, b->memory[i], b->wanted[i]);
    free(b->memory);
    free(b->wanted);
}

static void finish(struct round *r)
{
    CHECK_EQUAL(MPI_Wait(&r->request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    verify(r, &r->in);
    verify(r, &r->out);
}

int main(int argc, char **argv)
{
    MPI_Comm comms[] = {WORLD, WORLD, WORLD, MPI_COMM_SELF, WORLD};
    struct round window[3];

    MPI_Init(&argc, &argv);
    CHECK(argc == 3 && size_of(WORLD) <= RANKS_MAX, "usage: collectives SEED ROUNDS");

    int rank = rank_in(WORLD), rounds = (int)strtol(argv[2], nullptr, 10),
        depth = ARRAY_LEN(window);

    seed = strtoull(argv[1], nullptr, 10);
    shared_state = seed << 32;
    own_state = shared_state + ((uint64_t)(rank + 1) << 24);
    make_forms();
    MPI_Comm_split(WORLD, 0, rank % 2 * RANKS_MAX - rank, &comms[1]);
    MPI_Comm_split(WORLD, rank % 2, 0, &comms[2]);
    for (int i = 1; i <= 3; i++)
        MPI_Barrier(comms[i]);
    for (int number = 0; number < rounds + depth; number++) {
        if (number >= depth)
            finish(&window[number % depth]);
        if (number < rounds)
            begin(&window[number % depth], number, comms[mix(seed + number / 5, ARRAY_LEN(comms))]);
    }
    return MPI_Finalize();
}
