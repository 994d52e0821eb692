/* fabric.conf: the daemons, their addresses and the networks between them. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/config.h"
#include "daemon/fabric/hostlist.h"

#define NETWORKS_MAX 65536
#define ADDRESS_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%"

/* Hosts go straight into the fabric. Routers follow them, in the order of 'routers'. */
struct roster {
    const struct settings *settings;
    struct fabric *fabric;
    struct names routers;
    struct vertex *router_entries; /* by router: the address and port that 'nodes' gave it */
    struct names endpoints;        /* "ADDRESS PORT", by vertex */
};

static bool is_address(const char *address)
{
    char bare[INET6_ADDRSTRLEN];
    struct in6_addr parsed;

    if (address[strspn(address, ADDRESS_LETTERS)] != '\0')
        return false;
    snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(address, "%"), address);
    if (strchr(address, ':'))
        return inet_pton(AF_INET6, bare, &parsed) == 1;
    /* The resolver would take "10.1.2" and "010.0.0.1" for other addresses than were meant. */
    return address[strspn(address, "0123456789.")] != '\0' ||
           inet_pton(AF_INET, address, &parsed) == 1;
}

/* A name is the address by default. One that only looks like an IPv4 address would be misread. */
static bool is_false_address(const char *name)
{
    return strchr(name, '.') && name[strspn(name, "0123456789.")] == '\0' && !is_address(name);
}

static int refuse_twice(const struct roster *roster, const config_setting_t *at, const char *name)
{
    return settings_fail(roster->settings, at, "nodes: '%s' is listed twice; remove one", name);
}

static int add_daemon(struct roster *roster, const config_setting_t *at, const char *name,
                      const char *address, uint16_t port)
{
    char endpoint[HOSTLIST_NAME_MAX + 8];

    if (is_false_address(address))
        return settings_fail(roster->settings, at,
                             "'%.100s' is neither a host name nor an IP address; write four "
                             "numbers without leading zeros, or give the node an 'address'",
                             address);

    int rc = fabric_add_vertex(roster->fabric, name, address, port);
    if (rc == -EEXIST)
        return refuse_twice(roster, at, name);
    snprintf(endpoint, sizeof(endpoint), "%s %u", address, port);
    if (rc == 0)
        rc = names_add(&roster->endpoints, endpoint);
    if (rc == -EEXIST)
        return settings_fail(
            roster->settings, at,
            "%.100s and %.100s both listen on %.100s port %u; give one another address or port",
            roster->fabric->vertices[names_find(&roster->endpoints, endpoint)].name, name, address,
            port);
    return rc < 0 ? out_of_memory(roster->settings->err) : 0;
}

static int add_node(struct roster *roster, const config_setting_t *at, const char *name,
                    const char *address, uint16_t port)
{
    uint32_t router = names_find(&roster->routers, name);

    if (router == NO_NAME && roster->fabric->n_hosts++ == FABRIC_HOSTS_MAX) {
        error_set(roster->settings->err, "'nodes' goes past the limit of %d hosts; list fewer",
                  FABRIC_HOSTS_MAX);
        settings_locate(roster->settings, at);
        return -E2BIG;
    }
    if (router == NO_NAME)
        return add_daemon(roster, at, name, address, port);

    struct vertex *entry = &roster->router_entries[router];
    if (entry->address)
        return refuse_twice(roster, at, name);
    entry->address = strdup(address);
    entry->port = port;
    return entry->address ? 0 : out_of_memory(roster->settings->err);
}

static int read_addresses(const struct settings *settings, const config_setting_t *entry,
                          uint32_t n_names, struct names *addresses)
{
    const config_setting_t *at = settings_get(entry, "address");
    int rc = settings_hostlist(settings, at, nullptr, FABRIC_HOSTS_MAX, addresses);

    if (rc == 0 && at && addresses->count != n_names)
        return settings_fail(settings, at,
                             "this entry has %u names but %u addresses; give one for each name",
                             n_names, addresses->count);
    for (uint32_t i = 0; rc == 0 && i < addresses->count; i++)
        if (!is_address(addresses->items[i]))
            return settings_fail(settings, at,
                                 "'%.100s' is neither a host name nor an IP address; correct it, "
                                 "and give any port as 'port'",
                                 addresses->items[i]);
    return rc;
}

