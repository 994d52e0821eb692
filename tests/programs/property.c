/* property SEED CASES LARGEST_BUFFER_BYTES
 *
 * Run by every rank of a job. Draws groups and calls from the seed, keeps many in flight, and
 * checks each against the serial reference. A failure names the seed and the case. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/support/expect.h"
#include "tests/programs/support/trial.h"

#define GROUPS 4 /* the first is the world */
#define BATCH_MAX 24
#define WINDOW_BYTES ((size_t)4 << 20)

struct group {
    coll_comm *comm; /* NULL where this rank is in none */
    uint64_t color;
};

struct running {
    long number;
    struct recipe recipe;
    coll_comm *comm;
    struct trial *trial;
    coll_request *request;
    uint64_t digest;
};

static uint64_t seed;
static size_t largest;
static uint64_t common, own; /* draws that all ranks make alike, and this rank's */
static struct group groups[GROUPS];

static bool one_in(uint64_t *state, unsigned n)
{
    return draw(state) % n == 0;
}

[[noreturn]] static void report(const struct running *call, const char *what)
{
    fprintf(stderr, "seed %" PRIu64 ", case %ld, rank %d (%d of %d in its group): %s\n  ", seed,
            call->number, coll_rank(groups[0].comm), coll_rank(call->comm), coll_size(call->comm),
            what);
    recipe_print(&call->recipe, stderr);
    _Exit(1);
}

/* ---- Groups ---- */

static int color_of(uint64_t split, int rank)
{
    uint64_t state = draw_from(split, rank);

    return split % 3 == 0 && one_in(&state, 4) ? -1 : (int)(draw(&state) % (1 + split / 3 % 3));
}

static int key_of(uint64_t split, int rank)
{
    return split & 64 ? 0 : (int)(draw_from(~split, rank) % 9) - 4;
}

static struct group split_group(const struct group *parent, uint64_t split)
{
    int rank = coll_rank(parent->comm), color = color_of(split, rank), key = key_of(split, rank);
    struct group made = {.color = draw_from(parent->color, color)};
    int members = 0, before = 0;

    EXPECT_OK(coll_split(parent->comm, color, key, &made.comm));
    for (int other = 0; other < coll_size(parent->comm); other++) {
        int other_key = key_of(split, other);

        if (color_of(split, other) == color) {
            members++;
            before += other_key < key || (other_key == key && other < rank);
        }
    }
    if (color < 0)
        EXPECT(!made.comm);
    else
        EXPECT(made.comm && coll_size(made.comm) == members && coll_rank(made.comm) == before);
    return made;
}

static void replace_group(int index)
{
    const struct group *parent = &groups[draw(&common) % index];
    uint64_t split = draw(&common);

    EXPECT_OK(coll_comm_free(groups[index].comm));
    groups[index] = parent->comm ? split_group(parent, split) : (struct group){};
}

/* ---- Calls ---- */

static size_t draw_count(uint64_t *state, size_t element, size_t blocks)
{
    size_t most = largest / element / blocks, pick = draw(state) % 20, random = draw(state), count;

    if (pick < 1)
        count = 0;
    else if (pick < 6)
        count = 1 + random % 16;
    else if (pick < 10)
        count = random % 600 | 1;
    else if (pick < 14)
        count = 4096 / element - 2 + random % 5;
    else if (pick < 18)
        count = random % (((size_t)8192 << draw(state) % 7) / element / blocks + 1);
    else if (pick < 19)
        count = WINDOW_BYTES / element / blocks - 1 + random % 3;
    else
        count = most - random % (most / 2 + 1);
    return count < most ? count : most;
}

static struct recipe draw_recipe(uint64_t state, int size)
{
    struct recipe r = {.collective = draw(&state) % COLLECTIVES};

    r.seed = draw(&state) >> 32;
    r.root = (int)(draw(&state) % size);
    r.how.rounds = one_in(&state, 2);
    r.how.type = draw(&state) % (COLL_F64_LOC + 1);
    do
        r.how.op = draw(&state) % (COLL_MAXLOC + 1);
    while (!type_has_op(r.how.type, r.how.op));
    r.count = draw_count(&state, element_size(r.how.type),
                         collective_has_blocks(r.collective) ? size : 1);
    r.sparse = one_in(&state, 2) ? (int)(draw(&state) % 11) * 10 : 0;
    r.symmetric = one_in(&state, 2);

    /* Sometimes all ranks use shared memory, which may be a path of its own. */
    bool all_shared = one_in(&state, 5);

