/* What the files behind peers.h share.
 *
 * After authentication, the accepting end sends an offer. The dialler either moves to a better path
 * and starts again there, or proposes this connection. Both ends may dial at once, so the lower
 * vertex decides: it answers the first proposal with "use", and no packet travels before that.
 *
 * Links are never closed inside their callbacks, where their packets might finish late. They are
 * doomed there, and closed by an event of its own, which then reports the peer down. */
#ifndef PEERS_PARTS_H
#define PEERS_PARTS_H

#include <event2/event.h>
#include <event2/event_struct.h>

#include "daemon/cluster/auth.h"
#include "daemon/peers/path.h"
#include "daemon/peers/peers.h"
#include "daemon/peers/probe.h"
#include "daemon/system/lookup.h"
#include "daemon/system/timer.h"
#include "daemon/wire/link.h"
#include "libcoll/core/list.h"

#define TICKS_PER_SILENCE 4
#define REFUSALS_REMEMBERED 32

enum connection_stage {
    CONNECTION_PROVING,
    CONNECTION_ESTRANGED, /* it holds the key, and runs another config: only news travels */
    CONNECTION_PROVEN,
    CONNECTION_PROPOSED,
    CONNECTION_USED,
    CONNECTION_DOOMED,
};

struct proposal {
    uint32_t degraded;
    struct error why;
};

struct connection {
    struct peers *peers;
    struct peer *peer; /* NULL for a stranger */
    struct link *link;
    struct list node; /* on the list of strangers or of connections */
    struct list due;
    enum connection_stage stage;
    bool dialled;
    bool is_rail, carries; /* the second: as a rail, it has come into use */
    uint64_t bytes_queued, chosen_at;
    bool parted; /* for running another config */
    struct address_text address;
    struct auth auth;
    struct proposal proposal;
    struct stamp has;     /* the newest record that the other end has told of */
    struct error failure; /* once doomed */

    unsigned ticks; /* of silence once it is used; before that, its age */
    uint64_t bytes_heard;
    bool spoke, beating; /* since the last tick; 'heartbeat' is queued */
    struct packet heartbeat;
};

struct rails {
    struct connection *connections[RAILS_MAX - 1]; /* at the dialling end, by path */
    unsigned n_used;
    struct path paths[RAILS_MAX - 1]; /* at the dialling end only */
    unsigned n_paths, retry_ticks, ticks_left;
};

struct peer {
    struct peers *peers; /* NULL until the peer is wanted */
    uint32_t vertex;
    struct list node;
    struct connection *current;
    struct rails rails;
    struct packet_queue waiting;         /* for a current connection */
    uint64_t bytes_sent, bytes_received; /* over past connections */
    uint64_t frames_sent, frames_received, ups;
    struct error why; /* it is down */
    bool failure_logged, other_config;
    struct peer_watch watch;

    struct event redial;
    uint64_t backoff_ns;
    struct errand *lookup;
    struct lookup_result found;
    uint64_t found_at_ns;
    unsigned failures; /* which picks among the found addresses */
    struct connection *dialling;
    bool only_asks; /* for news, over a transport that the config rules out */
    union address dialled;
    struct paths paths; /* none until this attempt has met the peer */
    unsigned path;      /* the one being tried, or in use */
};

struct local_address {
    union address address;
    uint32_t network;
    bool tcp, rdma; /* listening */
    bool complained;
};

/* A record on its way here. */
struct fetch {
    struct connection *from; /* NULL if there is none */
    struct stamp stamp;
    uint64_t length, filled;
    char *bytes;
};

struct peers {
    struct peers_config config;
    struct auth_identity identity;
    struct transport *tcp, *rdma;
    bool queued; /* something was sent since the last flush began */

    struct peer *table; /* by vertex; the pages of unwanted peers are never touched */
    struct list wanted;
    struct list connections, strangers;
    struct list due; /* connections to close or to decide on, in order */
    struct event settle, tick;
    uint64_t tick_due_ns;
    unsigned n_strangers;
    bool tick_excused;
    struct probe probe;

    uint64_t refusals[REFUSALS_REMEMBERED]; /* hashes of those logged since 'refusals_at_ns' */
    unsigned n_refusals;
    uint64_t refusals_at_ns;

