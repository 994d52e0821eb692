/* collctl links: the connections of the whole cluster, with their counters and load. */
#include "admin/collctl/load.h"
#include "daemon/fabric/hostlist.h"
#include "daemon/fabric/units.h"

#define BUSIEST_SHOWN 8

static void print_link(const json_t *link)
{
    printf("  %-10s %-10s ", text_of(link, "from").text, text_of(link, "to").text);
    print_link_state(link_state_of(link));
    printf(" %12s %9s %9s %6lld  %-21s %s", format_rate(real_of(link, "sending")).text,
           format_size(number_of(link, "bytes_sent")).text,
           format_size(number_of(link, "bytes_received")).text, number_of(link, "reconnects"),
           text_of(link, "address").text, text_of(link, "why").text);
    if (number_of(link, "rails") > 1)
        printf("; %lld rails", number_of(link, "rails"));
    putchar('\n');
}

static void print_table(const json_t *links, size_t most)
{
    paint(FAINT, "  %-10s %-10s %-8s %12s %9s %9s %6s  %-21s %s\n", "FROM", "TO", "STATE", "LOAD",
          "SENT", "RECEIVED", "BREAKS", "ADDRESS", "WHY");
    for (size_t i = 0; i < json_array_size(links) && i < most; i++)
        print_link(json_array_get(links, i));
}

/* Of the links that the other nodes found worth telling, the faulty or the busy. A silent node
 * explains all the links to it. */
static void print_elsewhere(const json_t *links, const json_t *survey, bool faulty)
{
    json_t *chosen = json_array(), *silent = silent_set(survey);
    size_t explained = 0;

    EACH_ITEM (link, links) {
        if (says(link, "from", string_of(survey, "node")) ||
            (link_state_of(link) < LINK_STATE_TCP) != faulty)
            continue;
        if (faulty && json_object_get(silent, string_of(link, "to")))
            explained++;
        else
            json_array_append(chosen, link);
    }
    if (json_array_size(chosen) || explained)
        puts(faulty ? "\nFaulty elsewhere:" : "\nBusiest elsewhere:");
    if (explained)
        printf("  %zu link%s to nodes that do not answer: %s\n", explained, plural(explained),
               names_in(json_object_get(survey, "silent")).text);
    if (json_array_size(chosen))
        print_table(chosen, faulty ? ROWS_MAX : BUSIEST_SHOWN);
    if (faulty)
        print_hidden_rows(json_array_size(chosen));
    json_decref(silent);
    json_decref(chosen);
}

/* From summaries, which stay small however many links there are. */
static enum status print_overview(const struct command *command)
{
    json_t *here = command_ask(command, "own-links");
    json_t *survey = here ? command_ask(command, "health") : nullptr;

    if (!survey) {
        json_decref(here);
        return STATUS_PROBLEM;
    }

    json_t *totals = survey_totals(survey), *own = survey_links(here), *told = survey_links(survey);

    print_totals(totals);
    if (json_array_size(own)) {
        printf("\nFrom %s:\n", text_of(survey, "node").text);
        print_table(own, ROWS_MAX);
        print_hidden_rows(json_array_size(own));
    }
    print_elsewhere(told, survey, true);
    print_elsewhere(told, survey, false);
    fflush(stdout);
    warn_of_silence(survey);
    json_decref(told);
    json_decref(own);
    json_decref(totals);
    json_decref(survey);
    json_decref(here);
    return STATUS_OK;
}

static enum status read_nodes(const struct command *command, struct names *names)
{
    struct fabric *fabric;
    struct error err;
    uint32_t daemon;

    if (hostlist_expand(command->operands[0], FABRIC_HOSTS_MAX + FABRIC_ROUTERS_MAX, names, &err) <
        0)
        return complain(STATUS_USAGE, "%s", err.text);

    enum status status = command_fabric(command, &fabric);

    for (uint32_t i = 0; status == STATUS_OK && i < names->count; i++)
        status = find_daemon(fabric, names->items[i], &daemon);
    fabric_free(fabric);
    return status;
}

/* Spares most nodes their answer: only those reply whose names start as all of these do. */
static json_t *ask_links(const struct command *command, const struct names *names)
{
    const char *first = names->count ? names->items[0] : "";
    size_t common = strlen(first);
    char request[56];

    for (uint32_t i = 1; i < names->count; i++)
        while (strncasecmp(first, names->items[i], common) != 0)
            common--;
    snprintf(request, sizeof(request), "links %.*s", (int)common, first);
    return command_ask(command, command_option(command, "local") ? "own-links" : request);
}

/* With no names, those of every node that is asked. */
static enum status list_links(const struct command *command, const struct names *names)
{
    json_t *survey = ask_links(command, names);

    if (!survey)
        return STATUS_PROBLEM;
    EACH_OF (answer, survey, "answers")
        if (names->count && names_find(names, string_of(answer, "node")) == NO_NAME)
            json_object_del(answer, "links");

    json_t *links = survey_links(survey);

    if (command_option(command, "local"))
        EACH_OF (answer, survey, "answers")
            json_object_set(survey, "rdma", json_object_get(answer, "rdma"));
    json_object_del(survey, "answers");
    json_object_set_new(survey, "links", links);
    if (command->json)
        print_json(json_incref(survey));
    else
        print_table(links, SIZE_MAX);
    fflush(stdout);
    warn_of_silence(survey);
    json_decref(survey);
    return STATUS_OK;
}

static enum status run_links(const struct command *command)
{
    bool local = command_option(command, "local");
    struct names names = {};

    if (local && command->operands[0])
        return complain(STATUS_USAGE, "--local and NODES each choose the nodes; keep one");
    if (!command->json && !local && !command->operands[0])
        return print_overview(command);

    enum status status = command->operands[0] ? read_nodes(command, &names) : STATUS_OK;

    if (status == STATUS_OK)
        status = list_links(command, &names);
    names_clear(&names);
    return status;
}

const struct verb verb_links = {
    .name = "links",
    .operands = "[NODES]",
    .summary = "show the connections between daemons, their transport and their traffic",
    .max_operands = 1,
    .options = {{"local", nullptr, "only this node's, without asking any other"}},
    .run = run_links,
};
