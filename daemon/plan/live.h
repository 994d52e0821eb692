/* The links that a view may use, and the way that frames really take: their static route, and from
 * where that is down, transit's detour over a shortest path of live links. */
#ifndef PLAN_LIVE_H
#define PLAN_LIVE_H

#include "daemon/plan/view.h"

struct live;

/* Valid until the next call on the same 'live'. */
struct trail {
    uint32_t n;
    const uint32_t *arcs;
};

/* Lives in live_size() zeroed bytes, which are the caller's. */
size_t live_size(const struct view *view);
struct live *live_init(void *memory, const struct view *view);
/* The same on the heap, for free(). NULL when out of memory. */
struct live *live_create(const struct view *view);

/* As view_is_down(), but quicker. */
bool live_is_down(const struct live *live, uint32_t arc);
bool live_has_cuts(const struct live *live);
/* Whether any of a vertex's arcs is down. */
bool live_is_at_cut(const struct live *live, uint32_t vertex);

/* The arcs of the static route, whatever their state. */
struct trail live_route(struct live *live, uint32_t from, uint32_t to, unsigned ties);
bool live_is_up(const struct live *live, struct trail trail);

/* A shortest path of live links; empty if there is none. */
struct trail live_detour(struct live *live, uint32_t from, uint32_t to);

/* The arcs that a frame crosses. Where no detour is found, those of the static route. */
struct trail live_trail(struct live *live, uint32_t from, uint32_t to, unsigned ties);

/* Takes the way to the next daemon off the front of a trail, and returns that daemon. */
uint32_t live_hop(const struct live *live, struct trail *trail);

/* On a graph, routes toward each host with several cables need a search of their own. This says
 * whether a route keeps within a fixed allowance of those, whatever the fabric has cached. */
bool live_affords(struct live *live, uint32_t from, uint32_t to);
void live_renew(struct live *live);

/* Forgets all searches for detours, and lets those to come look at this many arcs in all. */
void live_limit(struct live *live, int64_t arcs);

#endif
