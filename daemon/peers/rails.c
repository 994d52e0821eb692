/* Rails: further connections to a peer, one for each other network that the two share. They carry
 * only long chunks, which the engine takes in any order. Whoever dialled the main connection dials
 * them. They end with it, and it with any of them, so a peer has one life as seen from above. */
#include "daemon/peers/parts.h"

/* A rail that did not come up is tried again after 1, 2, 4 ... ticks, up to this. */
#define RETRY_TICKS_MAX (10 * TICKS_PER_SILENCE)

static void dial_missing(struct peer *peer)
{
    struct rails *rails = &peer->rails;
    struct error ignored;

    for (unsigned i = 0; i < rails->n_paths; i++) {
        struct connection *rail;

        if (rails->connections[i] || connection_dial(peer, &rails->paths[i], &rail, &ignored) != 0)
            continue;
        rail->is_rail = true;
        rails->connections[i] = rail;
    }
}

void rails_start(struct peer *peer)
{
    const struct paths *paths = &peer->paths;
    const struct path *main = &paths->paths[peer->path];
    struct rails *rails = &peer->rails;

    for (const struct path *path = paths->paths; path < paths->paths + paths->n; path++)
        if (path != main && path->paired && main->paired && path->rdma == main->rdma)
            rails->paths[rails->n_paths++] = *path;
    rails->retry_ticks = rails->ticks_left = 1;
    dial_missing(peer);
}

void rails_tick(struct peer *peer)
{
    struct rails *rails = &peer->rails;

    if (!rails->n_paths || --rails->ticks_left)
        return;
    rails->retry_ticks = rails->ticks_left =
        min_u64(2 * (uint64_t)rails->retry_ticks, RETRY_TICKS_MAX);
    dial_missing(peer);
}

bool rails_adopt(struct connection *connection)
{
    struct rails *rails = &connection->peer->rails;
    unsigned i = 0;

    while (i < ARRAY_LEN(rails->connections) &&
           rails->connections[i] != (connection->dialled ? connection : nullptr))
        i++;
    if (i == ARRAY_LEN(rails->connections))
        return false;
    rails->connections[i] = connection;
    rails->n_used++;
    connection->is_rail = connection->carries = true;
    connection->stage = CONNECTION_USED;
    connection->ticks = 0;
    return true;
}

void rails_forget(struct connection *connection)
{
    struct rails *rails = &connection->peer->rails;

    for (unsigned i = 0; i < ARRAY_LEN(rails->connections); i++)
        if (rails->connections[i] == connection)
            rails->connections[i] = nullptr;
    rails->n_used -= connection->carries;
}

void rails_close(struct peer *peer)
{
    for (unsigned i = 0; i < ARRAY_LEN(peer->rails.connections); i++)
        if (peer->rails.connections[i])
            connection_free(peer->rails.connections[i]);
    peer->rails.n_paths = 0;
}

static uint64_t backlog(const struct connection *connection)
{
    return connection->bytes_queued -
           min_u64(connection->link->bytes_sent, connection->bytes_queued);
}

/* Of those with the least to do, the one that has waited longest for a chunk. */
struct connection *rails_choose(struct peer *peer)
{
    struct connection *best = peer->current;

    for (unsigned i = 0; i < ARRAY_LEN(peer->rails.connections); i++) {
        struct connection *rail = peer->rails.connections[i];

        if (rail && rail->stage == CONNECTION_USED &&
            (backlog(rail) != backlog(best) ? backlog(rail) < backlog(best)
                                            : rail->chosen_at < best->chosen_at))
            best = rail;
    }
    best->chosen_at = peer->frames_sent;
    return best;
}
