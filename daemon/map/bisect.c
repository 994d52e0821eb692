/* Multilevel bisection: pair vertices along heavy edges until few are left, cut those, and improve
 * the cut at each level on the way back with the passes of Fiduccia and Mattheyses. */
#include "daemon/map/bisect.h"

#include <string.h>

#define COARSEST 24
#define SEEDS 3 /* cuts that are grown at the coarsest level */
#define PASSES_MAX 8

struct level {
    struct graph graph;
    const double *bias;
    const uint32_t *size; /* vertices of the whole graph in each of these */
    uint32_t n_left, total;
    uint32_t slack; /* by how much the left side may miss 'n_left' */
};

struct entry {
    double gain;
    uint32_t stamp, vertex; /* of equal gains the newest goes first, which straightens a cut */
};

struct heap {
    struct entry *entries;
    uint32_t count;
};

struct cut {
    const struct level *level;
    bool *side;
    double *gain; /* by vertex: what moving it saves */
    double cost;
    int64_t excess;       /* of the left side */
    struct heap heaps[2]; /* by side: the vertices that have not moved in this pass */
    uint32_t *place;      /* by vertex: in its heap, or NONE */
    uint32_t *moved, stamp;
    uint64_t steps;
};

struct score {
    uint64_t imbalance;
    double cost;
};

static bool precedes(struct entry a, struct entry b)
{
    return a.gain > b.gain || (a.gain == b.gain && a.stamp > b.stamp);
}

static void put(struct cut *cut, struct heap *heap, uint32_t at, struct entry entry)
{
    heap->entries[at] = entry;
    cut->place[entry.vertex] = at;
}

static void sink(struct cut *cut, struct heap *heap, uint32_t at, struct entry entry)
{
    for (uint32_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child +=
            child + 1 < heap->count && precedes(heap->entries[child + 1], heap->entries[child]);
        if (!precedes(heap->entries[child], entry))
            break;
        put(cut, heap, at, heap->entries[child]);
    }
    put(cut, heap, at, entry);
}

