/* Where cables lead, and whether their two ends agree. */
#include "admin/collctl/doctor.h"

static const struct fault
    miscabled = {"cabling", "a cable is in the wrong port",
                 "move the cables to match fabric.conf, or change its topology, or the ports' "
                 "addresses and routes, to match the cables"},
    on_switch = {"cabling", "a port leads to a switch, where fabric.conf has a direct cable",
                 "name the cables' network in 'networks' in fabric.conf; or, if there are no such "
                 "cables, put over = \"switched\" in its topology"},
    deaf = {"cabling", "the cables could not be traced",
            "free that UDP port, or allow the daemon to use it"},
    odd_mtu = {"mtu", "the two ends of a link differ in MTU",
               "give both the same with 'ip link set INTERFACE mtu N', and no more than the "
               "switches between them carry"};

static const json_t *link_to(const json_t *node, const char *peer)
{
    EACH_OF (link, node, "links")
        if (says(link, "to", peer))
            return link;
    return nullptr;
}

/* ---- Cabling ---- */

/* With a NULL peer, of anyone. */
static size_t count_heard(const json_t *node, const char *interface, const char *peer)
{
    size_t n = 0;

    EACH_OF (beacon, node, "heard")
        n += says(beacon, "interface", interface) && (!peer || says(beacon, "node", peer));
    return n;
}

/* The cabled neighbour whose traffic leaves by this port, or NULL. */
static const char *meant_for(const json_t *node, const char *interface, const struct fabric *fabric)
{
    uint32_t self = fabric_find(fabric, string_of(node, "node"));

    EACH_OF (link, node, "links")
        if (says(link, "interface", interface) &&
            fabric_cabled(fabric, self, fabric_find(fabric, string_of(link, "to"))))
            return string_of(link, "to");
    return nullptr;
}

static void judge_beacon(const json_t *node, const json_t *beacon, const struct fabric *fabric,
                         json_t *findings)
{
    const char *name = string_of(node, "node"), *port = string_of(beacon, "interface");
    const char *peer = string_of(beacon, "node"), *meant = meant_for(node, port, fabric);
    const char *routed = string_of(link_to(node, peer), "interface");
    uint32_t self = fabric_find(fabric, name), other = fabric_find(fabric, peer);
    struct error fault;

    if (other >= fabric->n_daemons)
        return;
    if (!fabric_adjacent(fabric, self, other))
        error_set(&fault, "which has no cable to it in fabric.conf");
    else if (fabric_cabled(fabric, self, other) && *routed && !count_heard(node, routed, peer))
        error_set(&fault, "but traffic for it leaves by %s", routed);
    else if (*string_of(beacon, "meant") && !says(beacon, "meant", name))
        error_set(&fault, "which is %s's port toward %s", peer, string_of(beacon, "meant"));
    else
        return;
    if (meant && strcmp(meant, peer) == 0)
        meant = nullptr;
    if (count_heard(node, port, nullptr) > 1)
        findings_add(findings, PROBLEM, &on_switch, name, "%s of %s also reaches %s", port, name,
                     peer);
    else
        findings_add(findings, PROBLEM, &miscabled, name, "%s of %s leads to %s of %s, %s%s%s",
                     port, name, string_of(beacon, "its_interface"), peer, fault.text,
                     meant ? "; it should lead to " : "", meant ? meant : "");
}

/* ---- MTU ---- */

static bool has_mtu(const json_t *link)
{
    return number_of(link, "mtu") > 0 && !flag_of(link, "local");
}

/* How many ends have this one's MTU is kept under that MTU. */
static json_t *tally_of(json_t *tallies, const json_t *link)
{
    char key[24];

    snprintf(key, sizeof(key), "%lld", number_of(link, "mtu"));
    return entry_of(tallies, key);
}

/* The end with the rarer MTU takes the blame, or else that with the smaller. */
static void judge_mtu(const json_t *node, const json_t *link, const json_t *by_name,
                      json_t *tallies, json_t *findings)
{
    const char *name = string_of(node, "node"), *peer = string_of(link, "to");
    const json_t *back = link_to(json_object_get(by_name, peer), name);
    long long mine = number_of(link, "mtu"), theirs = number_of(back, "mtu");

    if (!has_mtu(link) || !has_mtu(back) || mine == theirs)
        return;

    long long rarer =
        number_of(tally_of(tallies, back), "ends") - number_of(tally_of(tallies, link), "ends");

    if (rarer > 0 || (rarer == 0 && mine < theirs))
        findings_add(findings, PROBLEM, &odd_mtu, name, "%s of %s has %lld, and %s of %s has %lld",
                     string_of(link, "interface"), name, mine, string_of(back, "interface"), peer,
                     theirs);
}

void judge_cables(const json_t *nodes, const struct fabric *fabric, json_t *findings)
{
    json_t *by_name = json_object(), *tallies = json_object();

    EACH_ITEM (node, nodes) {
        json_object_set(by_name, string_of(node, "node"), node);
        EACH_OF (link, node, "links")
            add_number(tally_of(tallies, link), "ends", has_mtu(link));
    }
    EACH_ITEM (node, nodes) {
        const char *name = string_of(node, "node");

        if (fabric_find(fabric, name) >= fabric->n_daemons)
            continue;
        if (*string_of(node, "deaf"))
            findings_add(findings, ADVICE, &deaf, name, "%s: %s", name, string_of(node, "deaf"));
        EACH_OF (beacon, node, "heard")
            judge_beacon(node, beacon, fabric, findings);
        EACH_OF (link, node, "links")
            judge_mtu(node, link, by_name, tallies, findings);
    }
    json_decref(tallies);
    json_decref(by_name);
}
