/* collctl doctor: has every daemon examine its machine and links, and compares what they find. */
#include "admin/collctl/doctor.h"

#include "admin/collctl/health.h"
#include "daemon/fabric/units.h"
#include "daemon/serve/ask.h"
#include "daemon/serve/watch/facts.h"
#include "libcoll/core/clock.h"
#include "libcoll/include/coll.h"

#define POLL_SECONDS 0.2
#define POLL_SECONDS_PER_NODE 0.001
#define PATIENCE_NS (90 * SECOND) /* the daemons give up sooner */
#define SLOWEST_SHOWN 8

static const struct fault
    no_daemon = {"daemon", "no daemon answers, so only this machine was checked",
                 "mend what follows, and start colld; 'journalctl -u colld' has its log"},
    not_examined = {"daemon", "only this machine's ports were checked, and no link was measured",
                    "run collctl doctor as root, or as a member of colld.conf's admin_group"},
    no_results = {"mtu", "gave a short answer, but not a long one",
                  "if it happens again, see that its switch port has at least its MTU; try with "
                  "'ping -M do -s SIZE'"},
    odd_key =
        {"key", "the key file differs from that of most nodes",
         "copy the same key to every node before any daemon restarts, and then run collctl rekey"},
    older_key = {"key", "an older key is still accepted",
                 "run collctl rekey once all nodes have the new key file"},
    odd_timing = {"config", "the times in colld.conf differ from those of most nodes",
                  "give all nodes the same, or the impatient ones drop their links to the others"},
    mixed_versions = {"version", "the daemons' versions differ",
                      "finish the upgrade: install the same release everywhere, and restart each "
                      "daemon when its node is idle"},
    other_collctl = {"version", "the daemon on this node is not of collctl's version",
                     "restart colld when this node is idle, so that it runs the installed release"};

static void judge_versions(const json_t *status, json_t *findings)
{
    json_t *versions = health_versions(status), *names;
    const char *version;

    json_object_foreach(versions, version, names)
    {
        if (json_object_size(versions) > 1)
            findings_add(findings, ADVICE, &mixed_versions, nullptr, "%s on %s", version,
                         names_in(names).text);
    }
    EACH_OF (node, status, "nodes")
        if (says(node, "name", string_of(status, "node")) && json_object_get(node, "version") &&
            !says(node, "version", COLL_VERSION))
            findings_add(findings, ADVICE, &other_collctl, string_of(node, "name"),
                         "colld is %s, and collctl " COLL_VERSION, string_of(node, "version"));
    json_decref(versions);
}

/* The commonest string under 'key' among the items that have one. */
static const char *usual_value(const json_t *items, const char *key)
{
    json_t *tallies = json_object();
    const char *usual = "";

    EACH_ITEM (item, items) {
        const char *value = string_of(item, key);

        add_number(tallies, value, *value != '\0');
        if (number_of(tallies, value) > number_of(tallies, usual))
            usual = value;
    }
    json_decref(tallies);
    return usual;
}

static void judge_timing(const json_t *nodes, json_t *findings)
{
    const char *usual = usual_value(nodes, "timing");

    EACH_ITEM (node, nodes)
        if (!says(node, "timing", usual))
            findings_add(findings, PROBLEM, &odd_timing, string_of(node, "node"),
                         "%s: %s; elsewhere %s", string_of(node, "node"), string_of(node, "timing"),
                         usual);
}

/* Connections outlast a change of the file, so nothing else shows this before a restart. */
static bool judge_keys(const struct command *command, json_t *findings)
{
    json_t *survey = command_ask(command, "keys");
    const char *usual = usual_value(json_object_get(survey, "answers"), "key");

    EACH_OF (answer, survey, "answers")
        if (*string_of(answer, "key") && !says(answer, "key", usual))
            findings_add(findings, PROBLEM, &odd_key, string_of(answer, "node"), nullptr);
        else if (flag_of(answer, "older"))
            findings_add(findings, ADVICE, &older_key, string_of(answer, "node"), nullptr);
    json_decref(survey);
    return survey != nullptr;
}

