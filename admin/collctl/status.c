/* collctl status: the health of the whole cluster, as one daemon sees it. */
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/command.h"

enum node_state {
    HOST_UP,
    ROUTER_UP,
    OTHER_CONFIG,
    DOWN,
    NODE_STATES
};

static const struct {
    const char *label;
    enum colour colour;
} states[NODE_STATES] = {
    [HOST_UP] = {"hosts up", GREEN},
    [ROUTER_UP] = {"routers up", GREEN},
    [OTHER_CONFIG] = {"other config", YELLOW},
    [DOWN] = {"down", RED},
};

static enum node_state state_of(const json_t *node)
{
    if (!flag_of(node, "up"))
        return DOWN;
    if (!flag_of(node, "same_config"))
        return OTHER_CONFIG;
    return strcmp(text_of(node, "role").text, "router") == 0 ? ROUTER_UP : HOST_UP;
}

static void print_nodes(const json_t *nodes, enum node_state state)
{
    const char **names = allocate(json_array_size(nodes), sizeof(*names));
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *name = json_string_value(json_object_get(node, "name"));

        if (name && state_of(node) == state)
            names[count++] = name;
    }
    if (count > 0) {
        paint(states[state].colour, "  %-12s", states[state].label);
        printf(" %5zu  %s\n", count, name_list(names, count).text);
    }
    free(names);
}

static void print_status(const json_t *answer)
{
    const json_t *problems = json_object_get(answer, "problems");
    long long groups = number_of(answer, "groups"), ranks = number_of(answer, "ranks");
    bool healthy = flag_of(answer, "healthy");

    paint(healthy ? GREEN : RED, healthy ? "healthy" : "not healthy");
    printf(", epoch %lld, seen from %s, which serves %lld rank%s in %lld group%s\n",
           number_of(answer, "epoch"), text_of(answer, "node").text, ranks, plural(ranks), groups,
           plural(groups));
    for (unsigned state = 0; state < NODE_STATES; state++)
        print_nodes(json_object_get(answer, "nodes"), state);
    if (json_array_size(problems) > 0)
        puts("\nProblems:");
    for (size_t i = 0; i < json_array_size(problems) && i < ROWS_MAX; i++)
        printf("  %s\n", printable(json_string_value(json_array_get(problems, i))).text);
    print_hidden_rows(json_array_size(problems));
}

static enum status run_status(const struct command *command)
{
    json_t *answer = command_ask(command, "status");
    enum status status = flag_of(answer, "healthy") ? STATUS_OK : STATUS_PROBLEM;

    if (answer && command->json)
        print_json(json_incref(answer));
    else if (answer)
        print_status(answer);
    json_decref(answer);
    return status;
}

const struct verb verb_status = {
    .name = "status",
    .summary = "show which nodes are up, and what is wrong",
    .run = run_status,
};
