/* A mesh has too few links for disjoint trees, so stripes share them evenly. A comb is one line and
 * all lines across it. There is one for each dimension and each point on the diagonal of the
 * members' box. Combs never wrap, so they also serve a box within a torus. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/tree.h"

/* Bounds the time that planning takes: trees, and trees times the fabric's hosts. */
#define COMBS_MAX 32
#define COMB_VERTICES_MAX 32768

static uint32_t count_combs(const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    uint32_t longest = 0;
    struct point lo, hi;

    if (!is_grid(fabric) || fabric->n_dims < 2)
        return 0;
    grid_box(job->view, &lo, &hi);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        longest = max_u64(longest, hi.x[i] - lo.x[i] + 1);

    uint32_t most = min_u64(COMBS_MAX, COMB_VERTICES_MAX / fabric->n_hosts) / fabric->n_dims;
    return fabric->n_dims * min_u64(longest, max_u64(most, 2));
}

static void grow(struct tree *tree, uint32_t index)
{
    const struct job *job = tree->job;
    unsigned n_dims = job->fabric->n_dims;
    uint32_t points = tree_count(job) / n_dims, point = index / n_dims;
    struct point at, hi;

    grid_box(job->view, &at, &hi);
    for (unsigned i = 0; i < n_dims; i++)
        at.x[i] += (2 * point + 1) * (hi.x[i] - at.x[i] + 1) / (2 * points);
    tree_follow_grid(tree, grid_vertex(job->fabric, &at), index % n_dims, false);
}

static bool automatic(const struct job *job)
{
    return automatic_if_large(job) &&
           (job->fabric->kind == FABRIC_MESH || job->view->n_members < job->fabric->n_hosts);
}

const struct algorithm algorithm_combs = {
    .name = "combs",
    .kinds = KINDS_VECTOR | KINDS_SHARED_BLOCKS,
    .automatic = automatic,
    .parts = count_combs,
    .grow = grow,
};
