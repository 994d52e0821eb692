/* The counts behind COLL_STATS. Without that setting, nothing is counted. */
#ifndef MPI_STATS_H
#define MPI_STATS_H

#include <stddef.h>
#include <stdint.h>

#include "libcoll/core/clock.h"
#include "libcoll/mpi/call.h"
#include "libcoll/mpi/settings.h"

/* Makes this process the one that reports. */
void stats_start(void);

/* Prints the report, once. */
void stats_print(void);

/* Counts a call, and the time since it began, by clock_ns(). */
void stats_count(enum kind kind, enum reason reason, size_t bytes, uint64_t since);

/* Adds time spent in completing a non-blocking call. */
void stats_add_time(enum kind kind, uint64_t since);

#endif
