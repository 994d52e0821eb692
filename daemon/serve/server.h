/* The running daemon: what its parts share, and its event loop. */
#ifndef SERVE_SERVER_H
#define SERVE_SERVER_H

#include <jansson.h>

#include "daemon/cluster/cluster.h"
#include "daemon/peers/peers.h"
#include "daemon/serve/configs.h"
#include "daemon/serve/doorstep.h"
#include "daemon/serve/watch/watch.h"

/* How long boards, and then requests, may keep the daemon from its links. */
#define SERVER_TURN_NS (2 * MILLISECOND)

struct server {
    const struct options *options;
    struct configs *configs;
    /* Of the running config. Both change between events, so keep names and not vertices. */
    const struct fabric *fabric;
    uint32_t self;

    struct event_base *base;
    struct crew *crew; /* NULL with one worker */
    struct peers *peers;
    struct cluster *cluster;
    struct planner *planner;
    struct receiver receiver; /* the cluster's */
    bool streams;             /* the latest call was too large for standing credit */
    bool stirred;             /* an event has brought work since the last pass */
    bool has_backlog;         /* the last pass left pieces of local work undone */
    bool stopping, pin_failed;
    struct packet_queue unsent; /* while shutting down */

    /* clients.c and clients_socket.c */
    int listener, spare_fd;
    struct event *accepting;
    struct doorstep doorstep;
    struct list clients;
    struct table sessions, users;
    uint64_t requests_end_ns; /* in this pass; 0 until there is one */

    struct list reorders; /* see reorder.h */

    /* host.c */
    struct list hosts, hot_hosts;
    struct table occupants; /* by handle */
    uint64_t last_handle;
    uint64_t boards_end_ns; /* in this pass */
    uint64_t meterings;

    struct watch watch;

    /* jobs.c */
    json_t *ended; /* the last groups, oldest first; NULL before the first */
};

/* Serves until SIGTERM or SIGINT. Returns 0, or a negative errno if it could not start. */
int server_run(const struct options *options, struct error *err);

/* The steps of server_run(), for a caller with a loop of its own and no socket. Close a server even
 * if it failed to open. A pass returns whether it found work. */
int server_open(struct server *server, const struct options *options, struct error *err);
bool server_pass(struct server *server);
void server_tick(struct server *server, uint64_t now_ns);
void server_close(struct server *server);

/* For configs.c. The first starts with an edition. The second moves to one, from an event of its
 * own, and fails when out of memory. */
void server_enter(struct server *server, const struct edition *edition);
bool server_switch(struct server *server, const struct edition *edition);

/* Prepares memory for RDMA, or with 0 bytes ends that. A failure costs only speed, and is logged.
 */
void server_pin(struct server *server, void *start, size_t bytes);

/* Words a failure to create 'what', with errno 'cause': the limit and its remedy. */
void server_explain_shortage(const struct server *server, const char *what, int cause,
                             struct error *err);

/* As in enum link_flag. */
uint32_t server_link_flags(const struct peer_status *status);

static inline const char *server_name(const struct server *server)
{
    return server->fabric->vertices[server->self].name;
}

#endif
