/* The timed loop. */
#ifndef COLLBENCH_MEASURE_H
#define COLLBENCH_MEASURE_H

#include "bench/collbench/options.h"
#include "bench/collbench/trial.h"

/* The same on every rank. Times are for one call, on the slowest rank. */
struct measurement {
    double seconds;
    double overlapped_seconds, slept_seconds; /* with --overlap: start to finish, and the sleep */
    uint64_t iterations;                      /* timed calls */
    uint64_t calls;                           /* all calls */
    uint64_t wrong;                           /* elements, over all ranks and checks */
};

/* Collective. Takes a trial that is not yet open. */
struct measurement measure(struct trial trial, const struct options *options);

#endif
