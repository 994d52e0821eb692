/* The engine runs every plan. It is handed frames and data, and has no I/O and no clock.
 *
 * Credit. A daemon admits a window of each call's slices, and grants each sender the slices that it
 * has admitted, so what arrives always has a place. Small calls skip the grant: each pair of
 * daemons in a group has standing credit for a few small frames.
 *
 * Resumption. A chunk's source stays unchanged until the receiving daemon acknowledges it, and a
 * chunk that arrives twice is used once. So engine_resend() is always safe, and is all that is
 * needed after frames may have been lost.
 *
 * Views. A call runs on the view that was current when it started, even if that is of an earlier
 * fabric. Vertices here are always those of the transit's fabric.
 *
 * Signatures. Each frame carries its call, and the running hash of all the group's calls so far. A
 * frame that does not fit the receiver's own call is never used. */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "daemon/engine/order.h"
#include "daemon/engine/transit.h"
#include "daemon/plan/plan.h"
#include "daemon/wire/crew.h"

struct engine;
struct flow; /* the calls of one group */
struct run;  /* one call */

/* A host's data for one call. Blocks are those of plan.h; a scan's are its runs. */
struct site {
    const struct site_ops *ops;
    uint64_t length; /* elements in the longest block */
    uint64_t proof;
    const uint64_t *proofs; /* in its place, if not NULL: by the tag of an OWN token */
    bool takes_result;      /* otherwise RESULT stages do nothing */
    bool exposed;           /* the application can see results as they are written */
    bool in_place;          /* results overwrite the input */
};

struct site_ops {
    /* Asked only with variable counts. The answer must not change. */
    uint64_t (*block_length)(struct site *site, uint64_t block);
    /* The address of 'count' elements within one slice of a block; NULL fails the call. */
    char *(*locate)(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count);
    /* Results are in place up to 'delivered'. Neither input nor results are read any more up to
     * 'consumed'. Both end at UINT64_MAX. */
    void (*progress)(struct site *site, uint64_t delivered, uint64_t consumed);
    /* The run is over, and nothing refers to the site or its memory. Comes from engine_poll(). */
    void (*release)(struct site *site);
    /* Offers what locate() gave as a loan, if it may be one. NULL if nothing may. */
    struct loan (*lend)(struct site *site, const char *at, size_t bytes);

    /* For sparse calls only. The site makes the plan, which is cached like any other. It also hears
     * of a gate whose proof is not 0, from engine_poll(), and may call flow_fail(). */
    int (*plan)(struct site *site, struct plan **plan);
    void (*refute)(struct site *site, uint64_t proof);
};

struct flow_ops {
    /* A frame of this call shows that ranks disagree. */
    void (*suspect)(void *context, uint64_t seq);
    /* This daemon cannot go on with the call. The callee may call flow_fail(). */
    void (*broken)(void *context, uint64_t seq, const char *why);
    /* A plan has been delivered, so ask flow_may_start() again. Comes only with a delegate. */
    void (*resume)(void *context);
};

/* Keeps the contract of plan_create(). */
typedef int planner_fn(void *context, const struct view *view, const struct call *call,
                       uint32_t vertex, struct plan **plan);

/* Takes transit->data. NULL when out of memory. */
struct engine *engine_create(struct transit *transit);
/* All flows are closed, the links have finished their packets, and the delegate has stopped. */
void engine_free(struct engine *engine);

/* The call that is planned in this one's place. Calls of similar size share a plan, so a program
 * whose counts wander still finds it cached. */
struct call engine_plan_key(const struct call *call);

/* For tools that try other plans than the planner's choice. */
void engine_set_planner(struct engine *engine, planner_fn *planner, void *context);

/* Offers each new plan to a delegate first; see order.h. */
void engine_set_delegate(struct engine *engine, delegate_fn *delegate, void *context);

/* Shares large folds and copies with a crew. */
void engine_set_crew(struct engine *engine, struct crew *crew);

/* Admits and retires slices, and sends credit. Returns whether there was work. Call it after each
 * batch of frames, feeds and finished packets. */
bool engine_poll(struct engine *engine);

/* Sends again all that has not been acknowledged. */
void engine_resend(struct engine *engine);

/* The transit has a new fabric. 'renumbered' gives each daemon of the last one its new vertex, or
 * NO_VERTEX. The links have finished their packets and landings. */
void engine_renumber(struct engine *engine, const uint32_t *renumbered);

/* Whether any view or order is of this fabric. */
bool engine_uses(const struct engine *engine, const struct fabric *fabric);

/* Takes over 'view', the first one, also on failure. On a router, calls start when a frame names
 * them. */
struct flow *flow_open(struct engine *engine, uint64_t group, struct view *view,
                       const struct flow_ops *ops, void *context);
/* Ends all runs. Their sites are released once the links let go. Accepts NULL. */
void flow_close(struct flow *flow);

/* Takes over a view of the transit's fabric, with a higher number than any before. A host starts no
 * call until flow_commit(), or until it proposes another. False when out of memory. */
bool flow_propose(struct flow *flow, struct view *view);

/* If view 'number' is the proposed one, calls from 'seq' on use it. */
void flow_commit(struct flow *flow, uint32_t number, uint64_t seq);

/* No call will start on a view below this number any more. */
void flow_retire_views(struct flow *flow, uint32_t number);

/* The number of the view of a host's oldest unfinished call, or else of its next one. */
uint32_t flow_oldest_view(const struct flow *flow);

/* Whether routers take part in any call of a host that has yet to finish or to start. */
bool flow_uses_routers(const struct flow *flow);

uint64_t flow_next_seq(const struct flow *flow);

/* The view of a host's next call, valid until that call ends. NULL while a view is proposed. */
const struct view *flow_next_view(const struct flow *flow);

/* Whether a host's next call has its view, and need not wait for the delegate to derive its plan.
 */
bool flow_may_start(struct flow *flow, const struct call *call);

/* Starts a host's next call; calls count from 0. NULL when out of memory. */
struct run *flow_start(struct flow *flow, const struct call *call, uint32_t signature,
                       struct site *site);

/* The input is there, and results have room, up to element 'ready' of each block. Nothing happens
 * while 'ready' is 0, even in a call that has no elements. */
void run_feed(struct run *run, uint64_t ready);

/* Ends the calls from 'seq' on, and ignores their frames. */
void flow_fail(struct flow *flow, uint64_t seq);

/* The oldest unfinished call, or UINT64_MAX. */
uint64_t flow_oldest(const struct flow *flow);
/* The same among the calls that exchange with a daemon; with NO_VERTEX, one that has left. */
uint64_t flow_oldest_with(const struct flow *flow, uint32_t peer);

/* The memory that its calls hold now. */
uint64_t flow_bytes(const struct flow *flow);

/* Grows whenever a call advances. */
uint64_t flow_steps(const struct flow *flow);

#endif
