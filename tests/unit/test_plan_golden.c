/* Known loads, depths and bounds of the algorithms, counted on their real plans. */
#include <math.h>
#include <stdio.h>

#include "daemon/fabric/route.h"
#include "daemon/plan/offsets.h"
#include "tests/unit/plan_support.h"

struct tree_shape {
    uint32_t crossings, depth;
};

/* The busiest arc's load, in blocks. 'used' counts the arcs with any. */
static double busiest_load(const struct view *view, const struct call *call,
                           const struct choice *choice, uint32_t *used)
{
    double *bytes = test_calloc(view->fabric->n_arcs, sizeof(*bytes)), most = 0;

    assert_int_equal(choice_loads(view, call, choice, bytes), 0);
    *used = 0;
    for (uint32_t arc = 0; arc < view->fabric->n_arcs; arc++) {
        most = fmax(most, bytes[arc]);
        *used += bytes[arc] > 0;
    }
    test_free(bytes);
    return most / (double)(call->count * type_size(call->type));
}

static struct tree_shape shape_of(const struct view *view, const struct call *call,
                                  const struct choice *choice)
{
    uint32_t *parent = test_calloc(view->fabric->n_daemons, sizeof(*parent)), root;
    struct tree_shape shape = {0, 0};

    for (uint32_t t = 0; t < choice->n_trees; t++) {
        assert_int_equal(choice_tree(view, call, choice, t, parent, &root), 0);
        for (uint32_t leaf = 0; leaf < view->fabric->n_hosts; leaf++) {
            uint32_t depth = 0;

            for (uint32_t v = leaf; v != root; v = parent[v])
                depth += route_length(view->fabric, parent[v], v);
            shape.crossings += leaf == root ? 0 : route_length(view->fabric, parent[leaf], leaf);
            shape.depth = max_u64(shape.depth, depth);
        }
    }
    test_free(parent);
    return shape;
}

static void test_tree_shapes(void **)
{
    static const struct {
        const char *shape, *algorithm;
        enum call_kind kind;
        struct tree_shape want;
        double load; /* in trees */
    } cases[] = {
        {"torus:8x8", "fitted", CALL_BCAST, {63, 8}, 1},
        {"torus:8x8x8", "fitted", CALL_BCAST, {511, 12}, 1},
        {"mesh:5x7", "fitted", CALL_ALLREDUCE, {34, 5}, 1},
        {"torus:8x8", "blind-binomial", CALL_BCAST, {108, 14}, 3},
        {"torus:8x8x8", "blind-binomial", CALL_BCAST, {876, 21}, 3},
        {"torus:4x4", "disjoint", CALL_BCAST, {60, 7}, 1},
        {"torus:8x8", "disjoint", CALL_BCAST, {252, 15}, 1},
        {"torus:4x4x4", "disjoint", CALL_BCAST, {378, 10}, 1},
        {"torus:3x4x5", "disjoint", CALL_BCAST, {354, 10}, 1},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = plan_test_fabric(cases[i].shape);
        struct view *view = plan_test_full_view(fabric, 1);
        struct call call = plan_test_call(cases[i].kind, MIB, 0);
        struct choice choice = plan_test_choice(view, &call, cases[i].algorithm);
        struct tree_shape got = shape_of(view, &call, &choice);
        uint32_t used;

        assert_float_equal(busiest_load(view, &call, &choice, &used) * choice.n_trees,
                           cases[i].load, 0.005);
        if (got.crossings != cases[i].want.crossings || got.depth != cases[i].want.depth)
            fail_msg("case %zu: %u crossings, depth %u", i, got.crossings, got.depth);
        view_free(view);
        fabric_free(fabric);
    }
}

