/* Trees around links that are down. An edge is *torn* if its route crosses one. What hangs from it
 * is hung elsewhere, by the way that adds the least to the load of the links.
 *
 * A torn tree is split into choice.copies trees, each mended in its own way, so that no one link
 * takes over all of its data. */
#ifndef PLAN_MEND_H
#define PLAN_MEND_H

#include "daemon/plan/tree.h"

/* A torus host that loses one of its four links spreads a tree over the other three. */
#define COPIES_WORTH_TRYING 3

/* The most for choice.copies, if the job's algorithm draws this many trees. */
uint32_t mend_copies(const struct job *job, uint32_t n_trees);

/* Makes 'tree' the mended tree that carries 'part', and indexes it. Parts come in ascending order,
 * since each tree depends on those before it. */
void mend_tree(struct tree *tree, uint32_t part);

#endif
