#include "daemon/map/metric.h"

#include <stdlib.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"

#define CELLS_MAX 2048
#define STEPS_A_ROUTE 16
#define TREE_BITS 32

/* The table for dimensions 'from' up to 'to', pointing at the entry for no difference. */
static const uint16_t *grid_table(struct arena *arena, const struct fabric *fabric, unsigned from,
                                  unsigned to)
{
    uint32_t size = 1;

    for (unsigned d = from; d < to; d++)
        size *= 2 * fabric->dims[d] - 1;

    uint16_t *table = ARENA_ARRAY(arena, uint16_t, size);
    for (uint32_t i = 0; i < size; i++) {
        for (uint32_t d = to, rest = i; d-- > from; rest /= 2 * fabric->dims[d] - 1) {
            uint32_t side = fabric->dims[d];
            uint32_t apart = abs((int)(rest % (2 * side - 1)) - (int)(side - 1));

            table[i] += fabric->kind == FABRIC_TORUS ? min_u64(apart, side - apart) : apart;
        }
    }
    return table + size / 2;
}

static struct spot grid_spot(const struct fabric *fabric, uint32_t host)
{
    const uint32_t *at = route_coordinates(fabric, host);
    int32_t sums[2] = {0, 0}, scales[2] = {1, 1};

    for (unsigned d = fabric->n_dims; d-- > 0;) {
        bool half = d >= fabric->n_dims / 2;

        sums[half] += scales[half] * (int32_t)at[d];
        scales[half] *= 2 * (int32_t)fabric->dims[d] - 1;
    }
    return (struct spot){sums[0], sums[1]};
}

static const uint16_t *tree_table(struct arena *arena, const struct fabric *fabric)
{
    uint16_t *table = ARENA_ARRAY(arena, uint16_t, TREE_BITS + 1);
    unsigned bit = 1;

    for (unsigned l = 0; l < fabric->n_dims; l++)
        for (unsigned i = 0; i < log2_ceil(fabric->down[l]); i++)
            table[bit++] = 2 * (l + 1);
    while (bit <= TREE_BITS) /* behind one switch, which has no levels */
        table[bit++] = 2;
    return table;
}

static struct spot tree_spot(const struct fabric *fabric, uint32_t host)
{
    uint32_t path = 0, shift = 0;

    for (unsigned l = 0; l < fabric->n_dims; host /= fabric->down[l++]) {
        path |= host % fabric->down[l] << shift;
        shift += log2_ceil(fabric->down[l]);
    }
    return (struct spot){(int32_t)(path | host << shift), 0};
}

/* The same for hosts whose cables end at the same vertices. */
static uint64_t cabling(const struct fabric *fabric, uint32_t host, bool *direct)
{
    const struct vertex *vertex = &fabric->vertices[host];
    uint64_t sum = 0;

    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
        sum += hash_mix(0, fabric->arcs[a].to);
        *direct |= fabric->arcs[a].to < fabric->n_hosts;
    }
    return sum;
}

/* Numbers the cells in the order of their first hosts. */
static void find_cells(struct arena *arena, const struct fabric *fabric, const uint32_t *slots,
                       struct metric *metric)
{
    uint64_t *keys = ARENA_ARRAY(arena, uint64_t, fabric->n_hosts);
    size_t n = 0;

    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        if (slots[host])
            keys[n++] = cabling(fabric, host, &metric->direct);
    n = sort_distinct(keys, n);

    uint32_t *cells = arena_unset(arena, n);
    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        if (!slots[host])
            continue;

        uint32_t *cell = &cells[sort_rank(keys, n, cabling(fabric, host, &metric->direct))];
        if (*cell == NONE)
            *cell = metric->n_cells++;
        metric->spots[host] = (struct spot){(int32_t)*cell, (int32_t)host};
    }
}

/* Each cell costs a search of the fabric, and a route to every other. */
static uint64_t measuring_steps(const struct fabric *fabric, uint64_t n_cells)
{
    return n_cells * (2 * (uint64_t)fabric->n_arcs + n_cells * STEPS_A_ROUTE / 2);
}

static void measure_cells(struct search *search, const struct fabric *fabric, const uint32_t *slots,
                          struct metric *metric)
{
    uint32_t found = metric->n_cells, n = min_u64(found, CELLS_MAX);

    if (!found)
        return;
    while (n > 1 && measuring_steps(fabric, n) > search->effort / 2)
        n /= 2;

    uint32_t *first = arena_unset(search->arena, n), *second = arena_unset(search->arena, n);
    size_t n_pairs = (size_t)n * n;
    uint16_t *table = ARENA_ARRAY(search->arena, uint16_t, n_pairs);
    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        if (!slots[host])
            continue;

        uint32_t cell = (uint64_t)metric->spots[host].a * n / found;
        metric->spots[host].a = (int32_t)cell;
        first[cell] = min_u64(first[cell], host);
        if (second[cell] == NONE || second[cell] == first[cell])
            second[cell] = host;
    }
    for (uint32_t to = 0; to < n; to++) {
        for (uint32_t from = 0; from <= to; from++)
            table[from * n + to] = table[to * n + from] =
                route_length(fabric, from == to ? second[to] : first[from], first[to]);
        search_spend(search, measuring_steps(fabric, n) / n);
    }
    metric->n_cells = n;
    metric->a = table;
}

struct metric metric_create(struct search *search, const struct fabric *fabric,
                            const uint32_t *slots)
{
    struct arena *arena = search->arena;
    struct metric metric = {.spots = ARENA_ARRAY(arena, struct spot, fabric->n_hosts)};

    if (fabric->kind == FABRIC_GRAPH) {
        metric.kind = METRIC_CELLS;
        find_cells(arena, fabric, slots, &metric);
        measure_cells(search, fabric, slots, &metric);
        return metric;
    }
    metric.direct = is_grid(fabric);
    metric.kind = metric.direct ? METRIC_GRID : METRIC_TREE;
    metric.a = metric.direct ? grid_table(arena, fabric, 0, fabric->n_dims / 2)
                             : tree_table(arena, fabric);
    metric.b =
        metric.direct ? grid_table(arena, fabric, fabric->n_dims / 2, fabric->n_dims) : nullptr;
    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        if (slots[host])
            metric.spots[host] = metric.direct ? grid_spot(fabric, host) : tree_spot(fabric, host);
    return metric;
}

double metric_cost(const struct metric *metric, const struct graph *graph, const uint32_t *hosts)
{
    double sum = 0;

    for (uint32_t v = 0; v < graph->n; v++)
        EACH_EDGE (edge, graph, v)
            if (edge->to < v)
                sum += (double)edge->weight * metric_between(metric, hosts[v], hosts[edge->to]);
    return sum;
}
