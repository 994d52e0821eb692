#include <errno.h>
#include <string.h>

#include "daemon/peers/parts.h"
#include "daemon/system/log.h"
#include "libcoll/core/clock.h"

#define REFUSAL_MEMORY_NS (3600 * SECOND)

/* In frame.control.message. All but the first are sealed. */
enum handshake_message {
    HANDSHAKE_AUTH,
    HANDSHAKE_OFFER,
    HANDSHAKE_PROPOSAL,
    HANDSHAKE_USE,
    HANDSHAKE_RAIL, /* in place of a proposal; names the current connection by its dialler's nonce
                     */
};

static void say(struct connection *connection, enum handshake_message message, const void *payload,
                uint32_t length)
{
    connection_say(connection, FRAME_HANDSHAKE, message, payload, length);
}

/* Whoever is refused tries again, and strangers must not fill the log. */
static bool first_refusal(struct peers *peers, const char *why)
{
    uint64_t hash = 0, now = clock_ns();

    for (const char *c = why; *c; c++)
        hash = hash_mix(hash, (uint8_t)*c);
    if (now - peers->refusals_at_ns > REFUSAL_MEMORY_NS) {
        peers->refusals_at_ns = now;
        peers->n_refusals = 0;
    }
    for (unsigned i = 0; i < peers->n_refusals; i++)
        if (peers->refusals[i] == hash)
            return false;
    if (peers->n_refusals == REFUSALS_REMEMBERED)
        return false;
    peers->refusals[peers->n_refusals++] = hash;
    return true;
}

static void log_refusal(const struct connection *connection, const char *why)
{
    if (!first_refusal(connection->peers, why))
        return;
    log_line("refused a connection %s %s: %s", connection->dialled ? "to" : "from",
             *connection->address.text ? connection->address.text : "an RDMA port", why);
}

void handshake_refuse(struct connection *connection, const char *why)
{
    log_refusal(connection, why);
    connection_doom(connection, "%s", why);
}

void handshake_start(struct connection *connection)
{
    struct auth_message first;

    keys_refresh(connection->peers);

    auth_start(&connection->auth, &connection->peers->identity,
               connection->dialled ? peer_name(connection->peer) : nullptr, &first);
    if (first.length)
        say(connection, HANDSHAKE_AUTH, first.bytes, first.length);
}

/* Makes a stranger that has proved itself a peer. */
static int admit(struct connection *connection, struct error *err)
{
    struct peers *peers = connection->peers;
    const struct fabric *fabric = peers->config.fabric;
    const char *name = connection->auth.theirs.name;
    uint32_t vertex = fabric_find(fabric, name);

    if (vertex >= fabric->n_daemons || vertex == peers->config.self ||
        !fabric_adjacent(fabric, vertex, peers->config.self))
        return fail(err, -ENXIO, "%s has no link to this node in fabric.conf; check its --node",
                    name);
    connection->peer = peer_get(peers, vertex);
    peers->n_strangers--;
    list_remove(&connection->node);
    list_add(&peers->connections, &connection->node);
    return 0;
}

static void proven(struct connection *connection, bool same_config)
{
    connection->stage = same_config ? CONNECTION_PROVEN : CONNECTION_ESTRANGED;
    connection->link->payload_max = FRAME_PAYLOAD_MAX;
    if (!same_config || connection->peers->switching)
        news_tell(connection);
    if (!same_config)
        return;

    struct connection *current = connection->peer->current;
    struct offer offer;

    if (current && current->auth.theirs.incarnation < connection->auth.theirs.incarnation)
        connection_doom(current, "it has restarted");
    if (connection->dialled)
        return;
    local_offer(connection->peers, connection->link, &offer);
    say(connection, HANDSHAKE_OFFER, &offer, sizeof(offer));
}

