/* A tree that the administrator drew in fabric.conf. It fits groups whose hosts are all in it. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/tree.h"

static uint32_t holds_members(const struct job *job)
{
    for (uint32_t member = 0; member < job->view->n_members; member++)
        if (!job->choice.tree || !policy_tree_has(job->choice.tree, job->view->members[member]))
            return 0;
    return 1;
}

static uint32_t next(const void *context, uint32_t vertex)
{
    return ((const struct policy_tree *)context)->parent[vertex];
}

static void grow(struct tree *tree, [[maybe_unused]] uint32_t index)
{
    const struct policy_tree *drawn = tree->job->choice.tree;

    tree_climb(tree, drawn->root, next, drawn);
}

const struct algorithm algorithm_drawn = {
    .name = "drawn",
    .kinds = KINDS_TREE,
    .keeps_root = true,
    .automatic = automatic_never,
    .parts = holds_members,
    .grow = grow,
};
