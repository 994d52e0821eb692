#include "daemon/plan/tree.h"

#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/mend.h"

#define BYPASS_RADIX 8

struct tree *tree_create(const struct job *job)
{
    size_t n = job->fabric->n_vertices;
    struct tree *tree = ARENA_ARRAY(job->arena, struct tree, 1);
    uint32_t *words = arena_unset(job->arena, 8 * n);

    *tree = (struct tree){
        .job = job,
        .parent = words,
        .parts = 1,
        .order = words + n,
        .child = words + 2 * n,
        .sibling = words + 3 * n,
        .ranks = words + 4 * n,
        .scratch = {words + 5 * n, words + 6 * n, words + 7 * n},
    };
    return tree;
}

static void unset(const struct tree *tree, uint32_t *by_vertex)
{
    memset(by_vertex, 0xff, tree->job->fabric->n_vertices * sizeof(*by_vertex));
}

void tree_climb(struct tree *tree, uint32_t root,
                uint32_t (*next)(const void *context, uint32_t vertex), const void *context)
{
    const struct view *view = tree->job->view;

    tree->root = root;
    for (uint32_t member = 0; member < view->n_members; member++)
        for (uint32_t v = view->members[member]; v != root && tree->parent[v] == NO_VERTEX;)
            v = tree->parent[v] = next(context, v);
}

static uint32_t next_on_route(const void *context, uint32_t vertex)
{
    const struct tree *tree = context;

    return tree->job->fabric->arcs[route_arc(tree->job->fabric, vertex, tree->root, 0)].to;
}

void tree_follow_routes(struct tree *tree, uint32_t root)
{
    tree_climb(tree, root, next_on_route, tree);
}

struct grid_paths {
    const struct fabric *fabric;
    struct point root;
    unsigned first, ties;
    bool wraps;
};

static uint32_t next_on_grid(const void *context, uint32_t vertex)
{
    const struct grid_paths *paths = context;
    const struct fabric *fabric = paths->fabric;
    unsigned i = paths->first;
    struct point at = paths->root;

    grid_point(fabric, vertex, &at);
    do
        i = (i ? i : fabric->n_dims) - 1;
    while (at.x[i] == paths->root.x[i]);

    uint32_t side = fabric->dims[i], ahead = (at.x[i] + side - paths->root.x[i]) % side;
    bool above = at.x[i] > paths->root.x[i];
    if (paths->wraps)
        above = 2 * ahead == side ? !(paths->ties >> i % ROUTE_TIE_BITS & 1) : 2 * ahead < side;
    at.x[i] = (at.x[i] + (above ? side - 1 : 1)) % side;
    return grid_vertex(fabric, &at);
}

void tree_follow_grid(struct tree *tree, uint32_t root, unsigned first, bool wraps)
{
    struct grid_paths paths = {tree->job->fabric, {}, first, tree->ties, wraps};

    grid_point(paths.fabric, root, &paths.root);
    tree_climb(tree, root, next_on_grid, &paths);
}

uint32_t tree_root_place(const struct job *job)
{
    return job->root == NO_MEMBER ? 0 : job_place(job, job->root);
}

uint32_t k_nomial_parent(uint32_t index, unsigned radix)
{
    uint32_t weight = radix;

    if (radix == 1)
        return index - 1;
    while (index % weight == 0)
        weight *= radix;
    return index - index % weight;
}

static void link_children(struct tree *tree, bool largest_first)
{
    unset(tree, tree->child);
    for (uint32_t v = tree->job->fabric->n_vertices; v-- > 0;) {
        if (tree->parent[v] == NO_VERTEX)
            continue;

        uint32_t *link = &tree->child[tree->parent[v]];
        while (largest_first && *link != NO_VERTEX && tree->ranks[*link] > tree->ranks[v])
            link = &tree->sibling[*link];
        tree->sibling[v] = *link;
        *link = v;
    }
}

static void list_depth_first(struct tree *tree)
{
    tree->n = 0;
    for (uint32_t v = tree->root;;) {
        tree->order[tree->n++] = v;
        if (tree->child[v] != NO_VERTEX) {
            v = tree->child[v];
            continue;
        }
        while (v != tree->root && tree->sibling[v] == NO_VERTEX)
            v = tree->parent[v];
        if (v == tree->root)
            return;
        v = tree->sibling[v];
    }
}

