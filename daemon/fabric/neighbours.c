/* Which daemons may connect, and which always do. A *segment* is a largest set of passive switches
 * that are cabled together; all the daemons on one segment reach each other without a relay. */
#include <stdlib.h>

#include "daemon/fabric/build.h"
#include "daemon/fabric/sort.h"

struct segments {
    uint32_t *of;      /* by passive switch: its segment, which is named by its lowest switch */
    uint64_t *members; /* sort_key(segment, daemon), ascending and without repeats */
    uint32_t n_members;
};

/* The first 'max' of the distinct daemons above 'floor' that were offered, ascending. */
struct selection {
    uint32_t *out;
    uint32_t count, max;
    int64_t floor;
};

uint32_t find_root(uint32_t *of, uint32_t vertex)
{
    while (of[vertex] != vertex)
        vertex = of[vertex] = of[of[vertex]];
    return vertex;
}

uint32_t *fabric_parts(const struct fabric *fabric, uint32_t first)
{
    uint32_t *of = calloc(fabric->n_vertices, sizeof(*of));

    if (!of)
        return nullptr;
    for (uint32_t v = 0; v < fabric->n_vertices; v++)
        of[v] = v;
    for (uint32_t i = 0; i < fabric->n_arcs; i++) {
        const struct arc *arc = &fabric->arcs[i];

        if (arc->from >= first && arc->to > arc->from) {
            uint32_t a = find_root(of, arc->from), b = find_root(of, arc->to);

            of[max_u64(a, b)] = min_u64(a, b);
        }
    }
    for (uint32_t v = 0; v < fabric->n_vertices; v++)
        of[v] = find_root(of, v);
    return of;
}

static void list_members(const struct fabric *fabric, struct segments *segments)
{
    uint64_t *members = segments->members;
    uint32_t count = 0;

    for (uint32_t i = 0; i < fabric->n_arcs && fabric->arcs[i].from < fabric->n_daemons; i++)
        if (fabric->arcs[i].to >= fabric->n_daemons)
            members[count++] = sort_key(segments->of[fabric->arcs[i].to], fabric->arcs[i].from);
    segments->n_members = sort_distinct(members, count);
}

struct segments *segments_create(const struct fabric *fabric)
{
    struct segments *segments = calloc(1, sizeof(*segments));

    if (!segments)
        return nullptr;
    segments->of = fabric_parts(fabric, fabric->n_daemons);
    segments->members = calloc(fabric->n_arcs / 2 + 1, sizeof(*segments->members));
    if (!segments->of || !segments->members) {
        segments_free(segments);
        return nullptr;
    }
    list_members(fabric, segments);
    return segments;
}

void segments_free(struct segments *segments)
{
    if (!segments)
        return;
    free(segments->of);
    free(segments->members);
    free(segments);
}

/* Where a daemon is among the members, or would be. */
static uint32_t rank_of(const struct segments *segments, uint32_t segment, uint32_t daemon)
{
    return sort_rank(segments->members, segments->n_members, sort_key(segment, daemon));
}

static bool on_segment(const struct segments *segments, uint32_t segment, uint32_t daemon)
{
    uint32_t at = rank_of(segments, segment, daemon);

    return at < segments->n_members && segments->members[at] == sort_key(segment, daemon);
}

bool fabric_adjacent(const struct fabric *fabric, uint32_t a, uint32_t b)
{
    if (a == b || fabric->overlay || fabric->kind == FABRIC_SWITCHED)
        return a != b;

    bool from_a = fabric->vertices[a].n_arcs <= fabric->vertices[b].n_arcs;
    const struct vertex *vertex = &fabric->vertices[from_a ? a : b];
    uint32_t other = from_a ? b : a;
    for (uint32_t i = 0; i < vertex->n_arcs; i++) {
        uint32_t next = fabric->arcs[vertex->first_arc + i].to;

        if (next == other || (next >= fabric->n_daemons &&
                              on_segment(fabric->segments, fabric->segments->of[next], other)))
            return true;
    }
    return false;
}

bool fabric_cabled(const struct fabric *fabric, uint32_t a, uint32_t b)
{
    const struct vertex *vertex = &fabric->vertices[a];

    for (uint32_t i = 0; !fabric->overlay && i < vertex->n_arcs; i++)
        if (fabric->arcs[vertex->first_arc + i].to == b)
            return true;
    return false;
}

static void offer(struct selection *selection, uint32_t daemon)
{
    uint32_t at = selection->count;

    while (at > 0 && selection->out[at - 1] > daemon)
        at--;
    if (daemon <= selection->floor || at == selection->max ||
        (at > 0 && selection->out[at - 1] == daemon))
        return;
    if (selection->count < selection->max)
        selection->count++;
    for (uint32_t i = selection->count - 1; i > at; i--)
        selection->out[i] = selection->out[i - 1];
    selection->out[at] = daemon;
}

/* In a circle of 'count', offers those at each power of two before and after position 'at'. Without
 * 'members', the circle is all daemons. */
static void offer_chords(struct selection *selection, const uint64_t *members, uint32_t count,
                         uint32_t at)
{
    for (uint32_t step = 1; step <= count / 2; step *= 2) {
        uint32_t after = (at + step) % count, before = (at + count - step) % count;

        offer(selection, members ? (uint32_t)members[after] : after);
        offer(selection, members ? (uint32_t)members[before] : before);
    }
}

static void offer_neighbours(const struct fabric *fabric, uint32_t daemon,
                             struct selection *selection)
{
    const struct segments *segments = fabric->segments;
    const struct vertex *vertex = &fabric->vertices[daemon];

    if (fabric->overlay)
        offer_chords(selection, nullptr, fabric->n_daemons, daemon);
    for (uint32_t i = 0; i < vertex->n_arcs; i++) {
        uint32_t next = fabric->arcs[vertex->first_arc + i].to;

        if (next < fabric->n_daemons) {
            offer(selection, next);
        } else if (!fabric->overlay) {
            uint32_t segment = segments->of[next], first = rank_of(segments, segment, 0);

            offer_chords(selection, segments->members + first,
                         rank_of(segments, segment + 1, 0) - first,
                         rank_of(segments, segment, daemon) - first);
        }
    }
}

/* A batch at a time, since the caller's array may be too short to sort them all in. */
uint32_t fabric_neighbours(const struct fabric *fabric, uint32_t daemon, uint32_t *out,
                           uint32_t max)
{
    uint32_t batch[512], total = 0;
    struct selection selection = {.out = batch, .max = ARRAY_LEN(batch), .floor = -1};

    do {
        selection.count = 0;
        offer_neighbours(fabric, daemon, &selection);
        for (uint32_t i = 0; i < selection.count; i++, total++) {
            selection.floor = batch[i];
            if (total < max)
                out[total] = batch[i];
        }
    } while (selection.count == selection.max);
    return total;
}