/* A new config ends every connection, and with it every measurement. */
static bool kept_its_config(const struct command *command, const json_t *status)
{
    json_t *config = command_ask(command, "config");
    bool kept = says(config, "digest", string_of(json_object_get(status, "config"), "digest"));

    if (config && !kept)
        print_complaint("the config changed meanwhile; run collctl doctor again");
    json_decref(config);
    return kept;
}

/* ---- The examination ---- */

static bool all_done(const json_t *survey)
{
    EACH_OF (answer, survey, "answers")
        if (!flag_of(answer, "done"))
            return false;
    return true;
}

/* Takes over the first answer. NULL after a complaint. */
static json_t *await_results(const struct command *command, json_t *progress)
{
    uint64_t deadline = clock_ns() + PATIENCE_NS;

    while (progress && !all_done(progress) && clock_ns() < deadline) {
        pause_for(POLL_SECONDS + POLL_SECONDS_PER_NODE * (double)count_of(progress, "answers"));
        json_decref(progress);
        progress = command_ask(command, "examining");
    }

    json_t *results = progress ? command_ask(command, "examined") : nullptr;

    json_decref(progress);
    return results;
}

/* Links are measured many at a time, and may have hindered each other. So the slow ones go again,
 * by themselves. Puts "nodes" and "links" in the report. */
static bool examine(const struct command *command, const struct fabric *fabric, json_t *progress,
                    json_t *report)
{
    for (bool again = true;; again = false) {
        json_t *results = await_results(command, progress);
        char request[48];

        if (!results)
            return false;
        json_object_set(report, "nodes", json_object_get(results, "answers"));
        json_object_set_new(report, "links", rate_links(json_object_get(report, "nodes"), fabric));
        copy_member(report, results, "silent");
        json_decref(results);

        double limit = slow_limit(json_object_get(report, "links"));

        if (!again || limit == 0)
            return true;
        snprintf(request, sizeof(request), "examine %.0f", limit + 1);
        progress = command_ask(command, request);
    }
}

static void judge_silence(const json_t *report, const json_t *status, json_t *findings)
{
    json_t *silent = silent_set(report);

    EACH_OF (node, status, "nodes")
        if (json_object_get(node, "version") && json_object_get(silent, string_of(node, "name")))
            findings_add(findings, PROBLEM, &no_results, string_of(node, "name"), nullptr);
    json_decref(silent);
}

/* The key and the limits that matter are the daemon's, and not this user's. */
static json_t *own_ports(const json_t *status)
{
    json_t *facts = facts_gather("");

    json_object_del(facts, "key");
    json_object_del(facts, "memlock");
    copy_member(facts, status, "node");
    return json_pack("[o*]", facts);
}

static bool check_cluster(const struct command *command, json_t *status, json_t *report,
                          json_t *findings)
{
    struct command of_daemon = {.socket = command->socket};
    struct fabric *fabric;
    struct error err;
    json_t *progress;
    bool done = true;

    if (!health_complete(command, status, findings) || command_fabric(&of_daemon, &fabric))
        return false;
    copy_member(report, status, "node");
    judge_versions(status, findings);
    if (ask_daemon(command->socket, "examine", &progress, &err) == 0) {
        done = examine(command, fabric, progress, report) && kept_its_config(command, status) &&
               judge_keys(command, findings);
    } else {
        findings_add(findings, ADVICE, &not_examined, nullptr, "%s", err.text);
        json_object_set_new(report, "nodes", own_ports(status));
    }
    judge_silence(report, status, findings);
    judge_timing(json_object_get(report, "nodes"), findings);
    judge_machines(json_object_get(report, "nodes"), fabric, findings);
    judge_cables(json_object_get(report, "nodes"), fabric, findings);
    judge_links(json_object_get(report, "links"), findings);
    EACH_OF (node, report, "nodes")
        json_object_del(node, "links");
    fabric_free(fabric);
    return done;
}

/* ---- The report ---- */

