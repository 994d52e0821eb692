/* collctl topology: the graph, drawn or as JSON. */
#include "admin/collctl/draw.h"
#include "daemon/fabric/policy.h"

static json_t *names_json(const struct fabric *fabric, uint32_t first, uint32_t end)
{
    json_t *names = json_array();

    for (uint32_t v = first; v < end; v++)
        json_array_append_new(names, json_string(fabric->vertices[v].name));
    return names;
}

static json_t *links_json(const struct fabric *fabric)
{
    json_t *links = json_array();

    for (const struct arc *arc = fabric->arcs; arc < fabric->arcs + fabric->n_arcs; arc++)
        if (arc->from < arc->to)
            json_array_append_new(links, arc_json(fabric, arc));
    return links;
}

static void add_levels(json_t *object, const char *key, const uint32_t *values, unsigned count)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    json_object_set_new(object, key, list);
}

static json_t *topology_json(const struct fabric *fabric)
{
    json_t *object = json_pack("{s:s, s:s, s:b, s:b}", "kind", fabric_kind_names[fabric->kind],
                               "transport", fabric_transport_names[fabric->transport], "overlay",
                               fabric->overlay, "rate_known", fabric->rate_known);

    if (fabric->kind == FABRIC_FAT_TREE) {
        add_levels(object, "down", fabric->down, fabric->n_dims);
        add_levels(object, "up", fabric->up, fabric->n_dims);
        add_levels(object, "cables", fabric->cables, fabric->n_dims);
    } else if (fabric->n_dims) {
        add_levels(object, "dims", fabric->dims, fabric->n_dims);
    }
    json_object_set_new(object, "hosts", names_json(fabric, 0, fabric->n_hosts));
    json_object_set_new(object, "routers", names_json(fabric, fabric->n_hosts, fabric->n_daemons));
    json_object_set_new(object, "switches",
                        names_json(fabric, fabric->n_daemons, fabric->n_vertices));
    json_object_set_new(object, "links", links_json(fabric));
    return object;
}

static json_t *tree_json(const struct fabric *fabric, const struct policy_tree *tree)
{
    json_t *object = parents_json(fabric, tree->parent, tree->root);

    json_object_set_new(object, "name", json_string(tree->name));
    return object;
}

static enum status show_tree(const struct command *command, const struct fabric *fabric,
                             enum draw_format format)
{
    const char *name = command_option(command, "tree");
    const struct policy_tree *tree = policy_find_tree(fabric->policy, name);

    if (!tree)
        return complain(STATUS_PROBLEM, "there is no tree '%s'; name one of the config's 'trees'",
                        name);
    if (command->json)
        return print_json(tree_json(fabric, tree));

    struct drawing drawing = {
        .fabric = fabric, .title = tree->name, .parent = tree->parent, .root = tree->root};
    return draw(&drawing, format);
}

static enum status run_topology(const struct command *command, const struct fabric *fabric)
{
    enum draw_format format;

    if (draw_format_of(command, &format) != STATUS_OK)
        return STATUS_USAGE;
    if (command_option(command, "tree"))
        return show_tree(command, fabric, format);
    if (command->json)
        return print_json(topology_json(fabric));
    return draw(&(struct drawing){.fabric = fabric}, format);
}

const struct verb verb_topology = {
    .name = "topology",
    .summary = "draw the fabric",
    .takes_graph = true,
    .options = {DRAW_OPTION, {"tree", "NAME", "draw one of the config's trees instead"}},
    .run_on = run_topology,
};
