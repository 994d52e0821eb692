/* Measured rates and latencies. A daemon cannot fill the fastest links, so each is held to what the
 * cluster's other links reach, and not only to the config. */
#include <math.h>
#include <stdlib.h>

#include "admin/collctl/doctor.h"
#include "admin/collctl/load.h"
#include "daemon/fabric/units.h"

#define SLOW_SHARE 0.5        /* of the expected rate */
#define TYPICAL_QUANTILE 0.75 /* high, since one bad port slows many links of a small cluster */
#define EASY_RATE (1e9 / 8)   /* which any daemon reaches */
#define LATE_FACTOR 5
#define LATE_SECONDS 200e-6 /* on top, for waking a daemon */

static const struct fault
    slow_node = {"rate", "all links of a node are slow",
                 "check the speed and the error counters of its port (ethtool, ibstat, perfquery), "
                 "its cable, its PCIe slot, and what else runs there"},
    slow_link = {"rate", "a link is slow",
                 "check the speed and the error counters of both ports (ethtool, ibstat, "
                 "perfquery), and reseat or replace the cable"},
    slow_everywhere = {"rate", "most links reach under half of their configured rate",
                       "compare with ib_write_bw or iperf3. If those reach it, the daemon's one "
                       "thread is the limit; if not, correct the rate in fabric.conf"},
    late_link = {"latency", "a link has a much longer round trip than the others",
                 "check its route for a detour, and both nodes for load and for power saving"},
    stalled_link = {"mtu", "a link carries small frames, but long ones did not arrive",
                    "see that every switch port on its way has at least the nodes' MTU; try with "
                    "'ping -M do -s SIZE'"},
    busy_link = {"rate", "jobs were using some links, so their rates were not measured",
                 "run collctl doctor again when those nodes are idle; collctl top shows their "
                 "load now"};

/* A link within one machine has no cable to judge, and only competes for processors. */
static bool is_rated(const json_t *link)
{
    return says(link, "outcome", "measured") && !flag_of(link, "local");
}

static double rate_over_capacity(const json_t *link)
{
    return real_of(link, "rate") / (real_of(link, "capacity") > 0 ? real_of(link, "capacity") : 1);
}

static double round_trip(const json_t *link)
{
    return real_of(link, "round_trip");
}

static int by_value(const void *a, const void *b)
{
    return ascending(*(const double *)a, *(const double *)b);
}

/* Among the rated links of a transport; 0 if there are none. */
static double quantile(const json_t *links, const char *transport, double (*figure)(const json_t *),
                       double share)
{
    double *values = allocate(json_array_size(links), sizeof(*values));
    size_t n = 0;

    EACH_ITEM (link, links)
        if (is_rated(link) && says(link, "transport", transport))
            values[n++] = figure(link);
    qsort(values, n, sizeof(*values), by_value);

    double value = values[(size_t)((double)n * share)];

    free(values);
    return value;
}

static const char *const transports[] = {"rdma", "tcp"};

static void set_expected(const json_t *links, const char *transport)
{
    double typical = quantile(links, transport, rate_over_capacity, TYPICAL_QUANTILE);

    EACH_ITEM (link, links) {
        double capacity = real_of(link, "capacity");
        double expected =
            capacity > 0 ? fmax(fmin(typical, 1) * capacity, fmin(capacity, EASY_RATE)) : typical;

        if (is_rated(link) && says(link, "transport", transport))
            json_object_set_new(link, "expected", json_real(expected));
    }
}

/* Links with no rate come last. */
static double merit(const json_t *link)
{
    double expected = real_of(link, "expected"), rate = real_of(link, "rate");

    return expected > 0 ? rate / expected : rate > 0 ? rate : INFINITY;
}

static int by_merit(const json_t *a, const json_t *b)
{
    return ascending(merit(a), merit(b));
}

