#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/tcp.h"
#include "daemon/peers/parts.h"

#define STRANGERS_MAX 256
#define HANDSHAKE_TICKS (2 * TICKS_PER_SILENCE)

/* As the owner of a landing: the receiver knows nothing of this frame. */
static char kept_here;

static void heartbeat_done(struct packet *packet)
{
    CONTAINER_OF(packet, struct connection, heartbeat)->beating = false;
}

static struct connection *create(struct peers *peers, struct link *link, struct list *list)
{
    struct connection *connection = calloc(1, sizeof(*connection));

    if (!connection) {
        link->transport->ops->close(link);
        return nullptr;
    }
    connection->peers = peers;
    connection->link = link;
    connection->heartbeat.frame.kind = FRAME_HEARTBEAT;
    connection->heartbeat.done = heartbeat_done;
    list_init(&connection->due);
    list_add(list, &connection->node);
    link->owner = connection;
    return connection;
}

int connection_dial(struct peer *peer, const struct path *path, struct connection **dialled,
                    struct error *err)
{
    struct transport *transport = path->rdma ? peer->peers->rdma : peer->peers->tcp;
    struct connection *connection;
    struct link *link;
    int status = transport ? transport->ops->dial(transport, &path->address.any, &link, err)
                           : fail(err, -ENODEV, "%s", peer->peers->problem.text);

    if (status < 0)
        return status;
    connection = create(peer->peers, link, &peer->peers->connections);
    if (!connection)
        return fail(err, -ENOMEM, "out of memory for a connection");
    connection->peer = peer;
    connection->dialled = true;
    connection->address = address_format(&path->address.any);
    *dialled = connection;
    return 0;
}

void connection_send(struct connection *connection, struct packet *packet)
{
    connection->peers->queued = true;
    connection->bytes_queued += sizeof(packet->frame) + packet->frame.length;
    connection->link->transport->ops->send(connection->link, packet);
}

void free_packet(struct packet *packet)
{
    free(packet);
}

void connection_say(struct connection *connection, enum frame_kind kind, uint32_t message,
                    const void *payload, size_t length)
{
    struct packet *packet = calloc(1, sizeof(*packet) + length);

    if (!packet) {
        connection_doom(connection, "out of memory for a message");
        return;
    }
    packet->frame.kind = kind;
    packet->frame.length = (uint32_t)length;
    packet->frame.control.message = message;
    packet->payload = memcpy(packet + 1, payload, length);
    packet->done = free_packet;
    if (connection_is_proven(connection))
        auth_seal(&connection->auth, &packet->frame, packet->payload);
    connection_send(connection, packet);
}

void connection_schedule(struct connection *connection)
{
    list_remove(&connection->due);
    list_add(&connection->peers->due, &connection->due);
    event_active(&connection->peers->settle, EV_TIMEOUT, 0);
}

void connection_doom(struct connection *connection, const char *format, ...)
{
    va_list args;

    if (connection->stage == CONNECTION_DOOMED)
        return;
    va_start(args, format);
    vsnprintf(connection->failure.text, sizeof(connection->failure.text), format, args);
    va_end(args);
    connection->stage = CONNECTION_DOOMED;
    connection_schedule(connection);
}

void connection_free(struct connection *connection)
{
    struct peer *peer = connection->peer;

    connection->stage = CONNECTION_DOOMED;
    news_forget(connection);
    if (!peer) {
        connection->peers->n_strangers--;
    } else if (peer->current == connection || connection->is_rail) {
        if (connection->is_rail)
            rails_forget(connection);
        else
            peer->current = nullptr;

        peer->bytes_sent += connection->link->bytes_sent;
        peer->bytes_received += connection->link->bytes_received;
    } else if (peer->dialling == connection) {
        peer->dialling = nullptr;
    }
    list_remove(&connection->node);
    list_remove(&connection->due);
    connection->link->transport->ops->close(connection->link);
    explicit_bzero(&connection->auth, sizeof(connection->auth));
    free(connection);
}

static void retire(struct connection *connection)
{
    struct peer *peer = connection->peer;
    struct error why = connection->failure;
    bool current = peer && peer->current == connection;
    bool dialling = peer && peer->dialling == connection;
    bool rdma = connection->link->transport == connection->peers->rdma;

    if (dialling && !peer->only_asks)
        peer->other_config = connection->parted;
    /* What the rail was carrying goes again only after the peer has been down. */
    if (peer && connection->carries)
        connection_doom(peer->current, "the rail to %s failed: %s",
                        *connection->address.text ? connection->address.text : "its RDMA port",
                        why.text);
    if (current)
        rails_close(peer);
    connection_free(connection);
    if (current)
        peer_lost(peer, why.text);
    else if (dialling)
        dial_failed(peer, rdma, why.text);
}

void connections_settle(struct peers *peers)
{
    while (!list_empty(&peers->due)) {
        struct connection *connection = CONTAINER_OF(peers->due.next, struct connection, due);

        list_remove(&connection->due);
        assert(peers->due.next != &connection->due);
        if (connection->stage == CONNECTION_DOOMED)
            retire(connection);
        else
            handshake_decide(connection);
    }
}

