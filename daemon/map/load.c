#include "daemon/map/load.h"

#include "daemon/fabric/route.h"
#include "daemon/map/graph.h"

/* The routes to one host form a tree, so bytes are added up on the way and each link is met once.
 */
struct tracer {
    const struct fabric *fabric;
    const struct traffic_matrix *traffic;
    const uint32_t *hosts;
    double *load;

    uint32_t *bound_for;    /* by vertex: the host whose tree it was last in */
    double *bytes;          /* by vertex: those that have reached it */
    uint32_t *arcs, n_arcs; /* of the tree, each after the one that follows it on its route */
};

double map_hop_bytes(const struct fabric *fabric, const struct traffic_matrix *traffic,
                     const uint32_t *hosts)
{
    double sum = 0;

    for (size_t i = 0; i < traffic->n_flows; i++) {
        const struct traffic_flow *flow = &traffic->flows[i];

        sum += flow->bytes * route_length(fabric, hosts[flow->from], hosts[flow->to]);
    }
    return sum;
}

static void add_branch(struct tracer *tracer, uint32_t from, uint32_t to)
{
    uint32_t start = tracer->n_arcs;

    for (uint32_t arc; tracer->bound_for[from] != to; from = tracer->fabric->arcs[arc].to) {
        tracer->bound_for[from] = to;
        tracer->bytes[from] = 0;
        tracer->arcs[tracer->n_arcs++] = arc = route_arc(tracer->fabric, from, to, 0);
    }
    for (uint32_t end = tracer->n_arcs; start + 1 < end;)
        numbers_swap(tracer->arcs, start++, --end);
}

static void drain_tree(struct tracer *tracer)
{
    while (tracer->n_arcs) {
        uint32_t a = tracer->arcs[--tracer->n_arcs];
        const struct arc *arc = &tracer->fabric->arcs[a];

        tracer->load[a] += tracer->bytes[arc->from];
        tracer->bytes[arc->to] += tracer->bytes[arc->from];
    }
}

static void trace(struct arena *arena, struct tracer *tracer)
{
    const void *mark = arena_mark(arena);
    const struct fabric *fabric = tracer->fabric;
    const struct traffic_flow *flows = tracer->traffic->flows;
    uint32_t n = tracer->traffic->n_flows, *goals = ARENA_ARRAY(arena, uint32_t, n);

    tracer->bound_for = arena_unset(arena, fabric->n_vertices);
    tracer->bytes = ARENA_ARRAY(arena, double, fabric->n_vertices);
    tracer->arcs = ARENA_ARRAY(arena, uint32_t, fabric->n_vertices);
    for (uint32_t f = 0; f < n; f++)
        goals[f] = tracer->hosts[flows[f].to];

    struct groups inbound = groups_create(arena, goals, n, fabric->n_hosts);
    for (uint32_t to = 0; to < fabric->n_hosts; to++) {
        tracer->bound_for[to] = to;
        for (uint32_t i = inbound.first[to]; i < inbound.first[to + 1]; i++) {
            const struct traffic_flow *flow = &flows[inbound.members[i]];

            add_branch(tracer, tracer->hosts[flow->from], to);
            tracer->bytes[tracer->hosts[flow->from]] += flow->bytes;
        }
        drain_tree(tracer);
    }
    arena_release(arena, mark);
}

struct load load_create(struct arena *arena, const struct fabric *fabric,
                        const struct traffic_matrix *traffic, const uint32_t *hosts)
{
    struct load load = {ARENA_ARRAY(arena, double, fabric->n_arcs), NO_ARC, 0};

    trace(arena, &(struct tracer){fabric, traffic, hosts, .load = load.bytes});
    for (uint32_t a = 0; a < fabric->n_arcs; a++) {
        if (load.bytes[a] / fabric->arcs[a].rate > load.seconds) {
            load.seconds = load.bytes[a] / fabric->arcs[a].rate;
            load.busiest = a;
        }
    }
    return load;
}
