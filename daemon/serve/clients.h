/* The Unix socket on which programs and collctl reach the daemon. Clients are not trusted. */
#ifndef SERVE_CLIENTS_H
#define SERVE_CLIENTS_H

#include "daemon/serve/member.h"
#include "libcoll/core/protocol.h"

struct client {
    struct list in_server;
    struct server *server;
    int fd;
    struct event *event;
    struct user *user;
    uint32_t uid;
    int pid;
    enum {
        CLIENT_NEW,
        CLIENT_SESSION,
        CLIENT_JOINING,
        CLIENT_ASKING,
        CLIENT_INSTALLING,
        CLIENT_ANSWERED,
    } state;
    uint64_t since_ns;
    struct member *member; /* a reference, for a session or a join */
    struct join join;
    struct label label; /* of the join */
    struct survey *survey;
};

static inline struct client *client_of(struct join *join)
{
    return CONTAINER_OF(join, struct client, join);
}

/* Whether the client may change things: root, the daemon's own user, or one who was in colld.conf's
 * admin_group when it connected. */
bool client_is_admin(const struct client *client);

int clients_listen(struct server *server, struct error *err);
/* Takes over a non-blocking connection from that process. */
void clients_add(struct server *server, int fd, struct ucred peer);
void clients_tick(struct server *server);
void clients_close(struct server *server);

/* Each answers and ends a client, whose join, if it has one, is no longer with the cluster. The
 * first returns false if the client had stopped listening. */
bool client_reply(struct client *client, const struct reply *reply, int fd);
void client_refuse(struct client *client, int code, const struct error *error);

#endif
