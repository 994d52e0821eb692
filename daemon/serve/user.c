#include "daemon/serve/user.h"

#include <stdlib.h>

#include "daemon/fabric/units.h"
#include "daemon/serve/member.h"

/* A process has a session and a request, and its next request may be seen before that one ends. */
#define SOCKETS_PER_CONNECTION 3
#define ADDRESS_ROOM (UINT64_C(1) << 44) /* an eighth of what x86-64 has */
#define REMEDY "end some of the user's jobs, or raise %s in colld.conf"

struct user *user_add_socket(struct server *server, uint32_t uid, struct error *err)
{
    struct user *user = table_get(&server->users, uid);
    uint32_t limit = server->options->user_connections * SOCKETS_PER_CONNECTION;

    if (!user) {
        user = malloc(sizeof(*user));
        if (!user || !table_put(&server->users, uid, user)) {
            free(user);
            return fail(err, nullptr, "the daemon on node %s is out of memory",
                        server_name(server));
        }
        *user = (struct user){.server = server, .uid = uid, .address_room = ADDRESS_ROOM};
        list_init(&user->members);
    }
    if (user->sockets >= limit)
        return fail(err, nullptr,
                    "user %u has reached the limit of %u open sockets on node %s; " REMEDY, uid,
                    limit, server_name(server), "user_connections");
    user->sockets++;
    return user;
}

bool user_add_connection(struct user *user, struct error *err)
{
    uint32_t limit = user->server->options->user_connections;

    if (user->connections >= limit)
        return fail(err, false,
                    "user %u has reached the limit of %u connections on node %s; " REMEDY,
                    user->uid, limit, server_name(user->server), "user_connections");
    user->connections++;
    return true;
}

void user_remove(struct user *user, uint32_t *count)
{
    --*count;
    if (user->connections || user->sockets)
        return;
    table_remove(&user->server->users, user->uid);
    free(user);
}

bool user_has_memory(struct user *user, uint64_t bytes, struct error *err)
{
    uint64_t limit = user->server->options->user_memory;

    /* Idle processes may have freed some. */
    if (user->bytes + bytes > limit)
        LIST_EACH (member, &user->members, struct member, in_user)
            member_measure(member);
    return user->bytes + bytes <= limit ||
           fail(err, false, "user %u needs %s of shared memory, and the limit is %s; " REMEDY,
                user->uid, format_size(user->bytes + bytes).text, format_size(limit).text,
                "user_memory");
}

bool user_has_group(struct user *user, uint64_t bytes, struct error *err)
{
    uint32_t limit = user->server->options->user_groups;

    if (user->groups >= limit)
        return fail(err, false,
                    "user %u has reached the limit of %u communicators; free some, or raise "
                    "user_groups in colld.conf",
                    user->uid, limit);
    return user_has_memory(user, bytes, err);
}
