/* Links over InfiniBand and RoCE: rdma_cm and reliable connected queue pairs. See docs/rdma.md. */
#ifndef LINK_RDMA_H
#define LINK_RDMA_H

#include "daemon/link/address.h"
#include "daemon/wire/link.h"

struct event_base;

/* -ENODEV if this machine has no RDMA device. */
int rdma_transport_create(struct event_base *base, const struct link_handler *handler,
                          struct transport **transport, struct error *err);

/* Whether any InfiniBand or RoCE port of this machine is active. */
bool rdma_has_active_port(void);

/* Whether an active port is behind this address of this machine. Its port number is ignored. */
bool rdma_serves(const struct sockaddr *local);

/* The other end of an RDMA link; all zeros once it has broken. */
union address rdma_link_remote(const struct link *link);

/* What a transport has done since it was created. */
struct rdma_counters {
    uint64_t chunks, chunk_bytes; /* long frames sent */
    uint64_t send_requests, doorbells, receive_requests, receive_doorbells, completions;
    uint64_t registrations;
    uint64_t copies;        /* of short payloads, and of long ones' segments that are not pinned */
    uint64_t bytes_bounced; /* in the latter */
};

const struct rdma_counters *rdma_transport_counters(const struct transport *transport);

#endif
