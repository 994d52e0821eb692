/* Spanning trees of a grid that share no arc. Each leaves the root along its own dimension, and
 * reaches the root's plane across that dimension last. A torus has one for each link of the root,
 * and a mesh one for each dimension. An allreduce uses both directions of its links, so it takes
 * only the trees that start upward. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/tree.h"

enum variant {
    UPWARD = 1,
    BOTH_WAYS,
};

struct spiral {
    const struct fabric *fabric;
    struct point root;
    unsigned dim;
    bool downward;
};

static uint32_t next(const void *context, uint32_t vertex)
{
    const struct spiral *spiral = context;
    const struct fabric *fabric = spiral->fabric;
    struct point at = spiral->root;
    unsigned i = spiral->dim;

    grid_point(fabric, vertex, &at);
    if (at.x[i] != spiral->root.x[i]) {
        do
            i = (i ? i : fabric->n_dims) - 1;
        while (at.x[i] == spiral->root.x[i]);
    }

    bool up = spiral->downward;
    if (fabric->kind == FABRIC_MESH)
        up = at.x[i] == 0 || at.x[i] < spiral->root.x[i];
    at.x[i] = (at.x[i] + (up ? 1 : fabric->dims[i] - 1)) % fabric->dims[i];
    return grid_vertex(fabric, &at);
}

/* Each tree's dimension, and n_dims more if it starts downward. A side of 2 has just one link. */
static uint32_t list_trees(const struct job *job, unsigned starts[2 * FABRIC_DIMS_MAX])
{
    const struct fabric *fabric = job->fabric;
    uint32_t n = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        if (fabric->dims[i] > 1)
            starts[n++] = i;
        if (fabric->kind == FABRIC_TORUS && fabric->dims[i] > 2 && job->choice.variant == BOTH_WAYS)
            starts[n++] = i + fabric->n_dims;
    }
    return n;
}

static bool has_side_of_two(const struct fabric *fabric)
{
    for (unsigned i = 0; i < fabric->n_dims; i++)
        if (fabric->dims[i] == 2)
            return true;
    return false;
}

/* Across a side of 2, trees of both ways share its one link, so fewer may be faster. */
static uint32_t count_trees(const struct job *job)
{
    unsigned starts[2 * FABRIC_DIMS_MAX];
    bool has_both_ways = job->fabric->kind == FABRIC_TORUS && job->traits->rooted;
    bool fits = job->choice.variant == BOTH_WAYS ? has_both_ways
                                                 : !has_both_ways || has_side_of_two(job->fabric);

    return is_grid(job->fabric) && fits ? list_trees(job, starts) : 0;
}

static void grow(struct tree *tree, uint32_t index)
{
    const struct job *job = tree->job;
    uint32_t root = job_vertex(job, tree_root_place(job));
    unsigned starts[2 * FABRIC_DIMS_MAX] = {}, n_dims = job->fabric->n_dims;
    struct spiral spiral = {.fabric = job->fabric};

    list_trees(job, starts);
    spiral.downward = starts[index] >= n_dims;
    spiral.dim = starts[index] - (spiral.downward ? n_dims : 0);
    grid_point(job->fabric, root, &spiral.root);
    tree->ties = spiral.downward ? ROUTE_DOWNWARD : 0;
    tree_climb(tree, root, next, &spiral);
}

const struct algorithm algorithm_disjoint = {
    .name = "disjoint",
    .kinds = KINDS_VECTOR | KINDS_ROOTED_BLOCKS | KINDS_SHARED_BLOCKS,
    .variants = {UPWARD, BOTH_WAYS},
    .automatic = automatic_if_large,
    .parts = count_trees,
    .grow = grow,
};
