/* Keeps results from ranks until every host has made the same call: see plan.gate. */
#ifndef PLAN_GATE_H
#define PLAN_GATE_H

#include "daemon/plan/builder.h"
#include "daemon/plan/tree.h"

/* Adds whatever tokens the call needs. It comes before the algorithm's own stages. */
void gate_add(struct builder *b);

/* Tokens go up a tree that holds this daemon, and their sum comes down as the gate. */
void gate_barrier(struct builder *b, const struct tree *tree);

#endif