/* An entry is a hostlist, or a group that gives one its addresses and port. */
static int read_entry(struct roster *roster, const config_setting_t *entry)
{
    static const char *const keys[] = {"name", "address", "port", nullptr};
    const struct settings *settings = roster->settings;
    bool group = config_setting_is_group(entry);
    struct names names = {}, addresses = {};
    uint32_t port = FABRIC_DEFAULT_PORT;

    if (group && (settings_check_keys(settings, entry, keys) < 0 ||
                  settings_require(settings, entry, "name", "\"n0\"") < 0 ||
                  settings_uint(settings, entry, "port", 1, UINT16_MAX, &port) < 0))
        return -EINVAL;

    int rc = settings_hostlist(settings, entry, group ? "name" : nullptr,
                               FABRIC_HOSTS_MAX + roster->routers.count, &names);
    if (rc == 0)
        rc = read_addresses(settings, entry, names.count, &addresses);
    for (uint32_t i = 0; rc == 0 && i < names.count; i++)
        rc = add_node(roster, entry, names.items[i],
                      addresses.count ? addresses.items[i] : names.items[i], port);
    names_clear(&names);
    names_clear(&addresses);
    return rc;
}

static int read_roster(struct roster *roster, const config_setting_t *routers)
{
    const struct settings *settings = roster->settings;
    const config_setting_t *nodes = settings_get(settings->root, "nodes");
    int rc = settings_require(settings, settings->root, "nodes", "\"n[0-15]\"");

    for (unsigned i = 0; rc == 0 && i < settings_count(nodes); i++)
        rc = read_entry(roster, settings_item(nodes, i));
    if (rc == 0 && roster->fabric->n_hosts == 0)
        return settings_fail(settings, nodes, "'nodes' lists no host; add some, as in \"n[0-15]\"");
    for (uint32_t i = 0; rc == 0 && i < roster->routers.count; i++) {
        const struct vertex *entry = &roster->router_entries[i];
        const char *name = roster->routers.items[i];

        rc = entry->address ? add_daemon(roster, routers, name, entry->address, entry->port)
                            : add_daemon(roster, routers, name, name, FABRIC_DEFAULT_PORT);
    }
    return rc;
}

int config_read_daemons(const struct settings *settings, const config_setting_t *topology,
                        struct fabric *fabric)
{
    const config_setting_t *routers = settings_get(topology, "routers");
    struct roster roster = {.settings = settings, .fabric = fabric};
    int rc = settings_hostlist(settings, routers, nullptr, FABRIC_ROUTERS_MAX, &roster.routers);
    struct vertex *entries = calloc(roster.routers.count + 1, sizeof(*entries));

    roster.router_entries = entries;
    if (rc == 0)
        rc = entries ? read_roster(&roster, routers) : out_of_memory(settings->err);
    for (uint32_t i = 0; entries && i < roster.routers.count; i++)
        free(entries[i].address);
    free(entries);
    names_clear(&roster.routers);
    names_clear(&roster.endpoints);
    return rc;
}

/* Reads "192.0.2.0/24" or "2001:db8::/32", and clears the bits past the prefix. */
static bool parse_network(const char *text, struct network *network)
{
    char address[INET6_ADDRSTRLEN], digits[4];
    int used = 0;

    if (sscanf(text, "%45[^/]/%3[0-9]%n", address, digits, &used) != 2 || text[used] != '\0')
        return false;

    bool v6 = strchr(address, ':');
    unsigned bits = v6 ? 128 : 32;
    uint8_t *bytes = v6 ? (uint8_t *)&((struct sockaddr_in6 *)&network->address)->sin6_addr
                        : (uint8_t *)&((struct sockaddr_in *)&network->address)->sin_addr;
    network->address.ss_family = v6 ? AF_INET6 : AF_INET;
    network->prefix_bits = strtoul(digits, nullptr, 10);
    if (network->prefix_bits > bits || inet_pton(network->address.ss_family, address, bytes) != 1)
        return false;
    for (unsigned bit = network->prefix_bits; bit < bits; bit++)
        bytes[bit / 8] &= ~(0x80 >> bit % 8);
    return true;
}

int config_read_networks(const struct settings *settings, struct fabric *fabric)
{
    const config_setting_t *list = settings_get(settings->root, "networks");
    unsigned count = settings_count(list);

    if (count > NETWORKS_MAX)
        return settings_fail(settings, list, "'networks' goes past the limit of %d; list fewer",
                             NETWORKS_MAX);
    fabric->networks = calloc(count + 1, sizeof(*fabric->networks));
    if (!fabric->networks)
        return out_of_memory(settings->err);
    for (; fabric->n_networks < count; fabric->n_networks++) {
        const config_setting_t *item = settings_item(list, fabric->n_networks);
        const char *text = "";

        if (settings_string(settings, item, nullptr, &text) < 0)
            return -EINVAL;
        if (!parse_network(text, &fabric->networks[fabric->n_networks]))
            return settings_fail(settings, item,
                                 "'%.60s' is not a network; write one like \"192.0.2.0/24\"", text);
    }
    return 0;
}