/* The last column says whether that load is also the lower bound. */
static void test_busiest_links(void **)
{
    static const struct {
        const char *shape, *algorithm;
        enum call_kind kind;
        float load;
        bool optimal;
    } cases[] = {
        {"torus:8x8", "fitted", CALL_ALLREDUCE, 1, false},

        {"torus:4x4", "disjoint", CALL_BCAST, 1.0 / 4, true},
        {"torus:3x4x5", "disjoint", CALL_REDUCE, 1.0 / 6, true},
        {"torus:4x4", "disjoint", CALL_ALLREDUCE, 1.0 / 2, false},
        {"torus:2x2x3", "disjoint", CALL_BCAST, 1.0 / 3, false},
        {"torus:3x5", "disjoint", CALL_GATHER, 14.0 / 4, true},
        {"torus:4x4", "striped", CALL_SCATTER, 15.0 / 4, true},
        {"torus:4x4", "bucket", CALL_ALLREDUCE, 15.0 / 32, true},
        {"torus:3x3x3", "bucket", CALL_ALLREDUCE, 26.0 / 81, true},
        {"torus:4x4", "bucket", CALL_ALLGATHER, 15.0 / 4, true},
        {"torus:4x4", "bucket", CALL_REDUCE_SCATTER, 15.0 / 4, true},
        {"mesh:4x4", "combs", CALL_ALLREDUCE, 5.0 / 8, true},
        {"mesh:8x8", "combs", CALL_ALLREDUCE, 9.0 / 16, true},
        {"mesh:4x5", "disjoint", CALL_BCAST, 1.0 / 2, true},
        {"mesh:3x3x3", "disjoint", CALL_REDUCE, 1.0 / 3, true},
        {"switched:8", "ring", CALL_ALLREDUCE, 14.0 / 8, true},
        {"switched:8", "halving-doubling", CALL_ALLREDUCE, 14.0 / 8, true},
        {"switched:8", "chain", CALL_BCAST, 1, true},
        {"switched:16", "double-binary", CALL_ALLREDUCE, 2, false},
        {"switched:17", "double-binary", CALL_BCAST, 1, true},
        {"fat-tree:8", "fitted", CALL_ALLREDUCE, 1, true},
        {"fat-tree:4x4", "spines", CALL_ALLREDUCE, 1, true},
        {"torus:4x4", "balanced", CALL_ALLTOALL, 8, true},
        {"torus:8x8", "balanced", CALL_ALLTOALL, 64, true},
        {"torus:6x6", "balanced", CALL_ALLTOALL, 27, true},
        {"torus:4x4x4", "balanced", CALL_ALLTOALL, 32, true},
        {"mesh:5x5", "balanced", CALL_ALLTOALL, 30, true},
        {"torus:4x4", "a2at", CALL_ALLTOALL, 8, true},
        {"torus:6x5", "a2at", CALL_ALLTOALL, 22.5, true},
        {"torus:4x4", "a2and", CALL_ALLTOALL, 12, false},
        {"torus:8x8", "a2and", CALL_ALLTOALL, 80, false},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = plan_test_fabric(cases[i].shape);
        struct view *view = plan_test_full_view(fabric, 1);
        struct call call = plan_test_call(cases[i].kind, MIB, 5);
        struct choice choice = plan_test_choice(view, &call, cases[i].algorithm);
        uint32_t used;
        double load = busiest_load(view, &call, &choice, &used);
        double bound = plan_bound_seconds(view, &call) * fabric->link_rate / MIB;

        if (fabs(load / cases[i].load - 1) > 0.005 || (load < 1.005 * bound) != cases[i].optimal ||
            load < 0.995 * bound)
            fail_msg("case %zu: load %g, bound %g", i, load, bound);
        view_free(view);
        fabric_free(fabric);
    }
}

/* With variable counts no host forwards, so the routes alone must spread the load. */
static void test_direct_routes_use_all_of_the_roots_links(void **)
{
    static const struct {
        const char *shape;
        uint32_t root;
        double blocks;
    } cases[] = {
        {"torus:4x4", 5, 4}, {"torus:5x5", 0, 6}, {"mesh:3x3", 4, 2}, {"torus:3x3x3", 13, 5}};

    for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
        struct fabric *fabric = plan_test_fabric(cases[i / 2].shape);
        struct view *view = plan_test_full_view(fabric, 1);
        struct call call =
            plan_test_call(i % 2 ? CALL_GATHER : CALL_SCATTER, MIB, cases[i / 2].root);
        struct choice choice = plan_test_choice(view, &call, "direct");
        uint32_t used;

        assert_float_equal(busiest_load(view, &call, &choice, &used), cases[i / 2].blocks, 0.01);
        view_free(view);
        fabric_free(fabric);
    }
}

static void test_spines_share_the_load(void **)
{
    struct fabric *fabric = plan_test_fabric("fat-tree:4x4");
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_ALLREDUCE, MIB, 0);
    struct choice choice = plan_test_choice(view, &call, "spines");
    uint32_t used;

    busiest_load(view, &call, &choice, &used);
    assert_int_equal(used, fabric->n_arcs);
    view_free(view);
    fabric_free(fabric);
}

struct offset_costs {
    const char *shape;
    double a2at, a2and; /* a2and is 0 where no figure is known */
};

static int check_offset_costs(struct arena *arena, void *context)
{
    const struct offset_costs *want = context;
    struct fabric *fabric = plan_test_fabric(want->shape);
    struct offsets a2at = offsets_a2at(arena, fabric), a2and = offsets_a2and(arena, fabric);
    uint32_t together = fabric->n_dims * (fabric->kind == FABRIC_TORUS ? 2 : 1);
    double got[] = {offsets_cost(&a2at, together), offsets_cost(&a2and, together)};

    if (fabs(got[0] - want->a2at) > 1e-6 || (want->a2and > 0 && got[1] != want->a2and))
        fail_msg("%s: a2at %g, a2and %g", want->shape, got[0], got[1]);
    fabric_free(fabric);
    return 0;
}

