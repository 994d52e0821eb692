#include "admin/collctl/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/route.h"

/* Vertices of one tier with equal keys share a box. */
struct member {
    uint32_t vertex, tier;
    uint64_t key;
};

double cable_heat(const struct canvas *canvas, uint32_t arc)
{
    const struct arc *cable = &canvas->fabric->arcs[arc];
    const double *load = canvas->drawing->load;

    if (!load)
        return NO_HEAT;
    if (canvas->busiest == 0)
        return 0;
    return fmax(load[arc], load[cable->reverse]) / cable->rate / canvas->busiest;
}

bool draws_grid(const struct canvas *canvas)
{
    return !canvas->drawing->parent && is_grid(canvas->fabric);
}

struct planes grid_planes(const struct fabric *fabric)
{
    struct planes planes = {1, 1, 1};

    for (unsigned i = 0; i < fabric->n_dims; i++)
        if (fabric->dims[i] > 1)
            planes = (struct planes){planes.count * planes.rows, planes.columns, fabric->dims[i]};
    return planes;
}

/* Lists all vertices by tier, searching outward from the hosts. */
static void find_tiers(const struct fabric *fabric, struct member *members, uint32_t *tier)
{
    uint32_t count = 0;

    for (; count < fabric->n_hosts; count++)
        members[count].vertex = count;
    for (uint32_t i = 0; i < count; i++) {
        const struct vertex *vertex = &fabric->vertices[members[i].vertex];

        for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
            uint32_t next = fabric->arcs[a].to;

            if (next >= fabric->n_hosts && tier[next] == 0) {
                tier[next] = members[i].tier + 1;
                members[count++] = (struct member){.vertex = next, .tier = tier[next]};
            }
        }
    }
}

/* Hosts are alike when they have the same neighbours; other vertices, when they have the same role
 * and the same boxes below them. */
static uint64_t likeness(const struct fabric *fabric, uint32_t v, const uint32_t *tier,
                         const uint32_t *leader, uint32_t *seen_from)
{
    const struct vertex *vertex = &fabric->vertices[v];
    uint64_t key = v < fabric->n_daemons;

    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
        uint32_t next = fabric->arcs[a].to, other = tier[v] ? leader[next] : next;

        if ((tier[v] == 0 || tier[next] < tier[v]) && seen_from[other] != v + 1) {
            seen_from[other] = v + 1;
            key += hash_mix(0, other);
        }
    }
    return key;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *x = left, *y = right;

    if (x->key != y->key)
        return x->key < y->key ? -1 : 1;
    return (x->vertex > y->vertex) - (x->vertex < y->vertex);
}

/* Gives each vertex its tier, and its leader: the lowest vertex of its box. */
static void group_fabric(const struct fabric *fabric, bool fold, uint32_t *tier, uint32_t *leader)
{
    struct member *members = allocate(fabric->n_vertices, sizeof(*members));
    uint32_t *seen_from = allocate(fabric->n_vertices, sizeof(*seen_from));

    find_tiers(fabric, members, tier);
    for (uint32_t first = 0, end = 0; first < fabric->n_vertices; first = end) {
        for (; end < fabric->n_vertices && members[end].tier == members[first].tier; end++)
            members[end].key =
                fold ? likeness(fabric, members[end].vertex, tier, leader, seen_from) : end;
        qsort(members + first, end - first, sizeof(*members), compare_members);
        for (uint32_t i = first; i < end; i++)
            leader[members[i].vertex] = i > first && members[i].key == members[i - 1].key
                                            ? leader[members[i - 1].vertex]
                                            : members[i].vertex;
    }
    free(members);
    free(seen_from);
}

/* In a tree, the hosts that are leaves of one parent fold. Vertices outside it get no leader. */
static void group_tree(const struct drawing *drawing, bool fold, uint32_t *leader)
{
    const struct fabric *fabric = drawing->fabric;
    bool *has_children = allocate(fabric->n_daemons, sizeof(*has_children));
    uint32_t *first_leaf = allocate(fabric->n_daemons, sizeof(*first_leaf));

    memset(leader, 0xff, fabric->n_vertices * sizeof(*leader));
    memset(first_leaf, 0xff, fabric->n_daemons * sizeof(*first_leaf));
    leader[drawing->root] = drawing->root;
    for (uint32_t v = 0; v < fabric->n_daemons; v++)
        if (drawing->parent[v] != NO_VERTEX)
            has_children[drawing->parent[v]] = true;
    for (uint32_t v = 0; v < fabric->n_daemons; v++) {
        uint32_t parent = drawing->parent[v];

        if (parent == NO_VERTEX)
            continue;
        leader[v] = v;
        if (fold && !has_children[v] && v < fabric->n_hosts)
            leader[v] = first_leaf[parent] = min_u64(first_leaf[parent], v);
    }
    free(has_children);
    free(first_leaf);
}

