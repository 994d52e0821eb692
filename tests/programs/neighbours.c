/* neighbours SEED ROUNDS: neighbour collectives on random grids and graphs. Every rank draws the
 * whole topology, and works out from that alone what it must receive. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/core/util.h"
#include "tests/programs/support/expect.h"

#define RANKS 16
#define DEGREE 8
#define CALLS 6
#define UNTOUCHED 0xee

enum form {
    ALLGATHER,
    ALLTOALL,
    ALLGATHERV,
    ALLTOALLV,
    FORMS
};

static struct vertex {
    int n_in, n_out;
    int to[DEGREE], from[DEGREE], sent_as[DEGREE];
    size_t weights[DEGREE];
} vertices[RANKS];

/* One side of a call. */
struct buffer {
    unsigned char *data;
    size_t counts[DEGREE], displs[DEGREE], bytes;
};

struct exchange {
    enum form form;
    coll_type type;
    size_t size, longest;
    uint64_t salt;
    bool shared, gaps, joined; /* coll_mem_alloc() memory; displacements; one array for both */
    struct buffer in, out;
    coll_request *request;
};

static uint64_t state;

static uint64_t draw(uint64_t limit)
{
    state = hash_mix(state, 1);
    return state % limit;
}

/* ---- Topologies ---- */

static void link_grid(int n_dims, const int *dims, const bool *periodic, int size)
{
    for (int rank = 0; rank < size; rank++) {
        struct vertex *v = &vertices[rank];

        v->n_in = v->n_out = 2 * n_dims;
        for (int dim = 0, block = 0, stride = size; dim < n_dims; dim++, block += 2) {
            stride /= dims[dim];

            int at = rank / stride % dims[dim], across = (dims[dim] - 1) * stride;

            v->to[block] = at > 0 ? rank - stride : periodic[dim] ? rank + across : COLL_NO_RANK;
            v->to[block + 1] = at < dims[dim] - 1 ? rank + stride
                               : periodic[dim]    ? rank - across
                                                  : COLL_NO_RANK;
            v->sent_as[block] = block + 1;
            v->sent_as[block + 1] = block;
        }
        memcpy(v->from, v->to, sizeof(v->to));
    }
}

static void check_grid_queries(const coll_comm *cart, int n_dims)
{
    const struct vertex *me = &vertices[coll_rank(cart)];
    int coords[DEGREE], below, above, rank;

    EXPECT_OK(coll_cart_coords(cart, coll_rank(cart), coords));
    for (int dim = 0, block = 0; dim < n_dims; dim++, block += 2) {
        EXPECT_OK(coll_cart_shift(cart, dim, 1, &below, &above));
        EXPECT(below == me->to[block] && above == me->to[block + 1]);
        coords[dim]--;
        EXPECT_CODE(coll_cart_rank(cart, coords, &rank), below < 0 ? COLL_EINVAL : COLL_OK);
        EXPECT(below < 0 || rank == below);
        coords[dim]++;
    }
}

static coll_comm *make_grid(coll_comm *world, bool reorder)
{
    int n_dims = (int)draw(DEGREE / 2 + 1), dims[DEGREE] = {}, members;
    int size = n_dims == 0 ? 1 : coll_size(world) - (int)draw(2) * (int)draw(coll_size(world));
    bool periodic[DEGREE];
    coll_comm *cart;

    for (int dim = 0; dim < n_dims; dim++)
        periodic[dim] = draw(2);
    EXPECT_OK(coll_cart_dims(size, n_dims, dims));
    link_grid(n_dims, dims, periodic, size);
    EXPECT_OK(coll_cart_create(world, n_dims, dims, periodic, reorder, &cart));
    EXPECT_OK(coll_allreduce(world, &(int){cart != nullptr}, &members, 1, COLL_I32, COLL_SUM));
    EXPECT(members == size);
    if (cart)
        check_grid_queries(cart, n_dims);
    return cart;
}

