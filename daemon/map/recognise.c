/* Few lattices have a given number of points and edges. Each is laid over the graph point by point,
 * in an order in which all but the first few points have only one vertex that fits. */
#include <string.h>

#include "daemon/map/lattice.h"

#define WEIGHT_SHIFT 20 /* of a float's bits, which leaves classes of weight about 9% wide */
#define WEIGHT_CLASSES (1u << (31 - WEIGHT_SHIFT))
#define RETRIES 64 /* a match may place this many points for each that there is */

struct hunt {
    struct search *search;
    struct graph graph; /* the heavier edges */
    uint32_t corner;    /* a vertex of the lowest degree */
    uint64_t until;
    struct lattice *lattice;
    uint32_t *vertex_at; /* by point */
};

/* The lattice as a graph, built as far as the match has come. A point is taken next if most of its
 * neighbours are, and of those the one that has waited longest. */
struct model {
    const struct lattice *lattice;
    uint32_t n_taken, *order;
    uint32_t *first, *around; /* by place in 'order': a point's neighbours, the earlier first */
    uint8_t *n_earlier;       /* by point */
    bool *taken;
    uint32_t *waiting, *next; /* a queue for each value of 'n_earlier', as linked entries */
    uint32_t head[LATTICE_DEGREE_MAX + 1], tail[LATTICE_DEGREE_MAX + 1], n_entries;
};

static void await(struct model *model, uint32_t point)
{
    unsigned queue = model->n_earlier[point];
    uint32_t entry = ++model->n_entries; /* 0 ends a queue */

    model->waiting[entry] = point;
    *(model->head[queue] ? &model->next[model->tail[queue]] : &model->head[queue]) = entry;
    model->tail[queue] = entry;
}

static uint32_t most_bound(struct model *model)
{
    for (unsigned queue = LATTICE_DEGREE_MAX; queue > 0; queue--)
        for (uint32_t *entry = &model->head[queue]; *entry; *entry = model->next[*entry])
            if (!model->taken[model->waiting[*entry]])
                return model->waiting[*entry];
    return 0;
}

static void extend(struct model *model)
{
    uint32_t point = most_bound(model), around[LATTICE_DEGREE_MAX];
    unsigned degree = lattice_neighbours(model->lattice, point, around);
    uint32_t front = model->first[model->n_taken], back = front + degree;

    model->order[model->n_taken++] = point;
    model->first[model->n_taken] = back;
    model->taken[point] = true;
    for (unsigned i = 0; i < degree; i++) {
        model->around[model->taken[around[i]] ? front++ : --back] = around[i];
        if (!model->taken[around[i]]) {
            model->n_earlier[around[i]]++;
            await(model, around[i]);
        }
    }
}

/* Whether the vertex's placed neighbours are just those of the point that is 'depth' in order. */
static bool fits(const struct hunt *hunt, const struct model *model, const uint32_t *point_of,
                 uint32_t depth, uint32_t vertex)
{
    const uint32_t *around = model->around + model->first[depth];
    unsigned wanted = model->n_earlier[model->order[depth]], found = 0;

    if (point_of[vertex] != NONE ||
        graph_degree(&hunt->graph, vertex) != model->first[depth + 1] - model->first[depth])
        return false;
    hunt->search->spent += graph_degree(&hunt->graph, vertex);
    EACH_EDGE (edge, &hunt->graph, vertex) {
        unsigned i = 0;

        if (point_of[edge->to] == NONE)
            continue;
        while (i < wanted && around[i] != point_of[edge->to])
            i++;
        if (i == wanted)
            return false;
        found++;
    }
    return found == wanted;
}

/* The next vertex that fits, among the neighbours of an earlier neighbour; or NONE. */
static uint32_t next_fit(const struct hunt *hunt, const struct model *model,
                         const uint32_t *point_of, uint32_t depth, uint32_t *tried)
{
    const struct graph *graph = &hunt->graph;
    uint32_t anchor = hunt->vertex_at[model->around[model->first[depth]]];

    while (*tried < graph_degree(graph, anchor)) {
        uint32_t vertex = graph->edges[graph->first[anchor] + (*tried)++].to;

        if (fits(hunt, model, point_of, depth, vertex))
            return vertex;
    }
    return NONE;
}

static struct model model_create(struct arena *arena, const struct hunt *hunt)
{
    uint32_t n = hunt->graph.n, arcs = hunt->graph.first[n];

    return (struct model){
        .lattice = hunt->lattice,
        .order = ARENA_ARRAY(arena, uint32_t, n),
        .first = ARENA_ARRAY(arena, uint32_t, n + 1),
        .around = ARENA_ARRAY(arena, uint32_t, arcs),
        .n_earlier = ARENA_ARRAY(arena, uint8_t, n),
        .taken = ARENA_ARRAY(arena, bool, n),
        .waiting = ARENA_ARRAY(arena, uint32_t, arcs / 2 + 1),
        .next = ARENA_ARRAY(arena, uint32_t, arcs / 2 + 1),
    };
}

