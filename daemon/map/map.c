#include "daemon/map/map.h"

#include <math.h>
#include <string.h>

#include "daemon/map/load.h"
#include "daemon/map/pick.h"
#include "daemon/map/relieve.h"
#include "daemon/map/solve.h"

#define BOXES_MAX 12
#define RAGGED_BOXES_MAX 2 /* of those, with hosts to spare */

/* Small jobs get many steps for each flow, which finds their best placement. Larger ones get a few
 * seconds, until that is too little for each flow. */
#define AMPLE_STEPS 300000
#define FEW_SECONDS UINT64_C(550000000)
#define SCANT_STEPS 7000
#define STEPS_A_DENSE_FLOW 250
#define SPARSE_FLOWS 8 /* for each rank */

#define SAMPLE_FLOWS (1u << 21)
#define SAMPLE_FLOWS_A_RANK 64
#define THRESHOLD_ROUNDS 6

struct reorder {
    const struct fabric *fabric;
    const struct traffic_matrix *traffic;
    const uint32_t *hosts;
    uint64_t effort;
    uint32_t *slot_of;
};

struct job {
    const struct map_request *request;
    uint32_t *hosts;
    struct search search;
    struct metric metric;
    uint32_t *slots; /* by host */
    struct region subsets[BOXES_MAX + 2];
    unsigned n_subsets;
};

static size_t sample_size(const struct traffic_matrix *traffic)
{
    return min_u64(traffic->n_flows, max_u64(SAMPLE_FLOWS, SAMPLE_FLOWS_A_RANK * traffic->n_ranks));
}

/* The bytes below which flows are sampled, so that about 'size' remain. */
static double sample_threshold(const struct traffic_matrix *traffic, size_t size)
{
    double threshold = INFINITY;

    for (unsigned round = 0; round < THRESHOLD_ROUNDS; round++) {
        size_t n_heavy = 0;
        double light = 0;

        for (size_t f = 0; f < traffic->n_flows; f++) {
            n_heavy += traffic->flows[f].bytes > threshold;
            light += traffic->flows[f].bytes > threshold ? 0 : traffic->flows[f].bytes;
        }
        if (n_heavy >= size || light == 0)
            break;
        threshold = light / (double)(size - n_heavy);
    }
    return threshold;
}

/* What the search sees of a very dense matrix: its heavy flows, and a sample of the light ones that
 * stands for them all. */
static struct traffic_matrix sample(struct search *search, const struct traffic_matrix *traffic)
{
    if (sample_size(traffic) == traffic->n_flows)
        return *traffic;

    struct traffic_matrix kept = {.n_ranks = traffic->n_ranks};
    double threshold = sample_threshold(traffic, sample_size(traffic));
    for (size_t f = 0; f < traffic->n_flows; f++) {
        struct traffic_flow flow = traffic->flows[f];

        if (flow.bytes > threshold * 0x1p-64 * (double)search_random(search)) {
            flow.bytes = fmax(flow.bytes, threshold);
            kept.flows = arena_grow(search->arena, kept.flows, kept.n_flows, sizeof(flow));
            kept.flows[kept.n_flows++] = flow;
        }
    }
    return kept;
}

/* The ranks that come to a host take, in order, the slots of those that leave it. */
static void assign_slots(struct arena *arena, const struct reorder *job, const uint32_t *moved)
{
    uint32_t n = job->traffic->n_ranks;
    struct groups slots = groups_create(arena, job->hosts, n, job->fabric->n_hosts);

    for (uint32_t r = 0; r < n; r++) {
        while (moved[r] != job->hosts[r] && job->slot_of[r] == r) {
            uint32_t slot = slots.members[slots.first[moved[r]]++];

            if (moved[slot] != moved[r])
                job->slot_of[r] = slot;
        }
    }
}

static int reorder(struct arena *arena, void *context)
{
    const struct reorder *job = context;
    struct search search = {.arena = arena, .effort = job->effort};
    struct graph graph = graph_of_traffic(arena, job->traffic);
    uint32_t *slots = ARENA_ARRAY(arena, uint32_t, job->fabric->n_hosts);
    uint32_t *moved = numbers_copy(arena, job->hosts, graph.n);

    for (uint32_t r = 0; r < graph.n; r++)
        slots[job->hosts[r]]++;

    struct metric metric = metric_create(&search, job->fabric, slots);
    struct region region = region_create(&search, job->fabric, &metric, slots);
    region_find_near(&search, &region);
    solve(&search, &graph, &region, &region, 1, search_left(&search, job->effort), moved);
    if (map_hop_bytes(job->fabric, job->traffic, moved) <
        map_hop_bytes(job->fabric, job->traffic, job->hosts))
        assign_slots(arena, job, moved);
    return 0;
}

int map_reorder(const struct fabric *fabric, const struct traffic_matrix *traffic,
                const uint32_t *hosts, uint64_t effort, uint32_t *slot_of)
{
    for (uint32_t r = 0; r < traffic->n_ranks; r++)
        slot_of[r] = r;
    return arena_run(reorder, &(struct reorder){fabric, traffic, hosts, effort, slot_of});
}

