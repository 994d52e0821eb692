#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/rdma.h"
#include "daemon/peers/parts.h"
#include "daemon/system/log.h"
#include "libcoll/core/clock.h"

/* Daemons start in any order, so the first few failed dials are no news. */
#define QUIET_FAILURES 8

struct peer *peer_get(struct peers *peers, uint32_t vertex)
{
    struct peer *peer = &peers->table[vertex];

    if (!peer->peers) {
        peer->peers = peers;
        peer->vertex = vertex;
        error_set(&peer->why, "connecting");
        list_add(&peers->wanted, &peer->node);
        dial_init(peer);
    }
    return peer;
}

static void report(struct peer *peer, bool up)
{
    const struct peers_config *config = &peer->peers->config;

    config->changed(config->receiver.context, peer->vertex, up);
}

void peer_adopt(struct peer *peer, struct connection *connection)
{
    struct packet *packet;

    connection->stage = CONNECTION_USED;
    connection->ticks = 0;
    peer->current = connection;
    peer->ups++;
    dial_stop(peer, connection);
    if (peer->failure_logged || connection->proposal.degraded)
        log_line("%s is connected over %s: %s", peer_name(peer),
                 connection->link->transport->ops->name, connection->proposal.why.text);
    peer->failure_logged = peer->other_config = false;
    while ((packet = packet_pop(&peer->waiting)))
        peers_send(peer->peers, peer->vertex, packet);
    report(peer, true);
}

void peer_lost(struct peer *peer, const char *why)
{
    error_set(&peer->why, "%s", why);
    peer->failure_logged = !peer->peers->switching;
    if (peer->failure_logged)
        log_line("lost the connection to %s: %s", peer_name(peer), why);
    if (!peer->dialling && !peer->lookup)
        dial_later(peer);
    packets_finish(&peer->waiting);
    report(peer, false);
}

void peer_unreachable(struct peer *peer, const char *why)
{
    error_set(&peer->why, "%s", why);
    if (++peer->failures == QUIET_FAILURES) {
        log_line("cannot connect to %s: %s", peer_name(peer), why);
        peer->failure_logged = true;
    }
    dial_later(peer);
    if (packets_finish(&peer->waiting))
        report(peer, false);
}

static void on_settle(evutil_socket_t fd, short what, void *peers)
{
    (void)fd, (void)what;
    connections_settle(peers);
}

static uint64_t tick_ns(const struct peers *peers)
{
    return peers->config.silence_ns / TICKS_PER_SILENCE;
}

static void start_tick(struct peers *peers)
{
    peers->tick_due_ns = clock_ns() + timer_start_on_beat(&peers->tick, tick_ns(peers));
}

static int open_to_others(struct peers *peers, struct error *err)
{
    uint64_t fingerprint;
    int status = peers->identity.n_keys ? 0 : peers_load_key(peers, &fingerprint, err);

    if (status == 0 && (status = local_open(peers, err)) < 0)
        local_close(peers);
    return status;
}

static void try_opening(struct peers *peers)
{
    struct error err;

    if (open_to_others(peers, &err) == 0) {
        if (*peers->problem.text)
            log_line("other daemons can connect now");
        err = (struct error){""};
    } else if (strcmp(err.text, peers->problem.text) != 0) {
        log_line("no other daemon can connect: %s", err.text);
    }
    peers->problem = err;
}

const char *peers_problem(const struct peers *peers)
{
    return *peers->problem.text && peers->config.fabric->n_daemons > 1 ? peers->problem.text
                                                                       : nullptr;
}

/* Silence is counted in ticks, so time in which this daemon did not run is not held against anyone.
 * After a stall it first gets one tick in which to read what is waiting. */
static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct peers *peers = context;

    (void)fd, (void)what;
    peers->tick_excused =
        !peers->tick_excused && clock_ns() > peers->tick_due_ns + tick_ns(peers) / 2;
    connections_tick(peers, !peers->tick_excused);
    LIST_EACH (peer, &peers->wanted, struct peer, node)
        rails_tick(peer);
    keys_tick(peers);
    if (*peers->problem.text)
        try_opening(peers);
    start_tick(peers);
}

