/* Devices, ports, addresses, locked memory and the key. */
#include <math.h>

#include "admin/collctl/doctor.h"
#include "daemon/fabric/units.h"
#include "daemon/peers/path.h"

#define MEMLOCK_NEEDED (4 * MIB) /* for a device and a dozen links */
#define NARROW_PORT 0.75         /* of the configured rate */

static const struct fault
    bad_key = {"key", "the key file cannot be used, so colld cannot start",
               "copy the cluster's key there from another node, with mode 0600 and the daemon's "
               "user as its owner"},
    off_networks = {"address", "no address is within 'networks'",
                    "bring up the fast interface and give it an address, or correct 'networks' in "
                    "fabric.conf"},
    no_device = {"device", "there is no RDMA device",
                 "load the adapter's driver, until 'rdma link' lists it; or, if there is no "
                 "adapter, set transport = \"tcp\" in fabric.conf"},
    closed_device = {"device", "an RDMA device cannot be opened",
                     "install ibverbs-providers, run 'modprobe -a ib_uverbs rdma_ucm', and let the "
                     "daemon's user or container open /dev/infiniband"},
    iwarp_device = {"device", "an RDMA device is iWARP, which colld does not use",
                    "switch the adapter to RoCE, or set transport = \"tcp\" in fabric.conf"},
    port_down = {"device", "an RDMA port is down",
                 "check its cable and its switch port, and that its interface is up; ignore this "
                 "for a port that is not in use"},
    port_starting = {"device", "an RDMA port has a signal, but is not active",
                     "start a subnet manager, such as opensm, on this InfiniBand network"},
    port_narrow = {"rate", "the RDMA ports run below the configured rate",
                   "reseat or replace the cable if ibstat shows fewer lanes than it has; otherwise "
                   "correct the rate in fabric.conf"},
    no_gid = {"gid", "an RDMA port has no usable GID",
              "for RoCE, give the port's interface an IP address, from which the kernel makes the "
              "GID; in a container, that interface must be inside it"},
    no_ipoib = {"ipoib", "an InfiniBand port has no IPoIB address, so it cannot be dialled",
                "run 'modprobe ib_ipoib', give the port's interface an address and bring it up"},
    small_mtu = {"mtu", "an RDMA port uses smaller packets than it could",
                 "for RoCE, raise the interface's MTU to 4200 or more, on all nodes and switches; "
                 "for InfiniBand, raise it in the subnet manager"},
    memlock_too_low = {"memlock", "too little memory may be locked for RDMA",
                       "set LimitMEMLOCK=infinity in the service, or run 'ulimit -l unlimited' "
                       "before colld"},
    memlock_low = {"memlock", "locked memory is limited, so large transfers take an extra copy",
                   "set LimitMEMLOCK=infinity in the service, or run 'ulimit -l unlimited' before "
                   "colld"};

/* What keeps a port from carrying links, or NULL. */
static const struct fault *port_fault(const json_t *port)
{
    if (says(port, "layer", "iwarp"))
        return &iwarp_device;
    if (!says(port, "state", "active"))
        return says(port, "state", "down") ? &port_down : &port_starting;
    if (!flag_of(port, "gid"))
        return &no_gid;
    if (!flag_of(port, "addressed"))
        return says(port, "layer", "roce") ? &no_gid : &no_ipoib;
    return nullptr;
}

static bool has_usable_port(const json_t *facts)
{
    EACH_OF (port, facts, "ports")
        if (!port_fault(port))
            return true;
    return false;
}

static double slowest_cable(const struct fabric *fabric, uint32_t daemon)
{
    double rate = INFINITY;

    if (!fabric->rate_known || daemon == NO_VERTEX)
        return 0;
    for (uint32_t i = 0; i < fabric->vertices[daemon].n_arcs; i++)
        rate = fmin(rate, fabric->arcs[fabric->vertices[daemon].first_arc + i].rate);
    return rate;
}

/* With one good port the node works, and the others may be meant to lie idle. */
static void judge_ports(const json_t *facts, const struct fabric *fabric, json_t *findings)
{
    const char *node = string_of(facts, "node");
    enum level level = has_usable_port(facts) ? ADVICE : PROBLEM;
    double total = 0, cable = slowest_cable(fabric, fabric_find(fabric, node));

    EACH_OF (device, facts, "closed")
        findings_add(findings, level, &closed_device, node, "%s: %s", node,
                     json_string_value(device));
    EACH_OF (port, facts, "ports") {
        const char *name = string_of(port, "name"), *interface = string_of(port, "interface");
        const struct fault *fault = port_fault(port);

        if (fault)
            findings_add(findings, level, fault, node, "%s: %s, with %s%s", node, name,
                         *interface ? "interface " : "no interface", interface);
        else if (number_of(port, "mtu") < number_of(port, "max_mtu"))
            findings_add(findings, ADVICE, &small_mtu, node, "%s: %s on %s uses %lld bytes of %lld",
                         node, name, interface, number_of(port, "mtu"), number_of(port, "max_mtu"));
        if (!fault)
            total += real_of(port, "rate"); /* as rails */
    }
    if (total > 0 && total < NARROW_PORT * cable)
        findings_add(findings, ADVICE, &port_narrow, node, "%s: %s, and not %s", node,
                     format_rate(total).text, format_rate(cable).text);
}

static void judge_memlock(const json_t *facts, json_t *findings)
{
    const char *node = string_of(facts, "node");
    uint64_t limit = (uint64_t)number_of(facts, "memlock");

    if (json_is_integer(json_object_get(facts, "memlock")))
        findings_add(findings, limit < MEMLOCK_NEEDED ? PROBLEM : ADVICE,
                     limit < MEMLOCK_NEEDED ? &memlock_too_low : &memlock_low, node,
                     "%s: the limit is %s", node, format_size(limit).text);
}

static bool is_on_networks(const json_t *facts, const struct fabric *fabric)
{
    union address address;

    EACH_OF (text, facts, "addresses")
        if (json_is_string(text) && address_parse(json_string_value(text), &address) &&
            path_network(fabric, &address.any) != NO_NETWORK)
            return true;
    return fabric->n_networks == 0;
}

static void judge_machine(const json_t *facts, const struct fabric *fabric, bool rdma_expected,
                          json_t *findings)
{
    const char *node = string_of(facts, "node");

    if (*string_of(facts, "key"))
        findings_add(findings, PROBLEM, &bad_key, node, "%s: %s", node, string_of(facts, "key"));
    if (!is_on_networks(facts, fabric))
        findings_add(findings, PROBLEM, &off_networks, node, nullptr);
    if (fabric->transport == TRANSPORT_TCP)
        return;
    if (!count_of(facts, "ports") && !count_of(facts, "closed")) {
        findings_add(findings, rdma_expected ? PROBLEM : ADVICE, &no_device, node, nullptr);
        return;
    }
    judge_ports(facts, fabric, findings);
    judge_memlock(facts, findings);
}

void judge_machines(const json_t *nodes, const struct fabric *fabric, json_t *findings)
{
    bool rdma_expected = fabric->transport == TRANSPORT_RDMA;

    EACH_ITEM (facts, nodes)
        rdma_expected |= has_usable_port(facts);
    /* A daemon that stands alone needs none of this. */
    EACH_ITEM (facts, nodes)
        if (fabric->n_daemons > 1 && json_object_get(facts, "ports"))
            judge_machine(facts, fabric, rdma_expected, findings);
}