static void requeue(struct cut *cut, uint32_t v)
{
    struct heap *heap = &cut->heaps[cut->side[v]];
    struct entry entry = {cut->gain[v], ++cut->stamp, v};
    uint32_t at = cut->place[v];

    for (; at && precedes(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        put(cut, heap, at, heap->entries[(at - 1) / 2]);
    sink(cut, heap, at, entry);
}

static uint32_t take_best(struct cut *cut, struct heap *heap)
{
    uint32_t v = heap->entries[0].vertex;

    if (--heap->count)
        sink(cut, heap, 0, heap->entries[heap->count]);
    cut->place[v] = NONE;
    return v;
}

static void fill_heaps(struct cut *cut)
{
    cut->heaps[0].count = cut->heaps[1].count = 0;
    for (uint32_t v = 0; v < cut->level->graph.n; v++) {
        struct heap *heap = &cut->heaps[cut->side[v]];

        put(cut, heap, heap->count++, (struct entry){cut->gain[v], 0, v});
    }
    for (struct heap *heap = cut->heaps; heap < cut->heaps + 2; heap++)
        for (uint32_t at = heap->count / 2; at-- > 0;)
            sink(cut, heap, at, heap->entries[at]);
    cut->steps += 2 * (uint64_t)cut->level->graph.n;
}

static void flip(struct cut *cut, uint32_t v, bool in_pass)
{
    const struct level *level = cut->level;

    cut->cost -= cut->gain[v];
    cut->gain[v] = -cut->gain[v];
    cut->side[v] = !cut->side[v];
    cut->excess += cut->side[v] ? -(int64_t)level->size[v] : level->size[v];
    EACH_EDGE (edge, &level->graph, v) {
        cut->gain[edge->to] += (cut->side[edge->to] == cut->side[v] ? -2.0 : 2.0) * edge->weight;
        if (in_pass && cut->place[edge->to] != NONE)
            requeue(cut, edge->to);
    }
    cut->steps += (in_pass ? 3 : 1) * (uint64_t)(graph_degree(&level->graph, v) + 2);
}

static struct score score_of(const struct cut *cut)
{
    uint64_t off = cut->excess < 0 ? -cut->excess : cut->excess;

    return (struct score){off > cut->level->slack ? off - cut->level->slack : 0, cut->cost};
}

static bool is_better(struct score a, struct score b)
{
    return a.imbalance != b.imbalance ? a.imbalance < b.imbalance : a.cost < b.cost;
}

/* The side to move a vertex from, or NULL. */
static struct heap *donor(struct cut *cut, uint32_t leeway)
{
    struct heap *left = &cut->heaps[0], *right = &cut->heaps[1], *heap;

    if (cut->excess > leeway || -cut->excess > leeway)
        heap = cut->excess > 0 ? left : right;
    else if (left->count && right->count)
        heap = precedes(left->entries[0], right->entries[0]) ? left : right;
    else
        heap = left->count ? left : right;
    return heap->count ? heap : nullptr;
}

/* Moves vertices, even at a loss, and then goes back to the best cut on the way. */
static bool pass(struct cut *cut, uint32_t leeway)
{
    uint32_t patience = min_u64(12 + cut->level->graph.n / 8, 300), count = 0, kept = 0;
    struct score best = score_of(cut);
    struct heap *heap;

    fill_heaps(cut);
    while (count < kept + patience && (heap = donor(cut, leeway))) {
        cut->moved[count] = take_best(cut, heap);
        flip(cut, cut->moved[count++], true);
        if (is_better(score_of(cut), best)) {
            best = score_of(cut);
            kept = count;
        }
    }
    while (count > kept)
        flip(cut, cut->moved[--count], false);
    return kept > 0;
}

static void measure(struct cut *cut)
{
    const struct level *level = cut->level;

    cut->excess = -(int64_t)level->n_left;
    for (uint32_t v = 0; v < level->graph.n; v++) {
        double across = 0, within = 0;

        EACH_EDGE (edge, &level->graph, v)
            *(cut->side[edge->to] == cut->side[v] ? &within : &across) += edge->weight;
        cut->gain[v] = across - within + (cut->side[v] ? level->bias[v] : -level->bias[v]);
        cut->cost += cut->side[v] ? across + level->bias[v] : 0;
        cut->excess += cut->side[v] ? 0 : level->size[v];
    }
}

static struct score refine(struct search *search, const struct level *level, bool *side)
{
    struct arena *arena = search->arena;
    const void *mark = arena_mark(arena);
    uint32_t n = level->graph.n;
    struct entry *entries = ARENA_ARRAY(arena, struct entry, 2 * n);
    struct cut cut = {
        .level = level,
        .side = side,
        .gain = ARENA_ARRAY(arena, double, n),
        .heaps = {{entries, 0}, {entries + n, 0}},
        .place = ARENA_ARRAY(arena, uint32_t, n),
        .moved = ARENA_ARRAY(arena, uint32_t, n),
    };

    measure(&cut);
    /* The second kind of pass may stray further from balance, to move a whole clump across. */
    for (unsigned i = 0; i < PASSES_MAX; i++)
        if (!pass(&cut, level->slack) &&
            (level->slack || n < 8 || !pass(&cut, 1 + log2_floor(n) / 2)))
            break;
    search->spent += cut.steps + graph_size(&level->graph) + 64;
    arena_release(arena, mark);
    return score_of(&cut);
}

/* The free neighbour that 'v' is most tightly bound to, or 'v' itself. */
static uint32_t mate_of(const struct level *level, const uint32_t *group_of, uint32_t v,
                        uint32_t salt)
{
    uint32_t mate = v, size_max = level->total / (COARSEST / 2) + 1, luckiest = 0;
    double best = 0;

    EACH_EDGE (edge, &level->graph, v) {
        if (group_of[edge->to] != NONE || level->size[v] + level->size[edge->to] > size_max)
            continue;

        double bond = (double)edge->weight / level->size[edge->to];
        uint32_t luck = (edge->to ^ salt) * UINT32_C(0x9e3779b1);
        if (bond > best || (bond == best && luck > luckiest)) {
            best = bond;
            luckiest = luck;
            mate = edge->to;
        }
    }
    return mate;
}

/* Returns the number of groups, each of one or two vertices. */
static uint32_t pair_up(struct search *search, const struct level *level, uint32_t *group_of)
{
    uint32_t n = level->graph.n, *order = numbers_create(search->arena, n), n_groups = 0;

    for (uint32_t i = 0; i < n; i++) {
        uint64_t random = search_random(search);

        numbers_swap(order, i, i + scale_random(random, n - i));
        if (group_of[order[i]] == NONE) {
            group_of[mate_of(level, group_of, order[i], random >> 32)] = n_groups;
            group_of[order[i]] = n_groups++;
        }
    }
    search->spent += 4 * graph_size(&level->graph);
    return n_groups;
}

static struct level coarsen(struct arena *arena, const struct level *fine, const uint32_t *group_of,
                            uint32_t n)
{
    double *bias = ARENA_ARRAY(arena, double, n);
    uint32_t *size = ARENA_ARRAY(arena, uint32_t, n), slack = 0;

    for (uint32_t v = 0; v < fine->graph.n; v++) {
        bias[group_of[v]] += fine->bias[v];
        size[group_of[v]] += fine->size[v];
        slack = max_u64(slack, size[group_of[v]] - 1);
    }
    return (struct level){graph_contract(arena, &fine->graph, group_of, n),
                          bias,
                          size,
                          fine->n_left,
                          fine->total,
                          slack};
}

/* From one vertex on the left, the first pass grows that side to its size. */
static struct score grow(struct search *search, const struct level *level, bool *side)
{
    memset(side, true, level->graph.n);
    side[search_below(search, level->graph.n)] = false;
    return refine(search, level, side);
}

static struct score best_of(struct search *search, const struct level *level, unsigned tries,
                            struct score (*attempt)(struct search *, const struct level *, bool *),
                            bool *side)
{
    bool *other = ARENA_ARRAY(search->arena, bool, level->graph.n);
    struct score best = attempt(search, level, side);

    while (--tries) {
        struct score score = attempt(search, level, other);

        if (is_better(score, best)) {
            best = score;
            memcpy(side, other, level->graph.n);
        }
    }
    return best;
}

static struct score cut_level(struct search *search, const struct level *level, bool *side)
{
    const void *mark = arena_mark(search->arena);
    uint32_t n = level->graph.n, *group_of = arena_unset(search->arena, n);
    uint32_t n_groups = n > COARSEST ? pair_up(search, level, group_of) : n;
    struct score score;

    if (n_groups >= n - n / 8) {
        score = best_of(search, level, min_u64(SEEDS, 1 + n / 8), grow, side);
    } else {
        struct level coarse = coarsen(search->arena, level, group_of, n_groups);
        bool *coarse_side = ARENA_ARRAY(search->arena, bool, n_groups);

        cut_level(search, &coarse, coarse_side);
        for (uint32_t v = 0; v < n; v++)
            side[v] = coarse_side[group_of[v]];
        score = refine(search, level, side);
    }
    arena_release(search->arena, mark);
    return score;
}

void bisect(struct search *search, const struct graph *graph, const double *bias, uint32_t n_left,
            unsigned tries, bool *side)
{
    const void *mark = arena_mark(search->arena);
    uint32_t *size = ARENA_ARRAY(search->arena, uint32_t, graph->n);

    for (uint32_t v = 0; v < graph->n; v++)
        size[v] = 1;
    best_of(search, &(struct level){*graph, bias, size, n_left, graph->n, 0},
            min_u64(tries, 1 + graph->n / 8), cut_level, side);
    arena_release(search->arena, mark);
}
