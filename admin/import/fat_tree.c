/* A vertex's level is its distance from the hosts. Its subtree is its connected part among the
 * levels up to its own, and its plane that among the levels from its own up. A graph with even
 * degrees is a fat tree exactly if each level has one vertex for each subtree and plane. */
#include "admin/import/fat_tree.h"

#include <stdlib.h>

#include "daemon/fabric/build.h"

struct search {
    const struct fabric *graph;
    struct fat_tree *tree;
    uint32_t first[FABRIC_DIMS_MAX + 2]; /* by level, its place in the tree's order */
    /* By vertex. A subtree or plane goes by its lowest vertex. */
    uint32_t *level, *subtree, *plane, *part, *tally;
    uint32_t *above; /* one of its parents */
};

struct degree {
    uint32_t neighbours, cables; /* to each neighbour; both 0 if the cables are uneven */
};

static void find_levels(struct search *search)
{
    const struct fabric *graph = search->graph;
    uint32_t *order = search->tree->order, count = graph->n_hosts;

    for (uint32_t v = 0; v < graph->n_vertices; v++) {
        order[v] = v;
        search->level[v] = v < graph->n_hosts ? 0 : NO_VERTEX;
    }
    for (unsigned l = 1; l < ARRAY_LEN(search->first); l++) {
        search->first[l] = count;
        for (uint32_t i = search->first[l - 1]; i < search->first[l]; i++) {
            const struct vertex *vertex = &graph->vertices[order[i]];

            for (uint32_t arc = 0; arc < vertex->n_arcs; arc++) {
                uint32_t to = graph->arcs[vertex->first_arc + arc].to;

                if (search->level[to] == NO_VERTEX) {
                    search->level[to] = l;
                    order[count++] = to;
                }
            }
        }
    }
    for (uint32_t v = 0; v < graph->n_vertices; v++)
        if (search->level[v] == NO_VERTEX)
            order[count++] = v;
}

static struct degree degree_toward(const struct search *search, uint32_t v, uint32_t level)
{
    const struct vertex *vertex = &search->graph->vertices[v];
    const struct arc *arcs = &search->graph->arcs[vertex->first_arc];
    struct degree degree = {};
    bool even = true;

    for (uint32_t i = 0; i < vertex->n_arcs; i++) {
        if (search->level[arcs[i].to] == level)
            degree.neighbours += search->tally[arcs[i].to]++ == 0;
        if (search->level[arcs[i].to] == search->level[v] ||
            (search->level[arcs[i].to] == level && arcs[i].rate != search->graph->link_rate))
            even = false;
    }
    for (uint32_t i = 0; i < vertex->n_arcs; i++) {
        uint32_t *tally = &search->tally[arcs[i].to];

        even &= !*tally || !degree.cables || *tally == degree.cables;
        degree.cables = max_u64(degree.cables, *tally);
        *tally = 0;
    }
    return even ? degree : (struct degree){};
}

/* The degree that all vertices of a level have toward another, or zeros. */
static struct degree level_degree(const struct search *search, unsigned from, unsigned to)
{
    struct degree common = {};

    for (uint32_t i = search->first[from]; i < search->first[from + 1]; i++) {
        struct degree degree = degree_toward(search, search->tree->order[i], to);

        if (i > search->first[from] &&
            (degree.neighbours != common.neighbours || degree.cables != common.cables))
            return (struct degree){};
        common = degree;
    }
    return common;
}

/* Goes up until one switch reaches all hosts. Returns the levels, or 0. */
static unsigned measure_levels(const struct search *search)
{
    struct fat_tree *tree = search->tree;
    uint64_t span = 1, replicas = 1;

    for (unsigned l = 0; l < FABRIC_DIMS_MAX; l++) {
        struct degree up = level_degree(search, l, l + 1), down = level_degree(search, l + 1, l);

        span *= down.neighbours;
        replicas *= up.neighbours;
        if (!span || !replicas || search->graph->n_hosts % span || up.cables > FABRIC_HOSTS_MAX ||
            up.neighbours > FABRIC_HOSTS_MAX ||
            search->first[l + 2] - search->first[l + 1] != search->graph->n_hosts / span * replicas)
            return 0;
        tree->down[l] = down.neighbours;
        tree->up[l] = up.neighbours;
        tree->cables[l] = up.cables;
        if (span == search->graph->n_hosts)
            return l + 1;
    }
    return 0;
}