static void print_link(const json_t *link)
{
    double rate = real_of(link, "rate"), seconds = real_of(link, "round_trip");
    double capacity = real_of(link, "capacity");

    printf("  %-10s %-10s %-5s %-10s %5lld %10s %12s %12s\n", text_of(link, "from").text,
           text_of(link, "to").text,
           *string_of(link, "transport") ? text_of(link, "transport").text : "down",
           text_of(link, "interface").text, number_of(link, "mtu"),
           seconds > 0 ? format_seconds(seconds).text : "-",
           rate > 0                        ? format_rate(rate).text
           : says(link, "outcome", "none") ? "-"
                                           : text_of(link, "outcome").text,
           capacity > 0 ? format_rate(capacity).text : "-");
}

static void print_links(const json_t *links)
{
    size_t n = json_array_size(links), shown = n > ROWS_MAX ? SLOWEST_SHOWN : n;

    if (n)
        paint(FAINT, "\n  %-10s %-10s %-5s %-10s %5s %10s %12s %12s\n", "FROM", "TO", "OVER",
              "INTERFACE", "MTU", "ROUND TRIP", "RATE", "CONFIGURED");
    for (size_t i = 0; i < shown; i++)
        print_link(json_array_get(links, i));
    print_more(n, shown);
}

static void print_report(const json_t *report)
{
    const json_t *findings = json_object_get(report, "findings");
    size_t problems = findings_count(findings, PROBLEM), advice = findings_count(findings, ADVICE);
    size_t nodes = count_of(report, "nodes"), links = count_of(report, "links");

    if (problems)
        paint(RED, "%zu problem%s", problems, plural(problems));
    else
        paint(GREEN, "no problems");
    if (advice)
        paint(YELLOW, ", %zu piece%s of advice", advice, plural(advice));
    printf("; checked %zu node%s and %zu link%s\n", nodes, plural(nodes), links, plural(links));
    print_links(json_object_get(report, "links"));
    findings_print(findings);
}

/* Else a clean report would seem to vouch for files that nothing has read. */
static void warn_of_unused_options(const struct command *command)
{
    const char *unused = command->fabric_path ? "fabric" : nullptr;

    for (const struct verb_option *option = command->verb->options; option->name; option++)
        if (command_option(command, option->name))
            unused = option->name;
    if (unused)
        print_complaint("a daemon answers, so this checks what it runs, and options such as --%s "
                        "have no effect; 'collctl check FILE' tries a fabric.conf",
                        unused);
}

static enum status run_doctor(const struct command *command)
{
    if (command->shape)
        return complain(STATUS_USAGE,
                        "a shape has no machines to check; give --fabric, or nothing");

    json_t *report = json_pack("{s:[],s:[],s:[]}", "nodes", "links", "silent");
    json_t *findings = json_object(), *status = nullptr;
    struct error err;
    bool done = true;

    if (ask_daemon(command->socket, "status", &status, &err) == 0) {
        warn_of_unused_options(command);
        done = check_cluster(command, status, report, findings);
    } else {
        findings_add(findings, PROBLEM, &no_daemon, nullptr, "%s", err.text);
        json_object_set_new(report, "nodes", judge_start(command, findings));
    }
    json_object_set_new(report, "findings", findings_list(findings));

    bool healthy = done && !findings_count(json_object_get(report, "findings"), PROBLEM);

    json_object_set_new(report, "healthy", json_boolean(healthy));
    if (done && command->json)
        print_json(json_incref(report));
    else if (done)
        print_report(report);
    json_decref(status);
    json_decref(findings);
    json_decref(report);
    return healthy ? STATUS_OK : STATUS_PROBLEM;
}

const struct verb verb_doctor = {
    .name = "doctor",
    .summary = "check devices, addresses, limits, keys, cables and links, and give remedies",
    .takes_graph = true,
    .options = {{"config", "FILE", "with no daemon: the colld.conf that it would be given"},
                {"node", "NAME", "likewise, this node's name"},
                {"key", "FILE", "likewise, the cluster key"},
                {"state-dir", "DIR", "likewise, where it keeps a pushed config"}},
    .run = run_doctor,
};