void tree_index(struct tree *tree)
{
    const struct job *job = tree->job;

    link_children(tree, false);
    list_depth_first(tree);
    for (uint32_t i = 0; i < tree->n; i++) {
        uint32_t member = job->member_at[tree->order[i]];

        tree->ranks[tree->order[i]] = member == NO_MEMBER ? 0 : job_ranks(job, member);
    }
    for (uint32_t i = tree->n; i-- > 1;)
        tree->ranks[tree->parent[tree->order[i]]] += tree->ranks[tree->order[i]];
}

static void reroot(struct tree *tree, uint32_t root)
{
    for (uint32_t v = root, below = NO_VERTEX; v != NO_VERTEX;) {
        uint32_t above = tree->parent[v];

        tree->parent[v] = below;
        below = v;
        v = above;
    }
    tree->root = root;
}

/* A router with one branch below it has nothing to combine, and stays only if it was drawn. */
static bool runs_stages(const struct tree *tree, uint32_t v)
{
    const struct job *job = tree->job;
    unsigned branches = job->choice.tree && v != tree->root;

    if (v < job->fabric->n_hosts)
        return job->member_at[v] != NO_MEMBER;
    if (v >= job->fabric->n_daemons || !job->routers)
        return false;
    for (uint32_t c = tree->child[v]; c != NO_VERTEX; c = tree->sibling[c])
        branches += tree->ranks[c] > 0;
    return branches > 1;
}

/* Takes out the vertices that run no stages. The daemons below a patch of such vertices share the
 * one link into it, so they form a k-nomial tree under the daemon above, in depth-first order. */
static bool bypass(struct tree *tree)
{
    uint32_t *patch = tree->scratch[0], *count = tree->scratch[1], *last = tree->scratch[2];
    unsigned radix = tree->job->choice.parts > 1 && !job_has_blocks(tree->job) ? 1 : BYPASS_RADIX;
    bool changed = false;

    patch[tree->root] = NO_VERTEX;
    for (uint32_t i = 1; i < tree->n; i++) {
        uint32_t v = tree->order[i], above = patch[tree->parent[v]];

        patch[v] = NO_VERTEX;
        if (!runs_stages(tree, v)) {
            patch[v] = above == NO_VERTEX ? v : above;
            count[v] = 0;
            last[v] = tree->parent[v];
            tree->parent[v] = NO_VERTEX;
            changed = true;
        } else if (above != NO_VERTEX) {
            uint32_t at = count[above]++, goal = k_nomial_parent(at + 1, radix), u = last[above];

            for (; at > goal; at = k_nomial_parent(at, radix))
                u = tree->parent[u];
            tree->parent[v] = u;
            last[above] = v;
        }
    }
    return changed;
}

/* The vertex with the fewest edges to the farthest one. */
static uint32_t centre(struct tree *tree)
{
    uint32_t *height = tree->scratch[0], v = tree->root;

    for (uint32_t i = 0; i < tree->n; i++)
        height[tree->order[i]] = 0;
    for (uint32_t i = tree->n; i-- > 1;) {
        uint32_t *above = &height[tree->parent[tree->order[i]]];

        *above = max_u64(*above, height[tree->order[i]] + 1);
    }
    for (uint32_t elsewhere = 0;; elsewhere++) {
        uint32_t deepest = NO_VERTEX;

        for (uint32_t c = tree->child[v]; c != NO_VERTEX; c = tree->sibling[c]) {
            if (deepest == NO_VERTEX && height[c] + 1 == height[v])
                deepest = c;
            else
                elsewhere = max_u64(elsewhere, height[c] + 1);
        }
        if (height[v] <= elsewhere + 1)
            return v;
        v = deepest;
    }
}

static void move_root(struct tree *tree, uint32_t root)
{
    if (root != tree->root) {
        reroot(tree, root);
        tree_index(tree);
    }
}

void tree_draft(struct tree *tree, uint32_t index)
{
    const struct job *job = tree->job;

    unset(tree, tree->parent);
    tree->ties = 0;
    job->algorithm->grow(tree, index);
    if (job->root != NO_MEMBER)
        reroot(tree, job->view->members[job->root]);
    tree_index(tree);
    if (!runs_stages(tree, tree->root))
        move_root(tree, job->view->members[0]);
    if (bypass(tree))
        tree_index(tree);
}

void tree_grow(struct tree *tree, uint32_t part)
{
    const struct job *job = tree->job;

    if (live_has_cuts(job->live) && !job->algorithm->blind)
        mend_tree(tree, part);
    else
        tree_draft(tree, part);
    if (job->root == NO_MEMBER && !job->algorithm->keeps_root)
        move_root(tree, centre(tree));
    link_children(tree, true);
    list_depth_first(tree);
}
