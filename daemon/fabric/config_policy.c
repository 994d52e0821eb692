/* fabric.conf: trees and rules. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/config.h"
#include "daemon/fabric/policy.h"

#define CHUNK_BYTES_MIN 64
#define CHUNK_BYTES_MAX GIB

/* A tree while its edges are read. */
struct drawing {
    const struct settings *settings;
    const struct fabric *fabric;
    struct policy_tree *tree;
    uint32_t *above; /* by daemon: some ancestor, or itself; finds loops in near-constant time */
};

static uint32_t top_of(const struct drawing *drawing, uint32_t daemon)
{
    return find_root(drawing->above, daemon);
}

static int add_edge(const struct drawing *drawing, const config_setting_t *at, uint32_t parent,
                    uint32_t child)
{
    const struct settings *settings = drawing->settings;
    const struct fabric *fabric = drawing->fabric;
    const char *upper = fabric->vertices[parent].name, *lower = fabric->vertices[child].name;
    uint32_t *parents = drawing->tree->parent;

    if (parent >= fabric->n_daemons || child >= fabric->n_daemons)
        return settings_fail(settings, at,
                             "%s is a passive switch, and a tree joins only daemons; leave it out",
                             parent >= fabric->n_daemons ? upper : lower);
    if (parents[child] != NO_VERTEX)
        return settings_fail(settings, at,
                             "%.100s already has the parent %.100s in this tree; remove one edge",
                             lower, fabric->vertices[parents[child]].name);
    if (top_of(drawing, parent) == child)
        return settings_fail(settings, at,
                             "making %.100s a child of %.100s closes a loop; remove one edge",
                             lower, upper);
    if (!fabric_adjacent(fabric, parent, child))
        return settings_fail(settings, at,
                             "no link joins %.100s and %.100s; draw the tree along links, which "
                             "'collctl route' shows",
                             upper, lower);
    parents[child] = drawing->above[child] = parent;
    drawing->tree->root = top_of(drawing, parent);
    return 0;
}

static int read_edge(const struct drawing *drawing, const config_setting_t *edge)
{
    static const char *const keys[] = {"parent", "children", nullptr};
    const struct settings *settings = drawing->settings;
    struct vertex_list parent = {}, children = {};
    int rc = settings_check_keys(settings, edge, keys);

    if (rc == 0)
        rc = config_read_vertices(settings, edge, "parent", drawing->fabric, &parent);
    if (rc == 0 && parent.count != 1)
        rc = settings_fail(settings, edge, "'parent' names %u nodes; give each an edge of its own",
                           parent.count);
    if (rc == 0)
        rc = config_read_vertices(settings, edge, "children", drawing->fabric, &children);
    for (uint32_t i = 0; rc == 0 && i < children.count; i++)
        rc = add_edge(drawing, edge, parent.items[0], children.items[i]);
    free(parent.items);
    free(children.items);
    return rc;
}

static int read_edges(const struct drawing *drawing, const config_setting_t *group)
{
    const config_setting_t *edges = settings_get(group, "edges");
    const struct fabric *fabric = drawing->fabric;
    struct policy_tree *tree = drawing->tree;
    int rc = 0;

    if (settings_count(edges) == 0)
        return settings_fail(drawing->settings, group,
                             "this tree has no edges; add some, as in "
                             "edges = ( { parent = \"n0\"; children = \"n[1-2]\"; } );");
    for (uint32_t daemon = 0; daemon < fabric->n_daemons; daemon++) {
        tree->parent[daemon] = NO_VERTEX;
        drawing->above[daemon] = daemon;
    }
    for (unsigned i = 0; rc == 0 && i < settings_count(edges); i++)
        rc = read_edge(drawing, settings_item(edges, i));
    for (uint32_t daemon = 0; rc == 0 && daemon < fabric->n_daemons; daemon++)
        if (tree->parent[daemon] != NO_VERTEX && top_of(drawing, daemon) != tree->root)
            return settings_fail(drawing->settings, group,
                                 "this tree has two roots, %.100s and %.100s; hang one below the "
                                 "other",
                                 fabric->vertices[top_of(drawing, daemon)].name,
                                 fabric->vertices[tree->root].name);
    return rc;
}

static int read_tree(const struct settings *settings, const config_setting_t *group,
                     struct fabric *fabric)
{
    static const char *const keys[] = {"name", "edges", nullptr};
    struct policy *policy = fabric->policy;
    const char *name = "";

    if (settings_check_keys(settings, group, keys) < 0 ||
        settings_require(settings, group, "name", "\"racks\"") < 0 ||
        settings_string(settings, group, "name", &name) < 0)
        return -EINVAL;
    for (const char *c = name; *c; c++)
        if (*c < ' ' || *c > '~')
            return settings_fail(settings, group, "a tree's name is printable ASCII; rename it");
    if (policy_find_tree(policy, name))
        return settings_fail(settings, group, "line %u also has a tree '%.100s'; rename one",
                             policy_find_tree(policy, name)->line, name);

    struct policy_tree *tree = &policy->trees[policy->n_trees++];
    tree->line = config_setting_source_line(group);
    tree->name = strdup(name);
    tree->parent = calloc(fabric->n_daemons, sizeof(*tree->parent));

    uint32_t *above = calloc(fabric->n_daemons, sizeof(*above));
    int rc = tree->name && tree->parent && above
                 ? read_edges(&(struct drawing){settings, fabric, tree, above}, group)
                 : out_of_memory(settings->err);
    free(above);
    return rc;
}

