/* Every algorithm passes the checker, for every call, on every kind of fabric and group. */
#include <stdio.h>
#include <string.h>

#include "tests/unit/plan_support.h"

/* Two switches whose hosts interleave, a router between them, and two hosts behind other hosts. */
static const char graph[] =
    "nodes = \"n[0-9]\"; topology = { kind = \"graph\"; switches = \"s[0-1]\"; routers = \"r0\";"
    "links = ({ from = \"s0\"; to = \"n[0,2,4,6]\"; }, { from = \"s1\"; to = \"n[1,3,5,7]\"; },"
    "{ from = \"r0\"; to = \"s[0-1]\"; }, { from = \"n8\"; to = \"n[0,1,9]\"; }); };";

static const char parallel_cables[] =
    "nodes = \"n[0-15]\"; topology = { kind = \"fat-tree\"; down = [4, 4]; up = [1, 2]; cables = "
    "[1, 2]; };";
static const char two_uplinks[] =
    "nodes = \"n[0-11]\"; topology = { kind = \"fat-tree\"; down = [3, 4]; up = [2, 2]; routers "
    "= \"r[0-11]\"; };";
static const char overlay[] =
    "nodes = \"n[0-11]\"; topology = { kind = \"torus\"; dims = [3, 4]; over = \"switched\"; };";

#define ROUNDS 4 /* every other one with links down */

static const char *const fabrics[] = {
    "switched:2",   "switched:3",     "switched:8",    "switched:19", "mesh:5",     "mesh:4x4",
    "mesh:3x5",     "mesh:2x3x2",     "torus:2",       "torus:6",     "torus:4x4",  "torus:3x3",
    "torus:5x4",    "torus:2x2x2",    "torus:3x3x3",   "torus:4x2x3", "fat-tree:5", "fat-tree:4x4",
    "fat-tree:3x5", "fat-tree:2x3x3", parallel_cables, two_uplinks,   overlay,      graph,
};

static unsigned times_checked[CHOICES_MAX];

static void count_check(const struct choice *choice)
{
    for (unsigned i = 0; plan_algorithm_name(i); i++)
        times_checked[i] += strcmp(plan_algorithm_name(i), choice->algorithm) == 0;
}

static void check_call(const char *label, const struct view *view, const struct call *call,
                       uint64_t *seed)
{
    struct choice choices[CHOICES_MAX], chosen = plan_test_choice(view, call, nullptr);
    int n = choice_list(view, call, choices);

    assert_true(chosen.automatic);
    plan_test_check(label, view, call, &chosen);
    for (int i = 0; i < n; i++) {
        /* The planner splits streams only at some sizes, but any plan must survive it. */
        if (call_traits[call->kind].in_blocks || call_traits[call->kind].out_blocks)
            choices[i].by_block |= !plan_test_random(seed, 4);
        plan_test_check(label, view, call, &choices[i]);
        count_check(&choices[i]);
    }
}

static void check_view(const char *label, struct view *view, uint64_t *seed)
{
    static const uint64_t sizes[] = {4, 4096, 4100, 300000, 64 * MIB};

    for (unsigned kind = 0; kind <= CALL_INVALID; kind++) {
        uint64_t bytes = sizes[plan_test_random(seed, ARRAY_LEN(sizes))];
        struct call call = plan_test_call(kind, bytes, plan_test_random(seed, view->n_ranks));

        if (call_traits[kind].reduces && plan_test_random(seed, 2))
            call.type = COLL_BF16;
        assert_true(call_valid(&call, view->n_ranks));
        check_call(label, view, &call, seed);
    }
    view_free(view);
}

static void test_every_algorithm_is_right(void **)
{
    static const struct {
        unsigned percent, most_ranks;
    } groups[] = {{100, 1}, {100, 3}, {80, 1}, {60, 2}, {30, 3}, {15, 1}};

    for (size_t f = 0; f < ARRAY_LEN(fabrics); f++) {
        struct fabric *fabric = plan_test_fabric(fabrics[f]);

        for (size_t round = 0; round < ROUNDS * ARRAY_LEN(groups); round++) {
            size_t g = round % ARRAY_LEN(groups);
            uint64_t seed = 100 * f + round;
            char label[64];

            snprintf(label, sizeof(label), "fabric %zu, round %zu", f, round);

            struct view *view =
                plan_test_random_view(fabric, &seed, groups[g].percent, groups[g].most_ranks);
            view->use_routers = plan_test_random(&seed, 4) > 0;
            if (round / ARRAY_LEN(groups) % 2)
                plan_test_random_cuts(view, &seed, 1 + plan_test_random(&seed, 4));
            check_view(label, view, &seed);
        }
        fabric_free(fabric);
    }
    for (unsigned i = 0; plan_algorithm_name(i); i++)
        if (!times_checked[i] && strcmp(plan_algorithm_name(i), "drawn") != 0)
            fail_msg("%s never ran", plan_algorithm_name(i));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_algorithm_is_right),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
