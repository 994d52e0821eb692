#include "daemon/map/map.h"

#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/plan/arena.h"

struct reorder {
    const struct fabric *fabric;
    const struct traffic_matrix *traffic;
    const uint32_t *hosts;
    uint64_t effort;
    uint32_t *slot_of;
};

double map_hop_bytes(const struct fabric *fabric, const struct traffic_matrix *traffic,
                     const uint32_t *hosts)
{
    double sum = 0;

    for (size_t i = 0; i < traffic->n_flows; i++) {
        const struct traffic_flow *flow = &traffic->flows[i];

        sum += flow->bytes * route_length(fabric, hosts[flow->from], hosts[flow->to]);
    }
    return sum;
}

static void exchange(uint32_t *items, uint32_t a, uint32_t b)
{
    uint32_t kept = items[a];

    items[a] = items[b];
    items[b] = kept;
}

static int swap_pairs(struct arena *arena, void *context)
{
    const struct reorder *job = context;
    uint32_t n = job->traffic->n_ranks, *at = ARENA_ARRAY(arena, uint32_t, n);
    uint64_t tries = n ? job->effort / (4 * job->traffic->n_flows + 16) : 0;
    double best = map_hop_bytes(job->fabric, job->traffic, job->hosts);

    memcpy(at, job->hosts, n * sizeof(*at));
    for (uint64_t i = 0; i < tries; i++) {
        uint32_t a = hash_mix(i, 1) % n, b = hash_mix(i << 32, 2) % n;

        exchange(at, a, b);

        double cost = map_hop_bytes(job->fabric, job->traffic, at);
        exchange(cost < best ? job->slot_of : at, a, b);
        best = cost < best ? cost : best;
    }
    return 0;
}

int map_reorder(const struct fabric *fabric, const struct traffic_matrix *traffic,
                const uint32_t *hosts, uint64_t effort, uint32_t *slot_of)
{
    for (uint32_t r = 0; r < traffic->n_ranks; r++)
        slot_of[r] = r;
    return arena_run(swap_pairs, &(struct reorder){fabric, traffic, hosts, effort, slot_of});
}
