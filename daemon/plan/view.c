#include "daemon/plan/view.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/sort.h"

static void find_members(struct view *view, const uint32_t *host_of, uint64_t *keys)
{
    for (uint32_t rank = 0; rank < view->n_ranks; rank++)
        keys[rank] = sort_key(host_of[rank], rank);
    sort_distinct(keys, view->n_ranks);
    for (uint32_t position = 0; position < view->n_ranks; position++) {
        uint32_t rank = (uint32_t)keys[position];

        if (!position || host_of[rank] != view->members[view->n_members - 1]) {
            view->members[view->n_members] = host_of[rank];
            view->first[view->n_members++] = position;
        }
        view->member_of[rank] = view->n_members - 1;
        view->position_of[rank] = position;
        view->rank_at[position] = rank;
    }
    view->first[view->n_members] = view->n_ranks;
}

static void find_runs(struct view *view, const uint32_t *host_of)
{
    for (uint32_t rank = 0; rank < view->n_ranks; rank++)
        if (!rank || host_of[rank] != host_of[rank - 1])
            view->run_first[view->n_runs++] = rank;
    view->run_first[view->n_runs] = view->n_ranks;
}

struct view *view_create(const struct fabric *fabric, const uint32_t *host_of, uint32_t n_ranks,
                         bool use_routers)
{
    size_t entries = (size_t)n_ranks + 1, hosts = min_u64(n_ranks, fabric->n_hosts) + 1;
    struct view *view = calloc(1, sizeof(*view) + (4 * entries + 2 * hosts) * sizeof(uint32_t));
    uint64_t *keys = calloc(entries, sizeof(*keys));

    if (!view || !keys) {
        free(view);
        free(keys);
        return nullptr;
    }
    view->fabric = fabric;
    view->use_routers = use_routers;
    view->n_ranks = n_ranks;
    view->member_of = (uint32_t *)(view + 1);
    view->position_of = view->member_of + entries;
    view->rank_at = view->position_of + entries;
    view->run_first = view->rank_at + entries;
    view->members = view->run_first + entries;
    view->first = view->members + hosts;
    find_members(view, host_of, keys);
    find_runs(view, host_of);
    view->window_bytes = window_choose(fabric, n_ranks, view->n_members);
    free(keys);
    return view;
}

void view_free(struct view *view)
{
    if (view)
        free(view->avoided);
    free(view);
}

static int compare_vertices(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

    return (x > y) - (x < y);
}

uint32_t view_member(const struct view *view, uint32_t vertex)
{
    const uint32_t *found =
        bsearch(&vertex, view->members, view->n_members, sizeof(vertex), compare_vertices);

    return found ? (uint32_t)(found - view->members) : NO_MEMBER;
}

bool view_is_cut_off(const struct view *view, uint32_t vertex)
{
    const struct vertex *v = &view->fabric->vertices[vertex];

    return !memchr(view->avoided + v->first_arc, false, v->n_arcs);
}

static bool is_gone(const struct view *view, uint32_t vertex)
{
    return view_is_cut_off(view, vertex) && view_member(view, vertex) == NO_MEMBER;
}

bool view_is_down(const struct view *view, uint32_t arc)
{
    uint32_t from = view->fabric->arcs[arc].from, to = view->fabric->arcs[arc].to;

    return view->avoided && view->avoided[arc] &&
           (is_gone(view, from) || is_gone(view, to) ||
            !(view_is_cut_off(view, from) || view_is_cut_off(view, to)));
}
