/* All-to-all orders on a grid, in which every host sends to the same relative offsets in turn. */
#ifndef PLAN_OFFSETS_H
#define PLAN_OFFSETS_H

#include "daemon/plan/arena.h"
#include "daemon/plan/view.h"

/* An offset carries piece 'piece' of 'pieces' of each block. 'pieces' divides twice the dimensions.
 * A component of half a side says by its sign which way round a torus it goes. */
struct offset {
    int32_t v[FABRIC_DIMS_MAX];
    uint32_t piece, pieces;
};

struct offsets {
    struct arena *arena;
    const struct fabric *fabric;
    uint32_t n;
    struct offset *list;
};

/* A2AT: offsets that are sent together load all directions alike. */
struct offsets offsets_a2at(struct arena *arena, const struct fabric *fabric);
/* A2AND: nested loops over the coordinates. */
struct offsets offsets_a2and(struct arena *arena, const struct fabric *fabric);

/* The vertex at an offset from another, or at its opposite if 'sign' is -1. */
uint32_t offset_target(const struct fabric *fabric, uint32_t vertex, const struct offset *offset,
                       int sign);

/* The time, in blocks over one link, if offsets go in groups of 'together'. */
double offsets_cost(const struct offsets *offsets, uint32_t together);

bool grid_has_equal_sides(const struct fabric *fabric);

#endif
