/* How a node answers the leader's question about a call: once for each of its ranks. */
#ifndef CLUSTER_AUDIT_H
#define CLUSTER_AUDIT_H

#include "daemon/cluster/cluster.h"

void testify_call(struct testimony *testimony, uint32_t rank, const struct call *call,
                  uint32_t signature, uint64_t proof);

/* The rank has not made the call, or the call is too old to be remembered. */
void testify_absent(struct testimony *testimony, uint32_t rank);

/* All that is remembered of the call is that it was a neighbour collective. */
void testify_sparse(struct testimony *testimony, uint32_t rank);

/* If blocks were asked for, after all calls: each block that is not empty, at each of its ends. */
void testify_block(struct testimony *testimony, uint32_t from, uint32_t to, uint64_t count,
                   bool by_sender);

#endif
