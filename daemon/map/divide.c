#include "daemon/map/divide.h"

#include <math.h>

#include "daemon/fabric/sort.h"
#include "daemon/map/bisect.h"

#define SAMPLES 4 /* hosts that stand for a part of a graph */

/* Some hosts, and as many ranks as they have slots. */
struct part {
    uint32_t *hosts, n_hosts;
    uint32_t *ranks, n_ranks;
    float *centre; /* on a grid */
    unsigned depth;
    bool queued;
};

struct division {
    struct search *search;
    const struct graph *graph;
    const struct region *region;
    unsigned tries;
    bool wrap;
    struct part *parts;
    uint32_t n_parts;
    uint32_t *part_of, *index_of; /* by rank: its part, and its place there */
    uint32_t *queue, queue_end;
    uint64_t *keys;
    unsigned n_dims; /* of a grid, or 0 */
    float *centres;
};

static double distance(const struct division *division, const struct part *a, const struct part *b)
{
    const struct region *region = division->region;
    double sum = 0;

    if (region->metric->kind == METRIC_TREE)
        return metric_between(region->metric, a->hosts[0], b->hosts[0]);
    for (unsigned d = 0; d < division->n_dims; d++) {
        float apart = fabsf(a->centre[d] - b->centre[d]);
        float around = (float)region->fabric->dims[d] - apart;

        sum += division->wrap && around < apart ? around : apart;
    }
    for (unsigned i = 0; region->metric->kind == METRIC_CELLS && i < SAMPLES * SAMPLES; i++)
        sum += metric_between(region->metric, a->hosts[i / SAMPLES * a->n_hosts / SAMPLES],
                              b->hosts[i % SAMPLES * b->n_hosts / SAMPLES]);
    return sum;
}

static struct part *add_part(struct division *division, uint32_t *hosts, uint32_t n_hosts,
                             uint32_t *ranks, unsigned depth)
{
    float *centre = division->centres + (size_t)division->n_parts * division->n_dims;
    struct part *part = &division->parts[division->n_parts++];

    *part = (struct part){hosts, n_hosts, ranks, 0, centre, depth, false};
    for (uint32_t i = 0; i < n_hosts; i++)
        part->n_ranks += division->region->slots[hosts[i]];
    for (unsigned d = 0; d < division->n_dims; d++) {
        double sum = 0;

        for (uint32_t i = 0; i < n_hosts; i++)
            sum += region_coordinate(division->region, hosts[i], d);
        centre[d] = (float)(sum / n_hosts);
    }
    return part;
}

static unsigned longest_side(const struct division *division, const struct part *part)
{
    uint32_t longest = 0, dim = 0;

    for (unsigned d = 0; d < division->n_dims; d++) {
        uint32_t low = NONE, high = 0;

        for (uint32_t i = 0; i < part->n_hosts; i++) {
            uint32_t x = region_coordinate(division->region, part->hosts[i], d);

            low = min_u64(low, x);
            high = max_u64(high, x);
        }
        if (high - low > longest) {
            longest = high - low;
            dim = d;
        }
    }
    return dim;
}

static uint32_t farthest(const struct metric *metric, const struct part *part, uint32_t from)
{
    uint32_t far = from;

    for (uint32_t i = 0; i < part->n_hosts; i++)
        if (metric_between(metric, from, part->hosts[i]) > metric_between(metric, from, far))
            far = part->hosts[i];
    return far;
}

/* Sorts the hosts along a grid's longest side, or else from one end of the part to the other.
 * Leaves each one's position in the upper half of its key. */
static void line_up(struct division *division, struct part *part)
{
    const struct metric *metric = division->region->metric;
    uint32_t end = farthest(metric, part, part->hosts[0]), start = farthest(metric, part, end);
    unsigned dim = longest_side(division, part);
    uint32_t *hosts = numbers_copy(division->search->arena, part->hosts, part->n_hosts);

    for (uint32_t i = 0; i < part->n_hosts; i++)
        division->keys[i] = sort_key(
            division->n_dims ? region_coordinate(division->region, hosts[i], dim)
                             : (uint32_t)(UINT16_MAX + metric_between(metric, start, hosts[i]) -
                                          metric_between(metric, end, hosts[i])),
            i);
    sort_distinct(division->keys, part->n_hosts);
    for (uint32_t i = 0; i < part->n_hosts; i++)
        part->hosts[i] = hosts[(uint32_t)division->keys[i]];
}

/* How many hosts go left: at the widest gap in the line, and of those the nearest to the middle. */
static uint32_t halve_hosts(struct division *division, struct part *part)
{
    const struct metric *metric = division->region->metric;
    uint32_t n = part->n_hosts, split = 0;
    uint64_t best = 0;

    if (metric->kind != METRIC_TREE)
        line_up(division, part);
    for (uint32_t i = 1; i < n; i++) {
        uint32_t gap = metric->direct ? division->keys[i] >> 32 != division->keys[i - 1] >> 32
                                      : metric_between(metric, part->hosts[i - 1], part->hosts[i]);
        uint64_t merit = sort_key(gap, min_u64(i, n - i));

        if (merit > best) {
            best = merit;
            split = i;
        }
    }
    return split;
}

