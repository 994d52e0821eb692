#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "daemon/link/rdma.h"
#include "daemon/link/tcp.h"
#include "daemon/peers/parts.h"
#include "daemon/system/log.h"
#include "libcoll/core/clock.h"

#define SURVEY_LIFE_NS SECOND

static const struct vertex *self_of(const struct peers *peers)
{
    return &peers->config.fabric->vertices[peers->config.self];
}

static int listen_on(struct peers *peers, struct transport *transport, union address address,
                     struct error *err)
{
    address = address_with_port(address, self_of(peers)->port);
    return transport->ops->listen(transport, &address.any, err);
}

static int listen_everywhere(struct peers *peers, struct transport *transport, struct error *err)
{
    int status = listen_on(peers, transport, (union address){.v6.sin6_family = AF_INET6}, err);

    if (status == -EAFNOSUPPORT)
        status = listen_on(peers, transport, (union address){.v4.sin_family = AF_INET}, err);
    return status;
}

/* NULL if there is no room. */
static struct local_address *local_for(struct peers *peers, const struct sockaddr *address)
{
    for (unsigned i = 0; i < peers->n_locals; i++)
        if (address_same_host(&peers->locals[i].address.any, address))
            return &peers->locals[i];
    if (peers->n_locals == ARRAY_LEN(peers->locals))
        return nullptr;
    peers->locals[peers->n_locals] = (struct local_address){
        .address = address_with_port(address_from(address), self_of(peers)->port),
        .network = path_network(peers->config.fabric, address),
        .tcp = peers->listens_everywhere,
        .rdma = peers->listens_everywhere,
    };
    return &peers->locals[peers->n_locals++];
}

static void find_locals(struct peers *peers)
{
    struct ifaddrs *all;

    if (!peers->config.fabric->n_networks || getifaddrs(&all) < 0)
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_flags & IFF_UP &&
            path_network(peers->config.fabric, at->ifa_addr) != NO_NETWORK)
            local_for(peers, at->ifa_addr);
    freeifaddrs(all);
}

static bool try_listening(struct peers *peers, struct transport *transport,
                          struct local_address *local)
{
    struct error err;

    if (listen_on(peers, transport, local->address, &err) == 0)
        return true;
    if (!local->complained)
        log_line("%s", err.text);
    local->complained = true;
    return false;
}

static bool served(const struct peers *peers, const union address *address)
{
    return peers->rdma && peers->offer.active_port && rdma_serves(&address->any);
}

/* Interfaces and ports may come up after the daemon, so this is repeated when a peer connects. */
static void survey(struct peers *peers)
{
    struct offer *offer = &peers->offer;

    peers->surveyed_at_ns = clock_ns();
    *offer = (struct offer){.active_port = peers->config.fabric->transport != TRANSPORT_TCP &&
                                           rdma_has_active_port()};
    find_locals(peers);
    for (unsigned i = 0; i < peers->n_locals; i++) {
        struct local_address *local = &peers->locals[i];
        bool rdma = served(peers, &local->address);

        local->tcp = local->tcp || try_listening(peers, peers->tcp, local);
        local->rdma = local->rdma || (rdma && try_listening(peers, peers->rdma, local));
        if (local->tcp && local->network != NO_NETWORK)
            offer->addresses[offer->n_addresses++] =
                (struct offered){local->address, local->network, rdma && local->rdma};
    }
}

void local_offer(struct peers *peers, const struct link *link, struct offer *offer)
{
    union address here;

    if (link->transport != peers->tcp) {
        *offer = (struct offer){};
        return;
    }
    if (clock_ns() - peers->surveyed_at_ns > SURVEY_LIFE_NS)
        survey(peers);
    here = tcp_link_local(link);
    *offer = peers->offer;
    offer->meeting_rdma = served(peers, &here);
}

/* 'own' is NULL to listen everywhere. */
static int open_rdma(struct peers *peers, const union address *own, struct error *err)
{
    const struct fabric *fabric = peers->config.fabric;
    struct link_handler handler = connection_handler(peers);
    bool only_own = own && !fabric->n_networks;
    int status;

    /* A fabric on loopback should not pin memory for a device that it can never use. */
    if (fabric->transport == TRANSPORT_AUTO && only_own && address_is_loopback(own) &&
        !(rdma_has_active_port() && rdma_serves(&own->any)))
        return 0;
    status =
        peers->rdma ? 0 : rdma_transport_create(peers->config.base, &handler, &peers->rdma, err);
    if (status < 0)
        return status;
    if (!own)
        return listen_everywhere(peers, peers->rdma, err);
    if (peers_meet_over_tcp(peers))
        return 0;
    if (!rdma_serves(&own->any))
        return fail(err, -ENODEV,
                    "no active RDMA port is behind %s, this node's address; give that port's "
                    "address, or name its network in 'networks'",
                    self_of(peers)->address);
    return listen_on(peers, peers->rdma, *own, err);
}

static int listen_over_tcp(struct peers *peers, const union address *own, struct error *err)
{
    if (!own)
        return listen_everywhere(peers, peers->tcp, err);
    local_for(peers, &own->any)->tcp = true;
    return listen_on(peers, peers->tcp, *own, err);
}

static int open_rdma_as_wished(struct peers *peers, const union address *own, struct error *err)
{
    enum fabric_transport wish = peers->config.fabric->transport;
    int status = wish == TRANSPORT_TCP ? 0 : open_rdma(peers, own, err);

    if (status == 0) {
        peers->complained_of_rdma = false;
        return 0;
    }
    if (wish == TRANSPORT_RDMA)
        return fail(err, status,
                    "transport = \"rdma\" never falls back to TCP, as \"auto\" does: %s",
                    err->text);
    if (status != -ENODEV && !peers->complained_of_rdma)
        log_line("running without RDMA: %s", err->text);
    peers->complained_of_rdma = true;
    /* A daemon that cannot listen tries again and again, and may have dialled out meanwhile. */
    if (peers->rdma && list_empty(&peers->connections)) {
        peers->rdma->ops->destroy(peers->rdma);
        peers->rdma = nullptr;
    }
    return 0;
}

int local_open(struct peers *peers, struct error *err)
{
    union address numeric;
    const union address *own =
        address_parse(self_of(peers)->address, &numeric) ? &numeric : nullptr;
    struct link_handler handler = connection_handler(peers);
    int status;

    peers->listens_everywhere = !own;
    status = peers->tcp ? 0 : tcp_transport_create(peers->config.base, &handler, &peers->tcp, err);
    if (status < 0)
        return status;
    peers->tcp->crew = peers->config.crew;
    status = open_rdma_as_wished(peers, own, err);
    if (status < 0 || !peers_meet_over_tcp(peers))
        return status;
    status = listen_over_tcp(peers, own, err);
    if (status == 0)
        survey(peers);
    return status;
}

void local_close(struct peers *peers)
{
    if (peers->tcp)
        peers->tcp->ops->unlisten(peers->tcp);
    if (peers->rdma)
        peers->rdma->ops->unlisten(peers->rdma);
    peers->n_locals = 0;
}

bool local_fits(const struct peers *peers, const struct fabric *fabric, uint32_t self)
{
    const struct fabric *now = peers->config.fabric;

    return fabric->transport == now->transport && fabric_same_networks(fabric, now) &&
           fabric->vertices[self].port == self_of(peers)->port &&
           strcmp(fabric->vertices[self].address, self_of(peers)->address) == 0;
}
