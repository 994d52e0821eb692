#include "daemon/plan/offsets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/sort.h"
#include "daemon/plan/grid.h"

/* Offsets that are scheduled as one, with the load that they put on each dimension. */
struct bundle {
    uint32_t vertex;
    float load[FABRIC_DIMS_MAX];
};

bool grid_has_equal_sides(const struct fabric *fabric)
{
    for (unsigned i = 1; i < fabric->n_dims; i++)
        if (fabric->dims[i] != fabric->dims[0])
            return false;
    return true;
}

uint32_t offset_target(const struct fabric *fabric, uint32_t vertex, const struct offset *offset,
                       int sign)
{
    struct point at = {};

    grid_point(fabric, vertex, &at);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        at.x[i] = (at.x[i] + fabric->dims[i] + sign * offset->v[i]) % fabric->dims[i];
    return grid_vertex(fabric, &at);
}

static uint32_t from_origin(const struct fabric *fabric, const struct offset *offset)
{
    return offset_target(fabric, 0, offset, 1);
}

/* The shortest offset from the origin to a vertex. Ties go upward. */
static struct offset offset_to(const struct fabric *fabric, uint32_t vertex)
{
    struct offset offset = {.pieces = 1};
    struct point at = {};

    grid_point(fabric, vertex, &at);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        offset.v[i] = (int32_t)(at.x[i] - (2 * at.x[i] > fabric->dims[i] ? fabric->dims[i] : 0));
    return offset;
}

static struct offsets offsets_empty(struct arena *arena, const struct fabric *fabric)
{
    return (struct offsets){arena, fabric, 0, nullptr};
}

static void append(struct offsets *offsets, const struct offset *offset)
{
    offsets->list = arena_grow(offsets->arena, offsets->list, offsets->n, sizeof(*offset));
    offsets->list[offsets->n++] = *offset;
}

/* Appends offsets of which those that name the same vertex share its block. */
static void append_sharing(struct offsets *offsets, const struct offset *group, unsigned n)
{
    uint32_t targets[2 * FABRIC_DIMS_MAX];

    for (unsigned i = 0; i < n; i++)
        targets[i] = from_origin(offsets->fabric, &group[i]);
    for (unsigned i = 0; i < n; i++) {
        struct offset offset = group[i];

        offset.piece = offset.pieces = 0;
        for (unsigned j = 0; j < n; j++) {
            offset.pieces += targets[j] == targets[i];
            offset.piece += targets[j] == targets[i] && j < i;
        }
        append(offsets, &offset);
    }
}

struct offsets offsets_a2and(struct arena *arena, const struct fabric *fabric)
{
    struct offsets offsets = offsets_empty(arena, fabric);

    for (uint32_t vertex = 1; vertex < fabric->n_hosts; vertex++) {
        struct offset offset = offset_to(fabric, vertex);

        append(&offsets, &offset);
    }
    return offsets;
}

/* Turns an offset through all directions until it comes back. Returns the number of turns. */
static unsigned list_orbit(unsigned n_dims, struct offset first, struct offset *orbit)
{
    struct offset offset = first;
    unsigned n = 0;

    do {
        orbit[n++] = offset;
        offset.v[0] = -orbit[n - 1].v[n_dims - 1];
        memcpy(offset.v + 1, orbit[n - 1].v, (n_dims - 1) * sizeof(*offset.v));
    } while (memcmp(offset.v, first.v, sizeof(first.v)) != 0);
    return n;
}

/* Orbits go by length of route. Short orbits would break the rhythm, and so come last. */
static struct offsets by_orbits(struct arena *arena, const struct fabric *fabric)
{
    struct offsets offsets = offsets_empty(arena, fabric), last = offsets;
    uint64_t *keys = ARENA_ARRAY(arena, uint64_t, fabric->n_hosts);
    bool *served = ARENA_ARRAY(arena, bool, fabric->n_hosts);

    for (uint32_t vertex = 0; vertex < fabric->n_hosts; vertex++) {
        struct offset offset = offset_to(fabric, vertex);
        uint32_t hops = 0;

        for (unsigned i = 0; i < fabric->n_dims; i++)
            hops += abs(offset.v[i]);
        keys[vertex] = sort_key(hops, vertex);
    }
    sort_distinct(keys, fabric->n_hosts);
    for (uint32_t k = 1; k < fabric->n_hosts; k++) {
        struct offset orbit[2 * FABRIC_DIMS_MAX];

        if (served[(uint32_t)keys[k]])
            continue;

        unsigned n = list_orbit(fabric->n_dims, offset_to(fabric, (uint32_t)keys[k]), orbit);
        for (unsigned i = 0; i < n; i++)
            served[from_origin(fabric, &orbit[i])] = true;
        append_sharing(n == 2 * fabric->n_dims ? &offsets : &last, orbit, n);
    }
    for (uint32_t i = 0; i < last.n; i++)
        append(&offsets, &last.list[i]);
    return offsets;
}

