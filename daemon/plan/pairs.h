/* What the algorithms share in which data goes straight from the member that has it to the member
 * that wants it. */
#ifndef PLAN_PAIRS_H
#define PLAN_PAIRS_H

#include "daemon/plan/algorithm.h"
#include "daemon/plan/builder.h"

#define KINDS_ALLTOALL (KIND(ALLTOALL) | KIND(ALLTOALLV))
#define GOLDEN_SECTION 0.6180339887498949

/* Transfers between this daemon and another member, with fair ties or those of job->fan_out. */
void pairs_out(struct builder *b, uint32_t to);
void pairs_in(struct builder *b, uint32_t from);

void pairs_measure(const struct job *job, struct meter *meter);

/* The default limit of an all-to-all. */
uint32_t pairs_sends_at_once(const struct job *job);

/* If the members fill a grid of real links, the blocks between two of them; otherwise 0. */
double pairs_grid_blocks(const struct job *job);

#endif