static bool match(struct hunt *hunt)
{
    struct search *search = hunt->search;
    const void *mark = arena_mark(search->arena);
    struct model model = model_create(search->arena, hunt);
    uint32_t n = hunt->graph.n, *point_of = arena_unset(search->arena, n), depth = 1;
    uint32_t *tried = ARENA_ARRAY(search->arena, uint32_t, n + 1);

    extend(&model);
    hunt->vertex_at[0] = hunt->corner;
    point_of[hunt->corner] = 0;
    for (uint64_t left = RETRIES * (n + UINT64_C(256));
         depth && depth < n && left && search->spent < hunt->until; left--) {
        if (depth == model.n_taken) {
            extend(&model);
            search->spent += 4 * (uint64_t)(model.first[depth + 1] - model.first[depth]);
        }

        uint32_t vertex = next_fit(hunt, &model, point_of, depth, &tried[depth]);
        if (vertex == NONE) {
            point_of[hunt->vertex_at[model.order[--depth]]] = NONE;
        } else {
            hunt->vertex_at[point_of[vertex] = model.order[depth]] = vertex;
            tried[++depth] = 0;
        }
    }
    search_spend(search, n);
    arena_release(search->arena, mark);
    return depth == n;
}

static bool try_reaches(struct hunt *hunt)
{
    struct lattice *lattice = hunt->lattice;
    uint32_t around[LATTICE_DEGREE_MAX];

    for (lattice->reach = REACH_FACES; lattice->reach <= REACH_CORNERS; lattice->reach++) {
        unsigned dims = lattice->reach == REACH_SKEW ? 2 : LATTICE_DIAGONAL_DIMS_MAX;
        bool exists = lattice->reach == REACH_FACES || lattice->n_dims == dims ||
                      (lattice->reach == REACH_CORNERS && lattice->n_dims == 2);

        if (exists && lattice_arcs(lattice) == hunt->graph.first[hunt->graph.n] &&
            lattice_neighbours(lattice, 0, around) == graph_degree(&hunt->graph, hunt->corner) &&
            match(hunt))
            return true;
    }
    return false;
}

static uint32_t root_floor(uint32_t n, unsigned power)
{
    for (uint32_t root = 2;; root++) {
        uint64_t product = 1;

        for (unsigned i = 0; i < power && product <= n; i++)
            product *= root;
        if (product > n)
            return root - 1;
    }
}

/* Gives ascending sides to the dimensions from 'dim' on, the most even first. Each adds at least 1
 * to a corner's degree, or 2 if it wraps, and 'degree' is what remains of that. */
static bool try_sides(struct hunt *hunt, unsigned dim, uint32_t points, unsigned degree)
{
    struct lattice *lattice = hunt->lattice;
    unsigned remaining = lattice->n_dims - dim;

    hunt->search->spent += 32;
    if (!remaining)
        return try_reaches(hunt);

    uint32_t least = dim ? lattice->sides[dim - 1] : 2;
    for (uint32_t side = remaining == 1 ? points : root_floor(points, remaining);
         side >= least && hunt->search->spent < hunt->until; side = remaining == 1 ? 0 : side - 1) {
        bool must_wrap = dim && side == least && lattice->wraps[dim - 1];

        for (unsigned wraps = must_wrap; points % side == 0 && wraps <= (side > 2); wraps++) {
            lattice->sides[dim] = side;
            lattice->wraps[dim] = wraps;
            if (remaining + wraps <= degree &&
                try_sides(hunt, dim + 1, points / side, degree - 1 - wraps))
                return true;
        }
    }
    return false;
}

static unsigned weight_class(float weight)
{
    uint32_t bits;

    memcpy(&bits, &weight, sizeof(bits));
    return bits >> WEIGHT_SHIFT;
}

/* With the edges of that class of weight and above. */
static bool try_edges(struct hunt *hunt, const struct graph *graph, unsigned lightest)
{
    struct graph *heavy = &hunt->graph;
    uint32_t count = 0, highest = 0;

    hunt->corner = 0;
    for (uint32_t v = 0; v < graph->n; v++) {
        EACH_EDGE (edge, graph, v)
            if (weight_class(edge->weight) >= lightest)
                heavy->edges[count++] = *edge;
        heavy->first[v + 1] = count;
        highest = max_u64(highest, graph_degree(heavy, v));
        if (graph_degree(heavy, v) < graph_degree(heavy, hunt->corner))
            hunt->corner = v;
    }
    search_spend(hunt->search, graph_size(graph));

    unsigned degree = graph_degree(heavy, hunt->corner);
    for (unsigned dims = 1; highest <= LATTICE_DEGREE_MAX && dims <= log2_floor(graph->n); dims++) {
        hunt->lattice->n_dims = dims;
        if (try_sides(hunt, 0, graph->n, degree))
            return true;
    }
    return false;
}

uint32_t *lattice_recognise(struct search *search, const struct graph *graph, uint64_t steps,
                            struct lattice *lattice)
{
    uint64_t arcs = 0, room = min_u64(graph->first[graph->n], graph->n * LATTICE_DEGREE_MAX);
    uint32_t *in_class = ARENA_ARRAY(search->arena, uint32_t, WEIGHT_CLASSES);
    struct hunt hunt = {
        .search = search,
        .graph = graph_create(search->arena, graph->n, room),
        .until = search->spent + steps,
        .lattice = lattice,
        .vertex_at = ARENA_ARRAY(search->arena, uint32_t, graph->n),
    };

    for (uint32_t i = 0; i < graph->first[graph->n]; i++)
        in_class[weight_class(graph->edges[i].weight)]++;
    for (unsigned class = WEIGHT_CLASSES; class-- > 0 && search->spent < hunt.until;) {
        arcs += in_class[class];
        if (in_class[class] && arcs >= 2 * (graph->n - UINT64_C(1)) && arcs <= room &&
            try_edges(&hunt, graph, class))
            return hunt.vertex_at;
    }
    return nullptr;
}