static void keep_alive(struct connection *connection, bool judge)
{
    if (connection->bytes_heard != connection->link->bytes_received) {
        connection->bytes_heard = connection->link->bytes_received;
        connection->ticks = 0;
        connection->peer->backoff_ns = 0; /* not sooner, or a flapping link would spin */
    } else if (judge && ++connection->ticks >= TICKS_PER_SILENCE) {
        connection_doom(connection, "silent for %g s",
                        (double)connection->peers->config.silence_ns / SECOND);
    }
    if (!connection->spoke && !connection->beating) {
        connection->beating = true;
        connection_send(connection, &connection->heartbeat);
    }
    connection->spoke = false;
}

static void tick_list(struct list *list, bool judge)
{
    LIST_EACH (connection, list, struct connection, node) {
        if (connection->stage == CONNECTION_USED)
            keep_alive(connection, judge);
        else if (judge && ++connection->ticks > HANDSHAKE_TICKS)
            connection_doom(connection, "no answer; check the cable, the route and any firewall");
    }
}

void connections_tick(struct peers *peers, bool judge)
{
    tick_list(&peers->connections, judge);
    tick_list(&peers->strangers, judge);
}

/* The oldest goes, so that strangers who only sit there cannot lock a daemon out. */
static void evict_stranger(struct peers *peers)
{
    LIST_EACH (connection, &peers->strangers, struct connection, node)
        if (connection->stage != CONNECTION_DOOMED) {
            connection_doom(connection, "too many strangers");
            return;
        }
}

static void on_accepted(void *context, struct link *link)
{
    struct peers *peers = context;
    struct connection *connection;

    if (peers->n_strangers >= STRANGERS_MAX)
        evict_stranger(peers);
    connection = create(peers, link, &peers->strangers);
    if (!connection)
        return;
    peers->n_strangers++;
    if (link->transport == peers->tcp) {
        union address remote = tcp_link_remote(link);

        connection->address = address_format(&remote.any);
    }
    handshake_start(connection);
}

static void on_up(void *, struct link *link)
{
    struct connection *connection = link->owner;

    if (connection->dialled)
        handshake_start(connection);
}

static void on_down(void *, struct link *link, const char *why)
{
    connection_doom(link->owner, "%s", why);
}

static bool expects(const struct connection *connection, enum frame_kind kind)
{
    if (kind == FRAME_NEWS)
        return connection_is_proven(connection);
    if (connection->stage == CONNECTION_USED)
        return kind != FRAME_HANDSHAKE && kind < FRAME_KINDS;
    return kind == FRAME_HANDSHAKE && connection->stage != CONNECTION_DOOMED;
}

static struct landing on_place(void *context, struct link *link, const struct frame *frame)
{
    const struct receiver *receiver = &((struct peers *)context)->config.receiver;
    struct connection *connection = link->owner;
    struct landing landing = {.owner = &kept_here};

    if (!expects(connection, frame->kind)) {
        connection_doom(connection, "it sent a frame of kind %u out of turn", frame->kind);
    } else if (frame->kind > FRAME_CONTROL) {
        connection->peer->frames_received++;
        return receiver->place(receiver->context, connection->peer->vertex, frame);
    } else if (frame->kind != FRAME_HEARTBEAT) {
        /* Nothing above sees even the header until it is checked. */
        landing.at = malloc(frame->length + 1);
        if (!landing.at)
            connection_doom(connection, "out of memory for a message of %u bytes", frame->length);
    }
    return landing;
}

static void receive_control(struct connection *connection, const struct frame *frame,
                            const void *payload)
{
    const struct receiver *receiver = &connection->peers->config.receiver;
    struct peer *peer = connection->peer;
    struct landing landing;

    if (!auth_check(&connection->auth, frame, payload)) {
        connection_doom(connection, "a control message was changed on its way; check the network");
        return;
    }
    peer->frames_received++;
    peer->watch.controls_received++;
    landing = receiver->place(receiver->context, peer->vertex, frame);
    if (landing.at)
        memcpy(landing.at, payload, frame->length);
    receiver->landed(receiver->context, peer->vertex, frame, landing, true);
}

static void on_landed(void *context, struct link *link, const struct frame *frame,
                      struct landing landing, bool whole)
{
    static void (*const receivers[])(struct connection *, const struct frame *, const void *) = {
        [FRAME_HANDSHAKE] = handshake_receive,
        [FRAME_NEWS] = news_receive,
        [FRAME_CONTROL] = receive_control,
    };
    const struct receiver *receiver = &((struct peers *)context)->config.receiver;
    struct connection *connection = link->owner;

    if (landing.owner != &kept_here) {
        receiver->landed(receiver->context, connection->peer->vertex, frame, landing, whole);
        return;
    }
    if (whole && expects(connection, frame->kind)) {
        if (frame->kind == FRAME_HEARTBEAT)
            probe_receive(connection, frame);
        else if (landing.at)
            receivers[frame->kind](connection, frame, landing.at);
    }
    free(landing.at);
}

struct link_handler connection_handler(struct peers *peers)
{
    return (struct link_handler){on_accepted, on_up, on_down, on_place, on_landed, peers};
}
