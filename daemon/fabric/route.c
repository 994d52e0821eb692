#include "daemon/fabric/route.h"

#include <assert.h>
#include <stdlib.h>

#include "daemon/fabric/build.h"
#include "daemon/fabric/paths.h"

struct routes {
    struct fabric_level levels[FABRIC_DIMS_MAX + 1]; /* of a fat tree */
    struct paths *paths;                             /* of a graph */
    struct fabric *twin;                             /* likewise; only the second thread sets it */

    /* Of a grid. Dividing at each step of a route would add half to the time of planning. */
    uint32_t strides[FABRIC_DIMS_MAX];
    uint32_t coordinates[]; /* n_dims for each host */
};

/* Where a vertex is in a fat tree. */
struct place {
    unsigned level;
    uint32_t subtree, replica;
};

static void fill_grid(struct routes *routes, const struct fabric *fabric)
{
    uint32_t stride = fabric->n_hosts;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        routes->strides[i] = stride /= fabric->dims[i];
        for (uint32_t host = 0; host < fabric->n_hosts; host++)
            routes->coordinates[host * fabric->n_dims + i] = host / stride % fabric->dims[i];
    }
}

const uint32_t *route_coordinates(const struct fabric *fabric, uint32_t host)
{
    assert(is_grid(fabric) && host < fabric->n_hosts);
    return &fabric->routes->coordinates[host * fabric->n_dims];
}

struct routes *routes_create(const struct fabric *fabric)
{
    size_t n_coordinates = is_grid(fabric) ? (size_t)fabric->n_hosts * fabric->n_dims : 0;
    struct routes *routes = calloc(1, sizeof(*routes) + n_coordinates * sizeof(uint32_t));

    if (routes && is_grid(fabric))
        fill_grid(routes, fabric);
    if (routes && fabric->kind == FABRIC_FAT_TREE)
        for (unsigned l = 0; l <= fabric->n_dims; l++)
            routes->levels[l] = fabric_level(fabric, l);
    if (routes && fabric->kind == FABRIC_GRAPH) {
        routes->paths = paths_create(fabric);
        if (!routes->paths) {
            free(routes);
            return nullptr;
        }
    }
    return routes;
}

void routes_free(struct routes *routes)
{
    if (!routes)
        return;
    if (routes->twin)
        routes_free(routes->twin->routes);
    free(routes->twin);
    paths_free(routes->paths);
    free(routes);
}

const struct fabric *route_twin(const struct fabric *fabric)
{
    if (fabric->kind != FABRIC_GRAPH)
        return fabric;
    if (fabric->routes->twin)
        return fabric->routes->twin;

    struct fabric *twin = malloc(sizeof(*twin));

    if (!twin)
        return nullptr;
    *twin = *fabric;
    twin->routes = routes_create(fabric);
    if (!twin->routes) {
        free(twin);
        return nullptr;
    }
    return fabric->routes->twin = twin;
}

static uint32_t grid_next(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties)
{
    const uint32_t *a = route_coordinates(fabric, here), *b = route_coordinates(fabric, to);
    unsigned i = ties >> ROUTE_TIE_BITS;

    /* Dimensions before the first are left out while any later one differs. */
    while (i < fabric->n_dims && a[i] == b[i])
        i++;
    if (i >= fabric->n_dims)
        for (i = 0; a[i] == b[i];)
            i++;

    uint32_t side = fabric->dims[i], x = a[i], goal = b[i];
    bool upward = goal > x;
    if (fabric->kind == FABRIC_TORUS) {
        uint32_t ahead = upward ? goal - x : goal + side - x;

        upward = 2 * ahead == side ? !(ties >> i % ROUTE_TIE_BITS & 1) : 2 * ahead < side;
    }

    uint32_t next = upward ? (x + 1 == side ? 0 : x + 1) : (x ? x : side) - 1;
    return here + (next - x) * fabric->routes->strides[i];
}

static uint32_t grid_arc(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties)
{
    uint32_t next = grid_next(fabric, here, to, ties), arc = fabric->vertices[here].first_arc;

    while (fabric->arcs[arc].to != next)
        arc++;
    return arc;
}

