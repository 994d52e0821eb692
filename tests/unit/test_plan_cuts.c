/* Plans around cables and hosts that are down. test_plan.c proves them right. */
#include <stdlib.h>
#include <string.h>

#include "daemon/plan/live.h"
#include "tests/unit/plan_support.h"

#define SLOW "link_rate = \"100Mbit\"; };"
#define GRID(kind) "nodes = \"n[0-15]\"; topology = { kind = \"" kind "\"; dims = [4, 4]; " SLOW
#define SPINES                                                                                     \
    "nodes = \"n[0-15]\"; topology = { kind = \"fat-tree\"; down = [4, 4]; up = [1, 4]; "          \
    "routers = \"r[0-7]\"; " SLOW
#define DAEMONS_MAX 64

static const enum call_kind kinds[] = {CALL_BCAST, CALL_ALLREDUCE};

/* All hosts but 'absent'. */
static struct view *view_without(const struct fabric *fabric, uint32_t absent)
{
    uint32_t hosts[DAEMONS_MAX], n = 0;

    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        if (host != absent)
            hosts[n++] = host;
    return view_create(fabric, hosts, n, true);
}

static bool is_connected(const struct view *view, struct live *live)
{
    for (uint32_t m = 1; m < view->n_members && live_has_cuts(live); m++)
        if (!live_detour(live, view->members[0], view->members[m]).n)
            return false;
    return true;
}

static void expect_live_trees(const struct view *view, const struct call *call, struct live *live)
{
    struct choice choices[CHOICES_MAX];
    int n = choice_list(view, call, choices);

    for (const struct choice *c = choices; c < choices + n; c++) {
        for (uint32_t t = 0; t < c->n_trees && strncmp(c->algorithm, "blind", 5) != 0; t++) {
            uint32_t parent[DAEMONS_MAX], root;

            assert_int_equal(choice_tree(view, call, c, t, parent, &root), 0);
            for (uint32_t v = 0; v < view->fabric->n_daemons; v++)
                if (parent[v] != NO_VERTEX &&
                    !live_is_up(live, live_route(live, parent[v], v, 0)) &&
                    !live_is_up(live, live_route(live, parent[v], v, UINT8_MAX)))
                    fail_msg("%s keeps the edge from %u to %u", c->algorithm, parent[v], v);
        }
    }
}

static void test_trees_keep_off_links_that_are_down(void **)
{
    static const char *const fabrics[] = {"torus:4x4", "mesh:5x3", "torus:3x3x3", SPINES};
    unsigned tried = 0;

    for (uint64_t round = 0; round < 120; round++) {
        struct fabric *fabric = plan_test_fabric(fabrics[round % ARRAY_LEN(fabrics)]);
        uint64_t seed = round;
        uint32_t dead = round % 3 ? NO_VERTEX : plan_test_random(&seed, fabric->n_hosts);
        struct view *view = view_without(fabric, dead);
        struct call call = plan_test_call(kinds[plan_test_random(&seed, 2)], MIB, round % 7);

        plan_test_random_cuts(view, &seed, 3);
        if (dead != NO_VERTEX)
            plan_test_cut(view, dead, NO_VERTEX);

        struct live *live = live_create(view);
        if (is_connected(view, live)) {
            expect_live_trees(view, &call, live);
            tried++;
        }
        free(live);
        view_free(view);
        fabric_free(fabric);
    }
    assert_true(tried > 80);
}

static double busiest_link(const struct view *view, const struct call *call)
{
    struct choice choice = plan_test_choice(view, call, nullptr);
    double *bytes = test_calloc(view->fabric->n_arcs, sizeof(*bytes)), most = 0;

    assert_int_equal(choice_loads(view, call, &choice, bytes), 0);
    for (uint32_t a = 0; a < view->fabric->n_arcs; a++) {
        assert_true(bytes[a] == 0 || !view_is_down(view, a));
        most = bytes[a] > most ? bytes[a] : most;
    }
    test_free(bytes);
    assert_true(plan_bound_seconds(view, call) <= most / view->fabric->link_rate * 1.001);
    return most;
}

/* Each cable between two hosts or two routers in turn. */
static void expect_small_losses(const char *text, enum call_kind kind)
{
    struct fabric *fabric = plan_test_fabric(text);
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(kind, 16 * MIB, 0);
    double healthy = busiest_link(view, &call);

    for (const struct arc *arc = fabric->arcs; arc < fabric->arcs + fabric->n_arcs; arc++) {
        if (arc->from > arc->to || (arc->from < fabric->n_hosts) != (arc->to < fabric->n_hosts))
            continue;
        plan_test_cut(view, arc->from, arc->to);
        if (busiest_link(view, &call) > 1.5 * healthy)
            fail_msg("%s slows down without %u-%u", call_traits[kind].name, arc->from, arc->to);
        memset(view->avoided, 0, fabric->n_arcs);
    }
    view_free(view);
    fabric_free(fabric);
}

static void test_one_cable_costs_little(void **)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        expect_small_losses(GRID("torus"), kinds[i]);
        expect_small_losses(SPINES, kinds[i]);
    }
}

static void test_detours_and_the_bound(void **)
{
    struct fabric *fabric = plan_test_fabric(GRID("torus"));
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_ALLGATHER, MIB, 0);
    double bound = plan_bound_seconds(view, &call);
    double seconds = plan_test_choice(view, &call, "bucket").seconds;

    plan_test_cut(view, 5, NO_VERTEX); /* a drained member */
    assert_true(plan_test_choice(view, &call, "bucket").seconds == seconds);
    assert_true(plan_bound_seconds(view, &call) == bound);
    plan_test_cut(view, 10, 11);
    assert_true(plan_test_choice(view, &call, "bucket").seconds > 1.9 * seconds);
    assert_float_equal(plan_bound_seconds(view, &call) / bound, 4.0 / 3, 1e-6);
    view_free(view);
    fabric_free(fabric);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_trees_keep_off_links_that_are_down),
        cmocka_unit_test(test_one_cable_costs_little),
        cmocka_unit_test(test_detours_and_the_bound),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
