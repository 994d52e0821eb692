#include "daemon/map/anneal.h"

#define STAGES 40
#define STEPS_A_MOVE 4 /* besides one for each edge that it looks at */

struct annealer {
    struct search *search;
    const struct graph *graph;
    const struct region *region;
    const uint32_t *size; /* by vertex: the slots that it takes, if it has a host to itself */
    uint32_t *hosts;
    struct spot *spots; /* by vertex */

    /* Host h has the seats from first[h] up to first[h + 1]. */
    uint32_t *first, *seated, *seat_of;
    bool shared; /* some host has several */
    double cost;
};

/* An empty host gets a seat only if taking it cannot spread the job over more hosts. */
static void seat(struct annealer *annealer)
{
    struct arena *arena = annealer->search->arena;
    const struct region *region = annealer->region;
    uint32_t n = annealer->graph->n, n_hosts = region->fabric->n_hosts;
    uint32_t *count = ARENA_ARRAY(arena, uint32_t, n_hosts);

    for (uint32_t v = 0; v < n; v++)
        annealer->shared |= ++count[annealer->hosts[v]] > 1;
    annealer->first = ARENA_ARRAY(arena, uint32_t, n_hosts + 1);
    for (uint32_t h = 0; h < n_hosts; h++)
        annealer->first[h + 1] =
            annealer->first[h] + (annealer->shared ? count[h] : region->slots[h] > 0);
    annealer->seated = arena_unset(arena, annealer->first[n_hosts]);
    annealer->seat_of = ARENA_ARRAY(arena, uint32_t, n);
    annealer->spots = ARENA_ARRAY(arena, struct spot, n);
    for (uint32_t v = 0; v < n; v++) {
        uint32_t host = annealer->hosts[v];

        annealer->seat_of[v] = annealer->first[host] + --count[host];
        annealer->seated[annealer->seat_of[v]] = v;
        annealer->spots[v] = region->metric->spots[host];
    }
}

/* A host close to one of the vertex's partners, the heavier of two. */
static inline uint32_t propose(const struct annealer *annealer, uint32_t v, uint64_t random)
{
    const struct graph *graph = annealer->graph;
    const struct edge *edges = graph->edges + graph->first[v];
    uint32_t degree = graph_degree(graph, v);
    const struct edge *one = &edges[scale_random(random << 16, degree)];
    const struct edge *other = &edges[scale_random(random, degree)];
    uint32_t host = annealer->hosts[(other->weight > one->weight ? other : one)->to];
    uint32_t pick =
        min_u64(scale_random(random >> 8, NEAR_COUNT), scale_random(random >> 16, NEAR_COUNT));

    if (annealer->shared ? random >> 62 : !(random >> 61))
        return host;
    return annealer->region->near[host * NEAR_COUNT + pick];
}

/* What it costs to move 'v', apart from its edge to the vertex that it trades places with. */
static inline __attribute__((always_inline)) double loss_of(const struct annealer *annealer,
                                                            enum metric_kind kind, uint32_t v,
                                                            uint32_t partner, struct spot from,
                                                            struct spot to)
{
    const struct metric *metric = annealer->region->metric;
    double loss = 0;

    EACH_EDGE (edge, annealer->graph, v) {
        struct spot there = annealer->spots[edge->to];

        if (edge->to != partner)
            loss += (double)edge->weight * (metric_distance(metric, kind, to, there) -
                                            metric_distance(metric, kind, from, there));
    }
    return loss;
}

static void move(struct annealer *annealer, uint32_t v, uint32_t host, uint32_t seat)
{
    annealer->seated[seat] = v;
    if (v != NONE) {
        annealer->seat_of[v] = seat;
        annealer->hosts[v] = host;
        annealer->spots[v] = annealer->region->metric->spots[host];
    }
}

/* A vertex with many more edges moves only in its own turn, or it would take all the time. */
static inline bool may_trade(const struct annealer *annealer, uint32_t v, uint32_t partner,
                             uint32_t host)
{
    const uint32_t *slots = annealer->region->slots, *size = annealer->size;

    if (size && size[v] > slots[host])
        return false;
    return partner == NONE ||
           (graph_degree(annealer->graph, partner) <= 4 * graph_degree(annealer->graph, v) + 16 &&
            (!size || size[partner] <= slots[annealer->hosts[v]]));
}

