/* A placement for any traffic: halve the hosts, cut the ranks to match, and go on in each half. */
#ifndef MAP_DIVIDE_H
#define MAP_DIVIDE_H

#include "daemon/map/region.h"

/* The region has one slot for each vertex. Each cut is the best of 'tries'. Without 'wrap', a torus
 * is taken for a mesh, which keeps open patterns from being wound around it. */
void divide(struct search *search, const struct graph *graph, const struct region *region,
            unsigned tries, bool wrap, uint32_t *hosts);

/* About what that takes with one try. */
uint64_t divide_steps(const struct graph *graph, const struct region *region);

#endif
