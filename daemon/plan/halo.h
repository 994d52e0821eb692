/* Neighbour collectives. A host exchanges one stream each way with each host that has neighbours of
 * its ranks, and with no other. So it plans from its own ranks' edges alone, and has its own
 * numbering of the blocks: those that it sends, and then those that it receives. */
#ifndef PLAN_HALO_H
#define PLAN_HALO_H

#include "daemon/plan/plan.h"
#include "libcoll/core/local.h"

struct halo_block {
    uint32_t seat, index; /* in that rank's input or output */
};

struct halo_link {
    uint32_t rank;         /* the other host's lowest, since its vertex may change */
    struct span blocks[2]; /* by side; both ends list a stream's blocks in the same order */
};

struct halo {
    uint32_t n_sent, n_blocks, n_links;
    struct halo_link *links;
    struct halo_block blocks[];
};

/* From local->edges, whose ranks are in range. NULL when out of memory. */
struct halo *halo_create(const struct local *local, const struct view *view);
void halo_free(struct halo *halo);

/* As plan_create(), for a host and a sparse call.
 *
 * The gate waits for the neighbours only. If the call has a count, their frames show that they
 * agree. Otherwise each sends a token: OWN with tag 1 + l is the proof of the blocks sent on link
 * l, and with tag 0 it is the rest of the host's proof. */
int halo_plan(const struct halo *halo, const struct view *view, const struct call *call,
              uint32_t vertex, struct plan **plan);

#endif
