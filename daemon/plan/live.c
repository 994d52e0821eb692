#include "daemon/plan/live.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"

/* Detours start at few daemons, so their searches are kept. */
#define SEARCHES 8
/* The allowance of live_affords(): searches times the arcs of the fabric. */
#define AFFORDED_ARCS 400000

/* Breadth first, and only as far as was asked. Like the link state's, it prefers low vertices. */
struct search {
    uint32_t from, head, tail;
    uint64_t *queue;
    uint32_t *arc_to; /* by vertex */
};

struct live {
    const struct fabric *fabric;
    bool *down, *at_cut; /* by arc and by vertex; NULL if the view avoids nothing */
    bool has_cuts;
    uint32_t *arcs; /* of a trail */
    int64_t arcs_left;
    bool *afforded; /* by host */
    uint64_t afforded_arcs;
    uint32_t n_searches;
    struct search searches[SEARCHES];
};

size_t live_size(const struct view *view)
{
    size_t n = view->fabric->n_vertices, size = sizeof(struct live) + 2 * n * sizeof(uint32_t);

    if (view->avoided)
        size += n * (SEARCHES * (sizeof(uint64_t) + sizeof(uint32_t)) + 1) + view->fabric->n_arcs;
    return size + view->fabric->n_hosts;
}

static void find_cuts(struct live *live, const struct view *view)
{
    for (uint32_t a = 0; a < view->fabric->n_arcs; a++) {
        if (view->avoided[a] && view_is_down(view, a))
            live->down[a] = live->at_cut[view->fabric->arcs[a].from] = live->has_cuts = true;
    }
}

struct live *live_init(void *memory, const struct view *view)
{
    struct live *live = memory;
    size_t n = view->fabric->n_vertices;

    live->fabric = view->fabric;
    live->arcs = (uint32_t *)(live + 1);
    live->arcs_left = INT64_MAX;
    live->afforded = (bool *)memory + live_size(view) - view->fabric->n_hosts;
    if (!view->avoided)
        return live;

    uint64_t *queues = (uint64_t *)(live + 1) + n;
    uint32_t *tables = (uint32_t *)(queues + SEARCHES * n);
    for (unsigned i = 0; i < SEARCHES; i++)
        live->searches[i] = (struct search){.queue = queues + i * n, .arc_to = tables + i * n};
    live->at_cut = (bool *)(tables + SEARCHES * n);
    live->down = live->at_cut + n;
    find_cuts(live, view);
    return live;
}

struct live *live_create(const struct view *view)
{
    void *memory = calloc(1, live_size(view));

    return memory ? live_init(memory, view) : nullptr;
}

bool live_is_down(const struct live *live, uint32_t arc)
{
    return live->has_cuts && live->down[arc];
}

bool live_has_cuts(const struct live *live)
{
    return live->has_cuts;
}

bool live_is_at_cut(const struct live *live, uint32_t vertex)
{
    return live->has_cuts && live->at_cut[vertex];
}

void live_limit(struct live *live, int64_t arcs)
{
    live->arcs_left = arcs;
    live->n_searches = 0;
}

void live_renew(struct live *live)
{
    live->afforded_arcs = 0;
    memset(live->afforded, 0, live->fabric->n_hosts);
}

bool live_affords(struct live *live, uint32_t from, uint32_t to)
{
    const struct fabric *fabric = live->fabric;
    const struct vertex *goal = &fabric->vertices[to];

    if (fabric->kind != FABRIC_GRAPH || to >= fabric->n_hosts || goal->n_arcs == 1 ||
        live->afforded[to])
        return true;
    for (uint32_t a = goal->first_arc; a < goal->first_arc + goal->n_arcs; a++)
        if (fabric->arcs[a].to == from)
            return true;
    if (live->afforded_arcs > AFFORDED_ARCS)
        return false;
    live->afforded_arcs += fabric->n_arcs;
    return live->afforded[to] = true;
}

struct trail live_route(struct live *live, uint32_t from, uint32_t to, unsigned ties)
{
    uint32_t n = 0;

    for (; from != to; from = live->fabric->arcs[live->arcs[n++]].to)
        live->arcs[n] = route_arc(live->fabric, from, to, ties);
    return (struct trail){n, live->arcs};
}

static uint32_t arcs_up(const struct live *live, struct trail trail)
{
    uint32_t n = 0;

    while (n < trail.n && !live->down[trail.arcs[n]])
        n++;
    return n;
}

bool live_is_up(const struct live *live, struct trail trail)
{
    return !live->has_cuts || arcs_up(live, trail) == trail.n;
}

static struct search *search_from(struct live *live, uint32_t from)
{
    for (uint32_t i = 0; i < SEARCHES && i < live->n_searches; i++)
        if (live->searches[i].from == from)
            return &live->searches[i];

    struct search *search = &live->searches[live->n_searches++ % SEARCHES];
    memset(search->arc_to, 0xff, live->fabric->n_vertices * sizeof(*search->arc_to));
    live->arcs_left -= live->fabric->n_vertices / 16;
    search->queue[0] = search->from = from;
    search->head = 0;
    search->tail = 1;
    return search;
}

static void search_on(struct live *live, struct search *search)
{
    const struct vertex *vertex = &live->fabric->vertices[search->queue[search->head++]];
    uint32_t start = search->tail;

    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
        uint32_t to = live->fabric->arcs[a].to;

        if (!live->down[a] && to != search->from && search->arc_to[to] == NO_ARC) {
            search->arc_to[to] = a;
            search->queue[search->tail++] = to;
        }
    }
    sort_distinct(search->queue + start, search->tail - start);
    live->arcs_left -= vertex->n_arcs;
}

/* Stores the detour's arcs, and returns how many. */
static uint32_t find_detour(struct live *live, uint32_t from, uint32_t to, uint32_t *arcs)
{
    if (!live->has_cuts || live->arcs_left <= 0)
        return 0;

    struct search *search = search_from(live, from);
    while (search->arc_to[to] == NO_ARC && search->head < search->tail)
        search_on(live, search);
    if (search->arc_to[to] == NO_ARC)
        return 0;

    uint32_t n = 0;
    for (uint32_t v = to; v != from; v = live->fabric->arcs[search->arc_to[v]].from)
        n++;
    for (uint32_t i = n; i-- > 0; to = live->fabric->arcs[arcs[i]].from)
        arcs[i] = search->arc_to[to];
    return n;
}

struct trail live_detour(struct live *live, uint32_t from, uint32_t to)
{
    return (struct trail){find_detour(live, from, to, live->arcs), live->arcs};
}

struct trail live_trail(struct live *live, uint32_t from, uint32_t to, unsigned ties)
{
    struct trail trail = live_route(live, from, to, ties);

    if (live_is_up(live, trail))
        return trail;

    uint32_t kept = arcs_up(live, trail);
    uint32_t n =
        find_detour(live, live->fabric->arcs[trail.arcs[kept]].from, to, live->arcs + kept);
    if (n)
        trail.n = kept + n;
    return trail;
}

uint32_t live_hop(const struct live *live, struct trail *trail)
{
    uint32_t here;

    do {
        here = live->fabric->arcs[*trail->arcs++].to;
        trail->n--;
    } while (here >= live->fabric->n_daemons);
    return here;
}