    r.in_place = one_in(&own, 3);
    r.displaced = one_in(&own, 2);
    r.nulls = one_in(&own, 2);
    r.in_memory = all_shared ? MEMORY_SHARED : draw(&own) % MEMORY_KINDS;
    r.out_memory = all_shared ? MEMORY_SHARED : draw(&own) % MEMORY_KINDS;
    r.in_offset = one_in(&own, 2) ? draw(&own) % 64 : 0;
    r.out_offset = one_in(&own, 2) ? draw(&own) % 64 : 0;
    return r;
}

static void finish(struct running *call, int code)
{
    if (code)
        report(call, coll_last_error());
    if (call->recipe.collective == ALLREDUCE && call->recipe.how.op < COLL_MINLOC)
        call->digest = trial_digest(call->trial);

    const char *fault = trial_finish(call->trial, code);

    if (fault)
        report(call, fault);
    call->request = nullptr;
}

/* 'style' is 0 for blocking calls, 1 for non-blocking ones, and otherwise leaves it to the rank. */
static void start(struct running *call, unsigned style)
{
    const struct group *group = &groups[one_in(&common, 3) ? 0 : draw(&common) % GROUPS];
    uint64_t state = draw_from(draw(&common), group->color);
    bool blocking = style < 2 ? style == 0 : one_in(&own, 3);

    call->comm = group->comm;
    if (!call->comm)
        return;
    call->recipe = draw_recipe(state, coll_size(call->comm));
    call->trial = trial_prepare(call->comm, &call->recipe);

    /* Now and then one rank is so late that the daemons compare the calls. */
    if (state % 200 == 0 && coll_rank(call->comm) == (int)(state / 200 % coll_size(call->comm)))
        usleep(300000);
    else if (one_in(&own, 6))
        usleep(draw(&own) % 2000);

    int code = trial_call(call->trial, blocking ? nullptr : &call->request);

    if (blocking || code)
        finish(call, code);
}

static void complete_in_any_order(struct running *calls, int n)
{
    uint64_t state = draw(&own); /* so that timing does not change later draws */
    int left = 0;

    for (int i = 0; i < n; i++)
        left += calls[i].request != nullptr;
    while (left) {
        struct running *call = &calls[draw(&state) % n];
        bool done = true;

        if (!call->request)
            continue;

        int code = one_in(&state, 3) ? coll_wait(call->request) : coll_test(call->request, &done);

        if (done || code) {
            finish(call, code);
            left--;
        }
    }
}

static void expect_same_bits(const struct running *call)
{
    int size = coll_size(call->comm);
    uint64_t digests[size];

    if (coll_allgather(call->comm, &call->digest, digests, 1, COLL_U64))
        report(call, coll_last_error());
    for (int rank = 0; rank < size; rank++)
        if (digests[rank] != call->digest)
            report(call, "ranks got different bits");
}

static void run_batch(long first, int n)
{
    struct running calls[BATCH_MAX];
    unsigned style = draw(&common) % 5;

    for (int i = 0; i < n; i++) {
        calls[i] = (struct running){.number = first + i};
        start(&calls[i], style);
    }
    complete_in_any_order(calls, n);
    for (int i = 0; i < n; i++)
        if (calls[i].comm && calls[i].recipe.collective == ALLREDUCE)
            expect_same_bits(&calls[i]);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: property SEED CASES LARGEST_BUFFER_BYTES\n");
        return 2;
    }

    long cases = strtol(argv[2], nullptr, 10);

    common = seed = strtoull(argv[1], nullptr, 10);
    largest = strtoull(argv[3], nullptr, 10);
    EXPECT_OK(coll_init(&groups[0].comm));
    own = draw_from(seed, coll_rank(groups[0].comm));
    for (int index = 1; index < GROUPS; index++)
        replace_group(index);
    for (long done = 0, n; done < cases; done += n) {
        n = 1 + (long)(draw(&common) % (one_in(&common, 4) ? BATCH_MAX : 4));
        n = n < cases - done ? n : cases - done;
        run_batch(done, (int)n);
        if (one_in(&common, 4))
            replace_group(1 + (int)(draw(&common) % (GROUPS - 1)));
    }
    if (coll_rank(groups[0].comm) == 0)
        printf("seed %" PRIu64 ": %ld cases passed\n", seed, cases);
    for (int index = 0; index < GROUPS; index++)
        EXPECT_OK(coll_comm_free(groups[index].comm));
    return 0;
}
