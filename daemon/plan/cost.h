/* The cost model. docs/algorithms.md has its formulas. */
#ifndef PLAN_COST_H
#define PLAN_COST_H

#include "daemon/plan/job.h"

/* Measures the job's algorithm, and completes job->choice with the cheapest slice that the wish
 * allows. */
void cost_settle(struct job *job, const struct wish *wish);

/* Whether a score is less by more than rounding. */
bool cost_is_less(double score, double other);

#endif