static void authenticate(struct connection *connection, const void *payload, uint32_t length)
{
    struct auth_message reply;
    struct error err;
    int status = auth_step(&connection->auth, payload, length, &reply, &err);
    bool done = connection->auth.stage == AUTH_DONE;
    bool same_config = connection->auth.theirs.digest == connection->auth.mine.digest;

    if (done && same_config && !connection->dialled)
        status = admit(connection, &err);
    if (reply.length)
        say(connection, HANDSHAKE_AUTH, reply.bytes, reply.length);
    if (status < 0)
        log_refusal(connection, err.text);
    /* A refusal with a reply is left for the dialler to read and hang up on. */
    if (status < 0 && (done || !reply.length))
        connection_doom(connection, "%s", err.text);
    else if (done && connection->stage == CONNECTION_PROVING)
        proven(connection, same_config);
}

static bool we_decide(const struct connection *connection)
{
    return connection->peers->config.self < connection->peer->vertex;
}

static void proposed(struct connection *connection)
{
    if (connection->stage != CONNECTION_PROVEN)
        return;
    connection->stage = CONNECTION_PROPOSED;
    if (we_decide(connection))
        connection_schedule(connection);
}

/* The loser of a crossed dial stays open. Its dialler ends it on hearing of the winner, and so
 * never takes it for a failure. */
void handshake_decide(struct connection *connection)
{
    if (connection->peer->current)
        return;
    say(connection, HANDSHAKE_USE, "", 0);
    if (connection->stage == CONNECTION_PROPOSED)
        peer_adopt(connection->peer, connection);
}

static void take_offer(struct connection *connection, const struct offer *offer)
{
    if (connection->is_rail) {
        const struct auth_greeting *main = &connection->peer->current->auth.mine;

        connection->stage = CONNECTION_PROPOSED;
        say(connection, HANDSHAKE_RAIL, main->nonce, sizeof(main->nonce));
        return;
    }
    if (!dial_offered(connection, offer))
        return;
    say(connection, HANDSHAKE_PROPOSAL, &connection->proposal, sizeof(connection->proposal));
    proposed(connection);
}

static void take_proposal(struct connection *connection, const struct proposal *proposal)
{
    connection->proposal.degraded = proposal->degraded;
    error_set(&connection->proposal.why, "%.*s", ERROR_TEXT_MAX - 1, proposal->why.text);
    proposed(connection);
}

/* If the main connection is not in use here yet, the dialler tries again soon. */
static void take_rail(struct connection *connection, const void *nonce)
{
    const struct connection *main = connection->peer->current;

    if (main && memcmp(main->auth.theirs.nonce, nonce, sizeof(main->auth.theirs.nonce)) == 0 &&
        rails_adopt(connection))
        say(connection, HANDSHAKE_USE, "", 0);
    else
        connection_doom(connection, "it is no rail of the connection in use");
}

static void take_use(struct connection *connection)
{
    struct connection *current = connection->peer->current;

    if (!current) {
        peer_adopt(connection->peer, connection);
        return;
    }
    /* Frames follow at once, and must not be seen before the old connection's down. */
    connection_doom(current, "the other end gave the connection up");
    connection_doom(connection, "the last connection was still open");
}

void handshake_receive(struct connection *connection, const struct frame *frame,
                       const void *payload)
{
    enum handshake_message message = frame->control.message;
    bool is_proven = connection->stage == CONNECTION_PROVEN;

    if (connection->stage == CONNECTION_PROVING)
        authenticate(connection, payload, frame->length);
    else if (!auth_check(&connection->auth, frame, payload))
        connection_doom(connection, "the handshake was changed on its way; check the network");
    else if (message == HANDSHAKE_OFFER && is_proven && connection->dialled &&
             frame->length == sizeof(struct offer))
        take_offer(connection, payload);
    else if (message == HANDSHAKE_PROPOSAL && is_proven && !connection->dialled &&
             frame->length == sizeof(struct proposal))
        take_proposal(connection, payload);
    else if (message == HANDSHAKE_RAIL && is_proven && !connection->dialled &&
             frame->length == sizeof(connection->auth.mine.nonce))
        take_rail(connection, payload);
    else if (message == HANDSHAKE_USE && connection->stage == CONNECTION_PROPOSED &&
             connection->is_rail)
        rails_adopt(connection);
    else if (message == HANDSHAKE_USE && connection->stage == CONNECTION_PROPOSED &&
             !we_decide(connection))
        take_use(connection);
    else
        connection_doom(connection, "it sent handshake message %u out of turn", message);
}
