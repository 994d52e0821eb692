#include "daemon/plan/grid.h"

#include "daemon/fabric/route.h"

#define FAN_OUT_ROUNDS 3

void grid_point(const struct fabric *fabric, uint32_t vertex, struct point *point)
{
    const uint32_t *at = route_coordinates(fabric, vertex);

    for (unsigned i = 0; i < fabric->n_dims; i++)
        point->x[i] = at[i];
}

uint32_t grid_vertex(const struct fabric *fabric, const struct point *point)
{
    uint32_t vertex = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++)
        vertex = vertex * fabric->dims[i] + point->x[i];
    return vertex;
}

uint32_t grid_snake(const struct fabric *fabric, uint32_t vertex)
{
    struct point at = {};
    uint32_t place = 0;

    grid_point(fabric, vertex, &at);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        place = place * fabric->dims[i] + (place % 2 ? fabric->dims[i] - 1 - at.x[i] : at.x[i]);
    return place;
}

void grid_box(const struct view *view, struct point *lo, struct point *hi)
{
    struct point at = {};

    grid_point(view->fabric, view->members[0], &at);
    *lo = *hi = at;
    for (uint32_t member = 1; member < view->n_members; member++) {
        grid_point(view->fabric, view->members[member], &at);
        for (unsigned i = 0; i < view->fabric->n_dims; i++) {
            lo->x[i] = min_u64(lo->x[i], at.x[i]);
            hi->x[i] = max_u64(hi->x[i], at.x[i]);
        }
    }
}

/* The pairs that use one ring of dimension i differ in the sender's coordinates up to i, and in the
 * receiver's after i. The parity of those splits them evenly. */
unsigned grid_fair_ties(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    struct point source = {}, goal = {};
    unsigned sum = 0, ties = 0;

    if (fabric->kind != FABRIC_TORUS)
        return 0;
    grid_point(fabric, from, &source);
    grid_point(fabric, to, &goal);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        sum += goal.x[i];
    for (unsigned i = 0; i < fabric->n_dims; i++) {
        sum += source.x[i] - goal.x[i];
        ties ^= sum % 2 << i % ROUTE_TIE_BITS;
    }
    return ties;
}

/* The load on the root's link by which the route with these ties leaves. */
static uint32_t *load_of(const struct fabric *fabric, uint32_t root, uint32_t to, unsigned ties,
                         uint32_t *loads)
{
    return &loads[route_arc(fabric, root, to, ties) - fabric->vertices[root].first_arc];
}

/* The dimension to start with, toward a member, whose link carries the least. */
static unsigned lightest_start(const struct fabric *fabric, uint32_t root, uint32_t to,
                               unsigned dims, uint32_t *loads)
{
    unsigned fair = grid_fair_ties(fabric, root, to), best = 0;
    struct point from = {}, goal = {};
    uint32_t least = UINT32_MAX;

    grid_point(fabric, root, &from);
    grid_point(fabric, to, &goal);
    for (unsigned dim = 0; dim < dims; dim++) {
        uint32_t load = *load_of(fabric, root, to, fair | dim << ROUTE_TIE_BITS, loads);

        if (from.x[dim] != goal.x[dim] && load < least) {
            least = load;
            best = dim;
        }
    }
    return best;
}

/* Members choose in turn, and then a few times again, knowing the others' choices. */
const uint8_t *grid_fan_out(struct arena *arena, const struct view *view, uint32_t root,
                            bool inward)
{
    const struct fabric *fabric = view->fabric;
    unsigned dims = (unsigned)min_u64(fabric->n_dims, ROUTE_FIRST_DIMS);
    uint32_t from = view->members[root], loads[2 * FABRIC_DIMS_MAX] = {};
    uint32_t **chosen = ARENA_ARRAY(arena, uint32_t *, view->n_members);
    uint8_t *ties = ARENA_ARRAY(arena, uint8_t, view->n_members);

    for (uint32_t turn = 0; turn < FAN_OUT_ROUNDS * view->n_members; turn++) {
        uint32_t m = turn % view->n_members, to = view->members[m];
        uint32_t ranks = view_member_ranks(view, m);

        if (m == root)
            continue;
        if (chosen[m])
            *chosen[m] -= ranks;

        unsigned fair = grid_fair_ties(fabric, from, to),
                 start = lightest_start(fabric, from, to, dims, loads);

        chosen[m] = load_of(fabric, from, to, fair | start << ROUTE_TIE_BITS, loads);
        *chosen[m] += ranks;
        /* A route that is to end in that dimension starts with the next. */
        ties[m] = (uint8_t)(fair | (start + inward) % dims << ROUTE_TIE_BITS);
    }
    return ties;
}

bool grid_is_product(struct arena *arena, const uint32_t *keys, uint32_t n_keys,
                     const uint32_t *sides, unsigned n_dims, uint32_t *counts)
{
    uint32_t stride = 1, combinations = 1;

    for (unsigned i = n_dims; i-- > 0; stride *= sides[i]) {
        bool *seen = ARENA_ARRAY(arena, bool, sides[i]);

        counts[i] = 0;
        for (uint32_t k = 0; k < n_keys; k++) {
            uint32_t x = keys[k] / stride % sides[i];

            counts[i] += !seen[x];
            seen[x] = true;
        }
        combinations *= counts[i];
    }
    return combinations == n_keys;
}
