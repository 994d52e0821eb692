/* What a placement puts on each link, along the fabric's real routes. */
#ifndef MAP_LOAD_H
#define MAP_LOAD_H

#include "daemon/map/map.h"
#include "daemon/plan/arena.h"

struct load {
    double *bytes;    /* by arc */
    uint32_t busiest; /* the arc that needs the most time for its bytes; NO_ARC if all are idle */
    double seconds;   /* that time */
};

/* With rank r on host hosts[r]. */
struct load load_create(struct arena *arena, const struct fabric *fabric,
                        const struct traffic_matrix *traffic, const uint32_t *hosts);

#endif
