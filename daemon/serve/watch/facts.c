#include "daemon/serve/watch/facts.h"

#include <dirent.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <rdma/rdma_cma.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/link/address.h"
#include "daemon/peers/key.h"
#include "daemon/serve/watch/answers.h"

#define DEVICES "/sys/class/infiniband"
#define IPOIB_ADDRESS_BYTES 20 /* of hardware; it ends with the port's GUID */

static json_t *describe_key(const char *path)
{
    uint8_t key[AUTH_KEY_BYTES];
    struct error err;
    int rc = key_load(path, key, &err);

    sodium_memzero(key, sizeof(key));
    return rc < 0 ? answer_text(err.text) : json_null();
}

static json_t *describe_memlock(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {};
    struct rlimit limit = {};

    syscall(SYS_capget, &header, held);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    /* colld raises its own limit as far as it may. */
    if (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) || limit.rlim_max >= node_memory())
        return json_null();
    return json_integer((json_int_t)limit.rlim_max);
}

/* ---- Interfaces ---- */

static bool is_usable_address(const struct ifaddrs *at)
{
    if (!at->ifa_addr || !(at->ifa_flags & IFF_UP))
        return false;
    return at->ifa_addr->sa_family == AF_INET ||
           (at->ifa_addr->sa_family == AF_INET6 &&
            !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)at->ifa_addr)->sin6_addr));
}

static json_t *describe_addresses(const struct ifaddrs *all)
{
    json_t *addresses = json_array();
    char text[NI_MAXHOST];

    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (is_usable_address(at) && getnameinfo(at->ifa_addr, address_length(at->ifa_addr), text,
                                                 sizeof(text), nullptr, 0, NI_NUMERICHOST) == 0)
            json_array_append_new(addresses, answer_text(text));
    return addresses;
}

/* An address may have a label, as in "ib0:1". */
static bool is_addressed(const struct ifaddrs *all, const char *interface)
{
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (is_usable_address(at) && strcspn(at->ifa_name, ":") == strlen(interface) &&
            strncmp(at->ifa_name, interface, strlen(interface)) == 0)
            return true;
    return false;
}

/* ---- Ports ---- */

/* A port may have several interfaces, for partitions or VLANs. One with an address is enough. */
struct reach {
    bool gid, addressed;
    char interface[IF_NAMESIZE];
};

static void note_interface(struct reach *reach, const struct ifaddrs *all, const char *interface)
{
    if (reach->addressed)
        return;
    snprintf(reach->interface, sizeof(reach->interface), "%s", interface);
    reach->addressed = is_addressed(all, interface);
}

static void find_ipoib(struct reach *reach, const struct ifaddrs *all, const union ibv_gid *gid)
{
    const size_t guid = sizeof(gid->global.interface_id);

    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        const struct sockaddr_ll *hardware = (const struct sockaddr_ll *)at->ifa_addr;

        /* The C library makes room for an address that is longer than sll_addr. */
        if (hardware && hardware->sll_family == AF_PACKET &&
            hardware->sll_hatype == ARPHRD_INFINIBAND &&
            hardware->sll_halen == IPOIB_ADDRESS_BYTES &&
            memcmp((const char *)hardware + offsetof(struct sockaddr_ll, sll_addr) +
                       IPOIB_ADDRESS_BYTES - guid,
                   &gid->global.interface_id, guid) == 0)
            note_interface(reach, all, at->ifa_name);
    }
}

/* The table has holes, and in a container entries that cannot be read. */
static struct reach find_reach(struct ibv_context *verbs, uint8_t port,
                               const struct ibv_port_attr *attr, const struct ifaddrs *all)
{
    struct reach reach = {};
    struct ibv_gid_entry entry;
    char interface[IF_NAMESIZE];

    for (int index = 0; index < attr->gid_tbl_len; index++) {
        if (ibv_query_gid_ex(verbs, port, index, &entry, 0) != 0)
            continue;
        if (attr->link_layer != IBV_LINK_LAYER_ETHERNET) {
            reach.gid = true;
            find_ipoib(&reach, all, &entry.gid);
        } else if (if_indextoname(entry.ndev_ifindex, interface)) {
            struct in6_addr address;

            memcpy(&address, entry.gid.raw, sizeof(address));
            reach.gid |= !IN6_IS_ADDR_LINKLOCAL(&address);
            note_interface(&reach, all, interface);
        }
    }
    return reach;
}

