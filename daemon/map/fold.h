/* A placement for a lattice: cut it into blocks, and fold it to the region's shape. */
#ifndef MAP_FOLD_H
#define MAP_FOLD_H

#include "daemon/map/lattice.h"
#include "daemon/map/region.h"

/* The region has one slot for each vertex. 'vertex_at' is by point. */
void fold(struct search *search, const struct graph *graph, const struct lattice *lattice,
          const uint32_t *vertex_at, const struct region *region, uint64_t steps, uint32_t *hosts);

#endif