/* Turns each entry of 'box_of' from a leader into a box. */
static void make_boxes(struct sketch *sketch, const struct fabric *fabric, const uint32_t *tier,
                       uint32_t *box_of)
{
    sketch->boxes = allocate(fabric->n_vertices, sizeof(*sketch->boxes));
    sketch->names = allocate(fabric->n_vertices, sizeof(*sketch->names));
    for (uint32_t v = 0; v < fabric->n_vertices; v++) {
        if (box_of[v] == NO_BOX)
            continue;
        if (box_of[v] == v)
            sketch->boxes[sketch->n_boxes] = (struct box){.vertex = v, .tier = tier[v]};
        box_of[v] = box_of[v] == v ? sketch->n_boxes++ : box_of[box_of[v]];
        sketch->boxes[box_of[v]].count++;
    }
    for (uint32_t b = 0, used = 0; b < sketch->n_boxes; b++) {
        sketch->boxes[b].names = sketch->names + used;
        used += sketch->boxes[b].count;
        sketch->boxes[b].count = 0;
        if (sketch->boxes[b].tier > sketch->boxes[sketch->top].tier)
            sketch->top = b;
    }
    for (uint32_t v = 0; v < fabric->n_vertices; v++) {
        struct box *box = box_of[v] == NO_BOX ? nullptr : &sketch->boxes[box_of[v]];

        if (box && box->names)
            box->names[box->count++] = fabric->vertices[v].name;
    }
}

static void bundle_cables(struct sketch *sketch, const struct canvas *canvas,
                          const uint32_t *box_of)
{
    for (uint32_t a = 0; a < canvas->fabric->n_arcs; a++) {
        const struct arc *arc = &canvas->fabric->arcs[a];
        uint32_t from = box_of[arc->from], to = box_of[arc->to];
        int drop = (int)sketch->boxes[from].tier - (int)sketch->boxes[to].tier;

        if (drop > 0 || (drop == 0 && (from == to ? a < arc->reverse : from < to)))
            sketch->bundles[sketch->n_bundles++] =
                (struct bundle){from, to, 1, arc->rate, arc->rate, cable_heat(canvas, a)};
    }
}

static void bundle_edges(struct sketch *sketch, const struct canvas *canvas, const uint32_t *box_of)
{
    const struct fabric *fabric = canvas->fabric;

    sketch->top = box_of[canvas->drawing->root];
    for (uint32_t v = 0; v < fabric->n_daemons; v++) {
        uint32_t parent = canvas->drawing->parent[v];
        double heat = NO_HEAT;

        if (parent == NO_VERTEX)
            continue;
        for (uint32_t here = parent, arc; here != v; here = fabric->arcs[arc].to) {
            arc = route_arc(fabric, here, v, 0);
            heat = fmax(heat, cable_heat(canvas, arc));
        }
        sketch->bundles[sketch->n_bundles++] =
            (struct bundle){.upper = box_of[parent], .lower = box_of[v], .heat = heat};
    }
}

static int compare_bundles(const void *left, const void *right)
{
    const struct bundle *x = left, *y = right;

    if (x->upper != y->upper)
        return x->upper < y->upper ? -1 : 1;
    return (x->lower > y->lower) - (x->lower < y->lower);
}

static void merge_bundles(struct sketch *sketch)
{
    struct bundle *bundles = sketch->bundles;
    uint32_t kept = 0;

    qsort(bundles, sketch->n_bundles, sizeof(*bundles), compare_bundles);
    for (uint32_t i = 0; i < sketch->n_bundles; i++) {
        if (kept == 0 || compare_bundles(&bundles[kept - 1], &bundles[i]) != 0) {
            bundles[kept++] = bundles[i];
            continue;
        }

        struct bundle *into = &bundles[kept - 1];
        into->n_cables += bundles[i].n_cables;
        into->min_rate = fmin(into->min_rate, bundles[i].min_rate);
        into->max_rate = fmax(into->max_rate, bundles[i].max_rate);
        into->heat = fmax(into->heat, bundles[i].heat);
    }
    sketch->n_bundles = kept;
}

struct sketch sketch_create(const struct canvas *canvas, bool fold)
{
    const struct fabric *fabric = canvas->fabric;
    uint32_t *tier = allocate(fabric->n_vertices, sizeof(*tier));
    uint32_t *box_of = allocate(fabric->n_vertices, sizeof(*box_of));
    struct sketch sketch = {.bundles = allocate(fabric->n_arcs / 2, sizeof(*sketch.bundles))};
    bool tree = canvas->drawing->parent != nullptr;

    if (tree)
        group_tree(canvas->drawing, fold, box_of);
    else
        group_fabric(fabric, fold, tier, box_of);
    make_boxes(&sketch, fabric, tier, box_of);
    (tree ? bundle_edges : bundle_cables)(&sketch, canvas, box_of);
    merge_bundles(&sketch);
    free(tier);
    free(box_of);
    return sketch;
}

void sketch_free(struct sketch *sketch)
{
    free(sketch->boxes);
    free(sketch->bundles);
    free(sketch->names);
}
