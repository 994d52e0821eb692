/* Simulates a call with equal counts, at a level that its size allows. */
#ifndef SIMULATE_SIMULATE_H
#define SIMULATE_SIMULATE_H

#include "admin/simulate/progress.h"
#include "daemon/plan/choose.h"

enum level {
    LEVEL_AUTO,  /* chunks, unless that would take long */
    LEVEL_CHUNK, /* see world.h */
    LEVEL_FLOW,  /* see fluid.h */
};

struct simulation {
    const struct view *view;
    struct call call;
    const struct wish *wish; /* as for choice_make() */
    enum level level;
    uint32_t calls;            /* one after the other; more than one needs the chunk level */
    double skew_seconds;       /* hosts start up to this late */
    uint64_t burst_bytes;      /* as in struct sim_options; needs the chunk level */
    struct progress *progress; /* may be NULL */
};

struct outcome {
    double seconds;      /* for each call */
    double link_seconds; /* at flow level: the time if daemons had no work; otherwise 0 */
    enum level level;
    bool checked; /* the results were compared with a serial reference */
};

/* Returns 0 or a negative errno. A call that is too large is refused at once, with -E2BIG. */
int simulate(const struct simulation *simulation, struct outcome *outcome, struct error *err);

#endif
