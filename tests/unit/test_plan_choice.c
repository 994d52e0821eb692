/* What the planner chooses, by cost and by the fabric's rules, and how long it takes to. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "libcoll/core/clock.h"
#include "tests/unit/plan_support.h"

#define TORUS "nodes = \"n[0-15]\"; topology = { kind = \"torus\"; dims = [4, 4]; "
#define SLOW_TORUS TORUS "link_rate = \"100Mbit\"; };"
#define SWITCH(last) "nodes = \"n[0-" #last "]\"; topology = { link_rate = \"500Mbit\"; };"
#define ROUTED(last, rest)                                                                         \
    "nodes = \"n[0-" #last "]\"; topology = { kind = \"fat-tree\"; " rest " };"

/* 'bytes' is a rank's largest buffer. */
static struct call call_of(const struct view *view, enum call_kind kind, uint64_t bytes)
{
    bool has_blocks = call_traits[kind].in_blocks || call_traits[kind].out_blocks;

    return plan_test_call(kind, has_blocks ? bytes / view->n_ranks : bytes, 0);
}

static void test_large_calls_come_near_the_link_limit(void **)
{
    static const struct {
        const char *fabric;
        uint32_t ranks;
        enum call_kind kind;
        uint64_t bytes;
        double limit_ms;
    } cases[] = {
        {SLOW_TORUS, 1, CALL_ALLREDUCE, 2 * MIB, 78.6},
        {SLOW_TORUS, 1, CALL_BCAST, 2 * MIB, 41.9},
        {SLOW_TORUS, 1, CALL_REDUCE, 2 * MIB, 41.9},
        {SLOW_TORUS, 1, CALL_ALLGATHER, 2 * MIB, 39.3},
        {SLOW_TORUS, 1, CALL_REDUCE_SCATTER, 2 * MIB, 39.3},
        {SLOW_TORUS, 1, CALL_GATHER, 2 * MIB, 39.3},
        {SLOW_TORUS, 1, CALL_SCATTER, 2 * MIB, 39.3},
        {SLOW_TORUS, 1, CALL_ALLTOALL, 2 * MIB, 83.9},
        {ROUTED(15, "down = [4, 4]; up = [1, 1]; routers = \"r[0-4]\"; link_rate = \"200Mbit\";"),
         1, CALL_ALLREDUCE, 2 * MIB, 83.9},
        {ROUTED(7, "down = [8]; up = [1]; routers = \"r0\"; link_rate = \"500Mbit\";"), 1,
         CALL_ALLREDUCE, 4 * MIB, 67.1},
        {SWITCH(7), 1, CALL_ALLREDUCE, 4 * MIB, 117.4},
        {SWITCH(3), 4, CALL_ALLREDUCE, 4 * MIB, 100.7},
        {SWITCH(3), 4, CALL_REDUCE_SCATTER, 4 * MIB, 50.3},
        /* One NIC carries all four links of an overlay. */
        {TORUS "over = \"switched\"; link_rate = \"500Mbit\"; };", 1, CALL_ALLREDUCE, 4 * MIB,
         125.8},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = plan_test_fabric(cases[i].fabric);
        struct view *view = plan_test_full_view(fabric, cases[i].ranks);
        struct call call = call_of(view, cases[i].kind, cases[i].bytes);
        struct choice choice = plan_test_choice(view, &call, nullptr);
        double bound = plan_bound_seconds(view, &call);

        assert_float_equal(1e3 * bound, cases[i].limit_ms, 0.1);
        if (choice.seconds < bound || 0.9 * choice.seconds > bound)
            fail_msg("case %zu: %s takes %g s", i, choice.algorithm, choice.seconds);
        view_free(view);
        fabric_free(fabric);
    }
}

static uint32_t count_stages(const struct plan *plan, enum stage_kind kind)
{
    uint32_t n = 0;

    for (uint32_t s = 0; s < plan->n_stages; s++)
        n += plan->stages[s].kind == kind;
    return n;
}