/* A daemon's peers in one fabric. */
struct roll {
    struct peer *table;
    uint32_t *neighbours, n_neighbours;
};

static bool roll_create(const struct fabric *fabric, uint32_t self, struct roll *roll)
{
    uint32_t n = fabric_neighbours(fabric, self, nullptr, 0);

    *roll = (struct roll){calloc(fabric->n_daemons, sizeof(*roll->table)),
                          calloc(n + 1, sizeof(*roll->neighbours)), n};
    if (roll->table && roll->neighbours) {
        fabric_neighbours(fabric, self, roll->neighbours, n);
        return true;
    }
    free(roll->table);
    free(roll->neighbours);
    return false;
}

/* Takes over the roll, which is of the fabric in the config. */
static void roll_call(struct peers *peers, const struct roll *roll)
{
    peers->identity.name = peers->config.fabric->vertices[peers->config.self].name;
    peers->identity.digest = peers->config.digest;
    free(peers->table);
    peers->table = roll->table;
    list_init(&peers->wanted);
    for (uint32_t i = 0; i < roll->n_neighbours; i++)
        peer_get(peers, roll->neighbours[i]);
    free(roll->neighbours);
}

int peers_create(const struct peers_config *config, struct peers **created, struct error *err)
{
    struct peers *peers = malloc(sizeof(*peers));
    struct roll roll;
    uint64_t fingerprint;
    int status = 0;

    if (!peers || !roll_create(config->fabric, config->self, &roll)) {
        free(peers);
        return fail(err, -ENOMEM, "out of memory for %u peers", config->fabric->n_daemons);
    }
    *peers = (struct peers){.config = *config,
                            .identity.incarnation = config->incarnation,
                            .newest = config->record ? record_hold(config->record) : nullptr};
    list_init(&peers->connections);
    list_init(&peers->strangers);
    list_init(&peers->due);
    evtimer_assign(&peers->settle, config->base, on_settle, peers);
    evtimer_assign(&peers->tick, config->base, on_tick, peers);
    roll_call(peers, &roll);
    start_tick(peers);
    /* Only a running daemon can learn the epoch that mends a pushed address or port. */
    if (config->fabric->n_daemons > 1)
        status = config->record && config->record->stamp.epoch
                     ? peers_load_key(peers, &fingerprint, err)
                     : open_to_others(peers, err);
    if (status == 0 && !peers->tcp)
        try_opening(peers);
    if (status < 0)
        peers_free(peers);
    else
        *created = peers;
    return status;
}

static void free_connections(struct list *list)
{
    LIST_EACH (connection, list, struct connection, node)
        connection_free(connection);
}

/* A done() may send again, to any peer. */
static bool drop_all_waiting(struct peers *peers)
{
    bool any = false;

    LIST_EACH (peer, &peers->wanted, struct peer, node)
        any |= packets_finish(&peer->waiting);
    return any;
}

static void disconnect(struct peers *peers)
{
    probe_stop(peers);
    free_connections(&peers->strangers);
    free_connections(&peers->connections);
    while (drop_all_waiting(peers))
        continue;
    LIST_EACH (peer, &peers->wanted, struct peer, node) {
        dial_stop(peer, nullptr);
        rails_close(peer);
    }
}

