#include "daemon/peers/path.h"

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

static bool is_served(struct pair pair)
{
    return pair.mine->rdma && pair.theirs->rdma;
}

/* RDMA first, then the order of the config, and within a network the two ends of one cable. */
static uint64_t merit(struct pair pair)
{
    return (uint64_t)is_served(pair) << 48 | (uint64_t)(NO_NETWORK - pair.mine->network) << 8 |
           (uint8_t)address_common_bits(&pair.mine->address.any, &pair.theirs->address.any);
}

static bool has_network(const struct pair *pairs, unsigned n, uint32_t network)
{
    while (n && pairs[n - 1].mine->network != network)
        n--;
    return n > 0;
}

/* In a network that none of the 'n' taken pairs is in. */
static struct pair best_pair(const struct offer *mine, const struct offer *theirs,
                             const struct pair *taken, unsigned n)
{
    struct pair best = {};

    for (unsigned i = 0; i < min_u64(mine->n_addresses, OFFER_ADDRESSES); i++)
        for (unsigned j = 0; j < min_u64(theirs->n_addresses, OFFER_ADDRESSES); j++) {
            struct pair pair = {&mine->addresses[i], &theirs->addresses[j]};

            if (pair.mine->network == pair.theirs->network &&
                !has_network(taken, n, pair.mine->network) &&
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

/* The best pair of each network, best first; all of them served by RDMA, or none. */
static unsigned find_rails(const struct offer *mine, const struct offer *theirs, struct pair *rails)
{
    unsigned n = 0;

    while (n < RAILS_MAX && (rails[n] = best_pair(mine, theirs, rails, n)).mine &&
           is_served(rails[n]) == is_served(rails[0]))
        n++;
    return n;
}

/* Returns whether one of them is where the daemons met. */
static bool add_rails(struct paths *paths, bool rdma, const struct pair *rails, unsigned n,
                      const union address *meeting)
{
    bool met = false;

    for (const struct pair *rail = rails; rail < rails + n; rail++) {
        paths->paths[paths->n++] = (struct path){rdma, rail->theirs->address, true};
        met |= address_same_host(&rail->theirs->address.any, &meeting->any);
    }
    return met;
}

void paths_choose(enum fabric_transport wish, struct path_end self, struct path_end peer,
                  const union address *meeting, struct paths *paths)
{
    struct pair rails[RAILS_MAX];
    unsigned n_rails = find_rails(self.offer, peer.offer, rails);
    struct pair pair = rails[0];
    bool self_served = pair.mine ? pair.mine->rdma : self.offer->meeting_rdma;
    bool peer_served = pair.mine ? pair.theirs->rdma : peer.offer->meeting_rdma;

    paths->n = 0;
    paths->rdma_expected =
        wish != TRANSPORT_TCP && self.offer->active_port && peer.offer->active_port;
    if (wish == TRANSPORT_TCP) {
        error_set(&paths->why, "fabric.conf asks for TCP");
    } else if (self_served && peer_served) {
        add_rails(paths, true, rails, n_rails, meeting);
        if (!n_rails)
            paths->paths[paths->n++] = (struct path){true, *meeting, false};
        error_set(&paths->why, "RDMA serves both ends");
    } else {
        explain_no_rdma(self, peer, self_served, pair.mine != nullptr, &paths->why);
    }
    if (wish != TRANSPORT_RDMA && !add_rails(paths, false, rails, n_rails, meeting))
        paths->paths[paths->n++] = (struct path){false, *meeting, false};
}