    uint64_t key_loaded_ns;
    unsigned retire_ticks;

    struct record *newest;
    struct fetch fetch;
    bool switching; /* to the newest, so connections are about to end */

    struct error problem; /* empty once this daemon listens */
    bool listens_everywhere, complained_of_rdma;
    struct local_address locals[OFFER_ADDRESSES];
    unsigned n_locals;
    struct offer offer;
    uint64_t surveyed_at_ns;
};

static inline const char *peer_name(const struct peer *peer)
{
    return peer->peers->config.fabric->vertices[peer->vertex].name;
}

/* Whether daemons first meet over TCP. */
static inline bool peers_meet_over_tcp(const struct peers *peers)
{
    return peers->config.fabric->transport != TRANSPORT_RDMA || peers->config.fabric->n_networks;
}

static inline bool connection_is_proven(const struct connection *connection)
{
    return connection->stage != CONNECTION_PROVING && connection->stage != CONNECTION_DOOMED;
}

/* peers.c: what is known of each peer. */
/* Makes the peer wanted. */
struct peer *peer_get(struct peers *peers, uint32_t vertex);
void peer_adopt(struct peer *peer, struct connection *connection);
/* The current connection, or an attempt at one, has ended. Only from an event of its own. */
void peer_lost(struct peer *peer, const char *why);
void peer_unreachable(struct peer *peer, const char *why);

/* dial.c: attempts to connect, each of which may try several paths. */
void dial_init(struct peer *peer);
void dial_later(struct peer *peer);
/* Ends the attempt, as 'winner' came up; or for good, with NULL. */
void dial_stop(struct peer *peer, const struct connection *winner);
/* The dialled connection brought an offer. Returns whether to propose the connection. */
bool dial_offered(struct connection *connection, const struct offer *offer);
void dial_failed(struct peer *peer, bool rdma, const char *why);

/* connection.c: one link, from its handshake to its end. */
struct link_handler connection_handler(struct peers *peers);
int connection_dial(struct peer *peer, const struct path *path, struct connection **dialled,
                    struct error *err);
void connection_send(struct connection *connection, struct packet *packet);
/* The 'done' of a packet from calloc(). */
void free_packet(struct packet *packet);
/* Sends a copy of the payload, sealed unless the connection is still proving. */
void connection_say(struct connection *connection, enum frame_kind kind, uint32_t message,
                    const void *payload, size_t length);
void connection_doom(struct connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Has connections_settle() visit it soon. */
void connection_schedule(struct connection *connection);
void connection_free(struct connection *connection);
void connections_settle(struct peers *peers);
void connections_tick(struct peers *peers, bool judge);

/* handshake.c: the frames of kind FRAME_HANDSHAKE. */
void handshake_start(struct connection *connection);
void handshake_receive(struct connection *connection, const struct frame *frame,
                       const void *payload);
void handshake_decide(struct connection *connection);
/* Dooms the connection, and logs why unless that is known. */
void handshake_refuse(struct connection *connection, const char *why);

/* rails.c: a peer's further connections. */
/* The connection that this daemon dialled, on peer->path, has come into use. */
void rails_start(struct peer *peer);
void rails_tick(struct peer *peer);
/* False if there is no room. */
bool rails_adopt(struct connection *connection);
void rails_forget(struct connection *connection);
void rails_close(struct peer *peer);
/* Where the next long chunk goes: to a rail, or to the current connection. */
struct connection *rails_choose(struct peer *peer);

/* news.c: the frames of kind FRAME_NEWS. */
void news_tell(struct connection *connection);
void news_receive(struct connection *connection, const struct frame *frame, const void *payload);
void news_forget(struct connection *connection);

/* rekey.c: the cluster key, as its file changes. */
void keys_refresh(struct peers *peers);
void keys_tick(struct peers *peers);

/* local.c: this daemon's transports and addresses. */
int local_open(struct peers *peers, struct error *err);
void local_close(struct peers *peers);
/* Whether this daemon would listen in the same way as 'self' of that fabric. */
bool local_fits(const struct peers *peers, const struct fabric *fabric, uint32_t self);
void local_offer(struct peers *peers, const struct link *link, struct offer *offer);

#endif
