#include "admin/collctl/load.h"

#include <math.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/units.h"

#define BAR_COLUMNS 20

static const struct {
    const char *label;
    enum colour colour;
} states[LINK_STATES] = {
    [LINK_STATE_DOWN] = {"down", RED},
    [LINK_STATE_DEGRADED] = {"degraded", YELLOW},
    [LINK_STATE_TCP] = {"tcp", GREEN},
    [LINK_STATE_RDMA] = {"rdma", GREEN},
};

enum link_state link_state_of(const json_t *link)
{
    if (!flag_of(link, "up"))
        return LINK_STATE_DOWN;
    if (flag_of(link, "degraded"))
        return LINK_STATE_DEGRADED;
    return says(link, "transport", "rdma") ? LINK_STATE_RDMA : LINK_STATE_TCP;
}

void print_link_state(enum link_state state)
{
    paint(states[state].colour, "%-8s", states[state].label);
}

/* Orders links by their state if it is faulty, and then from the busiest. */
static int by_link_urgency(const json_t *a, const json_t *b)
{
    int order = (int)min_u64(link_state_of(a), LINK_STATE_TCP) -
                (int)min_u64(link_state_of(b), LINK_STATE_TCP);

    /* In steps, so that heartbeats do not shuffle idle links. */
    if (!order)
        order = ascending((double)(number_of(b, "sending") >> 14),
                          (double)(number_of(a, "sending") >> 14));
    if (!order)
        order = strverscmp(string_of(a, "from"), string_of(b, "from"));
    return order ? order : strverscmp(string_of(a, "to"), string_of(b, "to"));
}

double link_capacity(const struct fabric *fabric, const char *from, const char *to)
{
    uint32_t here = fabric_find(fabric, from), end = fabric_find(fabric, to);
    double rate = INFINITY;

    if (!fabric->rate_known || here >= fabric->n_daemons || end >= fabric->n_daemons || here == end)
        return 0;
    if (fabric->overlay)
        return fabric->link_rate;
    while (here != end) {
        const struct arc *arc = &fabric->arcs[route_arc(fabric, here, end, 0)];

        rate = fmin(rate, arc->rate);
        here = arc->to;
    }
    return rate;
}

json_t *survey_links(const json_t *survey)
{
    json_t *links = json_array();

    EACH_OF (answer, survey, "answers")
        json_array_extend(links, json_object_get(answer, "links"));

    json_t *sorted = sorted_values(links, by_link_urgency);

    json_decref(links);
    return sorted;
}

json_t *survey_totals(const json_t *survey)
{
    json_t *totals = json_object();

    EACH_OF (answer, survey, "answers") {
        for (unsigned state = 0; state < LINK_STATES; state++)
            add_number(totals, states[state].label,
                       number_of(json_object_get(answer, "counts"), states[state].label));
        add_number(totals, "sending", number_of(answer, "sending"));
    }
    return totals;
}

void print_totals(const json_t *totals)
{
    const char *separator = ":";
    long long all = 0;

    for (unsigned state = 0; state < LINK_STATES; state++)
        all += number_of(totals, states[state].label);
    paint(BOLD, "%lld link%s in the cluster, counted from each end", all, plural(all));
    for (unsigned state = LINK_STATES; state-- > 0;) {
        long long count = number_of(totals, states[state].label);

        if (count == 0)
            continue;
        printf("%s ", separator);
        paint(states[state].colour, "%lld %s", count, states[state].label);
        separator = ",";
    }
    printf("; %s in all\n", format_rate(real_of(totals, "sending")).text);
}

void print_load(double rate, double capacity)
{
    printf(" %12s", format_rate(rate).text);
    if (capacity <= 0)
        return;

    int filled = (int)lround(fmin(rate / capacity, 1) * BAR_COLUMNS);

    printf(" %3.0f%% ", 100 * rate / capacity);
    paint(BLUE, "%.*s", filled, "####################");
}
