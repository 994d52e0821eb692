/* A table holds, for each vertex, all its arcs that lie on a shortest path to one *anchor*. Daemons
 * with a single cable share the table of the vertex at its other end, so a switched network needs
 * a table for each leaf and not for each host. */
#include "daemon/fabric/paths.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_BYTES (256 * MIB) /* address space; only tables in use take memory */
#define UNREACHED UINT64_MAX
#define NO_TRAFFIC UINT32_MAX /* the stride of a switch that no path to the anchor crosses */

enum role {
    SWITCH,
    ROUTER,
    HOST,
    ROLES
};

/* What a path pays to cross a vertex. One relay outweighs any number of switches. */
static const uint64_t toll[ROLES] = {1, FABRIC_VERTICES_MAX, FABRIC_VERTICES_MAX + 1};

struct table {
    uint32_t *first;  /* by vertex: where its choices start; n_vertices + 1 entries */
    uint32_t *stride; /* by vertex: the fewest ways that destinations split before it */
    uint32_t *choices;
};

struct paths {
    const struct fabric *fabric;
    uint32_t *slot_of; /* by anchor; current only if 'anchor_in' agrees */
    uint32_t *anchor_in, n_slots, n_searches;
    uint32_t *tables;
    size_t table_words;

    /* For one search. */
    uint64_t *cost;
    uint32_t *queues, *order, *seen_from;
};

struct paths *paths_create(const struct fabric *fabric)
{
    struct paths *paths = calloc(1, sizeof(*paths));
    size_t n = fabric->n_vertices;

    if (!paths)
        return nullptr;
    paths->fabric = fabric;
    paths->table_words = 2 * n + 1 + fabric->n_arcs / 2;
    paths->n_slots = min_u64(n, CACHE_BYTES / sizeof(uint32_t) / paths->table_words);
    paths->tables = calloc(paths->n_slots * paths->table_words, sizeof(uint32_t));
    paths->anchor_in = calloc(paths->n_slots, sizeof(uint32_t));
    paths->slot_of = calloc(n, sizeof(uint32_t));
    paths->cost = calloc(n, sizeof(uint64_t));
    paths->queues = calloc(ROLES * n, sizeof(uint32_t));
    paths->order = calloc(n, sizeof(uint32_t));
    paths->seen_from = calloc(n, sizeof(uint32_t));
    if (!paths->tables || !paths->anchor_in || !paths->slot_of || !paths->cost || !paths->queues ||
        !paths->order || !paths->seen_from) {
        paths_free(paths);
        return nullptr;
    }
    memset(paths->anchor_in, 0xff, paths->n_slots * sizeof(uint32_t));
    return paths;
}

void paths_free(struct paths *paths)
{
    if (!paths)
        return;
    free(paths->tables);
    free(paths->anchor_in);
    free(paths->slot_of);
    free(paths->cost);
    free(paths->queues);
    free(paths->order);
    free(paths->seen_from);
    free(paths);
}

static enum role role_of(const struct fabric *fabric, uint32_t vertex)
{
    return vertex < fabric->n_hosts ? HOST : vertex < fabric->n_daemons ? ROUTER : SWITCH;
}

/* Dijkstra's search. With one toll for each role, a plain queue for each stays sorted. */
static void search(struct paths *paths, uint32_t anchor)
{
    const struct fabric *fabric = paths->fabric;
    uint32_t *head[ROLES], *tail[ROLES];

    for (unsigned role = 0; role < ROLES; role++)
        head[role] = tail[role] = paths->queues + role * fabric->n_vertices;
    memset(paths->cost, 0xff, fabric->n_vertices * sizeof(*paths->cost));
    paths->cost[anchor] = 0;
    *tail[SWITCH]++ = anchor;
    for (uint32_t done = 0; done < fabric->n_vertices; done++) {
        unsigned best = SWITCH;

        for (unsigned role = 1; role < ROLES; role++)
            if (head[best] == tail[best] ||
                (head[role] < tail[role] && paths->cost[*head[role]] < paths->cost[*head[best]]))
                best = role;

        uint32_t here = paths->order[done] = *head[best]++;
        const struct vertex *vertex = &fabric->vertices[here];
        for (uint32_t i = 0; i < vertex->n_arcs; i++) {
            uint32_t next = fabric->arcs[vertex->first_arc + i].to;

            if (paths->cost[next] == UNREACHED) {
                paths->cost[next] = paths->cost[here] + toll[role_of(fabric, next)];
                *tail[role_of(fabric, next)]++ = next;
            }
        }
    }
}