bool peers_move(struct peers *peers, const struct fabric *fabric, uint32_t self, uint64_t digest,
                bool (*enter)(void *context), void *context)
{
    bool listens_alike = local_fits(peers, fabric, self);
    struct roll roll;

    if (!roll_create(fabric, self, &roll))
        return false;
    /* The last news may still be queued. */
    peers_flush(peers);
    disconnect(peers);
    if (!enter(context)) {
        free(roll.table);
        free(roll.neighbours);
        LIST_EACH (peer, &peers->wanted, struct peer, node)
            peer_lost(peer, "out of memory for the next config");
        return false;
    }
    peers->config.fabric = fabric;
    peers->config.self = self;
    peers->config.digest = digest;
    peers->switching = false;
    roll_call(peers, &roll);
    if (!listens_alike || *peers->problem.text) {
        local_close(peers);
        try_opening(peers);
    }
    return true;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    disconnect(peers);
    record_release(peers->newest);
    if (peers->tcp)
        peers->tcp->ops->destroy(peers->tcp);
    if (peers->rdma)
        peers->rdma->ops->destroy(peers->rdma);
    event_del(&peers->settle);
    event_del(&peers->tick);
    sodium_memzero(&peers->identity, sizeof(peers->identity));
    free(peers->table);
    free(peers);
}

void peers_send(struct peers *peers, uint32_t vertex, struct packet *packet)
{
    struct peer *peer = peer_get(peers, vertex);
    struct connection *connection = peer->current;

    if (!connection) {
        packet_push(&peer->waiting, packet);
        return;
    }
    if (peer->rails.n_used && packet->frame.kind == FRAME_DATA &&
        packet->frame.length > FRAME_URGENT_BYTES)
        connection = rails_choose(peer);
    if (packet->frame.kind == FRAME_CONTROL)
        auth_seal(&connection->auth, &packet->frame, packet->payload);
    peer->frames_sent++;
    connection->spoke = true;
    connection_send(connection, packet);
}

void peers_flush(struct peers *peers)
{
    peers->queued = false;
    if (peers->rdma)
        peers->rdma->ops->flush(peers->rdma);
    if (peers->tcp)
        peers->tcp->ops->flush(peers->tcp);
}

bool peers_poll(struct peers *peers)
{
    return peers->rdma && peers->rdma->ops->poll(peers->rdma);
}

bool peers_arm(struct peers *peers)
{
    return (!peers->rdma || peers->rdma->ops->arm(peers->rdma)) && !peers->queued;
}

int peers_pin(struct peers *peers, void *start, size_t bytes, struct error *err)
{
    return peers->rdma ? peers->rdma->ops->pin(peers->rdma, start, bytes, err) : 0;
}

void peers_unpin(struct peers *peers, void *start)
{
    if (peers->rdma)
        peers->rdma->ops->unpin(peers->rdma, start);
}

const struct rdma_counters *peers_rdma_counters(const struct peers *peers)
{
    return peers->rdma ? rdma_transport_counters(peers->rdma) : nullptr;
}

bool peers_use_rdma(const struct peers *peers)
{
    const struct fabric *fabric = peers->config.fabric;

    return peers->rdma && fabric->transport != TRANSPORT_TCP && fabric->n_daemons > 1;
}

static void add_traffic(struct peer_status *status, const struct connection *connection)
{
    if (!connection)
        return;
    status->bytes_sent += connection->link->bytes_sent;
    status->bytes_received += connection->link->bytes_received;
}

void peers_status(const struct peers *peers, uint32_t vertex, struct peer_status *status)
{
    const struct peer *peer = &peers->table[vertex];
    const struct connection *connection = peer->current;

    *status = (struct peer_status){
        .wanted = peer->peers != nullptr,
        .other_config = peer->other_config,
        .transport = "",
        .address = peers->config.fabric->vertices[vertex].address,
        .why = peer->peers ? peer->why.text : "not needed so far",
        .bytes_sent = peer->bytes_sent,
        .bytes_received = peer->bytes_received,
        .frames_sent = peer->frames_sent,
        .frames_received = peer->frames_received,
        .reconnects = peer->ups - (peer->ups > 0),
    };
    if (!connection)
        return;
    status->up = true;
    status->degraded = connection->proposal.degraded;
    status->transport = connection->link->transport->ops->name;
    status->why = connection->proposal.why.text;
    status->rails = 1 + peer->rails.n_used;
    add_traffic(status, connection);
    for (unsigned i = 0; i < ARRAY_LEN(peer->rails.connections); i++)
        add_traffic(status, peer->rails.connections[i]);
    if (*connection->address.text)
        status->address = connection->address.text;
}