/* Frames in all, and those that one host receives. */
static void test_small_calls_send_few_frames(void **)
{
    static const struct {
        const char *shape;
        enum call_kind kind;
        uint32_t frames, host, received;
    } cases[] = {
        {"switched:2", CALL_ALLREDUCE, 2, 0, 1}, {"switched:2", CALL_BCAST, 1, 0, 0},
        {"switched:8", CALL_REDUCE, 7, 7, 0},    {"switched:8", CALL_GATHER, 7, 7, 0},
        {"switched:8", CALL_BCAST, 14, 7, 1},    {"switched:8", CALL_SCATTER, 14, 7, 1},
        {"fat-tree:8", CALL_BCAST, 15, 0, 0},    {"fat-tree:8", CALL_ALLREDUCE, 16, 0, 1},
        {"torus:4x4", CALL_ALLTOALL, 30, 15, 1}, {"torus:4x4", CALL_BARRIER, 30, 15, 1},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = plan_test_fabric(cases[i].shape);
        struct view *view = plan_test_full_view(fabric, 1);
        struct call call = plan_test_call(cases[i].kind, 8, 0);
        struct choice choice = plan_test_choice(view, &call, nullptr);
        struct plan **plans = plan_test_plans(view, &call, &choice);
        uint32_t frames = 0, received = count_stages(plans[cases[i].host], STAGE_RECV);

        for (uint32_t d = 0; d < fabric->n_daemons; d++)
            frames += count_stages(plans[d], STAGE_SEND);
        if (frames > cases[i].frames || received > cases[i].received)
            fail_msg("case %zu: %s sends %u frames, %u to the host", i, choice.algorithm, frames,
                     received);
        plan_test_free(view, plans);
        view_free(view);
        fabric_free(fabric);
    }
}

static void test_chain_follows_the_switches(void **)
{
    struct fabric *fabric = plan_test_fabric(
        "nodes = \"n[0-7]\"; topology = { kind = \"graph\"; switches = \"s[0-1]\"; links = ("
        "{ from = \"s0\"; to = \"n[0,2,4,6]\"; }, { from = \"s1\"; to = \"n[1,3,5,7]\"; },"
        "{ from = \"s0\"; to = \"s1\"; }); };");
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_BCAST, MIB, 0);
    struct choice choice = plan_test_choice(view, &call, "chain");
    uint32_t parent[8], root, crossings = 0;

    assert_int_equal(choice_tree(view, &call, &choice, 0, parent, &root), 0);
    for (uint32_t host = 1; host < ARRAY_LEN(parent); host++)
        crossings += host % 2 != parent[host] % 2;
    assert_int_equal(crossings, 1);
    view_free(view);
    fabric_free(fabric);
}

static void test_few_hosts_on_a_switch_broadcast_along_a_chain(void **)
{
    struct fabric *fabric = plan_test_fabric(SWITCH(5));
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_BCAST, MIB, 0);

    assert_string_equal(plan_test_choice(view, &call, nullptr).algorithm, "chain");
    view_free(view);
    fabric_free(fabric);
}

static bool waits_for_a_frame(const struct plan *plan, const struct stage *stage)
{
    for (uint32_t i = 0; i < stage->n_inputs; i++)
        if (waits_for_a_frame(plan, &plan->stages[plan->inputs[stage->first_input + i]]))
            return true;
    return stage->kind == STAGE_RECV;
}

static void test_small_calls_of_two_hosts_take_no_round_trip(void **)
{
    static const enum call_kind kinds[] = {CALL_BCAST,   CALL_SCATTER,    CALL_SCAN,
                                           CALL_GATHERV, CALL_ALLGATHERV, CALL_ALLTOALLV};
    struct fabric *fabric = plan_test_fabric(SWITCH(1));

    for (size_t i = 0; i < 2 * ARRAY_LEN(kinds); i++) {
        struct view *view = plan_test_full_view(fabric, 1 + i % 2);
        struct call call = plan_test_call(kinds[i / 2], 8, 0);
        struct choice choice = plan_test_choice(view, &call, nullptr);
        struct plan **plans = plan_test_plans(view, &call, &choice);

        for (struct plan **plan = plans; plan < plans + 2; plan++)
            for (uint32_t s = 0; s < (*plan)->n_stages; s++)
                if ((*plan)->stages[s].kind == STAGE_SEND)
                    assert_false(waits_for_a_frame(*plan, &(*plan)->stages[s]));
        plan_test_free(view, plans);
        view_free(view);
    }
    fabric_free(fabric);
}

static void test_wishes(void **)
{
    struct fabric *fabric = plan_test_fabric("torus:4x4");
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_ALLTOALL, MIB, 0);
    struct wish wish = {.algorithm = "a2at", .slice = 3000, .sends_at_once = 2};
    struct choice choice;

    assert_int_equal(choice_make(view, &call, &wish, &choice), 0);
    assert_int_equal(choice.slice, 2048);
    assert_int_equal(choice.sends_at_once, 2);
    assert_false(choice.automatic);
    assert_true(choice.seconds > plan_test_choice(view, &call, "a2at").seconds);
    plan_test_check("a2at", view, &call, &choice);
    choice = plan_test_choice(view, &call, nullptr);
    assert_string_equal(choice.algorithm, "balanced");
    assert_int_equal(choice.sends_at_once, 4);
    wish.algorithm = "ring";
    assert_int_equal(choice_make(view, &call, &wish, &choice), -EDOM);
    wish.algorithm = "telepathy";
    assert_int_equal(choice_make(view, &call, &wish, &choice), -ENOENT);
    view_free(view);
    fabric_free(fabric);
}

