#include "daemon/plan/forest.h"

#include <math.h>

#include "daemon/plan/flow.h"
#include "daemon/plan/gate.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/meter.h"
#include "daemon/plan/tree.h"

/* An all-to-all stream names up to ranks * ranks blocks. */
#define ALLTOALL_RANKS_MAX 256

bool forest_fits(const struct job *job)
{
    return job->kind != CALL_ALLTOALL || job->view->n_ranks <= ALLTOALL_RANKS_MAX;
}

/* Whether units start at every member, and so spread up the tree as well as down. */
static bool floods(const struct job *job)
{
    return job_has_blocks(job) && !job->traits->rooted;
}

/* How many blocks cross an edge toward the side that has 'ranks'. */
static double blocks_toward(const struct job *job, double ranks)
{
    if (!job_has_blocks(job))
        return 1;
    if (!floods(job))
        return ranks;
    return (job->view->n_ranks - ranks) * (job->kind == CALL_ALLTOALL ? ranks : 1);
}

/* Whether the edge above a vertex is the end of its units' way. */
static bool is_last_hop(const struct tree *tree, uint32_t vertex)
{
    return tree->child[vertex] == NO_VERTEX;
}

static struct path measure_edge(const struct tree *tree, struct meter *meter, uint32_t child)
{
    const struct job *job = tree->job;
    uint32_t parent = tree->parent[child], below = tree->ranks[child];
    double share = (double)tree->parts / job->choice.parts;
    struct path down =
        meter_transfer(meter, (struct traffic){parent, child, tree->ties, blocks_toward(job, below),
                                               share, 1, is_last_hop(tree, child)});

    if (!floods(job))
        return down;

    double blocks = blocks_toward(job, job->view->n_ranks - below);
    return path_then(down,
                     meter_transfer(meter, (struct traffic){child, parent, route_back(tree->ties),
                                                            blocks, share, 1, 0}));
}

/* A child also waits for its elder siblings: for their frames, and for their bytes if they all use
 * one link. */
static void measure_tree(const struct tree *tree, struct meter *meter, struct path *to)
{
    to[tree->root] = (struct path){};
    for (uint32_t i = 0; i < tree->n; i++) {
        uint32_t v = tree->order[i];
        struct path start = to[v];

        meter_path(meter, start);
        for (uint32_t c = tree->child[v]; c != NO_VERTEX; c = tree->sibling[c]) {
            struct path edge = measure_edge(tree, meter, c);

            to[c] = path_then(start, edge);
            start.waits += edge.streams;
            if (has_one_link(tree->job->fabric, v))
                start.queued += edge.seconds * edge.streams / fmax(edge.hops, 1);
        }
    }
}

void forest_measure(const struct job *job, struct meter *meter)
{
    struct tree *tree = tree_create(job);
    struct path *to = ARENA_ARRAY(job->arena, struct path, job->fabric->n_daemons);

    for (uint32_t t = 0; t < job->choice.parts; t += tree->parts) {
        tree_grow(tree, t);
        measure_tree(tree, meter, to);
    }
}

/* For each vertex, the neighbour of 'me' that leads to it. */
static void find_sides(const struct tree *tree, uint32_t me, uint32_t *side)
{
    for (uint32_t i = 0; i < tree->n; i++) {
        uint32_t v = tree->order[i], parent = tree->parent[v];

        if (v == me || parent == me)
            side[v] = v;
        else
            side[v] = parent == NO_VERTEX ? tree->parent[me] : side[parent];
    }
}

/* The units that cross the edge between this daemon and 'peer', after find_sides(). */
static struct extent crossing(struct builder *b, const struct tree *tree, uint32_t peer, bool out,
                              uint32_t part)
{
    const struct job *job = b->job;
    const struct view *view = job->view;
    const uint32_t *side = tree->scratch[0];

    if (!job_has_blocks(job))
        return extent_range(b, part, part + tree->parts);
    for (uint32_t m = 0; m < view->n_members; m++) {
        bool downstream = (side[view->members[m]] == peer) == out;

        if (downstream == floods(job))
            continue;
        if (job->kind != CALL_ALLTOALL) {
            extent_add_parts(b, m, part, part + tree->parts);
            continue;
        }
        for (uint32_t sender = view->first[m]; sender < view->first[m + 1]; sender++)
            for (uint32_t to = 0; to < view->n_members; to++)
                if ((side[view->members[to]] == peer) == out)
                    extent_add_row(b, sender, to);
    }
    return extent_close(b);
}

static void spread(const struct tree *tree, struct builder *b, uint32_t part)
{
    uint32_t me = b->vertex, parent = tree->parent[me];
    unsigned down = tree->ties, up = route_back(down);

    if (job_has_blocks(b->job))
        find_sides(tree, me, tree->scratch[0]);
    for (uint32_t c = tree->child[me]; floods(b->job) && c != NO_VERTEX; c = tree->sibling[c])
        flow_in(b, c, crossing(b, tree, c, false, part), up);
    if (parent != NO_VERTEX && floods(b->job))
        flow_out(b, parent, crossing(b, tree, parent, true, part), up);
    b->last_hop = is_last_hop(tree, me);
    if (parent != NO_VERTEX)
        flow_in(b, parent, crossing(b, tree, parent, false, part), down);
    for (uint32_t c = tree->child[me]; c != NO_VERTEX; c = tree->sibling[c]) {
        b->last_hop = is_last_hop(tree, c);
        flow_out(b, c, crossing(b, tree, c, true, part), down);
    }
    b->last_hop = false;
}

void forest_build(const struct job *job, struct builder *b)
{
    struct tree *tree = tree_create(job);

    for (uint32_t t = 0; t < job->choice.parts; t += tree->parts) {
        tree_grow(tree, t);
        if (!tree_has(tree, b->vertex))
            continue;
        if (job->kind == CALL_BARRIER)
            gate_barrier(b, tree);
        else
            spread(tree, b, t);
    }
}
