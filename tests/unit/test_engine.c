/* The real engine on the simulated network: every collective and algorithm against a serial
 * reference, and what a call may cost whatever the machine's speed. SEED=N tries other cases. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "admin/simulate/world.h"
#include "daemon/engine/channel.h"
#include "tests/unit/plan_support.h"

#define CALLS 3 /* in each random case */
#define CASE_BYTES (400 * KIB)
#define JITTER_SECONDS 50e-6

static const char *const fabrics[] = {
    "switched:2",
    "switched:7",
    "torus:4x4",
    "torus:3x3x3",
    "torus:5x2",
    "mesh:4x4",
    "mesh:3x2x2",
    "fat-tree:3x3",
    "nodes = \"n[0-11]\"; topology = { kind = \"fat-tree\"; down = [4, 3]; up = [1, 2]; };",
    "nodes = \"n[0-8]\"; topology = { kind = \"torus\"; dims = [3, 3]; over = \"switched\"; };",
};

/* Each is exact in any order. Some have partial results that are wider than their elements. */
static const struct {
    uint8_t type, op;
} reductions[] = {
    {COLL_U32, COLL_SUM}, {COLL_U8, COLL_BXOR}, {COLL_I64, COLL_SUM},
    {COLL_F16, COLL_MAX}, {COLL_I16, COLL_MIN}, {COLL_F32, COLL_SUM_REPRODUCIBLE},
    {COLL_I8, COLL_AVG},
};

static struct world *open_world(const struct view *view, struct world_options options)
{
    struct world *world;
    struct error err;

    options.checked = true;
    if (world_create(view, &options, &world, &err) < 0)
        fail_msg("%s", err.text);
    return world;
}

static double run(struct world *world, const struct errand *errands, uint32_t n, const char *label)
{
    struct error err;
    double seconds;

    if (world_run(world, errands, n, &seconds, &err) < 0)
        fail_msg("%s: %s", label, err.text);
    return seconds;
}

/* Sizes spread evenly over their orders of magnitude, from none to CASE_BYTES in a buffer. */
static struct errand random_errand(const struct view *view, enum call_kind kind, uint64_t *seed)
{
    const struct call_traits *traits = &call_traits[kind];
    uint32_t pick = plan_test_random(seed, ARRAY_LEN(reductions));
    uint32_t most = CASE_BYTES / type_size(reductions[pick].type) /
                    (traits->in_blocks || traits->out_blocks ? view->n_ranks : 1);
    uint32_t count = 1 + plan_test_random(seed, (most >> plan_test_random(seed, 5) * 3) + 1);
    struct errand errand = {.call.kind = kind, .longest = count, .seed = *seed};

    if (kind == CALL_BARRIER)
        return errand;
    errand.call.type = reductions[pick].type;
    errand.call.op = traits->reduces ? reductions[pick].op : 0;
    errand.call.count = traits->counts == COUNTS_PAIRED ? 0 : count;
    errand.call.root = traits->rooted ? plan_test_random(seed, view->n_ranks) : 0;
    errand.in_place = plan_test_random(seed, 2);
    errand.exposed =
        count * type_size(errand.call.type) > CALL_STAGED_BYTES && plan_test_random(seed, 2);
    return errand;
}

/* Returns false if the algorithm fits none of the calls that were drawn. */
static bool run_random_case(const struct view *view, enum call_kind kind, const char *algorithm,
                            uint64_t *seed, const char *label)
{
    struct wish wish = {algorithm, .chunk_bytes = plan_test_random(seed, 2) * 6 * KIB};
    struct errand errands[CALLS];
    struct choice choice;
    uint32_t n = 0;

    for (int i = 0; i < CALLS; i++) {
        errands[n] = random_errand(view, kind, seed);
        n += choice_make(view, &errands[n].call, &wish, &choice) == 0;
    }
    if (!n)
        return false;

    struct world *world =
        open_world(view, (struct world_options){algorithm ? &wish : nullptr,
                                                .overlap = plan_test_random(seed, CALLS),
                                                .jitter_seconds = JITTER_SECONDS, .seed = *seed});

    run(world, errands, n, label);
    assert_true(world_free(world));
    return true;
}

