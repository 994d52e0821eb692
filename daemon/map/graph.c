#include "daemon/map/graph.h"

#include <string.h>

void search_spend(struct search *search, uint64_t steps)
{
    search->spent += steps;
    if (search->progress.report && search->spent < search->effort)
        search->progress.report(search->progress.context,
                                (double)search->spent / (double)search->effort);
}

struct graph graph_create(struct arena *arena, uint32_t n, size_t room)
{
    return (struct graph){n, ARENA_ARRAY(arena, uint32_t, n + 1),
                          ARENA_ARRAY(arena, struct edge, room)};
}

/* Adds up, in place, the edges that join the same two vertices. */
static void merge_repeats(struct arena *arena, struct graph *graph)
{
    const void *mark = arena_mark(arena);
    uint32_t *place = arena_unset(arena, graph->n), kept = 0;

    for (uint32_t v = 0; v < graph->n; v++) {
        uint32_t start = kept;

        EACH_EDGE (edge, graph, v) {
            if (place[edge->to] != NONE && place[edge->to] >= start) {
                graph->edges[place[edge->to]].weight += edge->weight;
            } else {
                place[edge->to] = kept;
                graph->edges[kept++] = *edge;
            }
        }
        graph->first[v] = start;
    }
    graph->first[graph->n] = kept;
    arena_release(arena, mark);
}

static bool counts(const struct traffic_flow *flow)
{
    return flow->from != flow->to && (float)flow->bytes > 0;
}

struct graph graph_of_traffic(struct arena *arena, const struct traffic_matrix *traffic)
{
    struct graph graph = graph_create(arena, traffic->n_ranks, 2 * traffic->n_flows);

    for (size_t i = 0; i < traffic->n_flows; i++) {
        graph.first[traffic->flows[i].from] += counts(&traffic->flows[i]);
        graph.first[traffic->flows[i].to] += counts(&traffic->flows[i]);
    }
    for (uint32_t v = 0; v < graph.n; v++)
        graph.first[v + 1] += graph.first[v];
    for (size_t i = traffic->n_flows; i-- > 0;) {
        const struct traffic_flow *flow = &traffic->flows[i];

        if (counts(flow)) {
            graph.edges[--graph.first[flow->from]] = (struct edge){flow->to, (float)flow->bytes};
            graph.edges[--graph.first[flow->to]] = (struct edge){flow->from, (float)flow->bytes};
        }
    }
    merge_repeats(arena, &graph);
    return graph;
}

struct graph graph_contract(struct arena *arena, const struct graph *graph,
                            const uint32_t *group_of, uint32_t n_groups)
{
    struct graph small = graph_create(arena, n_groups, graph->first[graph->n]);
    const void *mark = arena_mark(arena);
    struct groups groups = groups_create(arena, group_of, graph->n, n_groups);
    uint32_t count = 0;

    for (uint32_t g = 0; g < n_groups; g++) {
        for (uint32_t i = groups.first[g]; i < groups.first[g + 1]; i++)
            EACH_EDGE (edge, graph, groups.members[i])
                if (group_of[edge->to] != g)
                    small.edges[count++] = (struct edge){group_of[edge->to], edge->weight};
        small.first[g + 1] = count;
    }
    arena_release(arena, mark);
    merge_repeats(arena, &small);
    return small;
}

struct groups groups_create(struct arena *arena, const uint32_t *group_of, uint32_t n,
                            uint32_t n_groups)
{
    struct groups groups = {ARENA_ARRAY(arena, uint32_t, n_groups + 1),
                            ARENA_ARRAY(arena, uint32_t, n)};

    for (uint32_t i = 0; i < n; i++)
        groups.first[group_of[i]]++;
    for (uint32_t g = 0; g < n_groups; g++)
        groups.first[g + 1] += groups.first[g];
    for (uint32_t i = n; i-- > 0;)
        groups.members[--groups.first[group_of[i]]] = i;
    return groups;
}

uint32_t *numbers_create(struct arena *arena, uint32_t n)
{
    uint32_t *numbers = ARENA_ARRAY(arena, uint32_t, n);

    for (uint32_t i = 0; i < n; i++)
        numbers[i] = i;
    return numbers;
}

uint32_t *numbers_copy(struct arena *arena, const uint32_t *numbers, uint32_t n)
{
    return memcpy(ARENA_ARRAY(arena, uint32_t, n), numbers, n * sizeof(*numbers));
}
