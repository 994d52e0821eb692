/* Which addresses and transport two daemons use, given what each of them has. No I/O. */
#ifndef PEERS_PATH_H
#define PEERS_PATH_H

#include "daemon/fabric/fabric.h"
#include "daemon/link/address.h"

#define OFFER_ADDRESSES 32
#define RAILS_MAX 8
#define NO_NETWORK UINT32_MAX

struct offered {
    union address address;
    uint32_t network; /* an index into the fabric's networks */
    uint32_t rdma;    /* whether RDMA serves it */
};

/* What a daemon tells an authenticated peer about itself. */
struct offer {
    uint32_t active_port;  /* it has an active RDMA port somewhere */
    uint32_t meeting_rdma; /* RDMA serves its end of the connection that carries this offer */
    uint32_t n_addresses;
    struct offered addresses[OFFER_ADDRESSES];
};
static_assert(sizeof(struct offer) == 1164, "struct offer is the wire format");

struct path {
    bool rdma;
    union address address;
    bool paired; /* within one of the networks, so it can be a rail */
};

/* Paths to try in turn, best first. */
struct paths {
    unsigned n;
    struct path paths[2 * RAILS_MAX + 1];
    bool rdma_expected; /* so a TCP path is a degraded one */
    struct error why;   /* of the first path */
};

struct path_end {
    const char *name;
    const struct offer *offer;
};

/* The first of the fabric's networks that holds 'address', or NO_NETWORK. */
uint32_t path_network(const struct fabric *fabric, const struct sockaddr *address);

/* 'meeting' is where 'self' reached 'peer' over TCP. There are no paths only if RDMA is demanded
 * and cannot be had. */
void paths_choose(enum fabric_transport wish, struct path_end self, struct path_end peer,
                  const union address *meeting, struct paths *paths);

#endif