/* Few ranks and many draws make loops and repeated edges common. */
static coll_comm *make_graph(coll_comm *world, bool reorder)
{
    int size = coll_size(world);
    const struct vertex *me = &vertices[coll_rank(world)];
    coll_comm *graph;

    for (uint64_t edges = draw(5 * (uint64_t)size); edges > 0; edges--) {
        int from = (int)draw(size), to = (int)draw(size), loose = (int)draw(12);
        struct vertex *a = &vertices[from], *b = &vertices[to];

        if (a->n_out == DEGREE || b->n_in == DEGREE)
            continue;
        b->sent_as[b->n_in] = a->n_out;
        b->from[b->n_in++] = loose ? from : COLL_NO_RANK;
        a->weights[a->n_out] = draw(100);
        a->to[a->n_out++] = loose ? to : COLL_NO_RANK;
    }
    EXPECT_OK(coll_graph_create(world, me->n_in, me->from, me->n_out, me->to,
                                draw(2) ? me->weights : nullptr, reorder, &graph));
    return graph;
}

static void check_lists(const coll_comm *comm)
{
    const struct vertex *me = &vertices[coll_rank(comm)];
    int ranks[DEGREE];

    EXPECT(coll_neighbors(comm, COLL_SOURCES, ranks, DEGREE) == me->n_in);
    EXPECT(memcmp(ranks, me->from, me->n_in * sizeof(int)) == 0);
    EXPECT(coll_neighbors(comm, COLL_DESTINATIONS, ranks, DEGREE) == me->n_out);
    EXPECT(memcmp(ranks, me->to, me->n_out * sizeof(int)) == 0);
}

/* ---- Calls ---- */

static bool gathers(const struct exchange *x)
{
    return x->form == ALLGATHER || x->form == ALLGATHERV;
}

/* Names what 'rank' sends as its block 'block'. */
static uint64_t key_of(const struct exchange *x, int rank, int block)
{
    return hash_mix(x->salt, (uint64_t)rank * DEGREE + (gathers(x) ? 0 : block));
}

static size_t count_of(const struct exchange *x, uint64_t key)
{
    if (x->form == ALLGATHER || x->form == ALLTOALL)
        return x->longest;
    return key % 4 == 0 ? 0 : key / 4 % (1 + (key % 4 == 1 ? x->longest / 100 : x->longest));
}

static void fill(const struct exchange *x, uint64_t key, unsigned char *data)
{
    for (size_t i = 0, bytes = count_of(x, key) * x->size; i < bytes; i++)
        data[i] = (unsigned char)(key + i + (i >> 8) + (i >> 16));
}

static void lay_out(const struct exchange *x, struct buffer *buffer, int n, bool gaps)
{
    size_t at = 0;

    for (int i = 0; i < n; i++) {
        int block = gaps ? n - 1 - i : i;

        buffer->displs[block] = at;
        at += buffer->counts[block] + (gaps ? 3 : 0);
    }
    buffer->bytes = at * x->size + 1;
}

static unsigned char *allocate(coll_comm *comm, const struct exchange *x, size_t bytes)
{
    void *memory;

    if (x->shared)
        EXPECT_OK(coll_mem_alloc(comm, bytes, &memory));
    else
        memory = expect_memory(bytes, 1);
    return memset(memory, UNTOUCHED, bytes);
}

static void release(const struct exchange *x, void *memory)
{
    if (x->shared)
        EXPECT_OK(coll_mem_free(memory));
    else
        free(memory);
}

