/* Two binary trees, with half of the data each. The leaves of one are the inner nodes of the other,
 * so each member sends as much as it receives, at logarithmic depth. A call's root stands apart and
 * feeds both. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/tree.h"

/* In the tree over 1..n in which odd numbers are leaves. 0 for its top. */
static uint32_t in_order_parent(uint32_t i, uint32_t n)
{
    if (i == UINT32_C(1) << log2_floor(n))
        return 0;
    do {
        uint32_t low = i & -i;

        i = (i ^ low) | low << 1;
    } while (i > n);
    return i;
}

static void grow(struct tree *tree, uint32_t index)
{
    const struct job *job = tree->job;
    bool rooted = job->root != NO_MEMBER;
    uint32_t root = tree_root_place(job), n = job->view->n_members - rooted;

    tree->root = job_vertex(job, root);
    for (uint32_t i = 1; i <= n; i++) {
        uint32_t up = in_order_parent(i, n);
        uint32_t vertex = job_vertex(job, root + rooted + (i - 1 + index) % n);

        if (up)
            tree->parent[vertex] = job_vertex(job, root + rooted + (up - 1 + index) % n);
        else if (rooted)
            tree->parent[vertex] = tree->root;
        else
            tree->root = vertex;
    }
}

static uint32_t two([[maybe_unused]] const struct job *job)
{
    return 2;
}

static bool automatic(const struct job *job)
{
    return automatic_if_large(job) && automatic_unless_relayed(job);
}

const struct algorithm algorithm_double_binary = {
    .name = "double-binary",
    .contends = true,
    .kinds = KINDS_VECTOR,
    .automatic = automatic,
    .parts = two,
    .grow = grow,
};
