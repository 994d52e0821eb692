/* One tree over a job's members. An algorithm sketches it over any vertices; tree_grow() then cuts
 * it down to the daemons that run stages. */
#ifndef PLAN_TREE_H
#define PLAN_TREE_H

#include "daemon/plan/job.h"

struct tree {
    const struct job *job;
    uint32_t root;
    uint32_t *parent; /* by vertex; NO_VERTEX for the root, and outside the tree */
    uint8_t ties;     /* for edges that span several hops, from parent to child */
    uint32_t parts;   /* how many consecutive parts it carries */
    struct mender *mender;

    /* Set by tree_index(). */
    uint32_t n, *order;        /* the vertices, depth first */
    uint32_t *child, *sibling; /* by vertex: its first child, and its parent's next */
    uint32_t *ranks;           /* by vertex: how many are at or below it */
    uint32_t *scratch[3];
};

struct tree *tree_create(const struct job *job);

/* How many trees the job's algorithm draws. */
static inline uint32_t tree_count(const struct job *job)
{
    return job->choice.parts / job->choice.copies;
}

/* Makes this the finished tree that carries 'part', rooted at the call's root if it has one. Larger
 * subtrees come first among siblings. On one 'tree', parts must come in ascending order. */
void tree_grow(struct tree *tree, uint32_t part);

/* The first half of that: the algorithm's tree 'index', indexed, as if all links were up. */
void tree_draft(struct tree *tree, uint32_t index);

void tree_index(struct tree *tree);

static inline bool tree_has(const struct tree *tree, uint32_t vertex)
{
    return vertex == tree->root || tree->parent[vertex] != NO_VERTEX;
}

/* Sketches the paths on which 'next' leads the members to 'root'. */
void tree_climb(struct tree *tree, uint32_t root,
                uint32_t (*next)(const void *context, uint32_t vertex), const void *context);

/* Sketches the members' static routes to a daemon. */
void tree_follow_routes(struct tree *tree, uint32_t root);

/* Sketches shortest paths on a grid from 'root', which settle dimension 'first' and then the next
 * ones in turn. They use a torus's wrapping links only if 'wraps', and then heed tree->ties. */
void tree_follow_grid(struct tree *tree, uint32_t root, unsigned first, bool wraps);

/* The place in job->order of the call's root, or 0 if it has none. */
uint32_t tree_root_place(const struct job *job);

/* The parent of 'index', which is not 0, in a k-nomial tree. Radix 1 makes a chain. */
uint32_t k_nomial_parent(uint32_t index, unsigned radix);

#endif
