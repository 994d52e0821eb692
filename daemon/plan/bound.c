/* Lower bounds: what must cross a cut of the fabric, over the rate of the links that it severs. */
#include <math.h>

#include "daemon/plan/grid.h"
#include "daemon/plan/job.h"

/* The part of a group on one side of a cut. */
struct side {
    double ranks, rate;
    bool has_root;
};

/* The vertices with a coordinate in [lo, hi); or those up to a level, over hosts [lo, hi). */
struct cut {
    const struct fabric *fabric;
    unsigned dim; /* or level */
    uint32_t lo, hi;
};

/* Blocks that must cross in the busier direction. */
static double blocks_across(const struct view *view, unsigned kind, const struct side *side)
{
    double inside = side->ranks, outside = view->n_ranks - inside;

    if (inside == 0 || outside == 0)
        return 0;
    switch (kind) {
    case CALL_GATHER:
    case CALL_SCATTER:
        return side->has_root ? outside : inside;
    case CALL_ALLGATHER:
    case CALL_REDUCE_SCATTER:
        return fmax(inside, outside);
    case CALL_ALLTOALL:
        return inside * outside;
    default:
        return 1;
    }
}

static void add_member(struct side *side, const struct view *view, const struct call *call,
                       uint32_t member)
{
    side->ranks += view_member_ranks(view, member);
    side->has_root |= call_traits[call->kind].rooted && view->member_of[call->root] == member;
}

static double live_rate(const struct view *view, uint32_t arc)
{
    return view_is_down(view, arc) ? 0 : view->fabric->arcs[arc].rate;
}

/* A cut with no live link is crossed through drained nodes, and bounds nothing. */
static double side_bound(const struct view *view, const struct call *call, const struct side *side)
{
    return side->rate > 0 ? blocks_across(view, call_traits[call->kind].base, side) / side->rate
                          : 0;
}

static double rate_of(const struct view *view, uint32_t daemon)
{
    const struct fabric *fabric = view->fabric;
    const struct vertex *vertex = &fabric->vertices[daemon];
    double rate = 0;

    if (fabric->overlay)
        return fabric->link_rate;
    for (uint32_t i = 0; i < vertex->n_arcs; i++)
        rate += live_rate(view, vertex->first_arc + i);
    return rate;
}

/* Each member on its own, and all together: without routers, members must send each element of an
 * allreduce 2(n - 1) times. */
static double member_bound(const struct view *view, const struct call *call)
{
    const struct fabric *fabric = view->fabric;
    unsigned kind = call_traits[call->kind].base;
    double most = 0, total_rate = 0;

    for (uint32_t member = 0; member < view->n_members; member++) {
        struct side side = {.rate = rate_of(view, view->members[member])};

        add_member(&side, view, call, member);
        most = fmax(most, side_bound(view, call, &side));
        total_rate += side.rate;
    }
    if (kind == CALL_ALLREDUCE && total_rate > 0 &&
        !(view->use_routers && fabric->n_daemons > fabric->n_hosts))
        most = fmax(most, 2 * (view->n_members - 1.0) / total_rate);
    return most;
}

static bool is_inside(const struct cut *cut, uint32_t vertex)
{
    struct point at = {};

    if (is_grid(cut->fabric)) {
        grid_point(cut->fabric, vertex, &at);
        return cut->lo <= at.x[cut->dim] && at.x[cut->dim] < cut->hi;
    }
    for (unsigned l = 0; l <= cut->dim; l++) {
        struct fabric_level level = fabric_level(cut->fabric, l);

        if (vertex < level.first + level.count) {
            uint32_t host = (vertex - level.first) / level.replicas * level.span;

            return cut->lo <= host && host < cut->hi;
        }
    }
    return false;
}

static double cut_bound(const struct view *view, const struct call *call, struct cut cut)
{
    const struct fabric *fabric = view->fabric;
    struct side side = {};

    for (uint32_t member = 0; member < view->n_members; member++)
        if (is_inside(&cut, view->members[member]))
            add_member(&side, view, call, member);
    for (uint32_t arc = 0; arc < fabric->n_arcs; arc++)
        if (is_inside(&cut, fabric->arcs[arc].from) && !is_inside(&cut, fabric->arcs[arc].to))
            side.rate += live_rate(view, arc);
    return side_bound(view, call, &side);
}

/* Halves the members' box along each dimension; or cuts off the first member's subtrees. */
static double shape_bound(const struct view *view, const struct call *call)
{
    const struct fabric *fabric = view->fabric;
    struct point lo = {}, hi = {};
    double most = 0;

    if (fabric->overlay || !(is_grid(fabric) || fabric->kind == FABRIC_FAT_TREE))
        return 0;
    if (is_grid(fabric))
        grid_box(view, &lo, &hi);
    for (unsigned i = 0; i < fabric->n_dims; i++) {
        struct cut cut = {fabric, i, lo.x[i], (lo.x[i] + hi.x[i] + 1) / 2};

        if (!is_grid(fabric)) {
            uint32_t span = fabric_level(fabric, i).span;

            cut.lo = view->members[0] / span * span;
            cut.hi = cut.lo + span;
        }
        most = fmax(most, cut_bound(view, call, cut));
    }
    return most;
}

double plan_bound_seconds(const struct view *view, const struct call *call)
{
    return (double)call->count * (double)type_size(call->type) *
           fmax(member_bound(view, call), shape_bound(view, call));
}