/* The file reads like "100 Gb/sec (4X EDR)". */
static double port_rate(const char *device, unsigned port)
{
    char path[PATH_MAX], line[64] = "";

    snprintf(path, sizeof(path), DEVICES "/%s/ports/%u/rate", device, port);

    FILE *file = fopen(path, "re");
    double gigabits = file && fgets(line, sizeof(line), file) ? strtod(line, nullptr) : 0;

    if (file)
        fclose(file);
    return gigabits * 1e9 / 8;
}

static json_t *describe_port(struct ibv_context *verbs, uint8_t port, const struct ifaddrs *all)
{
    const char *device = ibv_get_device_name(verbs->device);
    struct ibv_port_attr attr = {};
    struct error name;

    if (ibv_query_port(verbs, port, &attr) != 0)
        return nullptr;

    struct reach reach = find_reach(verbs, port, &attr, all);

    error_set(&name, "%s/%u", device, port);
    return json_pack("{s:o,s:s,s:s,s:i,s:i,s:f,s:b,s:o,s:b}", "name", answer_text(name.text),
                     "layer",
                     verbs->device->transport_type != IBV_TRANSPORT_IB ? "iwarp"
                     : attr.link_layer == IBV_LINK_LAYER_ETHERNET      ? "roce"
                                                                       : "infiniband",
                     "state",
                     attr.state == IBV_PORT_ACTIVE ? "active"
                     : attr.state > IBV_PORT_DOWN  ? "starting"
                                                   : "down",
                     "mtu", 128 << attr.active_mtu, "max_mtu", 128 << attr.max_mtu, "rate",
                     port_rate(device, port), "gid", reach.gid, "interface",
                     answer_text(reach.interface), "addressed", reach.addressed);
}

/* Returns whether the device could be used. */
static bool add_ports(json_t *ports, struct ibv_device **devices, const char *name,
                      const struct ifaddrs *all)
{
    while (devices && *devices && strcmp(ibv_get_device_name(*devices), name) != 0)
        devices++;

    struct ibv_context *verbs = devices && *devices ? ibv_open_device(*devices) : nullptr;
    struct ibv_device_attr attr;

    if (!verbs)
        return false;

    bool usable = ibv_query_device(verbs, &attr) == 0;

    for (unsigned port = 1; usable && port <= attr.phys_port_cnt; port++)
        json_array_append_new(ports, describe_port(verbs, (uint8_t)port, all));
    ibv_close_device(verbs);
    return usable;
}

static void add_devices(json_t *ports, json_t *closed, const struct ifaddrs *all)
{
    DIR *directory = opendir(DEVICES);

    if (!directory)
        return;

    struct rdma_event_channel *manager = rdma_create_event_channel();
    struct ibv_device **devices = manager ? ibv_get_device_list(nullptr) : nullptr;

    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && !add_ports(ports, devices, entry->d_name, all))
            json_array_append_new(closed, answer_text(entry->d_name));
    if (devices)
        ibv_free_device_list(devices);
    if (manager)
        rdma_destroy_event_channel(manager);
    closedir(directory);
}

json_t *facts_gather(const char *key_path)
{
    json_t *ports = json_array(), *closed = json_array();
    struct ifaddrs *all = nullptr;

    if (getifaddrs(&all) < 0)
        all = nullptr;
    add_devices(ports, closed, all);

    json_t *facts = json_pack("{s:o,s:o,s:o,s:o,s:o}", "key", describe_key(key_path), "memlock",
                              describe_memlock(), "addresses", describe_addresses(all), "closed",
                              closed, "ports", ports);

    freeifaddrs(all);
    return facts;
}
