/* topology SCENARIO [NUMBER...]: what test_topologies.py asks of virtual topologies, other than
 * right results. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/support/expect.h"

#define ROOM 300000

#define EXPECT_ERROR(call, code, words) EXPECT((call) == (code) && has_words(words))

static coll_comm *world;
static int me, size, numbers[3];
static char in[4 * ROOM], out[4 * ROOM];
static const bool periodic[] = {true, true};

static bool has_words(const char *words)
{
    bool found = strstr(coll_last_error(), words) != nullptr;

    if (!found)
        fprintf(stderr, "the sentence is: %s\n", coll_last_error());
    return found;
}

static coll_comm *torus(int n_dims, bool reorder)
{
    int dims[2] = {};
    coll_comm *cart;

    EXPECT_OK(coll_cart_dims(size, n_dims, dims));
    EXPECT_OK(coll_cart_create(world, n_dims, dims, periodic, reorder, &cart));
    return cart;
}

static void print_new_ranks(coll_comm *comm)
{
    int *ranks = expect_memory(size, sizeof(int));

    EXPECT_OK(coll_gather(world, &(int){coll_rank(comm)}, ranks, 1, COLL_I32, 0));
    for (int rank = 0; me == 0 && rank < size; rank++)
        printf("%d%c", ranks[rank], rank + 1 < size ? ' ' : '\n');
    free(ranks);
    EXPECT_OK(coll_comm_free(comm));
}

/* A square torus, and a graph in which only the edges to the rank opposite have weight. */
static void reorder(void)
{
    int across = (me + size / 2) % size;
    int from[] = {(me + size - 1) % size, across}, to[] = {(me + 1) % size, across};
    coll_comm *graph;

    print_new_ranks(torus(2, true));
    EXPECT_OK(coll_graph_create(world, 2, from, 2, to, (size_t[]){0, 1}, true, &graph));
    print_new_ranks(graph);
}

/* CALLS exchanges of COUNT bytes on a square torus, with VARIED counts or not. */
static void halo(void)
{
    coll_comm *cart = torus(2, false);
    size_t count = numbers[1], counts[] = {count, count, count, count};

    for (int i = 0; i < numbers[0]; i++)
        EXPECT_OK(numbers[2] ? coll_neighbor_alltoallv(cart, in, counts, nullptr, out, counts,
                                                       nullptr, COLL_U8)
                             : coll_neighbor_alltoall(cart, in, out, count, COLL_U8));
    EXPECT_OK(coll_comm_free(cart));
}

/* Exchanges on a ring until rank 2 leaves without a word. */
static void death(void)
{
    coll_comm *ring = torus(1, false), *alive;
    int code = COLL_OK;

    for (int i = 0; code == COLL_OK; i++) {
        if (me == 2 && i == 20)
            _Exit(0);
        code = coll_neighbor_alltoall(ring, in, out, numbers[0], COLL_U8);
    }
    EXPECT_ERROR(code, COLL_EPEER, "rank 2");
    EXPECT_OK(coll_shrink(ring, &alive));
    EXPECT(coll_size(alive) == size - 1);
    EXPECT_OK(coll_comm_free(alive));
    EXPECT_OK(coll_comm_free(ring));
}

static void sides(void)
{
    int two[] = {0, 0}, three[] = {0, 0, 0}, fixed[] = {0, 3, 0}, prime[] = {0, 0};

    EXPECT(coll_cart_dims(72, 2, two) == COLL_OK && two[0] == 9 && two[1] == 8);
    EXPECT(coll_cart_dims(360, 3, three) == COLL_OK && three[0] == 9 && three[1] == 8);
    EXPECT(coll_cart_dims(18, 3, fixed) == COLL_OK && fixed[0] == 3 && fixed[2] == 2);
    EXPECT(coll_cart_dims(1048573, 2, prime) == COLL_OK && prime[0] == 1048573 && prime[1] == 1);
    EXPECT_ERROR(coll_cart_dims(7, 2, (int[]){2, 0}), COLL_EINVAL, "no grid of 7 ranks");
    EXPECT_ERROR(coll_cart_dims(8, 2, (int[]){2, 2}), COLL_EINVAL, "no grid of 8 ranks");
    EXPECT_ERROR(coll_cart_dims(8, 2, (int[]){-2, 0}), COLL_EINVAL, "no grid of 8 ranks");
}

