/* Improves a placement by swaps, taking some for the worse at first and fewer as it cools. */
#ifndef MAP_ANNEAL_H
#define MAP_ANNEAL_H

#include "daemon/map/region.h"

/* Changes 'hosts', possibly for the worse, but never the number of hosts in use. The region needs
 * its near hosts. At a 'heat' of 1, a loss of an average edge's hop-bytes is first taken every
 * other time. */
void anneal(struct search *search, const struct graph *graph, const struct region *region,
            double heat, uint64_t steps, uint32_t *hosts);

/* The same, but the ranks of a host move together. */
void anneal_hosts(struct search *search, const struct graph *graph, const struct region *region,
                  double heat, uint64_t steps, uint32_t *hosts);

#endif
