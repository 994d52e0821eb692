/* What every part of the mapper works with: the ranks as a graph, and the account of one search. */
#ifndef MAP_GRAPH_H
#define MAP_GRAPH_H

#include "daemon/map/map.h"
#include "daemon/plan/arena.h"

#define NONE UINT32_MAX

/* All memory comes from the arena, and all chance from one sequence. */
struct search {
    struct arena *arena;
    uint64_t random;
    uint64_t spent, effort; /* steps so far, and for the whole search */
    struct map_progress progress;
};

static inline uint64_t search_random(struct search *search)
{
    return hash_mix(0, search->random += UINT64_C(0x9e3779b97f4a7c15));
}

/* Scales 32 random bits to a number below 'limit'. */
static inline uint32_t scale_random(uint32_t bits, uint32_t limit)
{
    return (uint64_t)bits * limit >> 32;
}

static inline uint32_t search_below(struct search *search, uint32_t limit)
{
    return scale_random(search_random(search), limit);
}

void search_spend(struct search *search, uint64_t steps);

/* The steps that remain until 'spent' reaches 'until'. */
static inline uint64_t search_left(const struct search *search, uint64_t until)
{
    return until > search->spent ? until - search->spent : 0;
}

struct edge {
    uint32_t to;
    float weight; /* the bytes of both directions */
};

/* Each edge is listed once at each end. There are no loops, and no weight is 0. */
struct graph {
    uint32_t n;
    uint32_t *first; /* vertex v has the edges from first[v] up to first[v + 1] */
    struct edge *edges;
};

#define EACH_EDGE(edge, graph, v)                                                                  \
    for (const struct edge *(edge) = (graph)->edges + (graph)->first[v],                           \
                           *edge##_end = (graph)->edges + (graph)->first[(v) + 1];                 \
         (edge) < edge##_end; (edge)++)

static inline uint32_t graph_degree(const struct graph *graph, uint32_t v)
{
    return graph->first[v + 1] - graph->first[v];
}

/* The steps of one pass over it. */
static inline uint64_t graph_size(const struct graph *graph)
{
    return (uint64_t)graph->n + graph->first[graph->n];
}

/* With room for that many entries of 'edges', and none yet. */
struct graph graph_create(struct arena *arena, uint32_t n, size_t room);
struct graph graph_of_traffic(struct arena *arena, const struct traffic_matrix *traffic);
/* Makes one vertex of each group. */
struct graph graph_contract(struct arena *arena, const struct graph *graph,
                            const uint32_t *group_of, uint32_t n_groups);

/* The numbers below 'n', by group: those of group g are from members[first[g]] on, ascending. */
struct groups {
    uint32_t *first, *members;
};

struct groups groups_create(struct arena *arena, const uint32_t *group_of, uint32_t n,
                            uint32_t n_groups);

/* 0, 1, 2 and so on. */
uint32_t *numbers_create(struct arena *arena, uint32_t n);
uint32_t *numbers_copy(struct arena *arena, const uint32_t *numbers, uint32_t n);

static inline void numbers_swap(uint32_t *numbers, uint32_t i, uint32_t j)
{
    uint32_t kept = numbers[i];

    numbers[i] = numbers[j];
    numbers[j] = kept;
}

#endif