/* On a mesh a bundle is one offset, and on a torus an offset and its opposite. */
static uint32_t list_bundles(const struct fabric *fabric, struct bundle *bundles)
{
    uint32_t n = 0;

    for (uint32_t vertex = 1; vertex < fabric->n_hosts; vertex++) {
        struct offset offset = offset_to(fabric, vertex);
        uint32_t opposite = offset_target(fabric, 0, &offset, -1);
        bool torus = fabric->kind == FABRIC_TORUS;

        if (torus && opposite < vertex)
            continue;
        bundles[n].vertex = vertex;
        for (unsigned i = 0; i < fabric->n_dims; i++)
            bundles[n].load[i] = (float)abs(offset.v[i]) / (torus && opposite == vertex ? 2 : 1);
        n++;
    }
    return n;
}

/* The longest dimension sets the time, so no other should exceed it: that is the 'excess'. A group
 * opens with the largest excess, and then takes the least, with the least idle capacity. */
static double misfit(const struct fabric *fabric, unsigned longest, const float *group,
                     const struct bundle *bundle, bool opens)
{
    double others = 0, total = 0, own = group[longest] + bundle->load[longest];

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        double load = group[i] + bundle->load[i];

        total += load;
        if (i != longest && load > others)
            others = load;
    }
    if (opens)
        return own - others;
    if (others <= own)
        return fabric->n_dims * own - total;
    return (others - own) * UINT32_MAX + fabric->n_dims * others - total;
}

static void append_bundle(struct offsets *offsets, const struct bundle *bundle)
{
    const struct fabric *fabric = offsets->fabric;
    struct offset pair[2] = {offset_to(fabric, bundle->vertex)};

    for (unsigned i = 0; i < fabric->n_dims; i++)
        pair[1].v[i] = -pair[0].v[i];
    append_sharing(offsets, pair, fabric->kind == FABRIC_TORUS ? 2 : 1);
}

static struct offsets by_packing(struct arena *arena, const struct fabric *fabric)
{
    struct offsets offsets = offsets_empty(arena, fabric);
    struct bundle *bundles = ARENA_ARRAY(arena, struct bundle, fabric->n_hosts);
    uint32_t n = list_bundles(fabric, bundles);
    float group[FABRIC_DIMS_MAX] = {};
    unsigned longest = 0;

    for (unsigned i = 1; i < fabric->n_dims; i++)
        if (fabric->dims[i] > fabric->dims[longest])
            longest = i;
    for (uint32_t done = 0, filled = 0; done < n; done++) {
        struct bundle *best = &bundles[done];
        double least = INFINITY;

        for (uint32_t i = done; i < n; i++) {
            double cost = misfit(fabric, longest, group, &bundles[i], !filled);

            if (cost < least) {
                least = cost;
                best = &bundles[i];
            }
        }
        append_bundle(&offsets, best);
        filled = filled + 1 < fabric->n_dims ? filled + 1 : 0;
        for (unsigned i = 0; i < fabric->n_dims; i++)
            group[i] = filled ? group[i] + best->load[i] : 0;
        *best = bundles[done];
    }
    return offsets;
}

struct offsets offsets_a2at(struct arena *arena, const struct fabric *fabric)
{
    return grid_has_equal_sides(fabric) ? by_orbits(arena, fabric) : by_packing(arena, fabric);
}

/* A mesh's middle links carry an offset in both directions, so there the sign does not count. */
double offsets_cost(const struct offsets *offsets, uint32_t together)
{
    const struct fabric *fabric = offsets->fabric;
    double cost = 0;

    for (uint64_t start = 0; start < offsets->n; start += together) {
        double load[FABRIC_DIMS_MAX][2] = {}, most = 0;

        for (uint64_t k = start; k < offsets->n && k < start + together; k++) {
            const struct offset *offset = &offsets->list[k];

            for (unsigned i = 0; i < fabric->n_dims; i++) {
                bool back = fabric->kind == FABRIC_TORUS && fabric->dims[i] > 2 && offset->v[i] < 0;

                load[i][back] += abs(offset->v[i]) / (double)offset->pieces;
                most = fmax(most, load[i][back]);
            }
        }
        cost += most;
    }
    return cost;
}
