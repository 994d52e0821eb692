/* Shortest paths on any connected graph, searched on first use and cached. For route.c. */
#ifndef FABRIC_PATHS_H
#define FABRIC_PATHS_H

#include "daemon/fabric/fabric.h"

/* NULL when out of memory. */
struct paths *paths_create(const struct fabric *fabric);
void paths_free(struct paths *paths);

uint32_t paths_arc(struct paths *paths, uint32_t here, uint32_t to);

#endif