static void enqueue(struct division *division, uint32_t index)
{
    if (!division->parts[index].queued)
        division->queue[division->queue_end++] = index;
    division->parts[index].queued = true;
}

/* The part's own edges. Those to other parts pull their ranks toward one half, and make those parts
 * the next to be cut, so that neighbours' cuts agree. */
static struct graph inner_graph(struct division *division, const struct part *part,
                                const struct part *halves, double *bias)
{
    double apart = fmax(distance(division, &halves[0], &halves[1]), 1);
    size_t room = 0;
    uint32_t count = 0;

    for (uint32_t i = 0; i < part->n_ranks; i++) {
        division->index_of[part->ranks[i]] = i;
        room += graph_degree(division->graph, part->ranks[i]);
    }

    struct graph inner = graph_create(division->search->arena, part->n_ranks, room);
    for (uint32_t i = 0; i < part->n_ranks; i++) {
        EACH_EDGE (edge, division->graph, part->ranks[i]) {
            const struct part *other = &division->parts[division->part_of[edge->to]];

            if (other == part) {
                inner.edges[count++] = (struct edge){division->index_of[edge->to], edge->weight};
            } else if (division->region->metric->kind != METRIC_TREE) {
                bias[i] +=
                    edge->weight / apart *
                    (distance(division, &halves[1], other) - distance(division, &halves[0], other));
                if (other->depth == part->depth)
                    enqueue(division, division->part_of[edge->to]);
            }
        }
        inner.first[i + 1] = count;
    }
    search_spend(division->search, 2 * room + 24 * (uint64_t)part->n_hosts);
    return inner;
}

static void split(struct division *division, struct part *part)
{
    struct arena *arena = division->search->arena;
    const void *mark = arena_mark(arena);
    uint32_t n_left = halve_hosts(division, part), first = division->n_parts, filled[2] = {0, 0};
    struct part *halves = add_part(division, part->hosts, n_left, part->ranks, part->depth + 1);

    add_part(division, part->hosts + n_left, part->n_hosts - n_left, part->ranks + halves->n_ranks,
             part->depth + 1);

    double *bias = ARENA_ARRAY(arena, double, part->n_ranks);
    bool *side = ARENA_ARRAY(arena, bool, part->n_ranks);
    uint32_t *ranks = numbers_copy(arena, part->ranks, part->n_ranks);
    struct graph inner = inner_graph(division, part, halves, bias);

    bisect(division->search, &inner, bias, halves->n_ranks, division->tries, side);
    for (uint32_t i = 0; i < part->n_ranks; i++) {
        halves[side[i]].ranks[filled[side[i]]++] = ranks[i];
        division->part_of[ranks[i]] = first + side[i];
    }
    arena_release(arena, mark);
}

void divide(struct search *search, const struct graph *graph, const struct region *region,
            unsigned tries, bool wrap, uint32_t *hosts)
{
    struct arena *arena = search->arena;
    const void *mark = arena_mark(arena);
    uint32_t parts_max = 2 * region->n_hosts, head = 0;
    unsigned n_dims = is_grid(region->fabric) ? region->fabric->n_dims : 0;
    struct division division = {
        .search = search,
        .graph = graph,
        .region = region,
        .tries = tries,
        .wrap = wrap && region->fabric->kind == FABRIC_TORUS,
        .parts = ARENA_ARRAY(arena, struct part, parts_max),
        .part_of = ARENA_ARRAY(arena, uint32_t, graph->n),
        .index_of = ARENA_ARRAY(arena, uint32_t, graph->n),
        .queue = ARENA_ARRAY(arena, uint32_t, parts_max),
        .keys = ARENA_ARRAY(arena, uint64_t, region->n_hosts),
        .n_dims = n_dims,
        .centres = ARENA_ARRAY(arena, float, (size_t)parts_max *n_dims),
    };

    add_part(&division, numbers_copy(arena, region->hosts, region->n_hosts), region->n_hosts,
             numbers_create(arena, graph->n), 0);
    for (uint32_t next = 0; next < division.n_parts; next++) {
        enqueue(&division, next);
        for (; head < division.queue_end; head++)
            if (division.parts[division.queue[head]].n_hosts > 1)
                split(&division, &division.parts[division.queue[head]]);
    }
    for (uint32_t v = 0; v < graph->n; v++)
        hosts[v] = division.parts[division.part_of[v]].hosts[0];
    arena_release(arena, mark);
}

uint64_t divide_steps(const struct graph *graph, const struct region *region)
{
    return (150 * (uint64_t)graph->n + 4 * graph_size(graph)) * log2_ceil(region->n_hosts) +
           24 * graph_size(graph);
}