static const char ruled[] =
    "nodes = \"n[0-5]\";\n"
    "trees = ({ name = \"mine\"; edges = ({ parent = \"n2\"; children = \"n[0-1]\"; },\n"
    "                                     { parent = \"n0\"; children = \"n[3-4]\"; }); });\n"
    "rules = ({ collective = \"allreduce\"; max_size = \"1KiB\"; tree = \"mine\"; },\n"
    "         { collective = \"allreduce\"; algorithm = \"ring\"; chunk_size = \"8KiB\"; },\n"
    "         { min_size = \"1MiB\"; tree = \"mine\"; });\n";

static void test_rules_override_the_cost(void **)
{
    static const uint32_t hosts[] = {0, 1, 2, 3, 4, 5}, want[] = {2, 2, NO_VERTEX, 0, 0, NO_VERTEX};
    struct fabric *fabric = plan_test_fabric(ruled);
    struct view *inside = view_create(fabric, hosts, 5, true);
    struct view *beyond = view_create(fabric, hosts, 6, true);
    struct call small = plan_test_call(CALL_ALLREDUCE, KIB, 0);
    struct call large = plan_test_call(CALL_ALLREDUCE, MIB, 0);
    struct choice choice = plan_test_choice(inside, &small, nullptr);
    uint32_t parent[6], root;
    struct error err;

    assert_int_equal(plan_check_policy(fabric, &err), 0);
    assert_int_equal(choice.rule->line, 4);
    assert_int_equal(choice_tree(inside, &small, &choice, 0, parent, &root), 0);
    assert_memory_equal(parent, want, sizeof(want));
    assert_string_equal(plan_test_choice(beyond, &small, nullptr).algorithm, "ring");
    choice = plan_test_choice(inside, &large, nullptr);
    assert_string_equal(choice.algorithm, "ring");
    assert_in_range(choice.chunk_bytes, 4 * KIB, 8 * KIB);
    small.kind = CALL_BCAST;
    assert_null(plan_test_choice(inside, &small, nullptr).rule);
    view_free(inside);
    view_free(beyond);
    fabric_free(fabric);
}

static void test_drawn_trees_serve_any_subset(void **)
{
    struct fabric *fabric = plan_test_fabric(
        "nodes = \"n[0-5]\"; topology = { kind = \"fat-tree\"; down = [3, 2]; up = [1, 1];"
        "routers = \"r[0-2]\"; }; trees = ({ name = \"t\"; edges = ("
        "{ parent = \"r2\"; children = \"r[0-1]\"; }, { parent = \"r0\"; children = \"n[0-2]\"; },"
        "{ parent = \"r1\"; children = \"n[3-5]\"; }); }); rules = ({ tree = \"t\"; });");
    uint64_t seed = 1;

    for (int round = 0; round < 100; round++) {
        struct view *view = plan_test_random_view(fabric, &seed, 50, 2);

        view->use_routers = round % 4;
        for (unsigned kind = 0; kind <= CALL_INVALID; kind++) {
            struct call call =
                plan_test_call(kind, round % 3 ? 8 : MIB, plan_test_random(&seed, view->n_ranks));
            struct choice choice = plan_test_choice(view, &call, nullptr);

            assert_true(choice.tree || kind > CALL_ALLREDUCE);
            plan_test_check("drawn", view, &call, &choice);
        }
        view_free(view);
    }
    fabric_free(fabric);
}

static void test_bad_rules_are_refused(void **)
{
    static const struct {
        const char *rule, *complaint;
    } cases[] = {
        {"algorithm = \"telepathy\";", "no algorithm 'telepathy'; choose from fitted, "},
        {"algorithm = \"a2at\";", "a2at does not fit this switched fabric"},
        {"algorithm = \"spines\";", "spines does not fit"},
        {"algorithm = \"drawn\";", "needs a tree"},
        {"algorithm = \"ring\"; collective = \"bcast\";", "ring cannot run bcast"},
        {"tree = \"t\"; collective = \"scan\";", "a tree cannot run scan"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {"accepted"};
        char text[512];

        snprintf(text, sizeof(text),
                 "nodes = \"n[0-3]\";\ntrees = ({ name = \"t\"; edges = ({ parent = \"n0\"; "
                 "children = \"n1\"; }); });\nrules = ({ %s });",
                 cases[i].rule);

        struct fabric *fabric = plan_test_fabric(text);
        if (plan_check_policy(fabric, &err) != -EINVAL || !strstr(err.text, cases[i].complaint) ||
            !strstr(err.text, "test.conf:3: "))
            fail_msg("case %zu: %s", i, err.text);
        fabric_free(fabric);
    }
}

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / SECOND;
}

