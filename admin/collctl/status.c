/* collctl status: the health of the whole cluster, from any node. */
#include "admin/collctl/health.h"

enum node_state {
    HOST_UP,
    ROUTER_UP,
    DRAINED,
    OTHER_CONFIG,
    DOWN,
    NODE_STATES
};

static const struct {
    const char *label;
    enum colour colour;
} states[NODE_STATES] = {
    [HOST_UP] = {"hosts up", GREEN}, [ROUTER_UP] = {"routers up", GREEN},
    [DRAINED] = {"drained", YELLOW}, [OTHER_CONFIG] = {"other config", RED},
    [DOWN] = {"down", RED},
};

static enum node_state state_of(const json_t *node)
{
    if (flag_of(node, "drained"))
        return DRAINED;
    if (!flag_of(node, "up"))
        return flag_of(node, "other_config") ? OTHER_CONFIG : DOWN;
    return says(node, "role", "router") ? ROUTER_UP : HOST_UP;
}

static void print_row(enum colour colour, const char *label, const json_t *names)
{
    if (!json_array_size(names))
        return;
    paint(colour, "  %-12s", label);
    printf(" %5zu  %s\n", json_array_size(names), names_in(names).text);
}

static void print_nodes(const json_t *status, enum node_state state)
{
    json_t *names = json_array();

    EACH_OF (node, status, "nodes")
        if (state_of(node) == state)
            json_array_append(names, json_object_get(node, "name"));
    print_row(states[state].colour, states[state].label, names);
    json_decref(names);
}

static void print_versions(json_t *versions)
{
    const char *version;
    struct error label;
    json_t *names;

    json_object_foreach(versions, version, names)
    {
        error_set(&label, "colld %s", version);
        print_row(json_object_size(versions) > 1 ? YELLOW : PLAIN, label.text, names);
    }
}

static void print_status(const json_t *status)
{
    bool healthy = flag_of(status, "healthy");
    long long ranks = 0;

    EACH_OF (node, status, "nodes")
        ranks += number_of(node, "ranks");
    paint(healthy ? GREEN : RED, healthy ? "healthy" : "not healthy");
    printf(", epoch %lld, %lld rank%s running, seen from %s\n", number_of(status, "epoch"), ranks,
           plural(ranks), text_of(status, "node").text);
    printf("  %s\n", text_of(json_object_get(status, "config"), "summary").text);
    for (unsigned state = 0; state < NODE_STATES; state++)
        print_nodes(status, state);
    print_versions(json_object_get(status, "versions"));
    findings_print(json_object_get(status, "findings"));
    if (!count_of(status, "findings"))
        EACH_OF (problem, status, "problems")
            printf("a moment ago, %s\n", printable(json_string_value(problem)).text);
}

/* The asked daemon's own sentences stay only if the fault had passed when the others were asked. */
static void conclude(json_t *status, json_t *findings)
{
    json_t *list = findings_list(findings), *problems = json_object_get(status, "problems");

    if (json_array_size(list))
        json_array_clear(problems);
    EACH_ITEM (finding, list) {
        const char *first =
            json_string_value(json_array_get(json_object_get(finding, "details"), 0));

        json_array_append_new(problems,
                              json_sprintf("%s: %s%s%s", string_of(finding, "text"),
                                           names_in(json_object_get(finding, "nodes")).text,
                                           first ? "; " : "", first ? first : ""));
    }
    json_object_set_new(status, "healthy", json_boolean(!json_array_size(problems)));
    json_object_set_new(status, "versions", health_versions(status));
    json_object_set_new(status, "findings", list);
}

static enum status run_status(const struct command *command)
{
    json_t *status = command_ask(command, "status"), *findings = json_object();
    bool complete = status && health_complete(command, status, findings);

    if (complete) {
        conclude(status, findings);
        if (command->json)
            print_json(json_incref(status));
        else
            print_status(status);
    }

    bool healthy = complete && flag_of(status, "healthy");

    json_decref(findings);
    json_decref(status);
    return healthy ? STATUS_OK : STATUS_PROBLEM;
}

const struct verb verb_status = {
    .name = "status",
    .summary = "show which nodes are up, and what is wrong",
    .run = run_status,
};
