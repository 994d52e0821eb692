/* Every collective but scan, over an algorithm's trees. Tree t carries part t of each block. */
#ifndef PLAN_FOREST_H
#define PLAN_FOREST_H

#include "daemon/plan/algorithm.h"

void forest_measure(const struct job *job, struct meter *meter);
void forest_build(const struct job *job, struct builder *b);

/* Whether the call is one that trees can run at this size. */
bool forest_fits(const struct job *job);

#endif
