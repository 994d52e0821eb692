/* Links over TCP: one connection each, with frames back to back. See docs/links.md.
 * A process that offers loans must ignore SIGPIPE. */
#ifndef LINK_TCP_H
#define LINK_TCP_H

#include "daemon/link/address.h"
#include "daemon/wire/link.h"

struct event_base;

/* A listener on "::" takes IPv4 too. */
int tcp_transport_create(struct event_base *base, const struct link_handler *handler,
                         struct transport **transport, struct error *err);

/* The two ends of a TCP link that is up. */
union address tcp_link_local(const struct link *link);
union address tcp_link_remote(const struct link *link);

#endif