/* Joins the parts of level 'l' with those of their neighbours on level 'done', and labels it. */
static void label_level(const struct search *search, unsigned l, unsigned done, uint32_t *labels)
{
    const struct fabric *graph = search->graph;

    for (uint32_t i = search->first[l]; i < search->first[l + 1]; i++) {
        const struct vertex *vertex = &graph->vertices[search->tree->order[i]];

        for (uint32_t arc = vertex->first_arc; arc < vertex->first_arc + vertex->n_arcs; arc++) {
            uint32_t a = find_root(search->part, graph->arcs[arc].from);
            uint32_t b = find_root(search->part, graph->arcs[arc].to);

            if (search->level[graph->arcs[arc].to] == done)
                search->part[max_u64(a, b)] = min_u64(a, b);
        }
    }
    for (uint32_t i = search->first[l]; i < search->first[l + 1]; i++)
        labels[search->tree->order[i]] = find_root(search->part, search->tree->order[i]);
}

static void label(const struct search *search, unsigned n_levels, bool upward, uint32_t *labels)
{
    for (uint32_t v = 0; v < search->graph->n_vertices; v++)
        labels[v] = search->part[v] = v;
    for (unsigned i = 1; i <= n_levels; i++)
        label_level(search, upward ? i : n_levels - i, upward ? i - 1 : n_levels - i + 1, labels);
}

static int compare_labels(const void *left, const void *right, void *context)
{
    const struct search *search = context;
    uint32_t x = *(const uint32_t *)left, y = *(const uint32_t *)right;
    const uint32_t *labels =
        search->subtree[x] != search->subtree[y] ? search->subtree : search->plane;

    return (labels[x] > labels[y]) - (labels[x] < labels[y]);
}

/* Sorts a level, which must then be whole subtrees with the same distinct planes. */
static bool is_product(struct search *search, unsigned l, uint32_t replicas)
{
    uint32_t *order = search->tree->order + search->first[l];
    uint32_t count = search->first[l + 1] - search->first[l];

    qsort_r(order, count, sizeof(*order), compare_labels, search);
    for (uint32_t i = 1; i < count; i++)
        if ((search->subtree[order[i]] == search->subtree[order[i - 1]]) != (i % replicas != 0) ||
            compare_labels(&order[i], &order[i - 1], search) == 0 ||
            search->plane[order[i]] != search->plane[order[i % replicas]])
            return false;
    return true;
}

static uint32_t any_parent(const struct search *search, uint32_t v)
{
    const struct arc *arc = &search->graph->arcs[search->graph->vertices[v].first_arc];

    while (search->level[arc->to] != search->level[v] + 1)
        arc++;
    return arc->to;
}

/* By the largest subtrees that tell two hosts apart. */
static int compare_hosts(const void *left, const void *right, void *context)
{
    const struct search *search = context;
    uint32_t x = *(const uint32_t *)left, y = *(const uint32_t *)right;
    int order = 0;

    for (; search->subtree[x] != search->subtree[y]; x = search->above[x], y = search->above[y])
        order = search->subtree[x] < search->subtree[y] ? -1 : 1;
    return order;
}

static void search_tree(struct search *search)
{
    struct fat_tree *tree = search->tree;

    find_levels(search);

    unsigned n_levels = measure_levels(search);
    if (n_levels == 0)
        return;
    label(search, n_levels, true, search->subtree);
    label(search, n_levels, false, search->plane);
    for (uint32_t l = 0, replicas = 1; l <= n_levels;
         replicas *= l < n_levels ? tree->up[l] : 1, l++)
        if (!is_product(search, l, replicas))
            return;
    for (uint32_t i = 0; i < search->first[n_levels]; i++)
        search->above[tree->order[i]] = any_parent(search, tree->order[i]);
    qsort_r(tree->order, search->graph->n_hosts, sizeof(*tree->order), compare_hosts, search);
    tree->n_levels = n_levels;
    tree->n_used = search->first[n_levels + 1];
}

int fat_tree_find(const struct fabric *graph, struct fat_tree *tree)
{
    size_t n = graph->n_vertices;
    uint32_t *memory = calloc(7 * n, sizeof(*memory));

    *tree = (struct fat_tree){.order = memory};
    if (!memory)
        return -ENOMEM;
    search_tree(&(struct search){.graph = graph,
                                 .tree = tree,
                                 .level = memory + n,
                                 .subtree = memory + 2 * n,
                                 .plane = memory + 3 * n,
                                 .part = memory + 4 * n,
                                 .tally = memory + 5 * n,
                                 .above = memory + 6 * n});
    return 0;
}
