/* Coordinates on meshes and tori. */
#ifndef PLAN_GRID_H
#define PLAN_GRID_H

#include "daemon/fabric/route.h"
#include "daemon/plan/arena.h"
#include "daemon/plan/view.h"

struct point {
    uint32_t x[FABRIC_DIMS_MAX];
};

/* Whether all of a daemon's traffic shares one link. */
static inline bool has_one_link(const struct fabric *fabric, uint32_t daemon)
{
    return fabric->overlay || fabric->vertices[daemon].n_arcs == 1;
}

void grid_point(const struct fabric *fabric, uint32_t vertex, struct point *point);
uint32_t grid_vertex(const struct fabric *fabric, const struct point *point);

/* The vertex's place on a path that visits each vertex once, one link at a time. */
uint32_t grid_snake(const struct fabric *fabric, uint32_t vertex);

/* The corners, both included, of the least box that holds all members without wrapping. */
void grid_box(const struct view *view, struct point *lo, struct point *hi);

/* Ties for route_arc(), such that half of all pairs of hosts go each way round a torus. */
unsigned grid_fair_ties(const struct fabric *fabric, uint32_t from, uint32_t to);

/* By member: ties that spread the routes from the member 'root' evenly over the root's links; or
 * the routes to it, if 'inward', once route_back() has been applied. */
const uint8_t *grid_fan_out(struct arena *arena, const struct view *view, uint32_t root,
                            bool inward);

/* Reads distinct keys as coordinates in a box of 'sides', last dimension fastest, and counts the
 * values that each coordinate takes. Returns whether the keys are all combinations of those. */
bool grid_is_product(struct arena *arena, const uint32_t *keys, uint32_t n_keys,
                     const uint32_t *sides, unsigned n_dims, uint32_t *counts);

#endif
