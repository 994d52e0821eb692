#include "daemon/map/solve.h"

#include <math.h>
#include <string.h>

#include "daemon/map/anneal.h"
#include "daemon/map/divide.h"
#include "daemon/map/fold.h"

#define TRIES_MAX 16
#define DIVISIONS_MAX 32
#define ROUND_PASSES 20000 /* over the graph, past which a fresh round is the better use */
#define HOPELESS 1.3       /* a start that costs this many times the best is dropped */

struct placement {
    uint32_t *hosts;
    double cost;
};

enum start {
    GIVEN,
    FOLDED,
    DIVIDED,
    STARTS
};

struct solver {
    struct search *search;
    const struct graph *graph;
    const struct region *whole;
    struct lattice lattice;
    const uint32_t *vertex_at; /* NULL if the graph is no lattice */
    struct placement starts[STARTS];
    uint32_t *trial;
    double floor; /* no placement costs less */
};

static struct placement *leader(struct solver *solver)
{
    struct placement *best = solver->starts;

    for (struct placement *start = best; start < solver->starts + STARTS; start++)
        if (start->cost < best->cost)
            best = start;
    return best;
}

static bool is_solved(struct solver *solver)
{
    return leader(solver)->cost <= solver->floor;
}

/* Keeps the trial if it is better. Returns its cost. */
static double offer(struct solver *solver, struct placement *placement)
{
    double cost = metric_cost(solver->whole->metric, solver->graph, solver->trial);

    search_spend(solver->search, graph_size(solver->graph));
    if (cost < placement->cost) {
        placement->cost = cost;
        memcpy(placement->hosts, solver->trial, solver->graph->n * sizeof(uint32_t));
    }
    return cost;
}

static double start_folded(struct solver *solver, const struct region *subset, uint64_t steps)
{
    if (!solver->vertex_at || is_solved(solver))
        return INFINITY;
    fold(solver->search, solver->graph, &solver->lattice, solver->vertex_at, subset, steps,
         solver->trial);
    return offer(solver, &solver->starts[FOLDED]);
}

/* In a tree each cut stands alone, so the tries go there. Elsewhere cuts must agree with each
 * other, which only whole runs show. */
static double start_divided(struct solver *solver, const struct region *subset, uint64_t steps)
{
    uint64_t until = solver->search->spent + steps, once = divide_steps(solver->graph, subset);
    unsigned tries = min_u64(steps / once / (subset->metric->direct ? 4 : 2), TRIES_MAX);
    double least = INFINITY;

    for (unsigned i = 0; i < DIVISIONS_MAX && !is_solved(solver); i++) {
        uint64_t before = solver->search->spent;

        if (once > search_left(solver->search, i ? until : solver->search->effort))
            break;
        divide(solver->search, solver->graph, subset, max_u64(tries, 1), i % 2, solver->trial);
        least = fmin(least, offer(solver, &solver->starts[DIVIDED]));
        once = solver->search->spent - before;
    }
    return least;
}

/* Compactness is a weak guide, so each subset gets a quick start. */
static const struct region *best_subset(struct solver *solver, const struct region *subsets,
                                        unsigned count, uint64_t steps)
{
    const struct region *best = subsets;
    uint64_t until = solver->search->spent + steps;
    double least = INFINITY;

    for (unsigned i = 0; count > 1 && i < count; i++) {
        double cost = start_folded(solver, &subsets[i], steps / count / 4);

        if (solver->search->spent < until)
            cost = fmin(cost, start_divided(solver, &subsets[i], steps / count / 2));
        if (cost < least) {
            least = cost;
            best = &subsets[i];
        }
    }
    return best;
}

static void polish(struct solver *solver, struct placement *placement, double heat, uint64_t steps)
{
    size_t bytes = solver->graph->n * sizeof(uint32_t);

    if (solver->whole->most_slots > 1) {
        memcpy(solver->trial, placement->hosts, bytes);
        anneal_hosts(solver->search, solver->graph, solver->whole, heat, steps / 4, solver->trial);
        offer(solver, placement);
        steps -= steps / 4;
    }
    memcpy(solver->trial, placement->hosts, bytes);
    anneal(solver->search, solver->graph, solver->whole, heat, steps, solver->trial);
    offer(solver, placement);
}

/* A rough start may overtake a tidy one, so all that come close get a short round. Then the best
 * is heated, by turns enough to rearrange it and just enough to mend it. */
static void refine(struct solver *solver, uint64_t until)
{
    static const double heats[] = {0.8, 0.3, 0.55, 0.15, 1.1, 0.4};
    struct search *search = solver->search;
    uint64_t pass = graph_size(solver->graph), steps = search_left(search, until);
    double hopeless = HOPELESS * leader(solver)->cost;

    for (struct placement *start = solver->starts; start < solver->starts + STARTS; start++)
        if (start->cost < hopeless && steps > 32 * pass && !is_solved(solver))
            polish(solver, start, 0.4, min_u64(steps / 10, ROUND_PASSES * pass));
    for (unsigned i = 0; !is_solved(solver); i++) {
        uint64_t left = search_left(search, until);

        if (left < 8 * pass)
            break;
        polish(solver, leader(solver), heats[i % ARRAY_LEN(heats)],
               min_u64(left < steps / 4 ? left : left / 3 * 2, ROUND_PASSES * pass));
    }
}

void solve(struct search *search, const struct graph *graph, const struct region *whole,
           const struct region *subsets, unsigned n_subsets, uint64_t steps, uint32_t *hosts)
{
    uint64_t until = search->spent + steps;
    struct solver solver = {
        .search = search,
        .graph = graph,
        .whole = whole,
        .trial = numbers_copy(search->arena, hosts, graph->n),
        .floor = region_floor(whole, graph),
    };

    for (enum start start = 0; start < STARTS; start++)
        solver.starts[start] =
            (struct placement){ARENA_ARRAY(search->arena, uint32_t, graph->n), INFINITY};
    offer(&solver, &solver.starts[GIVEN]);
    if (is_solved(&solver))
        return;
    solver.vertex_at = lattice_recognise(search, graph, steps / 4, &solver.lattice);

    const struct region *subset = best_subset(&solver, subsets, n_subsets, steps / 4);
    start_folded(&solver, subset, search_left(search, until) / 6);
    start_divided(&solver, subset, search_left(search, until) / 3);
    refine(&solver, until);
    memcpy(hosts, leader(&solver)->hosts, graph->n * sizeof(*hosts));
}