static void list_choices(const struct paths *paths, struct table table)
{
    const struct fabric *fabric = paths->fabric;
    uint32_t count = 0;

    for (uint32_t v = 0; v < fabric->n_vertices; v++) {
        const struct vertex *vertex = &fabric->vertices[v];

        table.first[v] = count;
        table.stride[v] = NO_TRAFFIC;
        for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++)
            if (paths->cost[fabric->arcs[a].to] + toll[role_of(fabric, v)] == paths->cost[v])
                table.choices[count++] = a;
    }
    table.first[fabric->n_vertices] = count;
}

/* Each choice along a path uses the next digit of the destination's number. On a fat tree that was
 * written as a graph, this gives D-Mod-K. */
static void set_strides(struct paths *paths, struct table table)
{
    const struct fabric *fabric = paths->fabric;

    memset(paths->seen_from, 0xff, fabric->n_vertices * sizeof(*paths->seen_from));
    for (uint32_t i = fabric->n_vertices; i-- > 0;) {
        uint32_t here = paths->order[i];
        uint64_t ways = 0;

        if (table.stride[here] == NO_TRAFFIC && here < fabric->n_daemons)
            table.stride[here] = 1;
        if (table.stride[here] == NO_TRAFFIC)
            continue;
        for (uint32_t c = table.first[here]; c < table.first[here + 1]; c++) {
            uint32_t *seen_from = &paths->seen_from[fabric->arcs[table.choices[c]].to];

            ways += *seen_from != here;
            *seen_from = here;
        }
        for (uint32_t c = table.first[here]; c < table.first[here + 1]; c++) {
            uint32_t *stride = &table.stride[fabric->arcs[table.choices[c]].to];

            *stride = min_u64(min_u64(*stride, table.stride[here] * ways), fabric->n_daemons);
        }
    }
}

static struct table table_for(struct paths *paths, uint32_t anchor)
{
    size_t n = paths->fabric->n_vertices;
    bool cached = paths->anchor_in[paths->slot_of[anchor]] == anchor;

    if (!cached)
        paths->slot_of[anchor] = paths->n_searches++ % paths->n_slots;

    uint32_t *words = paths->tables + paths->slot_of[anchor] * paths->table_words;
    struct table table = {words, words + n + 1, words + 2 * n + 1};
    if (!cached) {
        paths->anchor_in[paths->slot_of[anchor]] = anchor;
        search(paths, anchor);
        list_choices(paths, table);
        set_strides(paths, table);
    }
    return table;
}

/* The arc from 'here' to 'to' if they share exactly one cable, which needs no table; or NO_ARC. */
static uint32_t only_cable(const struct fabric *fabric, uint32_t here, uint32_t to)
{
    const struct vertex *vertex = &fabric->vertices[to];
    uint32_t found = NO_ARC, count = 0;

    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
        if (fabric->arcs[a].to == here) {
            found = fabric->arcs[a].reverse;
            count++;
        }
    }
    return count == 1 ? found : NO_ARC;
}

uint32_t paths_arc(struct paths *paths, uint32_t here, uint32_t to)
{
    const struct fabric *fabric = paths->fabric;
    const struct arc *cable = &fabric->arcs[fabric->vertices[to].first_arc];
    uint32_t anchor = fabric->vertices[to].n_arcs == 1 ? cable->to : to;
    uint32_t direct =
        to < fabric->n_hosts || here == anchor ? only_cable(fabric, here, to) : NO_ARC;

    if (direct != NO_ARC)
        return direct;
    if (fabric->vertices[here].n_arcs == 1)
        return fabric->vertices[here].first_arc;

    struct table table = table_for(paths, anchor);
    uint64_t count = table.first[here + 1] - table.first[here];
    bool digits_left = table.stride[here] * count <= fabric->n_daemons;
    uint64_t pick = digits_left ? to / table.stride[here] : hash_mix(hash_mix(0, here), to);
    return table.choices[table.first[here] + pick % count];
}
