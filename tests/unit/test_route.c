/* The graph's generators, routes and neighbours, against published values and a plain search. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/route.h"
#include "tests/unit/fabric_text.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define VERTICES_MAX 512

static const struct tree {
    unsigned n_hosts, hot_spot_degree;
    const char *down, *up, *cables;
} trees[] = {
    {16, 1, "4,4", "1,2", "1,2"},        {32, 1, "4,8", "1,4", "1,1"},
    {18, 1, "3,6", "1,3", "1,1"},        {64, 1, "4,2,8", "1,2,4", "1,2,1"},
    {128, 1, "4,4,8", "1,4,4", "1,1,1"}, {324, 1, "18,18", "1,9", "1,2"},
    {32, 2, "8,4", "1,4", "1,1"},
};

static struct fabric *make_tree(const struct tree *tree)
{
    return must_fabric("nodes = 'n[1-%u]'; topology = { kind = 'fat-tree'; down = [%s]; "
                       "up = [%s]; cables = [%s]; };",
                       tree->n_hosts, tree->down, tree->up, tree->cables);
}

/* The same vertices and cables, written out as a graph. */
static struct fabric *as_graph(const struct fabric *fabric)
{
    char *links;
    size_t length;
    FILE *out = open_memstream(&links, &length);

    for (const struct arc *arc = fabric->arcs; arc < fabric->arcs + fabric->n_arcs; arc++)
        if (arc->from < arc->to)
            fprintf(out, "{ from = 'v%u'; to = 'v%u'; },", arc->from, arc->to);
    fprintf(out, ");");
    if (fabric->n_vertices > fabric->n_hosts)
        fprintf(out, "switches = 'v[%u-%u]';", fabric->n_hosts, fabric->n_vertices - 1);
    fclose(out);

    struct fabric *graph =
        must_fabric("nodes = 'v[0-%u]'; topology = { kind = 'graph'; links = (%s };",
                    fabric->n_hosts - 1, links);
    free(links);
    return graph;
}

static void measure_distances(const struct fabric *fabric, uint32_t to, uint32_t *distance)
{
    for (uint32_t v = 0; v < fabric->n_vertices; v++)
        distance[v] = v == to ? 0 : VERTICES_MAX;
    for (bool changed = true; changed;) {
        changed = false;
        for (const struct arc *arc = fabric->arcs; arc < fabric->arcs + fabric->n_arcs; arc++)
            if (distance[arc->to] + 1 < distance[arc->from]) {
                distance[arc->from] = distance[arc->to] + 1;
                changed = true;
            }
    }
}

/* Frees the fabric. */
static void check_routes_are_shortest(struct fabric *fabric)
{
    uint32_t distance[VERTICES_MAX] = {};

    for (uint32_t a = 0; a < fabric->n_arcs; a++) {
        assert_int_equal(fabric->arcs[fabric->arcs[a].reverse].reverse, a);
        assert_int_equal(fabric->arcs[fabric->arcs[a].reverse].to, fabric->arcs[a].from);
    }
    for (uint32_t to = 0; to < fabric->n_daemons; to++) {
        measure_distances(fabric, to, distance);
        for (uint32_t here = 0; here < fabric->n_vertices; here++) {
            if (here == to)
                continue;

            const struct arc *arc = &fabric->arcs[route_arc(fabric, here, to, here + to)];
            assert_int_equal(arc->from, here);
            assert_int_equal(distance[arc->to] + 1, distance[here]);
            if (here >= fabric->n_daemons)
                continue;
            assert_int_equal(route_length(fabric, here, to), distance[here]);
            assert_true(fabric_adjacent(fabric, here, route_next_daemon(fabric, here, to, 0)));
        }
    }
    fabric_free(fabric);
}

static void test_routes_are_shortest(void **)
{
    static const char *const shapes[] = {
        "switched:1", "switched:7",   "mesh:5",           "mesh:3x1x4",
        "torus:1",    "torus:2x2",    "torus:3x4x5",      "torus:1x2x6x1",
        "fat-tree:8", "fat-tree:4x3", "fat-tree:2x3x2x2",
    };

    for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
        struct fabric *fabric = must_shape(shapes[i]);

        check_routes_are_shortest(as_graph(fabric));
        check_routes_are_shortest(fabric);
    }
    for (size_t i = 0; i < ARRAY_LEN(trees); i++)
        check_routes_are_shortest(make_tree(&trees[i]));
    check_routes_are_shortest(
        must_fabric("nodes = 'n[1-12]'; topology = { kind = 'fat-tree'; down = [3, 2, 2]; "
                    "up = [2, 3, 1]; cables = [2, 1, 3]; routers = 'r[1-26]'; };"));
}

