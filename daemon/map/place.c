#include "daemon/map/place.h"

#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"
#include "daemon/map/pick.h"

struct placer {
    const struct place_request *request;
    struct place_answer *answer;
    const struct fabric *fabric;
    struct arena *arena;
    uint32_t *idle; /* by host */
    struct metric metric;
};

static const uint32_t *place_in_grid(struct placer *placer)
{
    uint32_t count = placer->request->count;
    struct shape *shapes;
    size_t n = pick_shapes(placer->arena, placer->fabric, count, &shapes);

    for (size_t i = 0; i < n; i++) {
        uint32_t *hosts = pick_box(placer->arena, placer->fabric, placer->idle, &shapes[i], count);

        if (hosts) {
            memcpy(placer->answer->sides, shapes[i].sides, sizeof(shapes[i].sides));
            return hosts;
        }
    }
    return nullptr;
}

/* A job that has hosts in several subtrees of a level uses the uplinks of each. */
static void close_subtrees(const struct host_set *job, uint32_t span, bool *closed)
{
    bool several = false;

    for (uint32_t i = 1; i < job->count; i++)
        several |= job->hosts[i] / span != job->hosts[0] / span;
    for (uint32_t i = 0; several && i < job->count; i++)
        closed[job->hosts[i] / span] = true;
}

static const uint32_t *place_in_tree(struct placer *placer)
{
    const struct place_request *request = placer->request;
    bool *closed[FABRIC_DIMS_MAX + 1] = {};

    for (unsigned level = 1; level <= placer->fabric->n_dims; level++) {
        uint32_t span = fabric_level(placer->fabric, level).span;

        closed[level] = ARENA_ARRAY(placer->arena, bool, placer->fabric->n_hosts / span);
        for (size_t j = 0; j < request->n_running; j++)
            close_subtrees(&request->running[j], span, closed[level]);
    }
    return pick_subtree(placer->arena, placer->fabric, placer->idle, closed, request->count,
                        &placer->answer->room);
}

/* Follows all routes among the hosts. With 'claim' it marks their cables as used; without, it
 * returns whether they avoid the used ones. */
static bool trace(struct placer *placer, struct host_set job, bool *used, bool claim)
{
    const struct fabric *fabric = placer->fabric;
    const void *mark = arena_mark(placer->arena);
    uint32_t *bound_for = arena_unset(placer->arena, fabric->n_vertices);
    bool clear = true;

    for (uint32_t t = 0; t < job.count && clear; t++) {
        uint32_t to = bound_for[job.hosts[t]] = job.hosts[t];

        for (uint32_t s = 0; s < job.count; s++) {
            for (uint32_t at = job.hosts[s], arc; bound_for[at] != to; at = fabric->arcs[arc].to) {
                bound_for[at] = to;
                arc = route_arc(fabric, at, to, 0);
                if (claim)
                    used[arc] = used[fabric->arcs[arc].reverse] = true;
                clear &= claim || !used[arc];
            }
        }
    }
    arena_release(placer->arena, mark);
    return clear;
}

/* Spreads from the first 'length' vertices of the queue over the arcs that are not 'barred', giving
 * each vertex without a label its finder's plus 'step'. */
static void spread(const struct fabric *fabric, const bool *barred, uint32_t *queue,
                   uint32_t length, uint32_t step, uint32_t *labels)
{
    for (uint32_t head = 0; head < length; head++) {
        const struct vertex *vertex = &fabric->vertices[queue[head]];

        for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
            if (!barred[a] && labels[fabric->arcs[a].to] == NONE) {
                labels[fabric->arcs[a].to] = labels[queue[head]] + step;
                queue[length++] = fabric->arcs[a].to;
            }
        }
    }
}

