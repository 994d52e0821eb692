#include "admin/collctl/difference.h"

#include <stdlib.h>
#include <string.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/command.h"
#include "admin/collctl/draw.h"
#include "admin/collctl/terminal.h"
#include "daemon/fabric/policy.h"

/* A config's names are printable ASCII, so every line is safe to print. */
#define say(lines, ...) json_array_append_new(lines, json_sprintf(__VA_ARGS__))

bool daemon_leaves(const struct fabric *before, uint32_t v, const struct fabric *after)
{
    uint32_t then = fabric_find(after, before->vertices[v].name);

    return then >= after->n_daemons || (v < before->n_hosts) != (then < after->n_hosts);
}

bool daemon_moves(const struct fabric *before, uint32_t v, const struct fabric *after)
{
    if (daemon_leaves(before, v, after))
        return false;

    const struct vertex *now = &before->vertices[v];
    const struct vertex *then = &after->vertices[fabric_find(after, now->name)];

    return now->port != then->port || strcasecmp(now->address, then->address) != 0;
}

static void list_daemons(json_t *lines, const char *what, const struct fabric *from,
                         const struct fabric *other,
                         bool (*counts)(const struct fabric *, uint32_t, const struct fabric *))
{
    json_t *names[2] = {json_array(), json_array()};

    for (uint32_t v = 0; v < from->n_daemons; v++)
        if (counts(from, v, other))
            json_array_append_new(names[v >= from->n_hosts], json_string(from->vertices[v].name));
    for (int routers = 0; routers < 2; routers++) {
        size_t count = json_array_size(names[routers]);
        char *list = hostlist_of(names[routers]);

        if (count)
            say(lines, "%s %zu %s%s: %s", what, count, routers ? "router" : "host", plural(count),
                list);
        free(list);
        json_decref(names[routers]);
    }
}

static const char *name_or_none(const struct fabric *fabric, uint32_t vertex)
{
    return vertex == NO_VERTEX ? "" : fabric->vertices[vertex].name;
}

/* The cables of 'from' that 'other' lacks at that rate. */
static uint32_t count_lost_cables(const struct fabric *from, const struct fabric *other)
{
    uint32_t *matched = allocate(other->n_arcs, sizeof(*matched)), lost = 0;

    for (const struct arc *arc = from->arcs; arc < from->arcs + from->n_arcs; arc++) {
        uint32_t start = fabric_find(other, from->vertices[arc->from].name);
        uint32_t end = fabric_find(other, from->vertices[arc->to].name), a = 0, last = 0;

        /* From the end with fewer cables, as a switch may have thousands. */
        if (from->vertices[arc->from].n_arcs != from->vertices[arc->to].n_arcs
                ? from->vertices[arc->from].n_arcs > from->vertices[arc->to].n_arcs
                : arc->from > arc->to)
            continue;
        if (start != NO_VERTEX) {
            a = other->vertices[start].first_arc;
            last = a + other->vertices[start].n_arcs;
        }
        while (a < last &&
               (matched[a] || other->arcs[a].to != end || other->arcs[a].rate != arc->rate))
            a++;
        if (a < last)
            matched[a] = true;
        else
            lost++;
    }
    free(matched);
    return lost;
}

static void compare_topology(json_t *lines, const struct fabric *before, const struct fabric *after)
{
    uint32_t lost = count_lost_cables(before, after), won = count_lost_cables(after, before);

    if (strcmp(describe_fabric(before).text, describe_fabric(after).text) != 0) {
        say(lines, "topology was %s", describe_fabric(before).text);
        say(lines, "topology becomes %s", describe_fabric(after).text);
    }
    if (lost || won)
        say(lines, "cables: %u go or change rate, %u come", lost, won);
    if (before->transport != after->transport)
        say(lines, "transport goes from %s to %s", fabric_transport_names[before->transport],
            fabric_transport_names[after->transport]);
    if (!fabric_same_networks(before, after))
        say(lines, "the networks change");
}

static bool same_tree(const struct fabric *a, const struct policy_tree *x, const struct fabric *b,
                      const struct policy_tree *y)
{
    int64_t surplus = 0;

    for (uint32_t v = 0; v < b->n_daemons; v++)
        surplus -= policy_tree_has(y, v);
    for (uint32_t v = 0; v < a->n_daemons; v++) {
        uint32_t w = fabric_find(b, a->vertices[v].name);

        if (!policy_tree_has(x, v))
            continue;
        surplus++;
        if (w >= b->n_daemons || !policy_tree_has(y, w) ||
            strcasecmp(name_or_none(a, x->parent[v]), name_or_none(b, y->parent[w])) != 0)
            return false;
    }
    return surplus == 0;
}

static void compare_trees(json_t *lines, const struct fabric *before, const struct fabric *after)
{
    for (unsigned i = 0; i < before->policy->n_trees; i++) {
        const struct policy_tree *tree = &before->policy->trees[i];
        const struct policy_tree *next = policy_find_tree(after->policy, tree->name);

        if (!next || !same_tree(before, tree, after, next))
            say(lines, "%s tree %s", next ? "changes" : "removes", tree->name);
    }
    for (unsigned i = 0; i < after->policy->n_trees; i++)
        if (!policy_find_tree(before->policy, after->policy->trees[i].name))
            say(lines, "adds tree %s", after->policy->trees[i].name);
}

static struct error describe_rule(const struct policy_rule *rule)
{
    struct error text = {""};

    for (unsigned kind = 0; kind < CALL_KINDS && !rule->every_kind; kind++)
        if (rule->kinds >> kind & 1)
            error_set(&text, "%s%s%s", text.text, *text.text ? ", " : "", call_traits[kind].name);
    if (rule->every_kind)
        error_set(&text, "every collective");
    if (rule->min_bytes)
        error_set(&text, "%s from %s", text.text, format_size(rule->min_bytes).text);
    if (rule->max_bytes != UINT64_MAX)
        error_set(&text, "%s up to %s", text.text, format_size(rule->max_bytes).text);
    if (rule->tree || rule->algorithm)
        error_set(&text, "%s: %s %s", text.text, rule->tree ? "tree" : "algorithm",
                  rule->tree ? rule->tree->name : rule->algorithm);
    if (rule->chunk_bytes)
        error_set(&text, "%s, chunks of %s", text.text, format_size(rule->chunk_bytes).text);
    if (rule->concurrent_sends)
        error_set(&text, "%s, %u concurrent sends", text.text, rule->concurrent_sends);
    return text;
}

static void list_lost_rules(json_t *lines, const char *what, const struct policy *from,
                            const struct policy *other)
{
    for (unsigned i = 0; i < from->n_rules; i++) {
        struct error text = describe_rule(&from->rules[i]);
        unsigned j = 0;

        while (j < other->n_rules && strcmp(text.text, describe_rule(&other->rules[j]).text) != 0)
            j++;
        if (j == other->n_rules)
            say(lines, "%s rule for %s", what, text.text);
    }
}

json_t *fabric_difference(const struct fabric *before, const struct fabric *after)
{
    json_t *lines = json_array();

    list_daemons(lines, "adds", after, before, daemon_leaves);
    list_daemons(lines, "removes", before, after, daemon_leaves);
    list_daemons(lines, "gives another address or port to", before, after, daemon_moves);
    compare_topology(lines, before, after);
    compare_trees(lines, before, after);
    list_lost_rules(lines, "removes the", before->policy, after->policy);
    list_lost_rules(lines, "adds a", after->policy, before->policy);
    if (!json_array_size(lines) && before->digest != after->digest)
        say(lines, "only the order of nodes, trees or rules changes, or the cost model's settings");
    return lines;
}
