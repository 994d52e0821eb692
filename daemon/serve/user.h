/* What one user holds of the daemon, against colld.conf's limits. See docs/security.md. */
#ifndef SERVE_USER_H
#define SERVE_USER_H

#include "daemon/serve/server.h"

struct user {
    struct server *server;
    uint32_t uid;
    uint32_t connections; /* processes, and descriptors of coll_comm_fd() */
    uint32_t sockets;     /* sessions and requests */
    uint32_t groups;
    uint64_t bytes;        /* arenas count as they were last measured */
    uint64_t address_room; /* for mapping its arenas */
    struct list members;
};

/* Finds or makes the user, for a new socket. NULL with a sentence if it has too many. */
struct user *user_add_socket(struct server *server, uint32_t uid, struct error *err);

/* Counts one more connection. False with a sentence if the user has too many. */
bool user_add_connection(struct user *user, struct error *err);

/* 'count' is the user's 'connections' or 'sockets'. The user goes with the last of both. */
void user_remove(struct user *user, uint32_t *count);

/* Whether the user may have so much more memory, or another group that takes it. If not, 'err' gets
 * a sentence. */
bool user_has_memory(struct user *user, uint64_t bytes, struct error *err);
bool user_has_group(struct user *user, uint64_t bytes, struct error *err);

/* Memory is measured now and then, and a user past the limit loses only the groups that go on
 * growing. This far past it, the daemon works for none of them. */
static inline bool user_is_overdrawn(const struct user *user)
{
    return user->bytes > user->server->options->user_memory + GIB;
}

#endif
