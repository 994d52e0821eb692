/* Authenticated connections to other daemons: dialling, choice of transport, heartbeats and
 * reconnection. Above this, a peer is a vertex that packets can be sent to. */
#ifndef SERVE_PEERS_H
#define SERVE_PEERS_H

#include "daemon/fabric/fabric.h"
#include "daemon/wire/frame.h"

struct event_base;
struct peers;

struct peers_config {
    struct event_base *base;
    const struct fabric *fabric; /* outlives the peers */
    uint32_t self;
    const char *key_path;
    uint64_t incarnation; /* grows with each start of this daemon */
    uint64_t silence_ns;  /* a connection that is silent this long is closed */
    /* Gets FRAME_CONTROL and the kinds after it, from authenticated peers only. */
    struct receiver receiver;
    /* A connection came up or went down; replacing one is a down and then an up. Every packet sent
     * to the peer before a down may be lost, and is done by then. A failed dial that drops queued
     * packets is a down too. Never called from inside peers_send(). */
    void (*changed)(void *context, uint32_t peer, bool up);
};

struct peer_status {
    bool wanted; /* a neighbour, or used since the daemon started */
    bool up;
    bool degraded;         /* both ends have active RDMA ports, yet it runs over TCP */
    const char *transport; /* "rdma" or "tcp" while up */
    const char *address;   /* the peer's, as dialled or accepted */
    const char *why;       /* why this transport, or why it is down */
    uint64_t bytes_sent, bytes_received, frames_sent, frames_received, reconnects;
};

/* Listens, and keeps dialling the fabric's neighbours. With one daemon, needs no key or port. */
int peers_create(const struct peers_config *config, struct peers **peers, struct error *err);
void peers_free(struct peers *peers);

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

/* The strings last until the event loop next runs. */
void peers_status(const struct peers *peers, uint32_t peer, struct peer_status *status);

#endif
