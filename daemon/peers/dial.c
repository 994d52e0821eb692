#include <netdb.h>

#include "daemon/peers/parts.h"
#include "libcoll/core/clock.h"

#define BACKOFF_FIRST_NS (5 * MILLISECOND)
#define BACKOFF_MAX_NS SECOND
#define LOOKUP_LIFE_NS (10 * SECOND)
/* How often a connection on a fallback path looks for the best one, in units of silence. */
#define PROBE_SILENCES 10
#define ASKS_OVER_TCP_EVERY 4

static const struct vertex *vertex_of(const struct peer *peer)
{
    return &peer->peers->config.fabric->vertices[peer->vertex];
}

static void probe_later(struct peer *peer)
{
    timer_start(&peer->redial, PROBE_SILENCES * peer->peers->config.silence_ns);
}

void dial_later(struct peer *peer)
{
    peer->paths.n = 0;
    peer->backoff_ns = min_u64(max_u64(2 * peer->backoff_ns, BACKOFF_FIRST_NS), BACKOFF_MAX_NS);
    timer_start(&peer->redial, peer->backoff_ns);
}

static void abandon(struct peer *peer)
{
    if (peer->dialling)
        connection_doom(peer->dialling, "no longer needed");
    peer->dialling = nullptr;
}

/* The next path is dialled from the timer, so that a failure never reports from a link callback. */
static void try_path(struct peer *peer, unsigned path)
{
    peer->path = path;
    event_active(&peer->redial, EV_TIMEOUT, 0);
}

void dial_failed(struct peer *peer, bool rdma, const char *cause)
{
    struct error why;

    if (peer->current) {
        probe_later(peer);
        return;
    }
    if (peer->only_asks) {
        peer_unreachable(peer, peer->why.text);
        return;
    }
    error_set(&why, "%s to %s failed: %s", rdma ? "RDMA" : "TCP",
              address_format(&peer->dialled.any).text, cause);
    if (peer->path + 1 >= peer->paths.n) {
        peer_unreachable(peer, why.text);
        return;
    }
    if (peer->path == 0)
        peer->paths.why = why;
    try_path(peer, peer->path + 1);
}

static void dial(struct peer *peer, const struct path *path)
{
    struct error err;

    peer->dialled = path->address;
    if (connection_dial(peer, path, &peer->dialling, &err) < 0)
        dial_failed(peer, path->rdma, err.text);
}

/* While this daemon was down, the others may have moved to a config without RDMA. */
static void meet(struct peer *peer, union address address)
{
    peer->only_asks = !peers_meet_over_tcp(peer->peers) &&
                      peer->failures % ASKS_OVER_TCP_EVERY == ASKS_OVER_TCP_EVERY - 1;
    dial(peer, &(struct path){!peers_meet_over_tcp(peer->peers) && !peer->only_asks,
                              address_with_port(address, vertex_of(peer)->port), false});
}

static void meet_at_found(struct peer *peer)
{
    meet(peer, peer->found.addresses[peer->failures % peer->found.n_addresses]);
}

static void on_found(void *context, const struct lookup_result *result)
{
    struct peer *peer = context;
    struct error why;

    peer->lookup = nullptr;
    peer->found_at_ns = clock_ns();
    /* Old addresses are better than none while the name server is away. */
    if (!result->error)
        peer->found = *result;
    if (peer->found.n_addresses) {
        meet_at_found(peer);
        return;
    }
    error_set(&why,
              "cannot look up %s: %s; add it to DNS or /etc/hosts, or give its address in "
              "fabric.conf",
              vertex_of(peer)->address, gai_strerror(result->error));
    peer_unreachable(peer, why.text);
}

static void on_redial(evutil_socket_t fd, short what, void *context)
{
    struct peer *peer = context;
    const char *name = vertex_of(peer)->address;
    union address address;
    struct error err;

    (void)fd, (void)what;
    if (peer->paths.n)
        dial(peer, &peer->paths.paths[peer->path]);
    else if (address_parse(name, &address))
        meet(peer, address);
    else if (peer->found.n_addresses && clock_ns() - peer->found_at_ns < LOOKUP_LIFE_NS)
        meet_at_found(peer);
    else if (lookup_start(peer->peers->config.base, name, on_found, peer, &peer->lookup, &err) < 0)
        peer_unreachable(peer, err.text);
}

void dial_init(struct peer *peer)
{
    evtimer_assign(&peer->redial, peer->peers->config.base, on_redial, peer);
    try_path(peer, 0);
}

void dial_stop(struct peer *peer, const struct connection *winner)
{
    bool ours = winner && winner == peer->dialling;

    if (!ours)
        abandon(peer);
    peer->dialling = nullptr;
    errand_cancel(peer->lookup);
    peer->lookup = nullptr;
    event_del(&peer->redial);
    if (ours && peer->paths.n)
        rails_start(peer);
    if (ours && peer->paths.n && peer->path > 0)
        probe_later(peer);
    peer->path = peer->failures = 0;
}

/* Returns whether the connection on which the daemons met is the best path. */
static bool choose(struct connection *connection, const struct offer *theirs)
{
    struct peer *peer = connection->peer;
    struct peers *peers = peer->peers;
    struct paths *paths = &peer->paths;
    struct offer mine;

    local_offer(peers, connection->link, &mine);
    paths_choose(peers->config.fabric->transport, (struct path_end){peers->identity.name, &mine},
                 (struct path_end){peer_name(peer), theirs}, &peer->dialled, paths);
    peer->path = 0;
    if (paths->n == 1 && !paths->paths[0].rdma)
        return true;
    if (paths->n == 0) {
        connection_doom(connection, "fabric.conf asks for RDMA, but %s", paths->why.text);
        return false;
    }
    abandon(peer);
    try_path(peer, 0);
    return false;
}

bool dial_offered(struct connection *connection, const struct offer *offer)
{
    struct peer *peer = connection->peer;
    bool over_tcp = connection->link->transport == peer->peers->tcp;

    if (peer->current && peer->current->stage == CONNECTION_USED) {
        connection_doom(peer->current, "a better path works again");
        abandon(peer);
        return false;
    }
    if (!peers_meet_over_tcp(peer->peers)) {
        error_set(&connection->proposal.why, "fabric.conf asks for RDMA");
        if (over_tcp)
            connection_doom(connection, "%s", connection->proposal.why.text);
        return !over_tcp;
    }
    if (!peer->paths.n && !choose(connection, offer))
        return false;
    connection->proposal.degraded = over_tcp && peer->paths.rdma_expected;
    error_set(&connection->proposal.why, "%s", peer->paths.why.text);
    return true;
}