static void test_grids_have_the_right_cables(void **)
{
    static const struct {
        const char *shape;
        uint32_t n_cables;
    } cases[] = {{"mesh:4x4", 24}, {"torus:4x4", 32}, {"torus:2x2", 4}, {"torus:1x3", 3}};

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = must_shape(cases[i].shape);

        assert_int_equal(fabric->n_arcs, 2 * cases[i].n_cables);
        fabric_free(fabric);
    }
}

static void test_torus_order_and_ties(void **)
{
    static const struct {
        const char *rule;
        uint32_t to, ties, want;
    } cases[] = {
        {"wraps when that is shorter", 3, 0, 3},
        {"a tie goes upward", 2, 0, 1},
        {"or downward, by its own bit", 2, 2, 3},
        {"and by no other bit", 2, 1, 1},
        {"dimension 0 is settled first", 5, 0, 4},
        {"with bit 0 for its ties", 9, 1, 12},
        {"unless another is named", 5, 1 << ROUTE_TIE_BITS, 1},
        {"after which the order wraps", 4, 1 << ROUTE_TIE_BITS, 4},
        {"one that is not there changes nothing", 5, 7 << ROUTE_TIE_BITS, 4},
    };
    struct fabric *fabric = must_shape("torus:4x4");

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (route_next_daemon(fabric, 0, cases[i].to, cases[i].ties) != cases[i].want ||
            fabric->arcs[route_arc(fabric, 0, cases[i].to, cases[i].ties)].to != cases[i].want)
            fail_msg("%s", cases[i].rule);
    fabric_free(fabric);
}

static void test_golden_up_ports(void **)
{
    static const struct {
        unsigned tree, from, to, n_ports, ports[2];
    } cases[] = {
        {0, 0, 7, 1, {3}}, {0, 1, 14, 1, {2}}, {3, 5, 62, 2, {2, 3}}, {4, 3, 77, 2, {1, 3}}};

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fabric *fabric = make_tree(&trees[cases[i].tree]);
        uint32_t here = fabric->arcs[route_arc(fabric, cases[i].from, cases[i].to, 0)].to;

        for (unsigned k = 0; k < cases[i].n_ports; k++) {
            uint32_t arc = route_arc(fabric, here, cases[i].to, 0);

            assert_int_equal(arc - fabric->vertices[here].first_arc, cases[i].ports[k]);
            assert_true(fabric->arcs[arc].to > here);
            here = fabric->arcs[arc].to;
        }
        fabric_free(fabric);
    }
}

/* The most flows on one arc when every host sends to the one 'shift' after it. Frees the fabric. */
static unsigned hot_spot_degree(struct fabric *fabric)
{
    unsigned worst = 0;

    for (uint32_t shift = 1; shift < fabric->n_hosts; shift++) {
        unsigned *flows = test_calloc(fabric->n_arcs, sizeof(*flows));

        for (uint32_t from = 0; from < fabric->n_hosts; from++) {
            uint32_t to = (from + shift) % fabric->n_hosts;

            for (uint32_t here = from, arc; here != to; here = fabric->arcs[arc].to) {
                arc = route_arc(fabric, here, to, 0);
                worst = max_u64(worst, ++flows[arc]);
            }
        }
        test_free(flows);
    }
    fabric_free(fabric);
    return worst;
}

static void test_shifts_do_not_collide(void **)
{
    for (size_t i = 0; i < ARRAY_LEN(trees); i++) {
        struct fabric *fabric = make_tree(&trees[i]);

        assert_int_equal(hot_spot_degree(as_graph(fabric)), trees[i].hot_spot_degree);
        assert_int_equal(hot_spot_degree(fabric), trees[i].hot_spot_degree);
    }
}

