/* A thread that derives the plans of large groups, so that the event loop never waits for one. */
#ifndef SERVE_PLANNER_H
#define SERVE_PLANNER_H

#include "daemon/engine/order.h"

struct event_base;
struct planner;

/* NULL when out of memory or descriptors. Orders are delivered from the event loop. */
struct planner *planner_create(struct event_base *base);

/* Waits for the order in hand, and delivers no more. Accepts NULL. */
void planner_free(struct planner *planner);

/* As delegate_fn. Declines an order that takes about as long as a large frame does. */
bool planner_take(struct planner *planner, struct order *order);

#endif
