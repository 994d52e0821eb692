/* Process mapping: which rank goes where, so that traffic crosses few links. The cost of a
 * placement is its *hop-bytes*: each flow's bytes times the links on its route.
 *
 * Pure and deterministic: the same arguments give the same answer on every node. Time and memory
 * grow with the ranks and the flows, never with their square. */
#ifndef MAP_MAP_H
#define MAP_MAP_H

#include "daemon/fabric/fabric.h"

/* Effort counts steps of work, of some nanoseconds each. Reading the traffic comes on top. */
#define MAP_EFFORT_BRIEF UINT64_C(4000000) /* some tens of milliseconds: for a daemon */

struct traffic_flow {
    uint32_t from, to; /* ranks */
    double bytes;      /* finite, and not negative */
};

/* A sparse matrix. Flows come in any order, repeats add up, and those of a rank to itself are free.
 */
struct traffic_matrix {
    uint32_t n_ranks;
    size_t n_flows;
    struct traffic_flow *flows;
};

/* Deals the ranks to as many slots, where slot s is on host hosts[s]. Hosts may repeat, in any
 * order. Stores the permutation: rank r is to take slot slot_of[r]. It is the identity unless
 * another one has fewer hop-bytes, and a rank that stays on its host keeps its slot.
 * Returns 0 or -ENOMEM. */
int map_reorder(const struct fabric *fabric, const struct traffic_matrix *traffic,
                const uint32_t *hosts, uint64_t effort, uint32_t *slot_of);

/* With rank r on host hosts[r]. */
double map_hop_bytes(const struct fabric *fabric, const struct traffic_matrix *traffic,
                     const uint32_t *hosts);

#endif