uint64_t map_usual_effort(const struct traffic_matrix *traffic)
{
    uint64_t sparse = traffic->n_ranks + min_u64(traffic->n_flows, SPARSE_FLOWS * traffic->n_ranks);

    return max_u64(min_u64(AMPLE_STEPS * sparse, FEW_SECONDS),
                   max_u64(SCANT_STEPS * sparse, STEPS_A_DENSE_FLOW * sample_size(traffic)));
}

void map_default(const struct map_request *request, uint32_t *hosts)
{
    for (uint32_t r = 0; r < request->traffic->n_ranks; r++)
        hosts[r] = request->idle[r / request->ranks_per_host];
}

/* Adds the slots that the default order would fill on these hosts, unless it has them already. */
static void add_subset(struct job *job, const uint32_t *hosts)
{
    const struct map_request *request = job->request;
    uint32_t n_hosts = request->fabric->n_hosts;
    uint32_t *slots = ARENA_ARRAY(job->search.arena, uint32_t, n_hosts);

    for (uint32_t r = 0; r < request->traffic->n_ranks; r++)
        slots[hosts[r / request->ranks_per_host]]++;
    for (unsigned i = 0; i < job->n_subsets; i++)
        if (memcmp(job->subsets[i].slots, slots, n_hosts * sizeof(*slots)) == 0)
            return;
    job->subsets[job->n_subsets++] =
        region_create(&job->search, request->fabric, &job->metric, slots);
}

/* Of boxes that are equally compact, one is enough: they are mostly the same box, turned. */
static void add_boxes(struct job *job, uint32_t count)
{
    const struct fabric *fabric = job->request->fabric;
    struct shape *shapes;
    size_t n = pick_shapes(job->search.arena, fabric, count, &shapes);
    unsigned n_ragged = 0;
    double last = -1;

    for (size_t i = 0; i < n && job->n_subsets < BOXES_MAX; i++) {
        bool ragged = shapes[i].volume > count;

        if (shapes[i].badness < last * (1 + 1e-9) || (ragged && n_ragged == RAGGED_BOXES_MAX))
            continue;

        uint32_t *hosts = pick_box(job->search.arena, fabric, job->slots, &shapes[i], count);
        if (hosts) {
            add_subset(job, hosts);
            n_ragged += ragged;
            last = shapes[i].badness;
        }
    }
}

static void list_subsets(struct job *job)
{
    const struct map_request *request = job->request;
    uint32_t count = map_hosts_needed(request);

    if (count < request->n_idle && is_grid(request->fabric))
        add_boxes(job, count);
    if (count < request->n_idle)
        add_subset(job,
                   pick_close(job->search.arena, request->fabric, &job->metric, job->slots, count));
    add_subset(job, request->idle);
}

/* On the whole matrix and the real routes, since the search may have seen estimates. */
static bool beats_default(const struct job *job, const uint32_t *hosts)
{
    const struct fabric *fabric = job->request->fabric;
    const struct traffic_matrix *traffic = job->request->traffic;
    double cost = map_hop_bytes(fabric, traffic, hosts);
    double usual = map_hop_bytes(fabric, traffic, job->hosts);

    if (cost != usual)
        return cost < usual;
    return load_create(job->search.arena, fabric, traffic, hosts).seconds <
           load_create(job->search.arena, fabric, traffic, job->hosts).seconds;
}

static int map(struct arena *arena, void *context)
{
    struct job *job = context;
    const struct map_request *request = job->request;
    struct search *search = &job->search;

    *search = (struct search){arena, .effort = request->effort, .progress = request->progress};
    job->slots = ARENA_ARRAY(arena, uint32_t, request->fabric->n_hosts);
    for (uint32_t i = 0; i < request->n_idle; i++)
        job->slots[request->idle[i]] = request->ranks_per_host;
    job->metric = metric_create(search, request->fabric, job->slots);
    list_subsets(job);

    struct traffic_matrix traffic = sample(search, request->traffic);
    struct graph graph = graph_of_traffic(arena, &traffic);
    uint32_t *hosts = numbers_copy(arena, job->hosts, graph.n);
    struct region idle = region_create(search, request->fabric, &job->metric, job->slots);
    uint64_t steps = search_left(search, request->effort), relief = steps / 10;
    region_find_near(search, &idle);
    solve(search, &graph, &idle, job->subsets, job->n_subsets, steps - relief, hosts);
    relieve(search, &traffic, &idle, relief, hosts);
    if (beats_default(job, hosts))
        memcpy(job->hosts, hosts, graph.n * sizeof(*hosts));
    return 0;
}

int map_job(const struct map_request *request, uint32_t *hosts)
{
    map_default(request, hosts);
    return arena_run(map, &(struct job){.request = request, .hosts = hosts});
}
