#include "admin/collctl/health.h"

static const struct fault
    node_down = {"node", "down or out of reach",
                 "start colld there and read its log, or check the network to it. If it is meant "
                 "to be away, use collctl drain"},
    node_silent = {"node", "up, but did not answer",
                   "try again. If it lasts, see whether colld is stopped or starved there"},
    other_config = {"config", "runs another config",
                    "if neither has been pushed, make one the cluster's with collctl push; "
                    "otherwise it catches up by itself, unless its log says why not"},
    config_trouble = {"config", "has trouble with the config",
                      "mend that on the node, which keeps trying by itself"},
    link_down = {"link", "a link is down",
                 "check its cable, ports and routes; collctl doctor finds cables that are in the "
                 "wrong port. Traffic takes a detour meanwhile"},
    link_degraded = {"transport", "a link runs over TCP although both ends have RDMA",
                     "name the RDMA ports' network in 'networks' in fabric.conf, or set transport "
                     "= \"tcp\" if this is meant"};

/* Causes that a handshake names, by the words of daemon/cluster/auth.c. */
static const struct refusal {
    const char *words;
    struct fault fault;
} refusals[] = {
    {"cluster key", {"key", "holds another cluster key", "copy the same key file to every node"}},
    {"wire version",
     {"version", "runs a version that cannot talk to this one",
      "install the same release of colld on every node, and restart the older daemons"}},
    {"the daemon at that address is",
     {"address", "another daemon answers at its address",
      "correct the addresses in fabric.conf or DNS, or 'node' in that daemon's colld.conf"}},
};

static const struct fault *refusal_in(const char *why)
{
    for (size_t i = 0; i < ARRAY_LEN(refusals); i++)
        if (strstr(why, refusals[i].words))
            return &refusals[i].fault;
    return nullptr;
}

/* Both ends tell of a link, and once is enough. */
static bool is_first_account(json_t *seen, const char *from, const char *to)
{
    bool first = !json_object_get(json_object_get(seen, to), from);

    json_object_set_new(entry_of(seen, from), to, json_true());
    return first;
}

static void judge_link(const json_t *link, json_t *nodes, json_t *seen, json_t *findings)
{
    const char *from = string_of(link, "from"), *to = string_of(link, "to");
    json_t *far = json_object_get(nodes, to);
    bool up = flag_of(link, "up");

    if (!up && !flag_of(far, "up")) {
        if (flag_of(link, "other_config"))
            json_object_set_new(far, "other_config", json_true());
        if (!json_object_get(far, "why") || flag_of(link, "other_config") ||
            refusal_in(string_of(link, "why")))
            json_object_set_new(far, "why",
                                json_sprintf("from %s: %s", from, string_of(link, "why")));
        return;
    }
    /* Any other link is down while it is first dialled. */
    if (!(up ? flag_of(link, "degraded") : flag_of(link, "neighbour")) || flag_of(far, "drained") ||
        flag_of(json_object_get(nodes, from), "drained") || !is_first_account(seen, from, to))
        return;
    findings_add(findings, PROBLEM, up ? &link_degraded : &link_down, from, "%s to %s: %s", from,
                 to, string_of(link, "why"));
    findings_add(findings, PROBLEM, up ? &link_degraded : &link_down, to, nullptr);
}

static void judge_node(const json_t *node, json_t *findings)
{
    const char *name = string_of(node, "name"), *why = string_of(node, "why");
    const struct fault *cause = flag_of(node, "other_config") ? &other_config : refusal_in(why);

    if (flag_of(node, "drained"))
        return;
    if (!flag_of(node, "up"))
        findings_add(findings, PROBLEM, cause ? cause : &node_down, name, *why ? "%s, %s" : nullptr,
                     name, why);
    else if (json_object_get(node, "problem"))
        findings_add(findings, PROBLEM, &config_trouble, name, "%s: %s", name,
                     string_of(node, "problem"));
    else if (!json_object_get(node, "version"))
        findings_add(findings, PROBLEM, &node_silent, name, nullptr);
}

bool health_complete(const struct command *command, json_t *status, json_t *findings)
{
    json_t *survey = command_ask(command, "health");

    if (!survey)
        return false;

    json_t *nodes = json_object(), *seen = json_object();

    EACH_OF (node, status, "nodes")
        json_object_set(nodes, string_of(node, "name"), node);
    EACH_OF (answer, survey, "answers") {
        json_t *node = json_object_get(nodes, string_of(answer, "node"));

        copy_member(node, answer, "version");
        copy_member(node, answer, "ranks");
        copy_member(node, answer, "problem");
        EACH_OF (link, answer, "links")
            judge_link(link, nodes, seen, findings);
    }
    EACH_OF (node, status, "nodes")
        judge_node(node, findings);
    json_decref(seen);
    json_decref(nodes);
    json_decref(survey);
    return true;
}

json_t *health_versions(const json_t *status)
{
    json_t *versions = json_object();

    EACH_OF (node, status, "nodes") {
        const char *version = string_of(node, "version");

        if (*version && !json_object_get(versions, version))
            json_object_set_new(versions, version, json_array());
        json_array_append(json_object_get(versions, version), json_object_get(node, "name"));
    }
    return versions;
}
