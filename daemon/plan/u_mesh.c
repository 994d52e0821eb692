/* U-mesh and U-torus: multicast to any set of members in the fewest steps of one send each. Members
 * are sorted as routes settle dimensions, and each step halves a stretch of that chain, so messages
 * of one step keep to different links of a mesh. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/tree.h"

static uint32_t chain_vertex(const struct tree *tree, uint32_t start, uint32_t i)
{
    return tree->job->view->members[(start + i) % tree->job->view->n_members];
}

/* The member at 'holder' serves [lo, hi] of the chain that begins with member 'start'. */
static void serve(struct tree *tree, uint32_t start, uint32_t holder, uint32_t lo, uint32_t hi)
{
    while (lo < hi) {
        uint32_t middle = (lo + hi + 1) / 2, child = holder < middle ? middle : middle - 1;

        tree->parent[chain_vertex(tree, start, child)] = chain_vertex(tree, start, holder);
        if (holder < middle) {
            serve(tree, start, child, middle, hi);
            hi = middle - 1;
        } else {
            serve(tree, start, child, lo, middle - 1);
            lo = middle;
        }
    }
}

static void grow(struct tree *tree, [[maybe_unused]] uint32_t index)
{
    const struct job *job = tree->job;
    uint32_t n = job->view->n_members, source = job->root == NO_MEMBER ? n / 2 : job->root;
    uint32_t start = job->algorithm == &algorithm_u_torus ? source : 0;

    tree->root = job->view->members[source];
    serve(tree, start, source - start, 0, n - 1);
}

static uint32_t on_grid(const struct job *job)
{
    return is_grid(job->fabric);
}

static uint32_t on_torus(const struct job *job)
{
    return job->fabric->kind == FABRIC_TORUS;
}

static bool for_subgroups(const struct job *job)
{
    return job->view->n_members < job->fabric->n_hosts && automatic_unless_relayed(job);
}

const struct algorithm algorithm_u_mesh = {
    .name = "u-mesh",
    .kinds = KINDS_TREE,
    .keeps_root = true,
    .automatic = for_subgroups,
    .parts = on_grid,
    .grow = grow,
};

const struct algorithm algorithm_u_torus = {
    .name = "u-torus",
    .kinds = KINDS_TREE,
    .keeps_root = true,
    .automatic = for_subgroups,
    .parts = on_torus,
    .grow = grow,
};
