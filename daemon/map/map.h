/* Process mapping: which rank goes where, so that traffic crosses few links. The cost of a
 * placement is its *hop-bytes*: each flow's bytes times the links on its route.
 *
 * Pure and deterministic: the same arguments give the same answer on every node. Time and memory
 * grow with the ranks and the flows, never with their square. It follows the fabric's routes,
 * so what route.h says of threads holds here too. */
#ifndef MAP_MAP_H
#define MAP_MAP_H

#include "daemon/fabric/fabric.h"

#define MAP_RANKS_MAX (1u << 20)

/* Effort counts steps of work, of some nanoseconds each. Reading the traffic comes on top. */
#define MAP_EFFORT_BRIEF UINT64_C(4000000) /* some tens of milliseconds: for a daemon */

struct traffic_flow {
    uint32_t from, to; /* ranks */
    double bytes;      /* from 0 to 2^64 */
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

struct map_progress {
    void (*report)(void *context, double share); /* called often; may be NULL */
    void *context;
};

/* A job that has no hosts yet. */
struct map_request {
    const struct fabric *fabric;
    const struct traffic_matrix *traffic;
    const uint32_t *idle; /* different hosts, and at least map_hosts_needed() */
    uint32_t n_idle;
    uint32_t ranks_per_host; /* the most */
    uint64_t effort;
    struct map_progress progress;
};

static inline uint32_t map_hosts_needed(const struct map_request *request)
{
    return div_ceil(request->traffic->n_ranks, request->ranks_per_host);
}

/* Enough for a person to wait for: a fraction of a second for 64 ranks, and a few for 4,096. */
uint64_t map_usual_effort(const struct traffic_matrix *traffic);

/* Stores each rank's host in the *default order*, which fills the idle hosts one after another. */
void map_default(const struct map_request *request, uint32_t *hosts);

/* Picks map_hosts_needed() of the idle hosts, and stores each rank's. That is the default order
 * unless another has fewer hop-bytes, or as many and a lighter busiest link. Returns 0 or -ENOMEM.
 */
int map_job(const struct map_request *request, uint32_t *hosts);

/* With rank r on host hosts[r]. */
double map_hop_bytes(const struct fabric *fabric, const struct traffic_matrix *traffic,
                     const uint32_t *hosts);

#endif
