/* The flow level: the real plans, with each chunk as a fluid that takes its whole route at once.
 *
 * A chunk starts when its inputs have arrived, the window at both ends allows it, and its turn has
 * come under sends_at_once. Relays add their delay after it has ended. Credit frames are left out,
 * and the daemons' work counts only as a floor under the result. */
#ifndef SIMULATE_FLUID_H
#define SIMULATE_FLUID_H

#include "admin/simulate/web.h"

/* Longer calls are extended from two shorter ones, which together have this many slices. */
#define FLUID_SLICES_MAX 384

struct fluid_options {
    /* Rates are shared out anew about this often in the life of a chunk, and at most once for each
     * event. */
    double resolution;
    double skew_seconds;       /* see skew.h */
    struct progress *progress; /* may be NULL */
};

/* The call takes the longer of the two. */
struct fluid_times {
    double links;
    double daemons; /* the work of the busiest */
};

/* Returns 0 or -ENOMEM. */
int fluid_run(const struct web *web, const struct fluid_options *options,
              struct fluid_times *times);

#endif