/* Calls that are invalid on all ranks, after which the communicators go on. */
static void refusals(void)
{
    coll_comm *made, *ring = torus(1, false);
    int next = (me + 1) % size, previous = (me + size - 1) % size, rank;

    sides();
    EXPECT_ERROR(coll_cart_create(world, 2, (int[]){size, 2}, nullptr, false, &made), COLL_EINVAL,
                 "more places");
    EXPECT_ERROR(coll_cart_create(world, 1, (int[]){0}, nullptr, false, &made), COLL_EINVAL,
                 "dims[0] is 0");
    EXPECT_ERROR(coll_cart_create(world, 1, (int[]){1 + (me == 2)}, nullptr, false, &made),
                 COLL_EINVAL, "rank 2");
    EXPECT_ERROR(coll_graph_create(world, 1, &size, 0, nullptr, nullptr, false, &made), COLL_EINVAL,
                 "sources[0]");
    EXPECT_ERROR(coll_graph_create(world, 0, nullptr, 0, nullptr, nullptr, me == 1, &made),
                 COLL_EINVAL, "differ in reorder");
    EXPECT_ERROR(coll_graph_create(world, me != 2, &previous, 1, &next, nullptr, true, &made),
                 COLL_EINVAL, "rank 1 lists rank 2 as a destination more often");
    EXPECT(!made);
    EXPECT_ERROR(coll_neighbor_alltoall(world, in, out, 1, COLL_U8), COLL_EINVAL, "no topology");
    EXPECT_ERROR(coll_cart_coords(world, 0, &rank), COLL_EINVAL, "no grid");
    EXPECT_ERROR(coll_cart_coords(ring, size, &rank), COLL_EINVAL, "out of range");
    EXPECT_ERROR(coll_cart_shift(ring, 1, 1, &rank, &rank), COLL_EINVAL, "no dimension 1");
    EXPECT_ERROR(coll_neighbor_alltoall(ring, in, in + 1, 1, COLL_U8), COLL_EINVAL, "overlaps");
    EXPECT_ERROR(coll_neighbor_allgather(ring, in, nullptr, 1, COLL_U8), COLL_EINVAL, "is NULL");
    EXPECT_ERROR(coll_neighbor_allgatherv(ring, in, 1, out, nullptr, nullptr, COLL_U8), COLL_EINVAL,
                 "counts are NULL");
    EXPECT_ERROR(coll_neighbor_alltoall(ring, in, out, SIZE_MAX, COLL_U8), COLL_EINVAL, "4 TiB");
    EXPECT_OK(coll_neighbor_alltoall(ring, in, out, 1, COLL_U8));
    EXPECT_OK(coll_barrier(world));
    EXPECT_OK(coll_comm_free(ring));
}

/* Rank 2's neighbours fail in the call itself, and the others by the next barrier. */
static void expect_mismatch(coll_comm *ring, int code, bool must_fail)
{
    EXPECT(code == COLL_EMISMATCH || !must_fail);
    EXPECT(code == COLL_OK || memchr(out, 1, sizeof(out)) == nullptr);
    EXPECT_CODE(coll_barrier(ring), COLL_EMISMATCH);
    if (me == 0)
        puts(coll_last_error());
    EXPECT_OK(coll_barrier(world));
    EXPECT_OK(coll_comm_free(ring));
}

/* On a ring, rank 2 sends SENT bytes up where rank 3 expects EXPECTED. */
static void counts(void)
{
    coll_comm *ring = torus(1, false);
    size_t sent[] = {7, me == 2 ? numbers[0] : 7}, expected[] = {me == 3 ? numbers[1] : 7, 7};

    memset(in + 7, me == 2, ROOM);
    expect_mismatch(
        ring, coll_neighbor_alltoallv(ring, in, sent, nullptr, out, expected, nullptr, COLL_U8),
        me == 3);
}

/* Rank 2 gives the count ODD, which is invalid if negative, and the others USUAL. */
static void call(void)
{
    coll_comm *ring = torus(1, false);

    memset(in, me == 2, sizeof(in));

    int code = coll_neighbor_alltoall(ring, in, out, numbers[me != 2], COLL_U8);

    EXPECT(me != 2 || code == (numbers[0] < 0 ? COLL_EINVAL : COLL_EMISMATCH));
    expect_mismatch(ring, code, me == 1 || me == 3);
}

/* In pairs that no edge joins, all but the first run far ahead with a call that it never makes. */
static void apart(void)
{
    int partner = me ^ 1, code = COLL_OK;
    coll_comm *pairs;

    EXPECT_OK(coll_graph_create(world, 1, &partner, 1, &partner, nullptr, false, &pairs));
    for (int i = 0; me > 1 && i < 300 && code == COLL_OK; i++)
        code = coll_neighbor_alltoall(pairs, in, out, 1, COLL_U8);
    EXPECT_OK(coll_barrier(world));
    expect_mismatch(pairs, coll_barrier(pairs), true);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"reorder", reorder}, {"halo", halo}, {"refusals", refusals},
                     {"counts", counts},   {"call", call}, {"apart", apart},
                     {"death", death}};
    size_t found = 0;

    EXPECT(argc >= 2 && argc - 2 <= (int)LENGTH(numbers));
    while (strcmp(scenarios[found].name, argv[1]) != 0)
        EXPECT(++found < LENGTH(scenarios));
    for (int i = 2; i < argc; i++)
        numbers[i - 2] = (int)strtol(argv[i], nullptr, 10);
    EXPECT_OK(coll_init(&world));
    me = coll_rank(world);
    size = coll_size(world);
    scenarios[found].run();
    return coll_comm_free(world);
}
