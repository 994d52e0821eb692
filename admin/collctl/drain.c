/* collctl drain and resume: take nodes out of service, and bring them back. */
#include <limits.h>
#include <math.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "admin/collctl/option.h"
#include "daemon/fabric/hostlist.h"

#define NO_WAIT (-1.0) /* in place of the seconds to wait for idleness */

/* In the fabric's own spelling. With no operand, the asked node. */
static enum status read_nodes(const struct change *change, struct names *nodes)
{
    const struct fabric *fabric = change->fabric;
    struct names given = {};
    enum status status = STATUS_OK;
    struct error err;
    uint32_t daemon;

    for (char **operand = change->command->operands; status == STATUS_OK && *operand; operand++)
        if (hostlist_expand(*operand, FABRIC_HOSTS_MAX + FABRIC_ROUTERS_MAX, &given, &err) < 0)
            status = complain(STATUS_USAGE, "%s", err.text);
    if (!change->command->operands[0])
        names_add(&given, text_of(change->config, "node").text);
    for (uint32_t i = 0; status == STATUS_OK && i < given.count; i++)
        if ((status = find_daemon(fabric, given.items[i], &daemon)) == STATUS_OK)
            names_add(nodes, fabric->vertices[daemon].name);
    names_clear(&given);
    return status;
}

static void print_state(json_t *names, const char *state)
{
    if (json_array_size(names))
        printf("%s %s %s\n", names_in(names).text, json_array_size(names) == 1 ? "is" : "are",
               state);
}

static enum status report(const struct change *change, const struct names *nodes, const char *state)
{
    json_t *all = json_array(), *heard = json_array(), *away = json_array();
    json_t *silent = silent_set(change->survey);

    for (uint32_t i = 0; i < nodes->count; i++) {
        json_array_append_new(all, json_string(nodes->items[i]));
        json_array_append_new(json_object_get(silent, nodes->items[i]) ? away : heard,
                              json_string(nodes->items[i]));
    }

    enum status status = change_report(change, json_pack("{s:o}", "nodes", all));

    if (!change->command->json) {
        print_state(heard, state);
        print_state(away, "out of reach");
    }
    json_decref(heard);
    json_decref(away);
    json_decref(silent);
    return status;
}

static enum status set_drained(const struct command *command, bool drained, double seconds)
{
    struct names nodes = {};
    struct change change;
    enum status status = change_open(command, &change);

    if (status == STATUS_OK && flag_of(change.config, "alone"))
        status =
            complain(STATUS_PROBLEM, "this node stands alone; push a config that has it first");
    if (status == STATUS_OK)
        status = read_nodes(&change, &nodes);
    if (status == STATUS_OK)
        status = change_drain(&change, &nodes, drained);
    if (status == STATUS_OK && seconds != NO_WAIT)
        status = change_await_idle(&change, &nodes, seconds);
    if (status == STATUS_OK)
        status = report(&change, &nodes,
                        !drained             ? "in service"
                        : seconds != NO_WAIT ? "drained and idle"
                                             : "draining");
    change_close(&change);
    names_clear(&nodes);
    return status;
}

static enum status run_drain(const struct command *command)
{
    double seconds = INFINITY;

    if (time_option(command, "timeout", &seconds) != STATUS_OK)
        return STATUS_USAGE;
    return set_drained(command, true, command_option(command, "no-wait") ? NO_WAIT : seconds);
}

static enum status run_resume(const struct command *command)
{
    return set_drained(command, false, NO_WAIT);
}

const struct verb verb_drain = {
    .name = "drain",
    .operands = "[NODES]",
    .summary = "move traffic off nodes, keep new ranks out, and wait for their jobs",
    .max_operands = UINT_MAX,
    .options = {{"timeout", "TIME", "give up waiting after this; the nodes stay drained"},
                {"no-wait", nullptr, "do not wait for the jobs"},
                FORCE_OPTION},
    .run = run_drain,
};

const struct verb verb_resume = {
    .name = "resume",
    .operands = "[NODES]",
    .summary = "put drained nodes back in service",
    .max_operands = UINT_MAX,
    .options = {FORCE_OPTION},
    .run = run_resume,
};
