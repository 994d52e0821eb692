/* The mapper and the placer on random inputs, judged on the fabric's real routes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/map/lattice.h"
#include "daemon/map/load.h"
#include "daemon/map/metric.h"
#include "daemon/map/place.h"
#include "daemon/map/traffic.h"
#include "tests/unit/fabric_text.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define HOSTS_MAX 128
#define RANKS_MAX 2048
#define ARCS_MAX 1024
#define EFFORT 200000

static const char *const fabrics[] = {
    "nodes = 'n[1-1]';",
    "nodes = 'n[1-9]';",
    "nodes = 'n[1-7]'; topology = { kind = 'torus'; dims = [7]; };",
    "nodes = 'n[1-30]'; topology = { kind = 'torus'; dims = [5, 1, 6]; };",
    "nodes = 'n[1-48]'; topology = { kind = 'torus'; dims = [2, 3, 4, 2]; };",
    "nodes = 'n[1-35]'; topology = { kind = 'mesh'; dims = [7, 5]; };",
    "nodes = 'n[1-128]'; topology = { kind = 'fat-tree'; down = [4, 4, 8]; up = [1, 4, 4]; };",
    "nodes = 'n[1-45]'; topology = { kind = 'fat-tree'; down = [3, 1, 5, 3]; up = [2, 1, 3, 2]; };",
    ("nodes = 'a[1-5],b[1-3],c[1-4],d[1-4]'; topology = { kind = 'graph'; switches = 'a,b,c,d,s,t';"
     " links = ({ from = 'a'; to = 'a[1-5]'; }, { from = 'b'; to = 'b[1-3]'; },"
     " { from = 'c'; to = 'c[1-4]'; }, { from = 'd'; to = 'd[1-4]'; },"
     " { from = 's'; to = 'a,b,c,d'; }, { from = 't'; to = 'a,b,c,d'; }); };"),
    ("nodes = 'n[1-8]'; topology = { kind = 'graph'; links = ({ from = 'n1'; to = 'n[2-4]'; },"
     " { from = 'n4'; to = 'n[5-6]'; }, { from = 'n7'; to = 'n6,n8'; }); };"),
};

static uint32_t below(uint32_t limit)
{
    static struct search chance;

    return search_below(&chance, limit);
}

static void shuffle(uint32_t *items, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++) {
        items[i] = i;
        numbers_swap(items, i, below(i + 1));
    }
}

static void on_each_fabric(unsigned times, void (*check)(const struct fabric *fabric))
{
    for (size_t i = 0; i < ARRAY_LEN(fabrics); i++) {
        struct fabric *fabric = must_fabric("%s", fabrics[i]);

        for (unsigned k = 0; k < times; k++)
            check(fabric);
        fabric_free(fabric);
    }
}

/* With repeats, silent ranks, a hub, and weights far apart. */
static struct traffic_matrix random_traffic(uint32_t n_ranks)
{
    struct traffic_matrix traffic = {.n_ranks = n_ranks};
    uint32_t hub_share = below(3), spread = 1 + below(30);
    struct error err;

    for (uint32_t i = below(5 * n_ranks); i > 0; i--) {
        struct traffic_flow flow = {below(4) < hub_share ? 0 : below(n_ranks), below(n_ranks),
                                    (double)(1u << below(spread))};

        assert_int_equal(traffic_add(&traffic, flow, &err), 0);
    }
    return traffic;
}

static struct traffic_matrix shuffled_pattern(const char *name)
{
    struct traffic_matrix traffic = {};
    uint32_t label[RANKS_MAX];
    struct error err;

    assert_int_equal(traffic_of_pattern(name, &traffic, &err), 0);
    shuffle(label, traffic.n_ranks);
    for (size_t i = 0; i < traffic.n_flows; i++) {
        traffic.flows[i].from = label[traffic.flows[i].from];
        traffic.flows[i].to = label[traffic.flows[i].to];
    }
    traffic_sort(&traffic);
    return traffic;
}

static int compare_distances(struct arena *arena, void *context)
{
    const struct fabric *fabric = context;
    uint32_t *slots = arena_unset(arena, fabric->n_hosts);
    struct metric metric = metric_create(&(struct search){arena, .effort = EFFORT}, fabric, slots);

    for (uint32_t a = 0; a < fabric->n_hosts; a++)
        for (uint32_t b = 0; b < fabric->n_hosts; b++)
            assert_int_equal(metric_between(&metric, a, b), route_length(fabric, a, b));
    return 0;
}

static void check_distances(const struct fabric *fabric)
{
    assert_int_equal(arena_run(compare_distances, (void *)fabric), 0);
}

