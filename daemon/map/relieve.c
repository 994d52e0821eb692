#include "daemon/map/relieve.h"

#include "daemon/fabric/route.h"
#include "daemon/map/load.h"

#define STEPS_A_HOP 8
#define PATIENCE 24 /* fruitless trades for each rank */

/* A *crew* is the ranks of one host, and has the number of the host where it began. */
struct reliever {
    struct search *search;
    const struct region *region;
    const struct traffic_matrix *traffic;
    uint32_t *ends;    /* the crews of flow f are entries 2f and 2f + 1; see crew_ends() */
    struct groups own; /* by crew: its entries of 'ends' */
    uint32_t *host_of, *crew_on;
    double *load;  /* by arc */
    double scale;  /* makes the busiest link's time 1 at the start */
    double change; /* in the sum of the links' strain */
};

/* Flows within a host get a crew past all others. */
static uint32_t *crew_ends(struct arena *arena, const struct traffic_matrix *traffic,
                           const uint32_t *hosts, uint32_t n_hosts)
{
    uint32_t *ends = ARENA_ARRAY(arena, uint32_t, 2 * traffic->n_flows);

    for (size_t f = 0; f < traffic->n_flows; f++) {
        uint32_t from = hosts[traffic->flows[f].from], to = hosts[traffic->flows[f].to];

        ends[2 * f] = from == to ? n_hosts : from;
        ends[2 * f + 1] = from == to ? n_hosts : to;
    }
    return ends;
}

/* The fourth power makes the busiest links count most. */
static double strain(const struct reliever *reliever, uint32_t arc)
{
    double time = reliever->load[arc] * reliever->scale / reliever->region->fabric->arcs[arc].rate;

    return time * time * time * time;
}

static void carry(struct reliever *reliever, size_t f, double sign)
{
    const struct fabric *fabric = reliever->region->fabric;
    uint32_t to = reliever->host_of[reliever->ends[2 * f + 1]];

    for (uint32_t at = reliever->host_of[reliever->ends[2 * f]], arc; at != to;
         at = fabric->arcs[arc].to) {
        arc = route_arc(fabric, at, to, 0);
        reliever->change -= strain(reliever, arc);
        reliever->load[arc] += sign * reliever->traffic->flows[f].bytes;
        reliever->change += strain(reliever, arc);
        reliever->search->spent += STEPS_A_HOP;
    }
}

/* Leaves out the flows that it has with crew 'but'. */
static void carry_crew(struct reliever *reliever, uint32_t crew, uint32_t but, double sign)
{
    for (uint32_t i = reliever->own.first[crew]; i < reliever->own.first[crew + 1]; i++)
        if (reliever->ends[reliever->own.members[i] ^ 1] != but)
            carry(reliever, reliever->own.members[i] / 2, sign);
}

static void trade(struct reliever *reliever, uint32_t a, uint32_t b)
{
    carry_crew(reliever, a, NONE, -1);
    carry_crew(reliever, b, a, -1);
    numbers_swap(reliever->crew_on, reliever->host_of[a], reliever->host_of[b]);
    numbers_swap(reliever->host_of, a, b);
    carry_crew(reliever, a, NONE, 1);
    carry_crew(reliever, b, a, 1);
}

/* The hop-bytes that a crew would add on the host of another. */
static double detour(struct reliever *reliever, uint32_t crew, uint32_t other)
{
    const struct metric *metric = reliever->region->metric;
    const uint32_t *host_of = reliever->host_of;
    double sum = 0;

    for (uint32_t i = reliever->own.first[crew]; i < reliever->own.first[crew + 1]; i++) {
        uint32_t end = reliever->own.members[i], peer = reliever->ends[end ^ 1];

        if (peer != other)
            sum += reliever->traffic->flows[end / 2].bytes *
                   (metric_between(metric, host_of[other], host_of[peer]) -
                    metric_between(metric, host_of[crew], host_of[peer]));
    }
    search_spend(reliever->search, 4 + reliever->own.first[crew + 1] - reliever->own.first[crew]);
    return sum;
}

/* Returns whether that helped. A trade that changes nothing stays, as it may open another. */
static bool try_trade(struct reliever *reliever, uint32_t a)
{
    uint32_t pick = search_below(reliever->search, NEAR_COUNT);
    uint32_t b =
        reliever->crew_on[reliever->region->near[reliever->host_of[a] * NEAR_COUNT + pick]];
    const double noise = 1e-9;

    if (detour(reliever, a, b) + detour(reliever, b, a) > 0 || a == b)
        return false;
    reliever->change = 0;
    trade(reliever, a, b);
    if (reliever->change <= noise)
        return reliever->change < -noise;
    trade(reliever, a, b);
    return false;
}

void relieve(struct search *search, const struct traffic_matrix *traffic,
             const struct region *region, uint64_t steps, uint32_t *hosts)
{
    const struct fabric *fabric = region->fabric;
    struct arena *arena = search->arena;
    uint64_t until = search->spent + steps;
    uint64_t patience = PATIENCE * (uint64_t)traffic->n_ranks;
    struct load load = load_create(arena, fabric, traffic, hosts);

    if (load.busiest == NO_ARC)
        return;

    struct reliever reliever = {
        .search = search,
        .region = region,
        .traffic = traffic,
        .ends = crew_ends(arena, traffic, hosts, fabric->n_hosts),
        .host_of = numbers_create(arena, fabric->n_hosts),
        .crew_on = numbers_create(arena, fabric->n_hosts),
        .load = load.bytes,
        .scale = 1 / load.seconds,
    };
    reliever.own = groups_create(arena, reliever.ends, 2 * traffic->n_flows, fabric->n_hosts + 1);
    for (uint64_t turn = 0, end = patience; turn < end && search->spent < until; turn++)
        if (try_trade(&reliever, hosts[turn % traffic->n_ranks]))
            end = turn + patience;
    for (uint32_t r = 0; r < traffic->n_ranks; r++)
        hosts[r] = reliever.host_of[hosts[r]];
}
