#include "daemon/serve/peers_path.h"

struct pair {
    const struct offered *mine, *theirs;
};

uint32_t path_network(const struct fabric *fabric, const struct sockaddr *address)
{
    for (uint32_t i = 0; i < fabric->n_networks; i++) {
        const struct network *network = &fabric->networks[i];

        if (address_common_bits(address, (const struct sockaddr *)&network->address) >=
            (int)network->prefix_bits)
            return i;
    }
    return NO_NETWORK;
}

/* RDMA first, then the order of the config, and within a network the two ends of one cable. */
static uint64_t merit(struct pair pair)
{
    return (uint64_t)(pair.mine->rdma && pair.theirs->rdma) << 48 |
           (uint64_t)(NO_NETWORK - pair.mine->network) << 8 |
           (uint8_t)address_common_bits(&pair.mine->address.any, &pair.theirs->address.any);
}

static struct pair best_pair(const struct offer *mine, const struct offer *theirs)
{
    struct pair best = {0};

    for (unsigned i = 0; i < min_u64(mine->n_addresses, OFFER_ADDRESSES); i++)
        for (unsigned j = 0; j < min_u64(theirs->n_addresses, OFFER_ADDRESSES); j++) {
            struct pair pair = {&mine->addresses[i], &theirs->addresses[j]};

            if (pair.mine->network == pair.theirs->network &&
                (!best.mine || merit(pair) > merit(best)))
                best = pair;
        }
    return best;
}

static void explain_no_rdma(struct path_end self, struct path_end peer, bool self_served,
                            bool paired, struct error *why)
{
    const char *unserved = self_served ? peer.name : self.name;

    if (!self.offer->active_port && !peer.offer->active_port)
        error_set(why, "neither end has an active RDMA port");
    else if (!self.offer->active_port || !peer.offer->active_port)
        error_set(why, "%s has no active RDMA port",
                  self.offer->active_port ? peer.name : self.name);
    else if (paired)
        error_set(why,
                  "RDMA does not serve the address of %s within 'networks'; check that port, or "
                  "correct 'networks' in fabric.conf",
                  unserved);
    else
        error_set(why,
                  "RDMA does not serve the address of %s; name a fast network that both ends are "
                  "on in 'networks' in fabric.conf",
                  unserved);
}

void paths_choose(enum fabric_transport wish, struct path_end self, struct path_end peer,
                  const union address *meeting, struct paths *paths)
{
    struct pair pair = best_pair(self.offer, peer.offer);
    const union address *best = pair.mine ? &pair.theirs->address : meeting;
    bool self_served = pair.mine ? pair.mine->rdma : self.offer->meeting_rdma;
    bool peer_served = pair.mine ? pair.theirs->rdma : peer.offer->meeting_rdma;

    paths->n = 0;
    paths->rdma_expected =
        wish != TRANSPORT_TCP && self.offer->active_port && peer.offer->active_port;
    if (wish == TRANSPORT_TCP) {
        error_set(&paths->why, "fabric.conf asks for TCP");
    } else if (self_served && peer_served) {
        paths->paths[paths->n++] = (struct path){true, *best};
        error_set(&paths->why, "RDMA serves both ends");
    } else {
        explain_no_rdma(self, peer, self_served, pair.mine != NULL, &paths->why);
    }
    if (wish == TRANSPORT_RDMA)
        return;
    if (!address_same_host(&best->any, &meeting->any))
        paths->paths[paths->n++] = (struct path){false, *best};
    paths->paths[paths->n++] = (struct path){false, *meeting};
}