static void distances_are_the_routes(void **)
{
    on_each_fabric(1, check_distances);
}

static void check_reordering(const struct fabric *fabric)
{
    uint32_t n = 1 + below(100), hosts[RANKS_MAX], moved[RANKS_MAX];
    uint32_t slot_of[RANKS_MAX], again[RANKS_MAX];
    struct traffic_matrix traffic = random_traffic(n);
    uint64_t effort = EFFORT >> below(20);
    bool taken[RANKS_MAX] = {false}, is_identity = true;

    for (uint32_t r = 0; r < n; r++)
        hosts[r] = below(1 + below(fabric->n_hosts));
    assert_int_equal(map_reorder(fabric, &traffic, hosts, effort, slot_of), 0);
    assert_int_equal(map_reorder(fabric, &traffic, hosts, effort, again), 0);
    assert_memory_equal(slot_of, again, n * sizeof(*again));
    for (uint32_t r = 0; r < n; r++) {
        assert_true(slot_of[r] < n && !taken[slot_of[r]]);
        taken[slot_of[r]] = true;
        moved[r] = hosts[slot_of[r]];
        assert_true(moved[r] != hosts[r] || slot_of[r] == r);
        is_identity &= slot_of[r] == r;
    }
    assert_true(is_identity ||
                map_hop_bytes(fabric, &traffic, moved) < map_hop_bytes(fabric, &traffic, hosts));
    free(traffic.flows);
}

static void reordering_keeps_its_contract(void **)
{
    on_each_fabric(40, check_reordering);
}

struct placed {
    const struct map_request *request;
    const uint32_t *hosts;
};

static int compare_loads(struct arena *arena, void *context)
{
    const struct placed *placed = context;
    const struct fabric *fabric = placed->request->fabric;
    const struct traffic_matrix *traffic = placed->request->traffic;
    double plain[ARCS_MAX] = {};

    for (size_t f = 0; f < traffic->n_flows; f++)
        route_add_load(fabric, plain, placed->hosts[traffic->flows[f].from],
                       placed->hosts[traffic->flows[f].to], traffic->flows[f].bytes);
    return memcmp(load_create(arena, fabric, traffic, placed->hosts).bytes, (void *)plain,
                  fabric->n_arcs * sizeof(*plain));
}

static void check_mapping(const struct fabric *fabric)
{
    uint32_t idle[HOSTS_MAX], room[HOSTS_MAX] = {}, hosts[RANKS_MAX], usual[RANKS_MAX];
    uint32_t n_idle = 1 + below(fabric->n_hosts), each = 1 + below(2) * below(5), used = 0;
    struct traffic_matrix traffic = random_traffic(1 + below(n_idle * each));
    struct map_request request = {fabric, &traffic, idle, n_idle, each, .effort = EFFORT};

    shuffle(idle, fabric->n_hosts);
    for (uint32_t i = 0; i < n_idle; i++)
        room[idle[i]] = each;
    map_default(&request, usual);
    assert_int_equal(map_job(&request, hosts), 0);
    for (uint32_t r = 0; r < traffic.n_ranks; r++) {
        assert_true(room[hosts[r]] > 0);
        used += room[hosts[r]]-- == each;
    }
    assert_int_equal(arena_run(compare_loads, &(struct placed){&request, hosts}), 0);
    assert_int_equal(used, map_hosts_needed(&request));
    assert_true(map_hop_bytes(fabric, &traffic, hosts) <= map_hop_bytes(fabric, &traffic, usual));
    free(traffic.flows);
}

static void mapping_keeps_its_contract(void **)
{
    on_each_fabric(40, check_mapping);
}

static int recognise(struct arena *arena, void *traffic)
{
    struct graph graph = graph_of_traffic(arena, traffic);
    struct search search = {.arena = arena};
    struct lattice lattice;
    uint32_t around[LATTICE_DEGREE_MAX];
    const uint32_t *vertex_at = lattice_recognise(&search, &graph, 100 * MIB, &lattice);

    for (uint32_t point = 0; vertex_at && point < graph.n; point++) {
        unsigned degree = lattice_neighbours(&lattice, point, around), found = 0;

        EACH_EDGE (edge, &graph, vertex_at[point])
            for (unsigned i = 0; i < degree; i++)
                found += vertex_at[around[i]] == edge->to && edge->weight >= PATTERN_BYTES;
        assert_int_equal(found, degree);
    }
    return vertex_at != nullptr;
}

