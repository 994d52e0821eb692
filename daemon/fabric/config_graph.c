/* fabric.conf: a topology of explicit switches and links. */
#include <stdlib.h>

#include "daemon/fabric/config.h"

struct graph {
    const struct settings *settings;
    struct fabric *fabric;
    struct cables cables;
    bool all_rated; /* every link gave its own rate */
};

static int read_switches(const struct graph *graph, const config_setting_t *list)
{
    const struct settings *settings = graph->settings;
    struct names names = {};
    int rc = settings_hostlist(settings, list, nullptr,
                               FABRIC_VERTICES_MAX - graph->fabric->n_daemons, &names);

    for (uint32_t i = 0; rc == 0 && i < names.count; i++) {
        rc = fabric_add_vertex(graph->fabric, names.items[i], nullptr, 0);
        if (rc == -EEXIST)
            rc = settings_fail(settings, list,
                               "'%s' is both a node and a passive switch; rename one, or list a "
                               "switch that runs a daemon under 'routers' instead",
                               names.items[i]);
        else if (rc < 0)
            rc = out_of_memory(settings->err);
    }
    names_clear(&names);
    return rc;
}

/* Joins each of 'from' to each of 'to'. */
static int add_cables(struct graph *graph, const config_setting_t *link, struct vertex_list from,
                      struct vertex_list to)
{
    const struct settings *settings = graph->settings;
    double rate = graph->fabric->link_rate;
    uint32_t copies = 1;

    if (settings_rate(settings, link, "rate", &rate) < 0 ||
        settings_uint(settings, link, "cables", 1, FABRIC_HOSTS_MAX, &copies) < 0)
        return -EINVAL;
    graph->all_rated &= settings_get(link, "rate") != nullptr;

    uint64_t count = (uint64_t)from.count * to.count * copies;
    if (graph->cables.count + count > FABRIC_CABLES_MAX)
        return settings_fail(settings, link,
                             "the links go past the limit of %u cables; mind that each of 'from' "
                             "is joined to each of 'to'",
                             FABRIC_CABLES_MAX);
    for (uint64_t i = 0; i < count; i++) {
        uint32_t a = from.items[i / to.count % from.count], b = to.items[i % to.count];

        if (a == b)
            return settings_fail(settings, link,
                                 "this link joins %s to itself; take it out of 'from' or 'to'",
                                 graph->fabric->vertices[a].name);
        if (cables_add(&graph->cables, min_u64(a, b), max_u64(a, b), rate) < 0)
            return out_of_memory(settings->err);
    }
    return 0;
}

static int read_link(struct graph *graph, const config_setting_t *link)
{
    static const char *const keys[] = {"from", "to", "rate", "cables", nullptr};
    struct vertex_list from = {}, to = {};
    int rc = settings_check_keys(graph->settings, link, keys);

    if (rc == 0)
        rc = config_read_vertices(graph->settings, link, "from", graph->fabric, &from);
    if (rc == 0)
        rc = config_read_vertices(graph->settings, link, "to", graph->fabric, &to);
    if (rc == 0)
        rc = add_cables(graph, link, from, to);
    free(from.items);
    free(to.items);
    return rc;
}

static int compare_cables(const void *left, const void *right)
{
    const struct cable *x = left, *y = right;

    if (x->copy != y->copy)
        return x->copy < y->copy ? -1 : 1;
    if (x->a != y->a)
        return x->a < y->a ? -1 : 1;
    if (x->b != y->b)
        return x->b < y->b ? -1 : 1;
    return (x->rate < y->rate) - (x->rate > y->rate);
}

/* Makes the order in which links were written irrelevant, and gives ports a fat tree's order: one
 * cable to each neighbour, then the second to each. */
static void sort_cables(struct cables *cables)
{
    struct cable *items = cables->items;

    if (cables->count == 0)
        return;
    qsort(items, cables->count, sizeof(*items), compare_cables);
    for (uint32_t i = 1; i < cables->count; i++)
        if (items[i].a == items[i - 1].a && items[i].b == items[i - 1].b)
            items[i].copy = items[i - 1].copy + 1;
    qsort(items, cables->count, sizeof(*items), compare_cables);
}

static int check_connected(const struct graph *graph, const config_setting_t *links)
{
    const struct fabric *fabric = graph->fabric;
    uint32_t *part = fabric_parts(fabric, 0), apart = 0;

    if (!part)
        return out_of_memory(graph->settings->err);
    while (apart < fabric->n_vertices && part[apart] == 0)
        apart++;
    free(part);
    if (apart == fabric->n_vertices)
        return 0;
    return settings_fail(graph->settings, links,
                         "no links lead from %.100s to %.100s; add one, since a fabric must be "
                         "connected",
                         fabric->vertices[0].name, fabric->vertices[apart].name);
}

/* Without a link_rate, the slowest cable stands for it. */
static void infer_link_rate(const struct graph *graph)
{
    struct fabric *fabric = graph->fabric;

    if (fabric->rate_known || !graph->all_rated)
        return;
    for (uint32_t i = 0; i < graph->cables.count; i++)
        if (i == 0 || graph->cables.items[i].rate < fabric->link_rate)
            fabric->link_rate = graph->cables.items[i].rate;
    fabric->rate_known = graph->cables.count > 0;
}

int config_read_graph(const struct settings *settings, const config_setting_t *topology,
                      struct fabric *fabric)
{
    struct graph graph = {.settings = settings, .fabric = fabric, .all_rated = true};
    const config_setting_t *links = settings_get(topology, "links");
    int rc = settings_require(settings, topology, "links", "( { from = \"a\"; to = \"b\"; } )");

    if (rc == 0)
        rc = read_switches(&graph, settings_get(topology, "switches"));
    for (unsigned i = 0; rc == 0 && i < settings_count(links); i++)
        rc = read_link(&graph, settings_item(links, i));
    if (rc == 0) {
        sort_cables(&graph.cables);
        infer_link_rate(&graph);
        rc = fabric_connect(fabric, &graph.cables) < 0 ? out_of_memory(settings->err)
                                                       : check_connected(&graph, links);
    }
    free(graph.cables.items);
    return rc;
}
