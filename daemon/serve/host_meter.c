/* Holds groups to their user's limit on memory. Pages come into being wherever a rank or the daemon
 * first touches an arena, so they are counted afterwards, off the data path. */
#include "daemon/serve/host.h"

void host_check_memory(struct host *host)
{
    struct failure failure = {.seq = min_u64(host_oldest_call(host), NO_CALL - 1),
                              .code = COLL_ENOMEM};

    if (host->overdrawn || user_has_memory(host->user, 0, &failure.error))
        return;
    host->overdrawn = true;
    error_set(&failure.error, "node %s: %s", server_name(host->server), failure.error.text);
    group_fail(host->group, &failure);
}

/* Returns whether the group's memory has grown. */
static bool measure(struct host *host)
{
    uint64_t bytes = host->flow ? flow_bytes(host->flow) : 0, now = host->server->meterings;
    bool grew = bytes > host->engine_bytes;

    host->user->bytes += bytes - host->engine_bytes;
    host->engine_bytes = bytes;
    for (uint32_t seat = 0; seat < host->local.n_seats; seat++) {
        struct member *member = host->occupants[seat].member;

        if (member->measured_at != now)
            member_measure(member);
        grew |= member->grew_at == now;
    }
    return grew;
}

void hosts_meter(struct server *server)
{
    server->meterings++;
    LIST_EACH (host, &server->hosts, struct host, in_server) {
        if ((host->was_hot || !list_empty(&host->hot)) && measure(host))
            host_check_memory(host);
        host->was_hot = false;
    }
}
