#include "daemon/serve/watch/beacons.h"

#include <event2/event.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/fabric/hostlist.h"
#include "daemon/peers/path.h"
#include "daemon/peers/watch.h"
#include "daemon/serve/watch/answers.h"
#include "daemon/system/egress.h"

#define ROUNDS 3
#define LOOK_TICKS 4 /* between looks for a link that is down */
#define ANSWERS_PER_TICK 8
#define PORTS_MAX 256
#define HEARD_PER_PORT 4
#define HEARD_MAX 1024

struct beacon {
    uint64_t digest; /* of the fabric, which tells this cluster's from any other packet */
    uint64_t is_answer;
    char interface[IF_NAMESIZE];
    char node[HOSTLIST_NAME_MAX + 1], meant[HOSTLIST_NAME_MAX + 1];
};

struct beacons {
    struct server *server;
    struct event *listener; /* owns its socket; NULL while nothing is to be heard */
    uint16_t udp_port;      /* of the listener */
    unsigned ticks, sounding_ticks, answers;
    unsigned n_ports, ports[PORTS_MAX]; /* interfaces' indexes */
    json_t *heard;
    struct error deaf;
};

/* A beacon with the interface that it leaves or arrives by. */
struct datagram {
    struct beacon beacon;
    union address address;
    struct iovec part;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static struct msghdr envelope(struct datagram *d)
{
    d->part = (struct iovec){&d->beacon, sizeof(d->beacon)};
    return (struct msghdr){.msg_name = &d->address,
                           .msg_namelen = sizeof(d->address.v4),
                           .msg_iov = &d->part,
                           .msg_iovlen = 1,
                           .msg_control = d->control,
                           .msg_controllen = sizeof(d->control)};
}

/* ---- Sending ---- */

/* Has index 0 unless the link should run over a direct cable to another machine. */
static struct egress port_of(const struct server *server, const struct watched_link *link)
{
    if (address_is_loopback(&link->remote) ||
        !fabric_cabled(server->fabric, server->self, link->peer))
        return (struct egress){};

    struct egress egress = egress_toward(&link->remote);

    return egress.local ? (struct egress){} : egress;
}

static void add_port(struct beacons *beacons, unsigned index)
{
    for (unsigned i = 0; i < beacons->n_ports; i++)
        if (beacons->ports[i] == index)
            return;
    if (index && beacons->n_ports < PORTS_MAX)
        beacons->ports[beacons->n_ports++] = index;
}

static void add_ports_in_networks(struct beacons *beacons)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (at->ifa_addr && !(at->ifa_flags & IFF_LOOPBACK) &&
            path_network(beacons->server->fabric, at->ifa_addr) != NO_NETWORK)
            add_port(beacons, if_nametoindex(at->ifa_name));
    freeifaddrs(all);
}

/* With 'networks', a link on a wrong cable has fallen back to another network, so its route says
 * nothing of the cable's port. */
static void find_ports(struct beacons *beacons)
{
    const struct server *server = beacons->server;
    struct watched_link link;

    beacons->n_ports = 0;
    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);)
        add_port(beacons, port_of(server, &link).index);
    if (beacons->n_ports && server->fabric->n_networks) {
        beacons->n_ports = 0;
        add_ports_in_networks(beacons);
    }
}

static const char *meant_for(const struct server *server, unsigned index)
{
    struct watched_link link;

    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);)
        if (port_of(server, &link).index == index)
            return server->fabric->vertices[link.peer].name;
    return "";
}

static void announce(const struct beacons *beacons, unsigned index, bool is_answer)
{
    const struct server *server = beacons->server;
    struct datagram d = {.beacon = {.digest = server->fabric->digest, .is_answer = is_answer},
                         .address.v4 = {.sin_family = AF_INET,
                                        .sin_port = htons(beacons->udp_port),
                                        .sin_addr = {INADDR_BROADCAST}}};
    struct msghdr message = envelope(&d);
    struct cmsghdr header = {CMSG_LEN(sizeof(struct in_pktinfo)), IPPROTO_IP, IP_PKTINFO};
    struct in_pktinfo port = {.ipi_ifindex = (int)index};

    memcpy(d.control, &header, sizeof(header));
    memcpy(d.control + CMSG_LEN(0), &port, sizeof(port));
    snprintf(d.beacon.node, sizeof(d.beacon.node), "%s", server_name(server));
    /* Only a daemon that answers cannot tell collctl this itself. */
    snprintf(d.beacon.meant, sizeof(d.beacon.meant), "%s",
             is_answer ? meant_for(server, index) : "");
    if (if_indextoname(index, d.beacon.interface))
        sendmsg(event_get_fd(beacons->listener), &message, 0);
}

/* ---- Listening ---- */

static bool is_news(const json_t *heard, const json_t *entry)
{
    size_t on_port = 0;

    for (size_t i = 0; i < json_array_size(heard); i++) {
        const json_t *known = json_array_get(heard, i);

        if (json_equal(known, entry))
            return false;
        on_port +=
            json_equal(json_object_get(known, "interface"), json_object_get(entry, "interface"));
    }
    return on_port < HEARD_PER_PORT && json_array_size(heard) < HEARD_MAX;
}