static uint64_t first_seed(void)
{
    const char *text = getenv("SEED");

    return text ? strtoull(text, nullptr, 10) : 1;
}

/* Returns how many cases ran. */
static unsigned run_everywhere(const char *algorithm)
{
    uint64_t seed = first_seed();
    unsigned cases = 0;

    for (size_t f = 0; f < ARRAY_LEN(fabrics); f++) {
        struct fabric *fabric = plan_test_fabric(fabrics[f]);

        for (enum call_kind kind = 0; kind < CALL_INVALID; kind++) {
            struct view *view = plan_test_random(&seed, 2)
                                    ? plan_test_full_view(fabric, 1)
                                    : plan_test_random_view(fabric, &seed, 70, 3);
            struct error label;

            error_set(&label, "SEED=%" PRIu64 ": %s by %s on %s", first_seed(),
                      call_traits[kind].name, algorithm ? algorithm : "choice", fabrics[f]);
            cases += run_random_case(view, kind, algorithm, &seed, label.text);
            view_free(view);
        }
        fabric_free(fabric);
    }
    return cases;
}

static void test_every_collective_by_choice(void **)
{
    assert_int_equal(run_everywhere(nullptr), ARRAY_LEN(fabrics) * CALL_INVALID);
}

static void test_every_algorithm(void **)
{
    const char *name;

    for (unsigned i = 0; (name = plan_algorithm_name(i)); i++)
        if (strcmp(name, "drawn") != 0 && run_everywhere(name) == 0)
            fail_msg("%s fits none of the fabrics", name);
}

static void test_drawn_tree(void **)
{
    struct fabric *fabric = plan_test_fabric(
        "nodes = \"n[0-4]\"; trees = ( { name = \"mine\"; "
        "edges = ( { parent = \"n2\"; children = \"n[0-1]\"; }, "
        "{ parent = \"n1\"; children = \"n[3-4]\"; } ); } ); rules = ( { tree = \"mine\"; } );");
    struct view *view = plan_test_full_view(fabric, 2);
    struct call call = plan_test_call(CALL_ALLREDUCE, KIB, 0);
    uint64_t seed = first_seed();

    assert_string_equal(plan_test_choice(view, &call, nullptr).algorithm, "drawn");
    for (enum call_kind kind = 0; kind < CALL_INVALID; kind++)
        assert_true(run_random_case(view, kind, nullptr, &seed, call_traits[kind].name));
    view_free(view);
    fabric_free(fabric);
}

/* Far more calls than standing credit covers, with early hosts far ahead of late ones. */
static void test_long_mixed_streams(void **)
{
    static struct errand errands[150];
    uint64_t seed = first_seed();

    for (size_t f = 0; f < ARRAY_LEN(fabrics); f++) {
        struct fabric *fabric = plan_test_fabric(fabrics[f]);
        struct view *view = plan_test_random_view(fabric, &seed, 60, 2);
        struct world *world = open_world(
            view, (struct world_options){.overlap = f % 2 * 12, JITTER_SECONDS, .seed = seed});

        for (size_t i = 0; i < ARRAY_LEN(errands); i++) {
            errands[i] = random_errand(view, plan_test_random(&seed, CALL_INVALID), &seed);
            if (i >= 50)
                errands[i] = (struct errand){.call = {1, 0, CALL_REDUCE, COLL_U32, COLL_SUM}, 0, i};
        }
        run(world, errands, ARRAY_LEN(errands), fabrics[f]);
        assert_true(world_free(world));
        view_free(view);
        fabric_free(fabric);
    }
}

/* One rank on each host of a fabric with slow links. */
struct bench {
    struct fabric *fabric;
    struct view *view;
    struct world *world;
};

static struct bench open_bench(const char *shape)
{
    struct bench bench = {.fabric = plan_test_fabric(shape)};

    bench.fabric->link_rate = 100e6 / 8;
    for (uint32_t a = 0; a < bench.fabric->n_arcs; a++)
        bench.fabric->arcs[a].rate = bench.fabric->link_rate;
    bench.view = plan_test_full_view(bench.fabric, 1);
    bench.world = open_world(bench.view, (struct world_options){});
    return bench;
}