static void shuffled_lattices_are_recognised(void **)
{
    static const char *const names[] = {
        "stencil:50",
        "stencil:31,periodic",
        "stencil:7x12",
        "stencil:3x20,periodic",
        "stencil:9x6,corners",
        "stencil:5x6x7",
        "stencil:16x6x10,periodic",
        "stencil:6x4x5,corners",
        "stencil:5x8x6,periodic,corners",
        "stencil:3x4x5x6,periodic",
        "stencil:2x2x2x2x2x2x2x2",
        "stencil:2x9x5,periodic",
        "bt:144",
        "cg:64",
    };

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct traffic_matrix traffic = shuffled_pattern(names[i]);
        struct error err;

        for (uint32_t r = 0; r < traffic.n_ranks; r++) /* light traffic must not hide it */
            assert_int_equal(traffic_add(&traffic, (struct traffic_flow){r, 0, 8}, &err), 0);
        if (arena_run(recognise, &traffic) != (strcmp(names[i], "cg:64") != 0))
            fail_msg("%s was misjudged", names[i]);
        free(traffic.flows);
    }
}

/* Each fits its torus with every flow on one link, but for those inside a block of ranks. */
static void a_daemons_effort_finds_the_best_order(void **)
{
    static const struct {
        const char *shape, *pattern;
        uint32_t ranks_per_host, flows_between_hosts;
    } cases[] = {
        {"torus:4x4", "stencil:4x4,periodic", 1, 16 * 4},
        {"torus:6x10", "stencil:10x6,periodic", 1, 60 * 4},
        {"torus:4x4x4", "stencil:8x8,periodic", 1, 64 * 4},
        {"torus:8x8", "stencil:32x32,periodic", 16, 64 * 16},
        {"torus:8x8x16", "stencil:16x8x8,periodic", 1, 1024 * 6},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct traffic_matrix traffic = shuffled_pattern(cases[i].pattern);
        uint32_t hosts[RANKS_MAX], slot_of[RANKS_MAX];
        struct fabric *fabric = must_shape(cases[i].shape);

        for (uint32_t r = 0; r < traffic.n_ranks; r++)
            hosts[r] = r / cases[i].ranks_per_host;
        assert_int_equal(map_reorder(fabric, &traffic, hosts, MAP_EFFORT_BRIEF, slot_of), 0);
        for (uint32_t r = 0; r < traffic.n_ranks; r++)
            hosts[r] = slot_of[r] / cases[i].ranks_per_host;
        assert_int_equal(map_hop_bytes(fabric, &traffic, hosts) / PATTERN_BYTES,
                         cases[i].flows_between_hosts);
        free(traffic.flows);
        fabric_free(fabric);
    }
}

static void structure_is_found_under_a_dense_background(void **)
{
    struct traffic_matrix halo = shuffled_pattern("stencil:32x48,periodic"), all = {};
    uint32_t n = halo.n_ranks, idle[RANKS_MAX], hosts[RANKS_MAX];
    struct fabric *fabric = must_shape("torus:48x32");
    struct error err;

    shuffle(idle, n);
    for (size_t f = 0; f < halo.n_flows + n * n; f++) {
        struct traffic_flow light = {f / n, f % n, 1 + below(16)};

        assert_int_equal(traffic_add(&all, f < n * n ? light : halo.flows[f - n * n], &err), 0);
    }
    assert_int_equal(
        map_job(&(struct map_request){fabric, &all, idle, n, 1, .effort = 60 * MIB}, hosts), 0);
    assert_int_equal(map_hop_bytes(fabric, &halo, hosts) / PATTERN_BYTES, halo.n_flows);
    free(halo.flows);
    free(all.flows);
    fabric_free(fabric);
}

static void add_routes(const struct fabric *fabric, struct host_set job, double *load)
{
    for (uint32_t a = 0; a < job.count; a++)
        for (uint32_t b = 0; b < job.count; b++)
            route_add_load(fabric, load, job.hosts[a], job.hosts[b], 1);
}

static void check_apart(const struct place_request *request, const struct place_answer *answer)
{
    const struct fabric *fabric = request->fabric;
    double theirs[ARCS_MAX] = {}, ours[ARCS_MAX] = {};

    for (size_t j = 0; j < request->n_running; j++)
        add_routes(fabric, request->running[j], theirs);
    add_routes(fabric, (struct host_set){answer->hosts, request->count}, ours);
    for (uint32_t a = 0; a < fabric->n_arcs; a++)
        assert_false(ours[a] > 0 && theirs[a] + theirs[fabric->arcs[a].reverse] > 0);
}

