/* fabric.conf: the top level and the topology. */
#include "daemon/fabric/config.h"

#include <stdlib.h>

#define COMMON_KEYS "kind", "link_rate", "over", "latency", "overhead"

static const char *const top_keys[] = {"nodes", "topology", "transport", "networks",
                                       "trees", "rules",    nullptr};
static const char *const topology_keys[] = {COMMON_KEYS, "dims",     "down",  "up",   "cables",
                                            "routers",   "switches", "links", nullptr};
static const char *const *const keys_of_kind[] = {
    [FABRIC_SWITCHED] = (const char *const[]){COMMON_KEYS, nullptr},
    [FABRIC_MESH] = (const char *const[]){COMMON_KEYS, "dims", nullptr},
    [FABRIC_TORUS] = (const char *const[]){COMMON_KEYS, "dims", nullptr},
    [FABRIC_FAT_TREE] =
        (const char *const[]){COMMON_KEYS, "down", "up", "cables", "routers", nullptr},
    [FABRIC_GRAPH] = (const char *const[]){COMMON_KEYS, "switches", "routers", "links", nullptr},
};

static int find_vertices(const struct settings *settings, const config_setting_t *at,
                         const struct fabric *fabric, const struct names *names,
                         struct vertex_list *list)
{
    list->items = calloc(names->count, sizeof(*list->items));
    if (!list->items)
        return out_of_memory(settings->err);
    for (; list->count < names->count; list->count++) {
        const char *name = names->items[list->count];

        list->items[list->count] = fabric_find(fabric, name);
        if (list->items[list->count] == NO_VERTEX)
            return settings_fail(
                settings, at, "'%.100s' is not a node or a switch; add it, or did you mean '%s'?",
                name,
                nearest_name(name, (const char *const *)fabric->names->items, fabric->n_vertices));
    }
    return 0;
}

int config_read_vertices(const struct settings *settings, const config_setting_t *group,
                         const char *key, const struct fabric *fabric, struct vertex_list *list)
{
    struct names names = {};
    int rc = settings_require(settings, group, key, "\"n0\"");

    *list = (struct vertex_list){};
    if (rc == 0)
        rc = settings_hostlist(settings, group, key, FABRIC_VERTICES_MAX, &names);
    if (rc == 0)
        rc = find_vertices(settings, settings_get(group, key), fabric, &names, list);
    names_clear(&names);
    return rc;
}

static int read_kind(const struct settings *settings, const config_setting_t *topology,
                     struct fabric *fabric)
{
    unsigned kind = FABRIC_SWITCHED;

    if (settings_check_keys(settings, topology, topology_keys) < 0 ||
        settings_choice(settings, topology, "kind", fabric_kind_names, &kind) < 0)
        return -EINVAL;
    fabric->kind = kind;
    for (const char *const *key = topology_keys; *key; key++) {
        const config_setting_t *setting = settings_get(topology, *key);
        const char *const *allowed = keys_of_kind[kind];

        while (*allowed && settings_get(topology, *allowed) != setting)
            allowed++;
        if (setting && !*allowed)
            return settings_fail(settings, setting,
                                 "a %s topology has no '%s'; remove it, or set another 'kind'",
                                 fabric_kind_names[kind], *key);
    }
    return 0;
}

static int read_costs(const struct settings *settings, const config_setting_t *topology,
                      struct fabric *fabric)
{
    static const char *const carriers[] = {"cables", "switched", nullptr};
    unsigned over = 0;

    if (settings_choice(settings, topology, "over", carriers, &over) < 0 ||
        settings_rate(settings, topology, "link_rate", &fabric->link_rate) < 0 ||
        settings_seconds(settings, topology, "latency", &fabric->hop_seconds) < 0 ||
        settings_seconds(settings, topology, "overhead", &fabric->chunk_seconds) < 0)
        return -EINVAL;
    if (fabric->hop_seconds == 0 || fabric->chunk_seconds == 0)
        return settings_fail(
            settings, settings_get(topology, fabric->hop_seconds ? "overhead" : "latency"),
            "nothing takes no time; give a time above 0, or leave the setting out");
    fabric->overlay = over == 1;
    fabric->rate_known = settings_get(topology, "link_rate") != nullptr;
    return 0;
}

/* Reads one number for each dimension or level. The first list sets how many there are. */
static int read_levels(const struct settings *settings, const config_setting_t *topology,
                       const char *key, const char *example, struct fabric *fabric,
                       uint32_t *values)
{
    const config_setting_t *list = settings_get(topology, key);
    unsigned count = settings_count(list);

    if (settings_require(settings, topology, key, example) < 0)
        return -EINVAL;
    if (count == 0 || count > FABRIC_DIMS_MAX)
        return settings_fail(settings, list, "'%s' has %u numbers; give 1 to %d, as in %s", key,
                             count, FABRIC_DIMS_MAX, example);
    if (fabric->n_dims && count != fabric->n_dims)
        return settings_fail(settings, list,
                             "'%s' has %u levels but 'down' has %u; give one number for each level",
                             key, count, fabric->n_dims);
    fabric->n_dims = count;
    for (unsigned i = 0; i < count; i++)
        if (settings_uint(settings, settings_item(list, i), nullptr, 1, FABRIC_HOSTS_MAX,
                          &values[i]))
            return -EINVAL;
    return 0;
}

