#include "admin/collctl/without.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/hostlist.h"
#include "daemon/plan/live.h"

bool without_names(const struct command *command, const struct fabric *fabric, uint32_t daemon)
{
    for (unsigned i = 0; i < command->n_repeated; i++)
        if (fabric_find(fabric, command->repeated[i]) == daemon)
            return true;
    return false;
}

/* Marks the cables from one daemon to another, or to any if that is NO_VERTEX. */
static bool cut(struct view *view, uint32_t from, uint32_t to)
{
    const struct fabric *fabric = view->fabric;
    const struct vertex *vertex = &fabric->vertices[from];
    bool any = false;

    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
        const struct arc *arc = &fabric->arcs[a];

        if (arc->to < fabric->n_daemons && (to == NO_VERTEX || arc->to == to))
            any = view->avoided[a] = view->avoided[arc->reverse] = true;
    }
    return any;
}

/* Names may have dashes too, so each is tried. */
static bool cut_cable(struct view *view, const char *text)
{
    for (const char *dash = text; (dash = strchr(dash, '-')); dash++) {
        char name[HOSTLIST_NAME_MAX + 2];

        snprintf(name, sizeof(name), "%.*s", (int)(dash - text), text);

        uint32_t from = fabric_find(view->fabric, name), to = fabric_find(view->fabric, dash + 1);
        if (from < view->fabric->n_daemons && to != NO_VERTEX && cut(view, from, to))
            return true;
    }
    return false;
}

static enum status take_out(struct view *view, const char *text)
{
    uint32_t node = fabric_find(view->fabric, text);

    if (node >= view->fabric->n_daemons)
        return cut_cable(view, text)
                   ? STATUS_OK
                   : complain(STATUS_PROBLEM,
                              "--without is '%.80s'; give a host or router, or A-B for two with a "
                              "cable between them",
                              text);
    if (view_member(view, node) != NO_MEMBER)
        return complain(STATUS_USAGE, "%s is in both --hosts and --without; leave it out of one",
                        view->fabric->vertices[node].name);
    view->use_routers &= node < view->fabric->n_hosts;
    cut(view, node, NO_VERTEX);
    return STATUS_OK;
}

static enum status check_reach(const struct view *view)
{
    struct live *live = live_init(allocate(1, live_size(view)), view);
    uint32_t lost = NO_VERTEX;

    for (uint32_t m = 0; m < view->n_members; m++)
        if (view_is_cut_off(view, view->members[m]))
            lost = view->members[m];
    for (uint32_t m = 1; m < view->n_members && live_has_cuts(live) && lost == NO_VERTEX; m++)
        if (!live_detour(live, view->members[0], view->members[m]).n)
            lost = view->members[m];
    free(live);
    if (lost == NO_VERTEX)
        return STATUS_OK;
    return complain(STATUS_PROBLEM, "--without cuts %s off from other hosts; leave it a path",
                    view->fabric->vertices[lost].name);
}

enum status without_apply(const struct command *command, struct view *view)
{
    enum status status = STATUS_OK;

    if (!command->n_repeated)
        return STATUS_OK;
    view->avoided = allocate(view->fabric->n_arcs, sizeof(*view->avoided));
    for (unsigned i = 0; i < command->n_repeated && status == STATUS_OK; i++)
        status = take_out(view, command->repeated[i]);
    return status == STATUS_OK ? check_reach(view) : status;
}
