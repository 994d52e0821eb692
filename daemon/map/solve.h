/* The search for the placement with the fewest hop-bytes: several starts, each improved by
 * annealing, and the rest of the effort for the best. */
#ifndef MAP_SOLVE_H
#define MAP_SOLVE_H

#include "daemon/map/region.h"

/* Improves 'hosts', the place of each vertex within 'whole', which needs its near hosts. Starts are
 * made in the most promising of the 'subsets', which each have one slot for each vertex. */
void solve(struct search *search, const struct graph *graph, const struct region *whole,
           const struct region *subsets, unsigned n_subsets, uint64_t steps, uint32_t *hosts);

#endif