static double planning_seconds(const struct view *view, const struct call *call)
{
    double start = cpu_seconds();
    struct plan *plan;

    assert_int_equal(plan_create(view, call, view->members[view->n_members / 2], &plan), 0);
    assert_true(plan->n_stages > 0);
    plan_free(plan);
    return cpu_seconds() - start;
}

/* 4,096 hosts under leaves and spines; or cabled to each other, in a twisted grid. */
static struct fabric *large_graph(bool switched)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    fprintf(out, "nodes = \"n[0-4095]\"; topology = { kind = \"graph\"; %s links = (",
            switched ? "switches = \"leaf[0-127],spine[0-31]\";" : "");
    for (unsigned i = 0; switched && i < 128; i++)
        fprintf(out, "%s{ from = \"leaf%u\"; to = \"n[%u-%u],spine[0-31]\"; }", i ? "," : "", i,
                32 * i, 32 * i + 31);
    for (unsigned i = 0; !switched && i < 4096; i++)
        fprintf(out, "%s{ from = \"n%u\"; to = \"n%u,n%u\"; }", i ? "," : "", i, (i + 1) % 4096,
                (i + 64) % 4096);
    fputs("); };", out);
    fclose(out);

    struct fabric *fabric = plan_test_fabric(text);
    free(text);
    return fabric;
}

/* Plans take tens of milliseconds, which bench/scale measures. This is far enough above for a slow
 * machine, and still catches a walk between all pairs of hosts. */
static constexpr double PLANNING_SECONDS_MAX = 0.2;

static void time_all_calls(const char *label, const struct view *view)
{
    for (unsigned k = 0; k / 2 <= CALL_INVALID; k++) {
        struct call call = plan_test_call(k / 2, k % 2 ? 16 * MIB : 4, 0);
        double seconds = planning_seconds(view, &call);

        /* A busy machine slows even the thread's own clock, and a graph's first plans fill its
         * route tables. So a miss gets more tries, spread over some seconds. */
        for (unsigned try = 0; try < 8 && seconds > PLANNING_SECONDS_MAX; try++) {
            nanosleep(&(struct timespec){0, try * 50 * MILLISECOND}, nullptr);
            seconds = planning_seconds(view, &call);
        }
        if (seconds > PLANNING_SECONDS_MAX)
            fail_msg("%s: %s took %g s", label, call_traits[k / 2].name, seconds);
    }
}

static void test_planning_is_quick_on_4096_hosts(void **)
{
    static const char *const shapes[] = {"torus:16x16x16", "mesh:64x64",        "torus:4096",
                                         "switched:4096",  "fat-tree:16x16x16", "switched graph",
                                         "cabled graph"};
    uint64_t seed = 7;

#if defined(__SANITIZE_ADDRESS__) || !defined(__OPTIMIZE__)
    skip(); /* times mean nothing in this build */
#endif
    for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
        struct fabric *fabric =
            strchr(shapes[i], ':') ? plan_test_fabric(shapes[i]) : large_graph(*shapes[i] == 's');

        for (unsigned round = 0; round < 3; round++) {
            struct view *view = plan_test_random_view(fabric, &seed, round == 1 ? 90 : 100, 1);

            plan_test_random_cuts(view, &seed, round == 2 ? 4 : 0);
            time_all_calls(shapes[i], view);
            view_free(view);
        }
        fabric_free(fabric);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_large_calls_come_near_the_link_limit),
        cmocka_unit_test(test_small_calls_send_few_frames),
        cmocka_unit_test(test_chain_follows_the_switches),
        cmocka_unit_test(test_few_hosts_on_a_switch_broadcast_along_a_chain),
        cmocka_unit_test(test_small_calls_of_two_hosts_take_no_round_trip),
        cmocka_unit_test(test_wishes),
        cmocka_unit_test(test_rules_override_the_cost),
        cmocka_unit_test(test_drawn_trees_serve_any_subset),
        cmocka_unit_test(test_bad_rules_are_refused),
        cmocka_unit_test(test_planning_is_quick_on_4096_hosts),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