static void close_bench(struct bench *bench)
{
    assert_true(world_free(bench->world));
    view_free(bench->view);
    fabric_free(bench->fabric);
}

static struct errand errand_of(const struct view *view, enum call_kind kind, uint64_t bytes)
{
    const struct call_traits *traits = &call_traits[kind];
    struct call call = plan_test_call(
        kind, traits->in_blocks || traits->out_blocks ? bytes / view->n_ranks : bytes, 0);

    call.type = kind == CALL_BARRIER ? 0 : COLL_U32;
    return (struct errand){.call = call};
}

static void test_large_calls_stay_near_the_bound(void **)
{
    static const struct {
        const char *shape;
        enum call_kind kind;
    } cases[] = {
        {"torus:4x4", CALL_ALLREDUCE},      {"torus:4x4", CALL_BCAST},
        {"torus:4x4", CALL_REDUCE},         {"torus:4x4", CALL_ALLGATHER},
        {"torus:4x4", CALL_REDUCE_SCATTER}, {"torus:4x4", CALL_GATHER},
        {"torus:4x4", CALL_ALLTOALL},       {"fat-tree:4x4", CALL_ALLREDUCE},
        {"switched:8", CALL_ALLREDUCE},     {"switched:8", CALL_ALLTOALL},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct bench bench = open_bench(cases[i].shape);
        struct errand errand = errand_of(bench.view, cases[i].kind, 2 * MIB);
        double bound = plan_bound_seconds(bench.view, &errand.call), busiest = 0;
        double seconds = run(bench.world, &errand, 1, cases[i].shape);

        for (uint32_t a = 0; a < bench.fabric->n_arcs; a++)
            busiest = fmax(busiest, (double)world_counters(bench.world)->payload_bytes[a] /
                                        bench.fabric->link_rate);
        if (busiest < 0.9999 * bound || busiest > 1.1 * bound || seconds < busiest ||
            seconds > 1.3 * bound)
            fail_msg("%s on %s: the bound is %g s, the busiest link needs %g s, and it took %g s",
                     call_traits[cases[i].kind].name, cases[i].shape, bound, busiest, seconds);
        close_bench(&bench);
    }
}

/* So explain's picture is true, and the engine sends nothing twice. */
static void test_links_carry_what_the_plans_say(void **)
{
    for (enum call_kind kind = CALL_BCAST; kind <= CALL_REDUCE_SCATTER; kind++) {
        struct bench bench = open_bench(kind % 2 ? "torus:4x4" : "mesh:4x4");
        struct errand errand = errand_of(bench.view, kind, 256 * KIB);
        struct choice choice = plan_test_choice(bench.view, &errand.call, nullptr);
        double loads[64];

        assert_int_equal(choice_loads(bench.view, &errand.call, &choice, loads), 0);
        run(bench.world, &errand, 1, call_traits[kind].name);
        for (uint32_t a = 0; a < bench.fabric->n_arcs; a++)
            assert_float_equal(world_counters(bench.world)->payload_bytes[a], loads[a],
                               (0.01 * loads[a]));
        close_bench(&bench);
    }
}

/* A tree over the links carries each call up and down, and credit rides along. */
static void test_frames_of_small_calls(void **)
{
    static const enum call_kind kinds[] = {CALL_BARRIER, CALL_ALLREDUCE, CALL_BCAST, CALL_REDUCE};
    struct errand errands[128];

    for (size_t k = 0; k < ARRAY_LEN(kinds); k++) {
        struct bench bench = open_bench("torus:4x4");
        const uint64_t *frames = world_counters(bench.world)->frames;
        uint64_t edges = ARRAY_LEN(errands) * (bench.fabric->n_hosts - 1);

        for (size_t i = 0; i < ARRAY_LEN(errands); i++)
            errands[i] = errand_of(bench.view, kinds[k], 64);
        run(bench.world, errands, ARRAY_LEN(errands), call_traits[kinds[k]].name);
        assert_in_range(frames[FRAME_DATA], edges, kinds[k] == CALL_REDUCE ? edges : 2 * edges);
        assert_int_equal(frames[FRAME_HOP_CREDIT], 0);
        if (kinds[k] == CALL_REDUCE) /* the leaves run ahead until they must ask for credit */
            assert_in_range(frames[FRAME_CREDIT] + frames[FRAME_RETURN], 1, edges / 2);
        else
            assert_int_equal(frames[FRAME_CREDIT] + frames[FRAME_RETURN], 0);
        close_bench(&bench);
    }
}