json_t *rate_links(const json_t *nodes, const struct fabric *fabric)
{
    json_t *links = json_array();

    EACH_ITEM (node, nodes)
        EACH_OF (link, node, "links") {
            const char *from = string_of(node, "node");

            json_object_set(link, "from", json_object_get(node, "node"));
            json_object_set_new(link, "capacity",
                                json_real(link_capacity(fabric, from, string_of(link, "to"))));
            json_array_append(links, link);
        }
    for (size_t i = 0; i < ARRAY_LEN(transports); i++)
        set_expected(links, transports[i]);

    json_t *sorted = sorted_values(links, by_merit);

    json_decref(links);
    return sorted;
}

static bool is_slow(const json_t *link)
{
    return real_of(link, "rate") < SLOW_SHARE * real_of(link, "expected");
}

double slow_limit(const json_t *links)
{
    double limit = 0;

    EACH_ITEM (link, links)
        if (is_slow(link))
            limit = fmax(limit, SLOW_SHARE * real_of(link, "expected"));
        else if (says(link, "outcome", "stalled"))
            limit = fmax(limit, 1);
    return limit;
}

static bool is_slow_node(const json_t *tallies, const char *name)
{
    const json_t *tally = json_object_get(tallies, name);

    return number_of(tally, "slow") > 1 && !number_of(tally, "well");
}

static void report_link(json_t *findings, enum level level, const struct fault *fault,
                        const json_t *link, const char *figures)
{
    const char *from = string_of(link, "from"), *to = string_of(link, "to");

    findings_add(findings, level, fault, from, "%s to %s, by %s%s", from, to,
                 string_of(link, "interface"), figures);
    findings_add(findings, level, fault, to, nullptr);
}

static void report_slow(const json_t *link, const json_t *tallies, json_t *findings)
{
    const char *from = string_of(link, "from");
    struct error figures;

    error_set(&figures, ": %s, where %s is expected", format_rate(real_of(link, "rate")).text,
              format_rate(real_of(link, "expected")).text);
    if (is_slow_node(tallies, from))
        findings_add(findings, PROBLEM, &slow_node, from, "%s to %s, by %s%s", from,
                     string_of(link, "to"), string_of(link, "interface"), figures.text);
    else if (!is_slow_node(tallies, string_of(link, "to")))
        report_link(findings, PROBLEM, &slow_link, link, figures.text);
}

static void judge_transport(const json_t *links, const char *transport, json_t *findings)
{
    double usual = quantile(links, transport, round_trip, 0.5);
    double share = quantile(links, transport, rate_over_capacity, TYPICAL_QUANTILE);
    struct error figures;

    /* With no configured rate, this is in bytes per second. */
    if (share > 0 && share < SLOW_SHARE)
        findings_add(findings, ADVICE, &slow_everywhere, nullptr, "over %s they reach about %.0f%%",
                     transport, 100 * share);
    EACH_ITEM (link, links) {
        if (!is_rated(link) || !says(link, "transport", transport) ||
            round_trip(link) < LATE_FACTOR * usual + LATE_SECONDS)
            continue;
        error_set(&figures, ": %s, where most take %s", format_seconds(round_trip(link)).text,
                  format_seconds(usual).text);
        report_link(findings, ADVICE, &late_link, link, figures.text);
    }
}

void judge_links(const json_t *links, json_t *findings)
{
    json_t *tallies = json_object();

    EACH_ITEM (link, links)
        if (is_rated(link))
            add_number(entry_of(tallies, string_of(link, "from")), is_slow(link) ? "slow" : "well",
                       1);
    EACH_ITEM (link, links) {
        if (is_slow(link))
            report_slow(link, tallies, findings);
        else if (says(link, "outcome", "stalled"))
            report_link(findings, PROBLEM, &stalled_link, link, "");
        else if (says(link, "outcome", "busy"))
            findings_add(findings, ADVICE, &busy_link, string_of(link, "from"), nullptr);
    }
    for (size_t i = 0; i < ARRAY_LEN(transports); i++)
        judge_transport(links, transports[i], findings);
    json_decref(tallies);
}
