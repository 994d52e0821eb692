/* collctl links: the connections of the whole cluster, and the asked node's own in detail. */
#include <string.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/command.h"
#include "daemon/fabric/units.h"

enum link_state {
    RDMA,
    TCP,
    DEGRADED,
    DOWN,
    LINK_STATES
};

static const struct {
    const char *label;
    enum colour colour;
} states[LINK_STATES] = {
    [RDMA] = {"rdma", GREEN},
    [TCP] = {"tcp", GREEN},
    [DEGRADED] = {"degraded", YELLOW},
    [DOWN] = {"down", RED},
};

static enum link_state state_of(const json_t *link)
{
    if (!flag_of(link, "up"))
        return DOWN;
    if (flag_of(link, "degraded"))
        return DEGRADED;
    return strcmp(text_of(link, "transport").text, "rdma") == 0 ? RDMA : TCP;
}

static bool leaves(const json_t *link, const json_t *answer)
{
    return json_equal(json_object_get(link, "from"), json_object_get(answer, "node"));
}

static void print_totals(const json_t *links)
{
    size_t counts[LINK_STATES] = {0}, total = json_array_size(links);
    const char *separator = ":";

    for (size_t i = 0; i < total; i++)
        counts[state_of(json_array_get(links, i))]++;
    paint(BOLD, "%zu link%s in the cluster, counted from each end", total, plural(total));
    for (unsigned state = 0; state < LINK_STATES; state++) {
        if (counts[state] == 0)
            continue;
        printf("%s ", separator);
        paint(states[state].colour, "%zu %s", counts[state], states[state].label);
        separator = ",";
    }
    putchar('\n');
}

static void print_own_link(const json_t *link)
{
    enum link_state state = state_of(link);

    printf("  %-12s ", text_of(link, "to").text);
    paint(states[state].colour, "%-8s", states[state].label);
    printf(" %-21s %9s %9s %10lld  %s\n", text_of(link, "address").text,
           format_size(number_of(link, "bytes_sent")).text,
           format_size(number_of(link, "bytes_received")).text, number_of(link, "reconnects"),
           text_of(link, "why").text);
}

static void print_other_link(const json_t *link)
{
    enum link_state state = state_of(link);

    paint(states[state].colour, "  %-8s", states[state].label);
    printf(" %s -> %s\n", text_of(link, "from").text, text_of(link, "to").text);
}

static void print_heading(const json_t *answer, bool own)
{
    if (!own) {
        puts("\nElsewhere:");
        return;
    }
    printf("\nFrom %s:\n", text_of(answer, "node").text);
    paint(FAINT, "  %-12s %-8s %-21s %9s %9s %10s  %s\n", "TO", "STATE", "ADDRESS", "SENT",
          "RECEIVED", "RECONNECTS", "WHY");
}

/* Lists the asked node's links, or the others' faulty ones. The worst go first, so that the limit
 * on rows does not hide them. */
static void print_rows(const json_t *answer, bool own)
{
    const json_t *links = json_object_get(answer, "links");
    size_t count = 0;

    for (int state = DOWN; state >= (own ? RDMA : DEGRADED); state--) {
        for (size_t i = 0; i < json_array_size(links); i++) {
            const json_t *link = json_array_get(links, i);

            if (leaves(link, answer) != own || (int)state_of(link) != state)
                continue;
            if (count == 0)
                print_heading(answer, own);
            if (count++ < ROWS_MAX)
                (own ? print_own_link : print_other_link)(link);
        }
    }
    print_hidden_rows(count);
}

static enum status run_links(const struct command *command)
{
    json_t *answer = command_ask(command, "links");

    if (!answer)
        return STATUS_PROBLEM;
    if (command->json)
        return print_json(answer);
    print_totals(json_object_get(answer, "links"));
    print_rows(answer, true);
    print_rows(answer, false);
    json_decref(answer);
    return STATUS_OK;
}

const struct verb verb_links = {
    .name = "links",
    .summary = "show the connections between daemons, their transport and their traffic",
    .run = run_links,
};
