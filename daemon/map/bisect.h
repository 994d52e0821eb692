/* Cuts a graph in two parts of given sizes, across as little weight as it can find. */
#ifndef MAP_BISECT_H
#define MAP_BISECT_H

#include "daemon/map/graph.h"

/* Stores each vertex's side, with exactly 'n_left' on side 0. A vertex costs bias[v] more on side 1
 * than on side 0. It keeps the best of 'tries' attempts. */
void bisect(struct search *search, const struct graph *graph, const double *bias, uint32_t n_left,
            unsigned tries, bool *side);

#endif