static void test_offset_schedules(void **)
{
    static struct offset_costs cases[] = {
        {"torus:4x4", 8, 17},
        {"mesh:4x4", 16, 21},
        {"torus:5x5", 15, 29},
        {"mesh:5x5", 30, 40},
        {"torus:8x8", 64, 160},
        {"mesh:8x8", 128, 171},
        {"torus:4x4x4", 32, 84},
        {"mesh:4x4x4", 64, 95},
        {"torus:8x8x8", 512, 1373},
        {"mesh:8x8x8", 1024, 1521},
        {"torus:15x15x15", 6300, 17418},
        {"mesh:15x15x15", 12600, 18776},
        {"torus:8x4", 32, 0},
        {"mesh:8x4", 64, 0},
        {"torus:6x5", 22.5, 0},
        {"mesh:6x5", 45, 0},
        {"torus:8x4x4", 128, 0},
        {"mesh:8x4x4", 256, 0},
        {"torus:8x6x4", 192, 0},
        {"mesh:8x6x4", 384, 0},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_int_equal(arena_run(check_offset_costs, &cases[i]), 0);
}

static void test_u_mesh(void **)
{
    /* (0,1) (0,3) (1,1) (2,0) (2,2) (3,1) (3,3), from (2,0). */
    static const uint32_t hosts[] = {1, 3, 5, 8, 10, 13, 15};
    static const uint32_t want[] = {5, 5, 8, NO_VERTEX, 8, 8, 13};
    struct fabric *fabric = plan_test_fabric("mesh:4x4");
    struct view *view = view_create(fabric, hosts, ARRAY_LEN(hosts), true);
    struct call call = plan_test_call(CALL_BCAST, 64, 3);
    struct choice choice = plan_test_choice(view, &call, "u-mesh");
    uint32_t parent[16], root;

    assert_int_equal(choice_tree(view, &call, &choice, 0, parent, &root), 0);
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
        assert_int_equal(parent[hosts[i]], want[i]);
    view_free(view);
    fabric_free(fabric);
}

static uint32_t hot_spot(const struct view *view, enum call_kind kind, const char *algorithm)
{
    struct call call = plan_test_call(kind, 64, 0);
    struct choice choice = plan_test_choice(view, &call, algorithm);
    uint32_t degree = 0;

    assert_int_equal(choice_hot_spot(view, &call, &choice, &degree), 0);
    return degree;
}

static uint32_t doubling_steps(const struct view *view)
{
    struct call call = plan_test_call(CALL_ALLREDUCE, 64, 0);
    struct choice choice = plan_test_choice(view, &call, "recursive-doubling");
    struct plan **plans = plan_test_plans(view, &call, &choice);
    uint32_t steps = 0;

    for (uint32_t d = 0; d < view->fabric->n_daemons; d++)
        for (uint32_t s = 0; s < plans[d]->n_stages; s++)
            steps = max_u64(steps, plans[d]->stages[s].step + 1);
    plan_test_free(view, plans);
    return steps;
}

static void test_fat_tree_hot_spots(void **)
{
    static const struct {
        unsigned hosts;
        const char *down, *up, *cables;
        uint32_t degree, steps;
    } trees[] = {
        {16, "4,4", "1,2", "1,2", 1, 4},        {32, "4,8", "1,4", "1,1", 1, 5},
        {18, "3,6", "1,3", "1,1", 1, 7},        {64, "4,2,8", "1,2,4", "1,2,1", 1, 6},
        {128, "4,4,8", "1,4,4", "1,1,1", 1, 7}, {324, "18,18", "1,9", "1,2", 1, 12},
        {32, "8,4", "1,4", "1,1", 2, 5},
    };

    for (size_t i = 0; i < ARRAY_LEN(trees); i++) {
        uint64_t seed = i;
        char text[256];

        snprintf(text, sizeof(text),
                 "nodes = \"n[1-%u]\"; topology = { kind = \"fat-tree\"; down = [%s]; up = [%s]; "
                 "cables = [%s]; };",
                 trees[i].hosts, trees[i].down, trees[i].up, trees[i].cables);

        struct fabric *fabric = plan_test_fabric(text);
        for (unsigned percent = 100; percent > 20; percent -= 15) {
            struct view *view = plan_test_random_view(fabric, &seed, percent, 1);
            uint32_t least = percent == 100 ? trees[i].degree : 1;

            assert_in_range(hot_spot(view, CALL_ALLTOALL, "shift"), least, trees[i].degree);
            assert_in_range(hot_spot(view, CALL_ALLREDUCE, "recursive-doubling"), least,
                            trees[i].degree);
            if (percent == 100) {
                assert_int_equal(doubling_steps(view), trees[i].steps);
                assert_true(hot_spot(view, CALL_ALLTOALL, "blind-shift") > trees[i].degree);
            }
            view_free(view);
        }
        fabric_free(fabric);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tree_shapes),
        cmocka_unit_test(test_busiest_links),
        cmocka_unit_test(test_direct_routes_use_all_of_the_roots_links),
        cmocka_unit_test(test_spines_share_the_load),
        cmocka_unit_test(test_offset_schedules),
        cmocka_unit_test(test_u_mesh),
        cmocka_unit_test(test_fat_tree_hot_spots),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