/* About -log2 of a uniform number, and the same on every machine. */
static inline double exponential(uint32_t bits)
{
    int zeros = __builtin_clz(bits | 1);

    return zeros + 2 - (double)((bits | 1) << zeros) * 0x1p-31;
}

/* Returns its steps. */
static inline __attribute__((always_inline)) uint32_t attempt(struct annealer *annealer,
                                                              enum metric_kind kind, uint32_t v,
                                                              double temperature)
{
    uint32_t steps = graph_degree(annealer->graph, v), home = annealer->hosts[v];

    if (!steps)
        return 1;

    uint32_t host = propose(annealer, v, search_random(annealer->search));
    uint32_t n_seats = annealer->first[host + 1] - annealer->first[host];
    if (host == home || !n_seats)
        return STEPS_A_MOVE;

    uint64_t random = search_random(annealer->search);
    uint32_t seat = annealer->first[host] + scale_random(random, n_seats);
    uint32_t partner = annealer->seated[seat];
    if (!may_trade(annealer, v, partner, host))
        return STEPS_A_MOVE;

    struct spot from = annealer->spots[v], to = annealer->region->metric->spots[host];
    double loss = loss_of(annealer, kind, v, partner, from, to);
    if (partner != NONE) {
        loss += loss_of(annealer, kind, partner, v, to, from);
        steps += graph_degree(annealer->graph, partner);
    }
    if (loss <= temperature * exponential(random >> 32)) {
        move(annealer, partner, home, annealer->seat_of[v]);
        move(annealer, v, host, seat);
        annealer->cost += loss;
    }
    return STEPS_A_MOVE + steps;
}

static void hold(struct annealer *annealer, double temperature, uint64_t steps)
{
    enum metric_kind kind = annealer->region->metric->kind;
    uint32_t n = annealer->graph->n, v = search_below(annealer->search, n);
    uint64_t spent = 0;

    for (; spent < steps; v = v + 1 < n ? v + 1 : 0)
        spent += kind == METRIC_GRID   ? attempt(annealer, METRIC_GRID, v, temperature)
                 : kind == METRIC_TREE ? attempt(annealer, METRIC_TREE, v, temperature)
                                       : attempt(annealer, METRIC_CELLS, v, temperature);
    search_spend(annealer->search, spent);
}

static void cool(struct annealer *annealer, double heat, uint64_t steps)
{
    const struct graph *graph = annealer->graph;
    const void *mark = arena_mark(annealer->search->arena);

    if (!graph->first[graph->n])
        return;
    seat(annealer);

    double scale =
        2 * metric_cost(annealer->region->metric, graph, annealer->hosts) / graph->first[graph->n];
    for (unsigned stage = STAGES; stage-- > 0;)
        hold(annealer, stage ? heat * scale * (stage + STAGES / 8.0) / STAGES : 0,
             steps / STAGES + 1);
    search_spend(annealer->search, graph_size(graph) + annealer->region->fabric->n_hosts);
    arena_release(annealer->search->arena, mark);
}

void anneal(struct search *search, const struct graph *graph, const struct region *region,
            double heat, uint64_t steps, uint32_t *hosts)
{
    cool(&(struct annealer){.search = search, .graph = graph, .region = region, .hosts = hosts},
         heat, steps);
}

void anneal_hosts(struct search *search, const struct graph *graph, const struct region *region,
                  double heat, uint64_t steps, uint32_t *hosts)
{
    struct arena *arena = search->arena;
    const void *mark = arena_mark(arena);
    uint32_t *group_on = arena_unset(arena, region->fabric->n_hosts), n_groups = 0;
    uint32_t *group_of = ARENA_ARRAY(arena, uint32_t, graph->n);
    uint32_t *size = ARENA_ARRAY(arena, uint32_t, region->n_hosts);
    uint32_t *homes = ARENA_ARRAY(arena, uint32_t, region->n_hosts);

    for (uint32_t v = 0; v < graph->n; v++) {
        if (group_on[hosts[v]] == NONE)
            homes[group_on[hosts[v]] = n_groups++] = hosts[v];
        size[group_of[v] = group_on[hosts[v]]]++;
    }

    struct graph groups = graph_contract(arena, graph, group_of, n_groups);
    search_spend(search, 2 * graph_size(graph));
    cool(&(struct annealer){search, &groups, region, size, .hosts = homes}, heat, steps);
    for (uint32_t v = 0; v < graph->n; v++)
        hosts[v] = homes[group_of[v]];
    arena_release(arena, mark);
}
