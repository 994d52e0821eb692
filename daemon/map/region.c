#include "daemon/map/region.h"

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"

#define VISITS_MAX 96 /* vertices that the search for one host's near ones may see */

uint32_t region_coordinate(const struct region *region, uint32_t host, unsigned dim)
{
    uint32_t side = region->fabric->dims[dim];

    return (route_coordinates(region->fabric, host)[dim] + side - region->origin[dim]) % side;
}

/* The origin follows the widest gap. */
static void measure_side(struct arena *arena, struct region *region, unsigned dim)
{
    uint32_t side = region->fabric->dims[dim], gap = 0, widest = 0;
    bool *used = ARENA_ARRAY(arena, bool, side);

    for (uint32_t i = 0; i < region->n_hosts; i++)
        used[region_coordinate(region, region->hosts[i], dim)] = true;
    for (uint32_t x = 0; x < side; x++)
        region->extent[dim] += used[x];
    for (uint32_t x = 0; region->fabric->kind == FABRIC_TORUS && x < 2 * side; x++) {
        if (used[x % side] && gap > widest) {
            widest = gap;
            region->origin[dim] = x % side;
        }
        gap = used[x % side] ? 0 : gap + 1;
    }
}

static uint32_t position(const struct region *region, uint32_t host)
{
    uint32_t index = 0;

    if (region->metric->kind != METRIC_GRID)
        return region->metric->spots[host].a;
    for (unsigned d = 0; d < region->fabric->n_dims; d++)
        index = index * region->fabric->dims[d] + region_coordinate(region, host, d);
    return index;
}

struct region region_create(struct search *search, const struct fabric *fabric,
                            const struct metric *metric, const uint32_t *slots)
{
    struct region region = {.fabric = fabric, .metric = metric, .slots = slots};

    region.hosts = ARENA_ARRAY(search->arena, uint32_t, fabric->n_hosts);
    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        if (slots[host])
            region.hosts[region.n_hosts++] = host;
        region.most_slots = max_u64(region.most_slots, slots[host]);
    }
    for (unsigned d = 0; is_grid(fabric) && d < fabric->n_dims; d++)
        measure_side(search->arena, &region, d);

    uint64_t *keys = ARENA_ARRAY(search->arena, uint64_t, region.n_hosts);
    for (uint32_t i = 0; i < region.n_hosts; i++)
        keys[i] = sort_key(position(&region, region.hosts[i]), region.hosts[i]);
    sort_distinct(keys, region.n_hosts);
    for (uint32_t i = 0; i < region.n_hosts; i++)
        region.hosts[i] = (uint32_t)keys[i];
    return region;
}

/* A short search outward. Each host starts at another cable, so that those of one large switch do
 * not all find the same few. 'seen_by' is by vertex. Returns how many it stored. */
static unsigned search_outward(const struct region *region, uint32_t host, uint32_t *seen_by,
                               uint32_t *near)
{
    const struct fabric *fabric = region->fabric;
    uint32_t queue[VISITS_MAX] = {host}, length = 1, found = 0;

    seen_by[host] = host;
    for (uint32_t head = 0; head < length; head++) {
        const struct vertex *vertex = &fabric->vertices[queue[head]];

        for (uint32_t i = 0; i < vertex->n_arcs; i++) {
            uint32_t next = fabric->arcs[vertex->first_arc + (i + host) % vertex->n_arcs].to;

            if (length == VISITS_MAX || found == NEAR_COUNT)
                return found;
            if (seen_by[next] == host)
                continue;
            seen_by[next] = host;
            queue[length++] = next;
            if (next < fabric->n_hosts && region->slots[next])
                near[found++] = next;
        }
    }
    return found;
}

void region_find_near(struct search *search, struct region *region)
{
    uint32_t *seen_by = arena_unset(search->arena, region->fabric->n_vertices);
    uint32_t n = region->n_hosts;

    region->near = ARENA_ARRAY(search->arena, uint32_t, (region->fabric->n_hosts * NEAR_COUNT));
    for (uint32_t i = 0; i < n; i++) {
        uint32_t *near = region->near + region->hosts[i] * NEAR_COUNT;
        unsigned found = search_outward(region, region->hosts[i], seen_by, near);

        for (unsigned k = 0; found < NEAR_COUNT; k++)
            near[found++] = region->hosts[(k % 2 ? i + n - (k / 2 + 1) % n : i + k / 2 + 1) % n];
    }
    search_spend(search, (uint64_t)n * VISITS_MAX);
}

uint32_t *region_slots(struct arena *arena, const struct region *region, uint32_t n)
{
    uint32_t *hosts = ARENA_ARRAY(arena, uint32_t, n), count = 0;

    for (uint32_t i = 0; i < region->n_hosts; i++)
        for (uint32_t s = 0; s < region->slots[region->hosts[i]]; s++)
            hosts[count++] = region->hosts[i];
    return hosts;
}

double region_floor(const struct region *region, const struct graph *graph)
{
    double sum = 0;

    for (uint32_t v = 0; region->most_slots == 1 && v < graph->n; v++)
        EACH_EDGE (edge, graph, v)
            sum += edge->to < v ? edge->weight : 0;
    return region->metric->direct ? sum : 2 * sum;
}
