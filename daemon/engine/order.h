/* A plan that the engine has asked someone else to derive, so that its other calls go on. */
#ifndef ENGINE_ORDER_H
#define ENGINE_ORDER_H

#include "daemon/engine/program.h"

struct order {
    struct view *view; /* it and its fabric last until the order is delivered */
    struct call call;
    uint32_t vertex;
    struct program *program; /* the answer; NULL when out of memory */
    struct list queued;      /* the delegate's */

    /* The engine's, which it may change at any time. */
    struct list in_engine;
    struct flow *flow; /* NULL if nothing waits any more; the order then owns the view */
    struct era *era;
    uint64_t seq;
};

/* Takes an order, and later calls order_fill() and then order_deliver(). If it returns false, the
 * engine derives the plan itself, at once. */
typedef bool delegate_fn(void *context, struct order *order);

/* Derives the plan. One thread other than the engine's may do this. */
void order_fill(struct order *order);

/* Frees the order, and lets the calls that waited for it start. Runs on the engine's thread, and
 * outside its callbacks. engine_free() frees the orders that were never delivered. */
void order_deliver(struct order *order);

#endif
