/* A view: where a group's ranks are. Every daemon of the group builds the same one.
 *
 * Plans order ranks by *position*: by host first, and by rank within a host. So schedules fit the
 * network however the launcher dealt the ranks. */
#ifndef PLAN_VIEW_H
#define PLAN_VIEW_H

#include "daemon/plan/window.h"
#include "libcoll/core/call.h"

#define NO_MEMBER UINT32_MAX

struct view {
    const struct fabric *fabric; /* outlives the view */
    uint32_t number;
    bool use_routers; /* whether routers know the group, and so may run stages */

    uint64_t window_bytes; /* window_choose()'s, unless the group formed on another fabric */

    bool *avoided; /* by arc: down, or at a drained node. NULL if none is. Freed with the view. */

    uint32_t n_ranks;
    uint32_t *member_of;   /* by rank */
    uint32_t *position_of; /* by rank */
    uint32_t *rank_at;     /* by position */

    uint32_t n_members;
    uint32_t *members; /* the hosts that have ranks, ascending */
    uint32_t *first;   /* by member: its first position; n_members + 1 entries */

    /* A run is a longest stretch of consecutive ranks on one host. Scans work on runs. */
    uint32_t n_runs;
    uint32_t *run_first; /* by run: its first rank; n_runs + 1 entries */
};

/* 'host_of' gives each rank's vertex, which must be a host. NULL when out of memory. */
struct view *view_create(const struct fabric *fabric, const uint32_t *host_of, uint32_t n_ranks,
                         bool use_routers);
void view_free(struct view *view);

static inline uint32_t view_member_ranks(const struct view *view, uint32_t member)
{
    return view->first[member + 1] - view->first[member];
}

/* NO_MEMBER if the vertex has no ranks. */
uint32_t view_member(const struct view *view, uint32_t vertex);

/* Whether all of a vertex's arcs are in view->avoided, which is not NULL. */
bool view_is_cut_off(const struct view *view, uint32_t vertex);

/* Whether plans keep off an arc. A member whose arcs are all avoided is drained and not dead, so
 * its links count as up. */
bool view_is_down(const struct view *view, uint32_t arc);

static inline uint64_t view_window(const struct view *view, const struct call *call)
{
    return call_window(call, view->n_ranks, view->window_bytes);
}

#endif
