/* Aggregation in the routers of a fat tree, with one tree through each spine. A spine is a top
 * router of the least subtree that holds all members. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/tree.h"

/* Bounds the time that planning takes: trees, and trees times members. */
#define SPINES_MAX 16
#define SPINE_MEMBERS_MAX 32768

static struct fabric_level top_level(const struct job *job)
{
    uint32_t first = job->view->members[0], last = job->view->members[job->view->n_members - 1];
    struct fabric_level level;
    unsigned l = 1;

    do
        level = fabric_level(job->fabric, l++);
    while (first / level.span != last / level.span);
    return level;
}

static uint32_t count_spines(const struct job *job)
{
    const struct fabric *fabric = job->fabric;

    if (fabric->kind != FABRIC_FAT_TREE || fabric->n_daemons == fabric->n_hosts || !job->routers)
        return 0;
    return min_u64(min_u64(top_level(job).replicas, SPINES_MAX),
                   div_ceil(SPINE_MEMBERS_MAX, job->view->n_members));
}

/* Consecutive replicas part ways at the lowest level.  Groups on different hosts start at
 * different ones. */
static void grow(struct tree *tree, uint32_t index)
{
    struct fabric_level top = top_level(tree->job);
    uint32_t first = tree->job->view->members[0];

    tree_follow_routes(tree, top.first + first / top.span * top.replicas +
                                 (first + index) % top.replicas);
}

const struct algorithm algorithm_spines = {
    .name = "spines",
    .kinds = KINDS_VECTOR | KINDS_ROOTED_BLOCKS,
    .automatic = automatic_if_large,
    .parts = count_spines,
    .grow = grow,
};