static void test_a_call_within_one_window_takes_one_grant_and_one_acknowledgement(void **)
{
    struct bench bench = open_bench("switched:4");
    struct errand errand = errand_of(bench.view, CALL_ALLTOALL, MIB);
    const uint64_t *frames = world_counters(bench.world)->frames, pairs = 4 * 3;

    run(bench.world, &errand, 1, "alltoall");
    assert_true(frames[FRAME_DATA] > 4 * pairs);
    assert_int_equal(frames[FRAME_CREDIT], 2 * pairs);
    close_bench(&bench);
}

static void test_repeated_calls_reuse_their_memory(void **)
{
    for (enum call_kind kind = CALL_BARRIER; kind <= CALL_REDUCE_SCATTER; kind++) {
        struct bench bench = open_bench(kind % 2 ? "fat-tree:2x3" : "torus:3x3");
        struct errand errands[STANDING_FRAMES];

        /* Small frames are kept until their credit returns, so it takes many to fill the pools. */
        for (size_t i = 0; i < ARRAY_LEN(errands); i++)
            errands[i] = errand_of(bench.view, kind, i ? KIB : MIB / 2);
        for (int i = 0; i < 2; i++)
            run(bench.world, errands, ARRAY_LEN(errands), "the first calls");

        size_t bytes = world_pool_bytes(bench.world);

        for (int i = 0; i < 5; i++)
            run(bench.world, errands, ARRAY_LEN(errands), "a repeat");
        /* Frames that tie may swap, and so raise a daemon's peak. With no reuse it would triple. */
        assert_in_range(world_pool_bytes(bench.world), bytes, bytes + bytes / 4);
        close_bench(&bench);
    }
}

static void test_memory_does_not_follow_the_size(void **)
{
    struct bench bench = open_bench("fat-tree:3");
    struct errand errand = errand_of(bench.view, CALL_ALLREDUCE, 48 * MIB);

    run(bench.world, &errand, 1, "allreduce");
    assert_in_range(world_pool_bytes(bench.world), 1, 32 * MIB);
    close_bench(&bench);
}

/* The reference itself must be able to object. */
static void test_a_wrong_result_is_noticed(void **)
{
    struct bench bench = open_bench("switched:3");
    struct error err;

    for (enum call_kind kind = CALL_BCAST; kind <= CALL_REDUCE_SCATTER; kind++) {
        struct errand errand = errand_of(bench.view, kind, 3 * KIB);
        struct workload *workload = workload_create(bench.view, &errand, true);
        struct portion portion = {
            call_traits[kind].base == CALL_GATHER || kind == CALL_REDUCE ? 0 : 1, 0, UINT64_MAX};

        assert_int_equal(workload_check(workload, portion, &err), -EINVAL);
        assert_non_null(strstr(err.text, "wrong result"));
        workload_free(workload);
    }
    close_bench(&bench);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_wrong_result_is_noticed),
        cmocka_unit_test(test_every_collective_by_choice),
        cmocka_unit_test(test_every_algorithm),
        cmocka_unit_test(test_drawn_tree),
        cmocka_unit_test(test_long_mixed_streams),
        cmocka_unit_test(test_large_calls_stay_near_the_bound),
        cmocka_unit_test(test_links_carry_what_the_plans_say),
        cmocka_unit_test(test_frames_of_small_calls),
        cmocka_unit_test(test_a_call_within_one_window_takes_one_grant_and_one_acknowledgement),
        cmocka_unit_test(test_repeated_calls_reuse_their_memory),
        cmocka_unit_test(test_memory_does_not_follow_the_size),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
