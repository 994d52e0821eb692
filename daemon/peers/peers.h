/* Authenticated connections to other daemons: dialling, choice of transport, heartbeats and
 * reconnection. Above this, a peer is a vertex that packets can be sent to. */
#ifndef PEERS_PEERS_H
#define PEERS_PEERS_H

#include "daemon/fabric/fabric.h"
#include "daemon/peers/record.h"
#include "daemon/wire/crew.h"
#include "daemon/wire/frame.h"

struct event_base;
struct peers;

struct peers_config {
    struct event_base *base;
    const struct fabric *fabric; /* lasts until the peers move on */
    uint32_t self;
    uint64_t digest;       /* of the config; only daemons with the same one are linked */
    struct record *record; /* behind that config, to teach to others; may be NULL */
    struct crew *crew;     /* may be NULL */
    const char *key_path;
    uint64_t incarnation; /* grows with each start of this daemon */
    uint64_t silence_ns;  /* a connection that is silent this long is closed */
    /* Gets FRAME_CONTROL and the kinds after it, from authenticated peers only. */
    struct receiver receiver;
    /* A connection came up or went down; replacing one is a down and then an up. Every packet sent
     * to the peer before a down may be lost, and is done by then. A failed dial that drops queued
     * packets is a down too. Never called from inside peers_send(). */
    void (*changed)(void *context, uint32_t peer, bool up);
    /* A record has come that may beat the announced one. */
    void (*learned)(void *context, struct record *record);
};

struct peer_status {
    bool wanted; /* a neighbour, or used under this config */
    bool up;
    bool other_config;     /* it last answered with the key, but with another config */
    bool degraded;         /* both ends have active RDMA ports, yet it runs over TCP */
    unsigned rails;        /* connections in use */
    const char *transport; /* "rdma" or "tcp" while up */
    const char *address;   /* the peer's, as dialled or accepted */
    const char *why;       /* why this transport, or why it is down */
    uint64_t bytes_sent, bytes_received, frames_sent, frames_received, reconnects;
};

/* Listens, and keeps dialling the fabric's neighbours. With one daemon, needs no key or port, and
 * listens once it has them. Under a pushed config, needs only the key. */
int peers_create(const struct peers_config *config, struct peers **peers, struct error *err);
void peers_free(struct peers *peers);

/* Offers a newer record to every daemon that connects, in preparation of a move to it. */
void peers_announce(struct peers *peers, struct record *record);
/* Whether all connected daemons have that record. */
bool peers_have_news(const struct peers *peers);

/* Ends all connections without reporting them down, calls enter(), and connects anew: in the other
 * fabric if it returned true. From an event of its own. What cannot be opened becomes the problem
 * below, and is tried again. False, with the old fabric, if enter() was, or when out of memory. */
bool peers_move(struct peers *peers, const struct fabric *fabric, uint32_t self, uint64_t digest,
                bool (*enter)(void *context), void *context);

/* Why other daemons cannot reach this one, or NULL. */
const char *peers_problem(const struct peers *peers);

/* Reads the key file again. If its key is new, the older one is accepted too, until it is retired.
 * That ends the connections that were made with it, within a second. */
int peers_load_key(struct peers *peers, uint64_t *fingerprint, struct error *err);
bool peers_have_older_key(const struct peers *peers);
void peers_retire_key(struct peers *peers);

/* Queues a packet for an adjacent daemon, and connects first if need be. What a done() sends just
 * before a down is dropped with the rest, so done() must not keep sending without a bound. */
void peers_send(struct peers *peers, uint32_t peer, struct packet *packet);

/* As in struct transport_ops, over all transports. */
void peers_flush(struct peers *peers);
bool peers_poll(struct peers *peers);
bool peers_arm(struct peers *peers);
int peers_pin(struct peers *peers, void *start, size_t bytes, struct error *err);
void peers_unpin(struct peers *peers, void *start);
/* Whether pinning has any effect. */
bool peers_use_rdma(const struct peers *peers);
/* NULL without an RDMA transport. */
const struct rdma_counters *peers_rdma_counters(const struct peers *peers);

/* The strings last until the event loop next runs. */
void peers_status(const struct peers *peers, uint32_t peer, struct peer_status *status);

#endif