/* The used cables, and all uplinks of each switch that has a used one. */
static bool *bar_uplinks(struct placer *placer, const bool *used)
{
    const struct fabric *fabric = placer->fabric;
    uint32_t *tier = arena_unset(placer->arena, fabric->n_vertices);
    bool *barred = ARENA_ARRAY(placer->arena, bool, fabric->n_arcs);
    bool *closed = ARENA_ARRAY(placer->arena, bool, fabric->n_vertices);

    memset(tier, 0, fabric->n_hosts * sizeof(*tier));
    spread(fabric, barred, numbers_create(placer->arena, fabric->n_vertices), fabric->n_hosts, 1,
           tier);
    for (uint32_t a = 0; a < fabric->n_arcs; a++)
        closed[fabric->arcs[a].from] |=
            used[a] && tier[fabric->arcs[a].to] > tier[fabric->arcs[a].from];
    for (uint32_t a = 0; a < fabric->n_arcs; a++) {
        const struct arc *arc = &fabric->arcs[a];

        if (used[a] || (closed[arc->from] && tier[arc->to] > tier[arc->from]))
            barred[a] = barred[arc->reverse] = true;
    }
    return barred;
}

/* By host: 0, or a number that the idle hosts share which reach each other without those cables. */
static uint32_t *find_islands(struct placer *placer, const bool *barred)
{
    const struct fabric *fabric = placer->fabric;
    uint32_t *island = arena_unset(placer->arena, fabric->n_vertices);
    uint32_t *queue = ARENA_ARRAY(placer->arena, uint32_t, fabric->n_vertices);
    uint32_t *size = ARENA_ARRAY(placer->arena, uint32_t, fabric->n_hosts + 1);

    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        if (island[host] == NONE) {
            island[queue[0] = host] = host + 1;
            spread(fabric, barred, queue, 1, 0, island);
        }
        size[island[host]] += placer->idle[host];
    }
    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        island[host] *= placer->idle[host] && size[island[host]] >= placer->request->count;
    return island;
}

static const uint32_t *place_in_graph(struct placer *placer)
{
    const struct place_request *request = placer->request;
    bool *used = ARENA_ARRAY(placer->arena, bool, placer->fabric->n_arcs);

    for (size_t j = 0; j < request->n_running; j++)
        trace(placer, request->running[j], used, true);

    uint32_t *island = find_islands(placer, bar_uplinks(placer, used)), *centres;
    size_t n = pick_centres(placer->arena, placer->fabric, &placer->metric, island, request->count,
                            &centres);
    for (size_t i = 0; i < n; i++) {
        uint32_t *hosts = pick_ball(placer->arena, placer->fabric, &placer->metric, island,
                                    centres[i], request->count);

        if (trace(placer, (struct host_set){hosts, request->count}, used, false))
            return hosts;
    }
    return nullptr;
}

static const uint32_t *place_apart(struct placer *placer)
{
    switch (placer->fabric->kind) {
    case FABRIC_SWITCHED:
        return placer->request->idle.hosts;
    case FABRIC_FAT_TREE:
        return place_in_tree(placer);
    case FABRIC_GRAPH:
        return place_in_graph(placer);
    default:
        return place_in_grid(placer);
    }
}

static int place(struct arena *arena, void *context)
{
    struct placer *placer = context;
    const struct place_request *request = placer->request;
    struct search search = {.arena = arena, .effort = UINT64_MAX};

    placer->arena = arena;
    placer->idle = ARENA_ARRAY(arena, uint32_t, placer->fabric->n_hosts);
    for (uint32_t i = 0; i < request->idle.count; i++)
        placer->idle[request->idle.hosts[i]] = 1;
    placer->metric = metric_create(&search, placer->fabric, placer->idle);

    const uint32_t *hosts = place_apart(placer);
    placer->answer->apart = hosts != nullptr;
    if (!hosts)
        hosts = pick_close(arena, placer->fabric, &placer->metric, placer->idle, request->count);

    uint64_t *keys = ARENA_ARRAY(arena, uint64_t, request->count);
    for (uint32_t i = 0; i < request->count; i++)
        keys[i] = hosts[i];
    sort_distinct(keys, request->count);
    for (uint32_t i = 0; i < request->count; i++)
        placer->answer->hosts[i] = (uint32_t)keys[i];
    return 0;
}

int place_job(const struct place_request *request, struct place_answer *answer)
{
    return arena_run(place, &(struct placer){request, answer, .fabric = request->fabric});
}
