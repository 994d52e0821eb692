#include "admin/import/hierarchy.h"

#include <stdlib.h>

#define ASSUMED_UPLINKS                                                                            \
    "Slurm does not count the cables between switches, so these were given enough for their "      \
    "hosts (see --oversubscription)"
#define ADDED_TOP "no switch is above all hosts, so one was added above these"

/* By switch. */
struct place {
    uint32_t first_edge, n_parents; /* its edges as a child, once they are sorted */
    uint32_t n_waiting;             /* children that have no cables to it yet */
    uint32_t n_host_cables, n_switch_cables;
    uint32_t n_hosts, last_host; /* of the tree that it stands for */
};

struct hierarchy {
    struct wiring *wiring;
    uint32_t n_switches;
    struct place *places;
    uint32_t *tree;  /* for find_root() */
    uint32_t *order; /* children before their parents */
};

static int compare_children(const void *left, const void *right)
{
    const struct cable *x = left, *y = right;

    return x->b != y->b ? (x->b > y->b) - (x->b < y->b) : (x->a > y->a) - (x->a < y->a);
}

static void sort_by_child(const struct cables *cables)
{
    if (cables->count)
        qsort(cables->items, cables->count, sizeof(*cables->items), compare_children);
}

static void survey(struct hierarchy *hierarchy, const struct cables *edges)
{
    const struct cables *cables = &hierarchy->wiring->cables;

    for (uint32_t i = 0; i < hierarchy->n_switches; i++)
        hierarchy->tree[i] = i;
    sort_by_child(edges);
    for (uint32_t i = edges->count; i-- > 0;) {
        uint32_t parent = edges->items[i].a - FIRST_SWITCH;
        uint32_t child = edges->items[i].b - FIRST_SWITCH,
                 root = find_root(hierarchy->tree, parent);

        hierarchy->places[child].first_edge = i;
        hierarchy->places[child].n_parents++;
        hierarchy->places[parent].n_waiting++;
        hierarchy->tree[find_root(hierarchy->tree, child)] = root;
    }
    sort_by_child(cables);
    for (uint32_t i = 0; i < cables->count; i++) {
        uint32_t leaf = cables->items[i].a - FIRST_SWITCH, host = cables->items[i].b;
        struct place *tree = &hierarchy->places[find_root(hierarchy->tree, leaf)];

        hierarchy->places[leaf].n_host_cables++;
        tree->n_hosts += tree->n_hosts == 0 || tree->last_host != host;
        tree->last_host = host;
    }
}

static uint32_t uplinks(const struct hierarchy *hierarchy, const struct place *place)
{
    return place->n_switch_cables +
           div_ceil(place->n_host_cables, hierarchy->wiring->request->oversubscription);
}

static int join_up(const struct hierarchy *hierarchy, uint32_t parent_end, uint32_t child,
                   uint32_t copies)
{
    return wiring_join(hierarchy->wiring, parent_end, FIRST_SWITCH + child, 0, copies);
}

/* Every switch that is left waits for a child that is left, so going down ends in a loop. */
static int refuse_loop(const struct hierarchy *hierarchy, const struct cables *edges)
{
    uint32_t *below = hierarchy->order, at = 0;

    for (uint32_t i = 0; i < edges->count; i++) {
        uint32_t child = edges->items[i].b - FIRST_SWITCH;

        if (hierarchy->places[child].n_waiting) {
            at = edges->items[i].a - FIRST_SWITCH;
            below[at] = child;
        }
    }
    for (uint32_t step = 0; step < hierarchy->n_switches; step++)
        at = below[at];
    return fail(hierarchy->wiring->err, -EINVAL,
                "the switch '%.100s' is below itself; list only a switch's children in Switches=",
                hierarchy->wiring->switches.items[at]);
}

static int join_parents(struct hierarchy *hierarchy, const struct cables *edges)
{
    struct wiring *wiring = hierarchy->wiring;
    uint32_t n_ready = 0;

    for (uint32_t i = 0; i < hierarchy->n_switches; i++)
        if (hierarchy->places[i].n_waiting == 0)
            hierarchy->order[n_ready++] = i;
    for (uint32_t done = 0; done < n_ready; done++) {
        uint32_t child = hierarchy->order[done];
        const struct place *place = &hierarchy->places[child];

        if (place->n_parents && uplinks(hierarchy, place))
            wiring_note(wiring, ASSUMED_UPLINKS, "%s", wiring->switches.items[child]);
        for (uint32_t i = 0; i < place->n_parents; i++) {
            uint32_t end = edges->items[place->first_edge + i].a;
            uint32_t copies = div_ceil(uplinks(hierarchy, place), place->n_parents);
            struct place *parent = &hierarchy->places[end - FIRST_SWITCH];

            if (join_up(hierarchy, end, child, copies) < 0)
                return -E2BIG;
            parent->n_switch_cables += copies;
            if (--parent->n_waiting == 0)
                hierarchy->order[n_ready++] = end - FIRST_SWITCH;
        }
    }
    return n_ready == hierarchy->n_switches ? 0 : refuse_loop(hierarchy, edges);
}

static int join_trees(const struct hierarchy *hierarchy)
{
    struct wiring *wiring = hierarchy->wiring;
    uint32_t top;

    for (uint32_t i = 0; i < hierarchy->n_switches; i++)
        if (hierarchy->places[i].n_hosts == wiring->hosts.count)
            return 0;

    int rc = wiring_new_switch(wiring, "top", &top);
    for (uint32_t i = 0; rc == 0 && i < hierarchy->n_switches; i++) {
        const struct place *place = &hierarchy->places[i];

        if (place->n_parents || !uplinks(hierarchy, place))
            continue;
        wiring_note(wiring, ADDED_TOP, "%s", wiring->switches.items[i]);
        wiring_note(wiring, ASSUMED_UPLINKS, "%s", wiring->switches.items[i]);
        rc = join_up(hierarchy, top, i, uplinks(hierarchy, place));
    }
    return rc;
}

int hierarchy_connect(struct wiring *wiring, const struct cables *edges)
{
    uint32_t n = wiring->switches.count;
    struct hierarchy hierarchy = {wiring, n, calloc(n + 1, sizeof(struct place)),
                                  calloc(n + 1, sizeof(uint32_t)), calloc(n + 1, sizeof(uint32_t))};
    int rc = hierarchy.places && hierarchy.tree && hierarchy.order ? 0 : out_of_memory(wiring->err);

    if (rc == 0) {
        survey(&hierarchy, edges);
        rc = join_parents(&hierarchy, edges);
    }
    if (rc == 0 && wiring->hosts.count)
        rc = join_trees(&hierarchy);
    free(hierarchy.places);
    free(hierarchy.tree);
    free(hierarchy.order);
    return rc;
}
