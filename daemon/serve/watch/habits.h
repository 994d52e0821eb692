/* Finds habitual stragglers without timing any call. The daemon samples whether each process is
 * inside a collective; the one that the others wait for is inside far less often than they are. */
#ifndef WATCH_HABITS_H
#define WATCH_HABITS_H

#include "daemon/serve/watch/survey.h"

void habits_sample(struct server *server);

/* The timer that samples more often for a while after habits_top(). NULL when out of memory. */
struct event *habits_sampler(struct server *server);

/* By id, the jobs that have ranks here and that the asker may see. Each has its "label" and "uid";
 * its "ranks" here, and the sum of their shares of time "inside" calls; the "least" inside of them,
 * with "rank", "pid", "inside" and "samples"; the "calls" completed by the communicators whose rank
 * 0 is here; and the most "seconds" that a call has been waiting. */
json_t *habits_jobs(struct server *server, const struct inquiry *inquiry);

/* As health_describe(), with those "jobs". */
json_t *habits_top(struct server *server, const struct inquiry *inquiry);

#endif
