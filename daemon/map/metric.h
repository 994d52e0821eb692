/* The number of links between two hosts, in a few instructions and without a table of all pairs. */
#ifndef MAP_METRIC_H
#define MAP_METRIC_H

#include "daemon/map/graph.h"

enum metric_kind {
    METRIC_GRID,
    METRIC_TREE,
    METRIC_CELLS,
};

/* Where a host is. In a grid, each number holds half of its coordinates, spaced so that the
 * difference of two such numbers keeps the coordinates' differences apart. In a tree, 'a' is the
 * path from the top as bit fields. In any other graph 'a' is the host's cell and 'b' the host. */
struct spot {
    int32_t a, b;
};

struct metric {
    enum metric_kind kind;
    const uint16_t *a, *b; /* distances, by what metric_distance() makes of two spots */
    uint32_t n_cells;
    bool direct;        /* hosts are cabled to hosts */
    struct spot *spots; /* by host */
};

/* For the hosts whose entry in 'slots' is not 0. A *cell* is the hosts that are cabled to the same
 * switches. Where a graph has more cells than the search can afford to measure, those that follow
 * each other are joined, and distances are estimates. */
struct metric metric_create(struct search *search, const struct fabric *fabric,
                            const uint32_t *slots);

/* 'kind' is the metric's own, apart so that an inner loop can fix it. */
static inline int metric_distance(const struct metric *metric, enum metric_kind kind, struct spot x,
                                  struct spot y)
{
    if (kind == METRIC_GRID)
        return metric->a[x.a - y.a] + metric->b[x.b - y.b];
    if (kind == METRIC_TREE)
        return metric->a[log2_floor((uint64_t)(x.a ^ y.a) << 1 | 1)];
    return x.b == y.b ? 0 : metric->a[x.a * metric->n_cells + y.a];
}

static inline int metric_between(const struct metric *metric, uint32_t from, uint32_t to)
{
    return metric_distance(metric, metric->kind, metric->spots[from], metric->spots[to]);
}

/* The hop-bytes with vertex v on host hosts[v]. */
double metric_cost(const struct metric *metric, const struct graph *graph, const uint32_t *hosts);

#endif
