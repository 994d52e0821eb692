/* Static routes between daemons: dimension order on grids, D-Mod-K on fat trees, and shortest paths
 * elsewhere. A hop depends only on where the frame is and where it goes. Routes need not be free of
 * cycles, since transit credit has one class for each hop.
 *
 * Grids settle their dimensions in turn. On a graph, the shortest path is the one that the fewest
 * daemons relay, and then the one with the fewest arcs. Its tables are cached inside the fabric, so
 * only one thread at a time may route on a graph. Only route_twin() allocates or fails. */
#ifndef FABRIC_ROUTE_H
#define FABRIC_ROUTE_H

#include "daemon/fabric/fabric.h"

/* The same fabric with tables of its own, on which one second thread may route. It lasts as long as
 * 'fabric'. NULL when out of memory. */
const struct fabric *route_twin(const struct fabric *fabric);

/* A byte of *ties* picks among the shortest routes on a grid. Where both ways round dimension i of
 * a torus are equally long, bit i % ROUTE_TIE_BITS picks the downward one. The bits above those
 * name the dimension that is settled first. */
#define ROUTE_TIE_BITS 5
#define ROUTE_DOWNWARD ((1u << ROUTE_TIE_BITS) - 1)
#define ROUTE_FIRST_DIMS (1u << (8 - ROUTE_TIE_BITS))

/* For the way back, on the same side of each ring. */
static inline unsigned route_back(unsigned ties)
{
    return ties ^ ROUTE_DOWNWARD;
}

/* Where a host of a grid is in each dimension. They last as long as 'fabric'. */
const uint32_t *route_coordinates(const struct fabric *fabric, uint32_t host);

/* The arc to take from vertex 'here' toward daemon 'to', which differs from it. */
uint32_t route_arc(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties);

/* The first daemon after 'here' on that route. */
uint32_t route_next_daemon(const struct fabric *fabric, uint32_t here, uint32_t to, unsigned ties);

/* Arcs on the whole route. */
uint32_t route_length(const struct fabric *fabric, uint32_t from, uint32_t to);

/* Adds 'amount' to the load of each arc on the route between two daemons. */
void route_add_load(const struct fabric *fabric, double *load, uint32_t from, uint32_t to,
                    double amount);

#endif
