#include "daemon/link/rdma.h"
#include "daemon/link/tcp.h"
#include "daemon/peers/parts.h"
#include "libcoll/core/clock.h"

static struct reading read_counters(const struct peer *peer, uint64_t now_ns)
{
    struct peer_status status;

    peers_status(peer->peers, peer->vertex, &status);
    return (struct reading){now_ns, status.bytes_sent, status.bytes_received,
                            peer->frames_received - peer->watch.controls_received};
}

void peers_sample_load(struct peers *peers)
{
    uint64_t now = clock_ns();

    LIST_EACH (peer, &peers->wanted, struct peer, node) {
        struct peer_watch *watch = &peer->watch;

        if (now - watch->newer.at_ns < SECOND)
            continue;
        watch->older = watch->newer;
        watch->newer = read_counters(peer, now);
        if (!watch->older.at_ns)
            watch->older = watch->newer;
    }
}

bool peers_carry_jobs(const struct peers *peers)
{
    LIST_EACH (peer, &peers->wanted, struct peer, node)
        if (read_counters(peer, 0).job_frames != peer->watch.older.job_frames)
            return true;
    return false;
}

static struct link_load load_of(const struct peer *peer)
{
    struct reading then = peer->watch.older, now = read_counters(peer, clock_ns());
    double seconds = (double)max_u64(now.at_ns - then.at_ns, SECOND / 4) / SECOND;

    return (struct link_load){(double)(now.sent - then.sent) / seconds,
                              (double)(now.received - then.received) / seconds};
}

static union address remote_of(const struct peer *peer)
{
    if (!peer->current)
        return peer->dialled;

    const struct link *link = peer->current->link;

    return link->transport == peer->peers->tcp ? tcp_link_remote(link) : rdma_link_remote(link);
}

bool peers_next_link(const struct peers *peers, const void **at, struct watched_link *link)
{
    const struct list *next = (*at ? (const struct list *)*at : &peers->wanted)->next;

    if (next == &peers->wanted)
        return false;

    const struct peer *peer = CONTAINER_OF(next, struct peer, node);

    *at = next;
    *link = (struct watched_link){.peer = peer->vertex,
                                  .load = load_of(peer),
                                  .measure = peer->watch.measure,
                                  .remote = remote_of(peer)};
    peers_status(peers, peer->vertex, &link->status);
    return true;
}