/* Some corner has all of them within the sides. */
static void check_box(const struct place_request *request, const struct place_answer *answer)
{
    const struct fabric *fabric = request->fabric;

    for (uint32_t d = fabric->n_dims, stride = 1; d-- > 0; stride *= fabric->dims[d]) {
        uint32_t side = fabric->dims[d], narrowest = side;

        for (uint32_t start = 0; start < (fabric->kind == FABRIC_TORUS ? side : 1); start++) {
            uint32_t low = side, high = 0;

            for (uint32_t i = 0; i < request->count; i++) {
                low = min_u64(low, (answer->hosts[i] / stride + start) % side);
                high = max_u64(high, (answer->hosts[i] / stride + start) % side);
            }
            narrowest = min_u64(narrowest, high - low + 1);
        }
        assert_int_equal(narrowest, answer->sides[d]);
    }
}

/* Jobs come until the fabric is full, each beside those before it. The first is scattered. */
static void check_placing(const struct fabric *fabric)
{
    uint32_t hosts[HOSTS_MAX], chosen[HOSTS_MAX], taken = below(min_u64(fabric->n_hosts, 4));
    struct host_set running[HOSTS_MAX + 1] = {{hosts, taken}};

    shuffle(hosts, fabric->n_hosts);
    for (size_t n = 1; taken < fabric->n_hosts; n++) {
        struct host_set idle = {hosts + taken, fabric->n_hosts - taken};
        struct place_request request = {fabric, running, n, idle, 1 + below(1 + below(idle.count))};
        struct place_answer answer = {.hosts = chosen};

        assert_int_equal(place_job(&request, &answer), 0);
        assert_true(answer.apart || (taken > 0 && request.count > max_u64(answer.room, 1)));
        if (answer.apart)
            (is_grid(fabric) ? check_box : check_apart)(&request, &answer);
        running[n] = (struct host_set){idle.hosts, request.count};
        for (uint32_t i = 0, at = taken; i < request.count; i++, at = ++taken) {
            while (at < fabric->n_hosts && hosts[at] != chosen[i])
                at++;
            assert_true(at < fabric->n_hosts);
            numbers_swap(hosts, at, taken);
        }
    }
}

static void placed_jobs_keep_apart(void **)
{
    on_each_fabric(30, check_placing);
}

static void spreadsheets_are_read_right_or_refused(void **)
{
    static const struct {
        const char *text, *refusal; /* without one, it is 6 ranks and 1500 bytes */
    } cases[] = {
        {"# ranks 6,,\n0,1,1500", nullptr},
        {"\"# ranks 6\";;\n0;1;1500", nullptr},
        {"\"from, rank\", \"to, rank\", \"bytes\"\n\"0\", \"5\", \"1500\"", nullptr},
        {"from rank\tto rank\tbytes\n0\t5\t1500", nullptr},
        {"0,5,\"1,500\"", "'1,500' is not a number of bytes"},
        {"0 5 \"1 500\"", "'1 500' is not a number of bytes"},
        {",from,to,size\n0,0,5,1500", "row numbers"},
        {"\"\",\"from\",\"to\",\"size\"\n\"1\",0,5,1500", "row numbers"},
        {"\tfrom\tto\tsize\n0\t0\t5\t1500", "row numbers"},
        {"\tfrom rank\tto rank\tbytes\n0\t0\t5\t1500", "row numbers"},
        {"   from  to  size\n\n0     0   5  1500", "row numbers"},
        {"\"from\",\"to\",\"size\"\n\"1\",0,5,1500", "row numbers"},
        {"\tfrom\tto\tsize\n\t0\t5\t1500", nullptr},
        {"from to bytes messages\n0 5 1500 3\n0 1 0 0 p2p", nullptr},
        {"step,from,to,bytes\n0,0,5,1500", "another order"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct traffic_reader reader = {};
        struct error err = {};

        traffic_begin_file(&reader, "sheet");

        int rc = traffic_feed(&reader, cases[i].text, strlen(cases[i].text), &err);

        if (rc == 0)
            rc = traffic_end_file(&reader, &err);
        if (cases[i].refusal ? rc == 0 || !strstr(err.text, cases[i].refusal)
                             : rc < 0 || reader.matrix.n_ranks != 6 || reader.matrix.n_flows != 1 ||
                                   reader.matrix.flows[0].bytes != 1500)
            fail_msg("%s: misread (%s)", cases[i].text, err.text);
        free(reader.matrix.flows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_are_the_routes),
        cmocka_unit_test(reordering_keeps_its_contract),
        cmocka_unit_test(mapping_keeps_its_contract),
        cmocka_unit_test(shuffled_lattices_are_recognised),
        cmocka_unit_test(a_daemons_effort_finds_the_best_order),
        cmocka_unit_test(structure_is_found_under_a_dense_background),
        cmocka_unit_test(placed_jobs_keep_apart),
        cmocka_unit_test(spreadsheets_are_read_right_or_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