/* Each rank chooses its own memory, and whether to block. */
static void prepare(coll_comm *comm, struct exchange *x, uint64_t own)
{
    static const size_t longest[] = {0, 1, 5, 100, 600, 5000, 40000, 40000, 300000};
    int rank = coll_rank(comm);
    const struct vertex *me = &vertices[rank];

    *x = (struct exchange){.form = draw(FORMS), .shared = own & 1, .joined = own & 2};
    x->longest = longest[draw(LENGTH(longest))];
    x->type = draw(2) ? COLL_U8 : COLL_F64;
    x->size = x->type == COLL_U8 ? 1 : 8;
    x->salt = draw(UINT64_MAX);
    x->gaps = x->form >= ALLGATHERV && own & 4;

    int n_in = gathers(x) ? 1 : me->n_out;

    for (int i = 0; i < n_in; i++)
        x->in.counts[i] = count_of(x, key_of(x, rank, i));
    for (int i = 0; i < me->n_in; i++)
        x->out.counts[i] = count_of(x, key_of(x, me->from[i], me->sent_as[i]));
    lay_out(x, &x->in, n_in, x->gaps);
    lay_out(x, &x->out, me->n_in, x->gaps);
    x->in.data = allocate(comm, x, x->in.bytes + (x->joined ? x->out.bytes : 0));
    x->out.data = x->joined ? x->in.data + x->in.bytes : allocate(comm, x, x->out.bytes);
    for (int i = 0; i < n_in; i++)
        fill(x, key_of(x, rank, i), x->in.data + x->in.displs[i] * x->size);
}

#define CALL(name, ...)                                                                            \
    (blocking ? coll_neighbor_##name(comm, x->in.data, __VA_ARGS__, x->type)                       \
              : coll_ineighbor_##name(comm, x->in.data, __VA_ARGS__, x->type, &x->request))

static int call(coll_comm *comm, struct exchange *x, bool blocking)
{
    const size_t *in_displs = x->gaps ? x->in.displs : nullptr;
    const size_t *out_displs = x->gaps ? x->out.displs : nullptr;

    switch (x->form) {
    case ALLGATHER:
        return CALL(allgather, x->out.data, x->longest);
    case ALLTOALL:
        return CALL(alltoall, x->out.data, x->longest);
    case ALLGATHERV:
        return CALL(allgatherv, x->in.counts[0], x->out.data, x->out.counts, out_displs);
    default:
        return CALL(alltoallv, x->in.counts, in_displs, x->out.data, x->out.counts, out_displs);
    }
}

static void finish(const coll_comm *comm, struct exchange *x)
{
    const struct vertex *me = &vertices[coll_rank(comm)];
    unsigned char *wanted = memset(expect_memory(x->out.bytes, 1), UNTOUCHED, x->out.bytes);

    if (x->request)
        EXPECT_OK(coll_wait(x->request));
    for (int i = 0; i < me->n_in; i++)
        if (me->from[i] != COLL_NO_RANK)
            fill(x, key_of(x, me->from[i], me->sent_as[i]), wanted + x->out.displs[i] * x->size);
    EXPECT(memcmp(x->out.data, wanted, x->out.bytes) == 0);
    free(wanted);
    release(x, x->in.data);
    if (!x->joined)
        release(x, x->out.data);
}

static void exchange_on(coll_comm *comm)
{
    struct exchange calls[CALLS];

    check_lists(comm);
    for (int i = 0; i < CALLS; i++) {
        uint64_t own = hash_mix(state, coll_rank(comm));

        prepare(comm, &calls[i], own);
        EXPECT_OK(call(comm, &calls[i], own & 8));
        if (draw(4) == 0)
            EXPECT_OK(coll_barrier(comm));
    }
    for (int i = CALLS; i-- > 0;)
        finish(comm, &calls[i]);
}

int main(int argc, char **argv)
{
    coll_comm *world;

    EXPECT(argc == 3);
    EXPECT_OK(coll_init(&world));
    EXPECT(coll_size(world) <= RANKS);
    for (uint64_t round = 0; round < strtoull(argv[2], nullptr, 10); round++) {
        state = hash_mix(strtoull(argv[1], nullptr, 10) << 32, round);
        memset(vertices, 0, sizeof(vertices));

        bool reorder = draw(2);
        coll_comm *comm = (round % 2 ? make_graph : make_grid)(world, reorder);

        if (comm) {
            EXPECT(reorder || coll_rank(comm) == coll_rank(world));
            exchange_on(comm);
        }
        EXPECT_OK(coll_comm_free(comm));
    }
    return coll_comm_free(world);
}
