/* Trees over the members in order, from the root on. Each subtree is a stretch of that order, so
 * few edges leave a switch. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/tree.h"

static void grow(struct tree *tree, [[maybe_unused]] uint32_t index)
{
    const struct job *job = tree->job;
    uint32_t root = tree_root_place(job), radix = job->choice.variant;

    tree->root = job_vertex(job, root);
    for (uint32_t i = 1; i < job->view->n_members; i++)
        tree->parent[job_vertex(job, root + i)] = job_vertex(job, root + k_nomial_parent(i, radix));
}

const struct algorithm algorithm_k_nomial = {
    .name = "k-nomial",
    .kinds = KINDS_TREE,
    .variants = {2, 4, 8, 16},
    .automatic = automatic_unless_relayed,
    .grow = grow,
};

const struct algorithm algorithm_chain = {
    .name = "chain",
    .kinds = KINDS_VECTOR,
    .variants = {1},
    .automatic = automatic_if_large,
    .grow = grow,
};

const struct algorithm algorithm_blind_binomial = {
    .name = "blind-binomial",
    .kinds = KINDS_TREE,
    .variants = {2},
    .blind = true,
    .keeps_root = true,
    .grow = grow,
};