static int read_collectives(const struct settings *settings, const config_setting_t *list,
                            struct policy_rule *rule)
{
    const char *names[CALL_INVALID + 1] = {};

    for (unsigned kind = 0; kind < CALL_INVALID; kind++)
        names[kind] = call_traits[kind].name;
    rule->every_kind = !list;
    rule->kinds = list ? 0 : UINT32_MAX;
    for (unsigned i = 0; i < settings_count(list); i++) {
        unsigned kind = 0;

        if (settings_choice(settings, settings_item(list, i), nullptr, names, &kind) < 0)
            return -EINVAL;
        rule->kinds |= 1u << kind;
    }
    if (rule->kinds == 0)
        return settings_fail(settings, list, "'collective' is empty; name one, or leave it out");
    return 0;
}

static int read_rule_sizes(const struct settings *settings, const config_setting_t *group,
                           struct policy_rule *rule)
{
    const config_setting_t *chunk = settings_get(group, "chunk_size");

    rule->max_bytes = UINT64_MAX;
    if (settings_size(settings, group, "min_size", &rule->min_bytes) < 0 ||
        settings_size(settings, group, "max_size", &rule->max_bytes) < 0 ||
        settings_size(settings, chunk, nullptr, &rule->chunk_bytes) < 0)
        return -EINVAL;
    if (rule->min_bytes > rule->max_bytes)
        return settings_fail(
            settings, group,
            "'min_size' is above 'max_size', so nothing fits this rule; swap them");
    if (chunk && (rule->chunk_bytes < CHUNK_BYTES_MIN || rule->chunk_bytes > CHUNK_BYTES_MAX))
        return settings_fail(settings, chunk, "'chunk_size' is out of range; give %d to 1GiB",
                             CHUNK_BYTES_MIN);
    return 0;
}

static int read_rule_tree(const struct settings *settings, const config_setting_t *at,
                          const struct policy *policy, struct policy_rule *rule)
{
    const char *names[POLICY_TREES_MAX + 1] = {};
    unsigned index = 0;

    if (policy->n_trees == 0)
        return settings_fail(settings, at,
                             "this rule names a tree but there are none; add 'trees'");
    for (unsigned i = 0; i < policy->n_trees; i++)
        names[i] = policy->trees[i].name;
    if (settings_choice(settings, at, nullptr, names, &index) < 0)
        return -EINVAL;
    rule->tree = &policy->trees[index];
    return 0;
}

static int read_rule(const struct settings *settings, const config_setting_t *group,
                     struct policy *policy)
{
    static const char *const keys[] = {"collective", "min_size",   "max_size",         "algorithm",
                                       "tree",       "chunk_size", "concurrent_sends", nullptr};
    struct policy_rule *rule = &policy->rules[policy->n_rules++];
    const config_setting_t *tree = settings_get(group, "tree");
    const char *algorithm = nullptr;

    rule->line = config_setting_source_line(group);
    if (settings_check_keys(settings, group, keys) < 0 ||
        read_collectives(settings, settings_get(group, "collective"), rule) < 0 ||
        read_rule_sizes(settings, group, rule) < 0 ||
        settings_uint(settings, group, "concurrent_sends", 1, FABRIC_HOSTS_MAX,
                      &rule->concurrent_sends) < 0 ||
        settings_string(settings, group, "algorithm", &algorithm) < 0)
        return -EINVAL;
    if (algorithm && tree)
        return settings_fail(settings, group, "this rule has an algorithm and a tree; keep one");
    if (tree)
        return read_rule_tree(settings, tree, policy, rule);
    if (!algorithm && !rule->chunk_bytes && !rule->concurrent_sends)
        return settings_fail(settings, group,
                             "this rule changes nothing; give it an 'algorithm', a 'tree', a "
                             "'chunk_size' or 'concurrent_sends'");
    if (algorithm && !(rule->algorithm = strdup(algorithm)))
        return out_of_memory(settings->err);
    for (char *c = rule->algorithm; c && *c; c++)
        *c = tolower((unsigned char)*c);
    return 0;
}

int config_read_policy(const struct settings *settings, struct fabric *fabric)
{
    const config_setting_t *trees = settings_get(settings->root, "trees");
    const config_setting_t *rules = settings_get(settings->root, "rules");
    unsigned n_trees = settings_count(trees), n_rules = settings_count(rules);
    struct policy *policy = fabric->policy;
    int rc = 0;

    if (n_trees > POLICY_TREES_MAX || n_rules > POLICY_RULES_MAX)
        return settings_fail(settings, n_trees > POLICY_TREES_MAX ? trees : rules,
                             "this goes past the limit of %d trees and %d rules; list fewer",
                             POLICY_TREES_MAX, POLICY_RULES_MAX);
    policy->trees = calloc(n_trees + 1, sizeof(*policy->trees));
    policy->rules = calloc(n_rules + 1, sizeof(*policy->rules));
    if (!policy->trees || !policy->rules)
        return out_of_memory(settings->err);
    for (unsigned i = 0; rc == 0 && i < n_trees; i++)
        rc = read_tree(settings, settings_item(trees, i), fabric);
    for (unsigned i = 0; rc == 0 && i < n_rules; i++)
        rc = read_rule(settings, settings_item(rules, i), policy);
    return rc;
}
