/* Most algorithms only say how units *spread*: each starts at one daemon, and reaches others at
 * most once. The collectives follow from that:
 *
 *     bcast, scatter, allgather, alltoall   the spread itself
 *     gather                                the spread backward
 *     reduce, reduce_scatter                backward, combining wherever paths meet
 *     allreduce                             backward with combining, and then forward */
#ifndef PLAN_FLOW_H
#define PLAN_FLOW_H

#include "daemon/plan/builder.h"

/* A daemon lists its transfers so that a unit comes in before it goes out. Both ends name the same
 * units and ties, and list the transfers from one to the other in the same order. An empty extent
 * is no transfer. Both also agree on builder.last_hop, which lets raw input come back that way. */
void flow_in(struct builder *b, uint32_t peer, struct extent extent, unsigned ties);
void flow_out(struct builder *b, uint32_t peer, struct extent extent, unsigned ties);

/* Turns the transfers into stages. */
void flow_emit(struct builder *b);

#endif
