/* Trees of shortest paths, whose edges are the fabric's own links. */
#include <stdlib.h>

#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/tree.h"

/* The call's root; else the member nearest the middle of a grid's members; else the first. */
static uint32_t anchor(const struct job *job)
{
    const struct view *view = job->view;
    uint32_t best = view->members[job->root == NO_MEMBER ? 0 : job->root], least = UINT32_MAX;
    struct point lo, hi, at = {};

    if (job->root != NO_MEMBER || !is_grid(job->fabric))
        return best;
    grid_box(view, &lo, &hi);
    for (uint32_t member = 0; member < view->n_members; member++) {
        uint32_t distance = 0;

        grid_point(job->fabric, view->members[member], &at);
        for (unsigned i = 0; i < job->fabric->n_dims; i++)
            distance += abs((int)(2 * at.x[i] - lo.x[i] - hi.x[i]));
        if (distance < least) {
            least = distance;
            best = view->members[member];
        }
    }
    return best;
}

/* On a grid, each tree starts along another dimension, or goes the other way round. */
static void grow(struct tree *tree, uint32_t index)
{
    const struct fabric *fabric = tree->job->fabric;

    if (!is_grid(fabric)) {
        tree_follow_routes(tree, anchor(tree->job));
        return;
    }
    tree->ties = index < fabric->n_dims ? 0 : ROUTE_DOWNWARD;
    tree_follow_grid(tree, anchor(tree->job), index % fabric->n_dims, fabric->kind == FABRIC_TORUS);
}

static uint32_t count_stripes(const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    bool has_ties = false;

    if (!is_grid(fabric))
        return 0;
    for (unsigned i = 0; i < fabric->n_dims; i++)
        has_ties |= fabric->kind == FABRIC_TORUS && fabric->dims[i] % 2 == 0 && fabric->dims[i] > 2;
    return fabric->n_dims << has_ties;
}

const struct algorithm algorithm_fitted = {
    .name = "fitted",
    .kinds = KINDS_TREE,
    .grow = grow,
};

const struct algorithm algorithm_striped = {
    .name = "striped",
    .kinds = KIND(BCAST) | KIND(REDUCE) | KINDS_ROOTED_BLOCKS,
    .automatic = automatic_if_large,
    .parts = count_stripes,
    .grow = grow,
};
