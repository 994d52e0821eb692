/* A host's part in neighbour collectives: its ranks' edges, and their blocks on the network. */
#ifndef SERVE_SPARSE_H
#define SERVE_SPARSE_H

#include "daemon/serve/transfer.h"

/* Copies a rank's edges out of its arena, once, and before any sparse call. Returns COLL_OK, or a
 * code with a sentence. */
int sparse_learn_edges(struct occupant *occupant, const struct request *request, struct error *err);
void sparse_forget_edges(struct host *host);

/* The memory that a call holds. */
size_t sparse_bytes(const struct host *host, const struct local_call *c);

/* Completes a new transfer's site. False when out of memory. */
bool sparse_open(struct transfer *transfer);

/* As in struct site_ops. */
uint64_t sparse_block_length(struct site *site, uint64_t block);
char *sparse_locate(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count);
int sparse_plan(struct site *site, struct plan **plan);
void sparse_refute(struct site *site, uint64_t proof);

#endif
