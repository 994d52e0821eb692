/* Hop-bytes are blind to congestion: the hosts of one leaf switch are all equally far from the
 * rest, but their routes differ. */
#ifndef MAP_RELIEVE_H
#define MAP_RELIEVE_H

#include "daemon/map/region.h"

/* Evens out the links' loads by trading whole hosts' ranks where that adds no hop-bytes. The
 * region needs its near hosts, and all of its hosts have as many slots. */
void relieve(struct search *search, const struct traffic_matrix *traffic,
             const struct region *region, uint64_t steps, uint32_t *hosts);

#endif
