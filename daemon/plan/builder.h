/* Assembles one daemon's plan. Functions that add a stage return its index.
 *
 * Streams are tagged in the order of their making, so two daemons must add the streams from one to
 * the other in the same order. */
#ifndef PLAN_BUILDER_H
#define PLAN_BUILDER_H

#include "daemon/plan/job.h"

/* A set of units, as a range of the plan's spans. */
struct extent {
    uint32_t first, n;
};

#define TOKEN ((struct extent){0, 0})

struct builder {
    const struct job *job;
    uint32_t vertex, member; /* the daemon; NO_MEMBER at a router */
    uint32_t step;           /* for the SENDs to come */
    bool last_hop; /* the receiver of the transfers to come passes nothing on; see flow.h */
    uint32_t hold; /* a token that data must wait for, or NO_STAGE */

    struct plan plan;
    uint32_t n_inputs, n_spans;
    uint32_t open_extent;       /* where the extent under construction starts */
    uint32_t *sent, *received;  /* by daemon: streams so far */
    struct transfer *transfers; /* see flow.h */
    uint32_t n_transfers;
};

void builder_init(struct builder *b, const struct job *job, uint32_t vertex);
/* A copy that outlives the arena, or NULL when out of memory. */
struct plan *builder_finish(const struct builder *b);

/* These add to the one extent under construction, in ascending order; extent_close() yields it. */
void extent_add(struct builder *b, uint64_t lo, uint64_t hi);
/* Parts [lo, hi) of each block that belongs to a member's ranks. */
void extent_add_parts(struct builder *b, uint32_t member, uint32_t lo, uint32_t hi);
/* One such part. */
void extent_add_member(struct builder *b, uint32_t member, uint32_t part);
/* All-to-all: the blocks from the position 'sender' to a member's ranks. */
void extent_add_row(struct builder *b, uint32_t sender, uint32_t member);
struct extent extent_close(struct builder *b);

struct extent extent_range(struct builder *b, uint64_t lo, uint64_t hi);
struct extent extent_of(const struct builder *b, uint32_t stage);

uint32_t builder_own(struct builder *b, struct extent extent);
uint32_t builder_recv(struct builder *b, uint32_t peer, struct extent extent, bool partial);
void builder_send(struct builder *b, uint32_t peer, uint32_t value, unsigned ties);
uint32_t builder_result(struct builder *b, uint32_t value);

/* These two add no stage if their only input is already what is asked for. Tokens reduce too.
 * Raw inputs move behind the partial ones. */
uint32_t builder_pick(struct builder *b, struct extent extent, const uint32_t *inputs, uint32_t n);
uint32_t builder_reduce(struct builder *b, const uint32_t *inputs, uint32_t n, bool final);

#endif