static void test_graph_prefers_switches_to_relays(void **)
{
    struct fabric *fabric = must_fabric(
        "nodes = 'a,b,c,d'; topology = { kind = 'graph'; switches = 's[1-3]'; links = ("
        "{ from = 'b'; to = 'a,c'; }, { from = 's1'; to = 'a,s2'; }, { from = 's3'; to = 's2,c'; },"
        "{ from = 'c'; to = 'd'; }); };");

    assert_int_equal(route_length(fabric, 0, 2), 4);
    assert_int_equal(route_next_daemon(fabric, 0, 3, 0), 2);
    assert_true(fabric_adjacent(fabric, 0, 2));
    assert_false(fabric_adjacent(fabric, 0, 3));
    assert_false(fabric_adjacent(fabric, 1, 3));
    fabric_free(fabric);
}

static bool is_neighbour(const struct fabric *fabric, uint32_t of, uint32_t daemon)
{
    uint32_t list[VERTICES_MAX], count = fabric_neighbours(fabric, of, list, VERTICES_MAX);
    bool found = false;

    for (uint32_t i = 0; i < count; i++) {
        assert_true(i == 0 || list[i - 1] < list[i]);
        found |= list[i] == daemon;
    }
    return found;
}

/* How many daemons the last one reaches through neighbours, when the first 'n_lost' are gone. */
static uint32_t count_reached(const struct fabric *fabric, uint32_t n_lost)
{
    uint32_t queue[VERTICES_MAX] = {fabric->n_daemons - 1}, count = 1;
    bool seen[VERTICES_MAX] = {};

    for (uint32_t i = 0; i < count; i++)
        for (uint32_t other = n_lost; other + 1 < fabric->n_daemons; other++)
            if (!seen[other] && is_neighbour(fabric, queue[i], other)) {
                assert_true(is_neighbour(fabric, other, queue[i]));
                assert_true(fabric_adjacent(fabric, other, queue[i]));
                seen[queue[count++] = other] = true;
            }
    return count;
}

static void test_neighbours_are_few_and_survive_losses(void **)
{
    struct fabric *fabrics[] = {
        must_shape("switched:5"),
        must_shape("switched:200"),
        must_shape("torus:4x5"),
        make_tree(&trees[3]),
        must_fabric("nodes = 'n[1-9]'; topology = { kind = 'mesh'; dims = 9; over = 'switched'; }"),
    };

    for (size_t i = 0; i < ARRAY_LEN(fabrics); i++) {
        uint32_t n = fabrics[i]->n_daemons;

        assert_int_equal(count_reached(fabrics[i], 0), n);
        assert_int_equal(count_reached(fabrics[i], 3), n - 3);
        assert_in_range(fabric_neighbours(fabrics[i], 1, nullptr, 0), 2, 2 * log2_ceil(n));
        fabric_free(fabrics[i]);
    }
}

static void test_neighbours_past_the_callers_room(void **)
{
    struct fabric *fabric = must_shape("fat-tree:1024");
    uint32_t list[3] = {0, 0, NO_VERTEX};

    assert_int_equal(fabric_neighbours(fabric, 1024, list, 2), 1024);
    assert_int_equal(list[1], 1);
    assert_int_equal(list[2], NO_VERTEX);
    fabric_free(fabric);
}

static void test_bad_shapes(void **)
{
    static const char *const shapes[] = {
        "",
        "torus",
        "torus:",
        "torus:4x",
        "torus:0",
        "torus:-1",
        "graph:4",
        "switched:2x2",
        "torus:4294967297",
        "mesh:257x256",
        "torus:4x4 ",
        "fat-tree:4,4",
        "mesh:1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1",
    };

    for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
        struct fabric *fabric;
        struct error err;

        assert_true(fabric_from_shape(shapes[i], &fabric, &err) < 0);
        assert_non_null(strstr(err.text, shapes[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_routes_are_shortest),
        cmocka_unit_test(test_grids_have_the_right_cables),
        cmocka_unit_test(test_torus_order_and_ties),
        cmocka_unit_test(test_golden_up_ports),
        cmocka_unit_test(test_shifts_do_not_collide),
        cmocka_unit_test(test_graph_prefers_switches_to_relays),
        cmocka_unit_test(test_neighbours_are_few_and_survive_losses),
        cmocka_unit_test(test_neighbours_past_the_callers_room),
        cmocka_unit_test(test_bad_shapes),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
