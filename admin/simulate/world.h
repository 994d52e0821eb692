/* The chunk level: the real planner, and a real engine and transit for each daemon, on the
 * simulated network. Functions return 0, or a negative errno with a sentence. */
#ifndef SIMULATE_WORLD_H
#define SIMULATE_WORLD_H

#include "admin/simulate/progress.h"
#include "admin/simulate/workload.h"
#include "daemon/link/sim.h"
#include "daemon/plan/choose.h"

struct world;

struct world_options {
    const struct wish *wish; /* as for choice_make() */
    bool checked;            /* real data moves, and every result is compared */
    unsigned overlap;        /* calls that a host starts before its oldest has ended */
    /* If not 0, hosts hand over their input in pieces, and both pieces and frames are up to this
     * late, as the seed has it. */
    double jitter_seconds;
    uint64_t seed;
    double skew_seconds;       /* of each world_run()'s first call; see skew.h */
    double burst_bytes;        /* see struct sim_options */
    struct progress *progress; /* may be NULL */
};

/* The view and the options' pointers outlive the world. */
int world_create(const struct view *view, const struct world_options *options, struct world **world,
                 struct error *err);
/* Returns whether the engines had given back all their buffers. Accepts NULL. */
bool world_free(struct world *world);

/* Every host makes these calls in order. 'seconds' runs until the last host has ended the last.
 * After a failure, the world can only be freed. */
int world_run(struct world *world, const struct errand *errands, uint32_t n, double *seconds,
              struct error *err);

const struct sim_counters *world_counters(const struct world *world);
/* The memory of all daemons' pools. */
size_t world_pool_bytes(const struct world *world);

#endif