static struct place place_of(const struct fabric_level *levels, uint32_t vertex)
{
    unsigned l = 0;

    while (vertex >= levels[l].first + levels[l].count)
        l++;
    vertex -= levels[l].first;
    return (struct place){l, vertex / levels[l].replicas, vertex % levels[l].replicas};
}

/* Toward a host, a route climbs until the host is below it. Toward a router it may also have to
 * dip, since only going down and up again reaches another replica. */
static bool climbs(const struct fabric_level *levels, struct place at, struct place goal)
{
    uint32_t span = levels[at.level > goal.level ? at.level : goal.level].span;

    if (at.level <= goal.level && at.replica != goal.replica % levels[at.level].replicas)
        return false;
    return at.level < goal.level || at.subtree * levels[at.level].span / span !=
                                        goal.subtree * levels[goal.level].span / span;
}

static uint32_t up_ports(const struct fabric *fabric, unsigned level)
{
    return level < fabric->n_dims ? fabric->up[level] * fabric->cables[level] : 0;
}

static uint32_t fat_tree_port(const struct fabric *fabric, uint32_t here, uint32_t to)
{
    const struct fabric_level *levels = fabric->routes->levels;
    struct place at = place_of(levels, here), goal = place_of(levels, to);
    /* A router is approached as one of the hosts below it would be. */
    uint32_t host = goal.subtree * levels[goal.level].span + goal.replica % levels[goal.level].span;
    unsigned l = at.level;

    if (l == 0 || climbs(levels, at, goal))
        return (l < goal.level ? goal.replica : host) / levels[l].replicas %
               (fabric->up[l] * fabric->cables[l]);

    uint32_t child = host / levels[l - 1].span % fabric->down[l - 1];
    uint32_t cable = host / levels[l].replicas % fabric->cables[l - 1];
    return up_ports(fabric, l) + cable * fabric->down[l - 1] + child;
}

uint32_t route_arc(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties)
{
    uint32_t first = fabric->vertices[here].first_arc;

    switch (fabric->kind) {
    case FABRIC_SWITCHED:
        return here < fabric->n_hosts ? first : first + to;
    case FABRIC_MESH:
    case FABRIC_TORUS:
        return grid_arc(fabric, here, to, ties);
    case FABRIC_FAT_TREE:
        return first + fat_tree_port(fabric, here, to);
    default:
        return paths_arc(fabric->routes->paths, here, to);
    }
}

uint32_t route_next_daemon(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties)
{
    if (is_grid(fabric))
        return grid_next(fabric, here, to, ties);
    if (fabric->kind != FABRIC_GRAPH && fabric->n_daemons == fabric->n_hosts)
        return to;
    do
        here = fabric->arcs[route_arc(fabric, here, to, ties)].to;
    while (here >= fabric->n_daemons);
    return here;
}

static uint32_t grid_distance(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    const uint32_t *a = route_coordinates(fabric, from), *b = route_coordinates(fabric, to);
    uint32_t length = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        uint32_t apart = abs((int)a[i] - (int)b[i]);

        length += fabric->kind == FABRIC_TORUS ? min_u64(apart, fabric->dims[i] - apart) : apart;
    }
    return length;
}

uint32_t route_length(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    uint32_t length = 0;

    if (is_grid(fabric))
        return grid_distance(fabric, from, to);
    if (fabric->kind == FABRIC_FAT_TREE && max_u64(from, to) < fabric->n_hosts) {
        for (unsigned l = 0; from != to; to /= fabric->down[l++], length += 2)
            from /= fabric->down[l];
        return length;
    }
    for (; from != to; length++)
        from = fabric->arcs[route_arc(fabric, from, to, 0)].to;
    return length;
}

void route_add_load(const struct fabric *fabric, double *load, uint32_t from, uint32_t to,
                    double amount)
{
    for (uint32_t arc; from != to; from = fabric->arcs[arc].to) {
        arc = route_arc(fabric, from, to, 0);
        load[arc] += amount;
    }
}
