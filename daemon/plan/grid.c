#include "daemon/plan/grid.h"

void grid_point(const struct fabric *fabric, uint32_t vertex, struct point *point)
{
    for (unsigned i = fabric->n_dims; i-- > 0; vertex /= fabric->dims[i])
        point->x[i] = vertex % fabric->dims[i];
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
    struct point at = {{0}};
    uint32_t place = 0;

    grid_point(fabric, vertex, &at);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        place = place * fabric->dims[i] + (place % 2 ? fabric->dims[i] - 1 - at.x[i] : at.x[i]);
    return place;
}

void grid_box(const struct view *view, struct point *lo, struct point *hi)
{
    struct point at = {{0}};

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
    struct point source = {{0}}, goal = {{0}};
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

/* A bit for each dimension in which two vertices differ. */
static unsigned dims_apart(const struct fabric *fabric, uint32_t a, uint32_t b)
{
    unsigned apart = 0;

    for (unsigned i = fabric->n_dims; i-- > 0; a /= fabric->dims[i], b /= fabric->dims[i])
        apart |= (unsigned)(a % fabric->dims[i] != b % fabric->dims[i]) << i;
    return apart;
}

/* Adds 'ranks' to the least loaded of the root's links that lead to 'to'. A route that is to end in
 * some dimension starts with the next. */
static uint8_t take_lightest_link(const struct fabric *fabric, uint32_t root, uint32_t to,
                                  bool inward, uint32_t ranks, uint32_t *load)
{
    unsigned fair = grid_fair_ties(fabric, root, to), apart = dims_apart(fabric, root, to),
             best = 0;
    unsigned dims = (unsigned)min_u64(fabric->n_dims, ROUTE_FIRST_DIMS);
    uint32_t *lightest = NULL;

    for (unsigned dim = 0; dim < dims; dim++) {
        uint32_t arc = route_arc(fabric, root, to, fair | dim << ROUTE_TIE_BITS);
        uint32_t *link = &load[arc - fabric->vertices[root].first_arc];

        if ((apart >> dim & 1) && (!lightest || *link < *lightest)) {
            lightest = link;
            best = dim;
        }
    }
    if (lightest)
        *lightest += ranks;
    return (uint8_t)(fair | (best + inward) % dims << ROUTE_TIE_BITS);
}

/* Members with the fewest links to choose from choose first. */
const uint8_t *grid_fan_out(struct arena *arena, const struct view *view, uint32_t root,
                            bool inward)
{
    const struct fabric *fabric = view->fabric;
    uint32_t from = view->members[root], load[2 * FABRIC_DIMS_MAX] = {0};
    uint8_t *ties = ARENA_ARRAY(arena, uint8_t, view->n_members);

    for (int choices = 1; choices <= (int)fabric->n_dims; choices++)
        for (uint32_t m = 0; m < view->n_members; m++)
            if (__builtin_popcount(dims_apart(fabric, from, view->members[m])) == choices)
                ties[m] = take_lightest_link(fabric, from, view->members[m], inward,
                                             view->first[m + 1] - view->first[m], load);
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