static int read_fat_tree(const struct settings *settings, const config_setting_t *topology,
                         struct fabric *fabric)
{
    if (read_levels(settings, topology, "down", "[4, 4]", fabric, fabric->down) < 0 ||
        read_levels(settings, topology, "up", "[1, 4]", fabric, fabric->up) < 0)
        return -EINVAL;
    if (settings_get(topology, "cables"))
        return read_levels(settings, topology, "cables", "[1, 2]", fabric, fabric->cables);
    for (unsigned l = 0; l < fabric->n_dims; l++)
        fabric->cables[l] = 1;
    return 0;
}

/* Reads a grid or a fat tree, which must have a place for each daemon and no more. */
static int read_sizes(const struct settings *settings, const config_setting_t *topology,
                      struct fabric *fabric)
{
    bool tree = fabric->kind == FABRIC_FAT_TREE;
    const char *key = tree ? "down" : "dims";
    uint32_t n_hosts, n_switches, n_routers = fabric->n_daemons - fabric->n_hosts;

    if (tree ? read_fat_tree(settings, topology, fabric)
             : read_levels(settings, topology, key, "[4, 4]", fabric, fabric->dims))
        return -EINVAL;
    if (shape_measure(fabric, &n_hosts, &n_switches, settings->err) < 0) {
        settings_locate(settings, settings_get(topology, key));
        return -E2BIG;
    }
    if (n_routers && n_routers != n_switches)
        return settings_fail(settings, settings_get(topology, "routers"),
                             "this fat tree has %u switches but 'routers' names %u; name one for "
                             "each switch, level by level, or none",
                             n_switches, n_routers);
    if (n_hosts != fabric->n_hosts)
        return settings_fail(
            settings, settings_get(topology, key),
            "this %s needs %u hosts but 'nodes' lists %u%s; change '%s' or 'nodes'",
            fabric_kind_names[fabric->kind], n_hosts, fabric->n_hosts,
            n_routers ? " besides the routers" : "", key);
    return 0;
}

static int read_wiring(const struct settings *settings, const config_setting_t *topology,
                       struct fabric *fabric)
{
    if (fabric->kind == FABRIC_GRAPH)
        return config_read_graph(settings, topology, fabric);

    int rc = fabric->kind == FABRIC_SWITCHED ? 0 : read_sizes(settings, topology, fabric);
    if (rc == 0 && shape_connect(fabric) < 0)
        return out_of_memory(settings->err);
    return rc;
}

static int read_fabric(const struct settings *settings, struct fabric *fabric)
{
    const config_setting_t *root = settings->root, *topology = settings_get(root, "topology");
    unsigned transport = TRANSPORT_AUTO;

    if (settings_check_keys(settings, root, top_keys) < 0 ||
        settings_choice(settings, root, "transport", fabric_transport_names, &transport) < 0)
        return -EINVAL;
    fabric_set_transport(fabric, transport);
    if (read_kind(settings, topology, fabric) < 0 || read_costs(settings, topology, fabric) < 0)
        return -EINVAL;

    int rc = config_read_daemons(settings, topology, fabric);
    if (rc == 0)
        rc = read_wiring(settings, topology, fabric);
    if (rc == 0)
        rc = config_read_networks(settings, fabric);
    if (rc == 0)
        rc = config_read_policy(settings, fabric);
    if (rc == 0)
        fabric_seal(fabric);
    return rc;
}

/* Closes the settings. */
static int make_fabric(struct settings *settings, struct fabric **fabric)
{
    struct fabric *made = fabric_create(settings->origin);
    int rc = made ? read_fabric(settings, made) : out_of_memory(settings->err);

    settings_close(settings);
    if (rc == 0)
        *fabric = made;
    else
        fabric_free(made);
    return rc;
}

int fabric_parse(const char *text, size_t length, const char *origin, struct fabric **fabric,
                 struct error *err)
{
    struct settings settings;
    int rc = settings_parse(&settings, text, length, origin, err);

    *fabric = nullptr;
    return rc < 0 ? rc : make_fabric(&settings, fabric);
}

int fabric_load(const char *path, struct fabric **fabric, struct error *err)
{
    struct settings settings;
    int rc = settings_load(&settings, path, err);

    *fabric = nullptr;
    return rc < 0 ? rc : make_fabric(&settings, fabric);
}