/* The name as the fabric has it, or "". */
static const char *known_name(const struct fabric *fabric, char name[HOSTLIST_NAME_MAX + 1])
{
    name[HOSTLIST_NAME_MAX] = '\0';

    uint32_t vertex = fabric_find(fabric, name);

    return vertex < fabric->n_daemons ? fabric->vertices[vertex].name : "";
}

static void note(struct beacons *beacons, struct datagram *d, unsigned index)
{
    const struct fabric *fabric = beacons->server->fabric;
    const char *node = known_name(fabric, d->beacon.node);
    char interface[IF_NAMESIZE];

    if (!*node || !if_indextoname(index, interface))
        return;
    d->beacon.interface[IF_NAMESIZE - 1] = '\0';

    json_t *entry = json_pack("{s:o,s:s,s:o,s:s}", "interface", answer_text(interface), "node",
                              node, "its_interface", answer_text(d->beacon.interface), "meant",
                              known_name(fabric, d->beacon.meant));

    /* The kernel hands a broadcast to the sender's own machine too. */
    if (is_news(beacons->heard, entry) && !egress_toward(&d->address).local)
        json_array_append(beacons->heard, entry);
    json_decref(entry);
}

static void on_readable(evutil_socket_t fd, [[maybe_unused]] short what, void *context)
{
    struct beacons *beacons = context;
    struct datagram d = {};
    struct msghdr message = envelope(&d);
    struct in_pktinfo port;

    if (recvmsg(fd, &message, 0) != sizeof(d.beacon) ||
        d.beacon.digest != beacons->server->fabric->digest)
        return;
    memcpy(&port, d.control + CMSG_LEN(0), sizeof(port));
    if (beacons->sounding_ticks)
        note(beacons, &d, (unsigned)port.ipi_ifindex);
    else if (!d.beacon.is_answer && beacons->answers++ < ANSWERS_PER_TICK)
        announce(beacons, (unsigned)port.ipi_ifindex, true);
}

static void stop_listening(struct beacons *beacons)
{
    if (!beacons->listener)
        return;

    int fd = event_get_fd(beacons->listener);

    event_free(beacons->listener);
    close(fd);
    beacons->listener = nullptr;
}

/* Nobody knows who will hear, so all use the first daemon's port number. */
static bool start_listening(struct beacons *beacons, struct error *err)
{
    uint16_t port = beacons->server->fabric->vertices[0].port;
    const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    const int on = 1;

    if (beacons->listener && beacons->udp_port == port)
        return true;
    stop_listening(beacons);
    beacons->udp_port = port;

    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof(on)) == 0 &&
        setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &on, sizeof(on)) == 0 &&
        bind(fd, (const struct sockaddr *)&any, sizeof(any)) == 0)
        beacons->listener =
            event_new(beacons->server->base, fd, EV_READ | EV_PERSIST, on_readable, beacons);
    if (beacons->listener)
        return event_add(beacons->listener, nullptr) == 0;
    error_set(err, "cannot listen on UDP port %u: %m", port);
    if (fd >= 0)
        close(fd);
    return false;
}

/* ---- Time ---- */

static bool has_cable_down(const struct server *server)
{
    struct watched_link link;

    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);)
        if (!link.status.up && port_of(server, &link).index)
            return true;
    return false;
}

void beacons_tick(struct beacons *beacons)
{
    struct error ignored;

    beacons->answers = 0;
    if (beacons->sounding_ticks) {
        /* The last tick is only for listening. */
        beacons->sounding_ticks--;
        for (unsigned i = 0; beacons->sounding_ticks > 1 && i < beacons->n_ports; i++)
            announce(beacons, beacons->ports[i], false);
    } else if (++beacons->ticks % LOOK_TICKS == 0) {
        if (has_cable_down(beacons->server))
            start_listening(beacons, &ignored);
        else
            stop_listening(beacons);
    }
}

void beacons_sound(struct beacons *beacons)
{
    json_array_clear(beacons->heard);
    beacons->deaf = (struct error){""};
    find_ports(beacons);
    if (beacons->n_ports && start_listening(beacons, &beacons->deaf))
        beacons->sounding_ticks = ROUNDS + 2;
}

bool beacons_sounding(const struct beacons *beacons)
{
    return beacons->sounding_ticks > 0;
}

json_t *beacons_describe(const struct beacons *beacons)
{
    return json_pack("{s:o,s:O}", "deaf", answer_text(beacons->deaf.text), "heard", beacons->heard);
}

struct beacons *beacons_create(struct server *server)
{
    struct beacons *beacons = calloc(1, sizeof(*beacons));

    if (beacons) {
        beacons->server = server;
        beacons->heard = json_array();
    }
    return beacons;
}

void beacons_free(struct beacons *beacons)
{
    if (!beacons)
        return;
    stop_listening(beacons);
    json_decref(beacons->heard);
    free(beacons);
}
