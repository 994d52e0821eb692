/* This node's part of collctl status, links and top. docs/collctl.md describes a link's members. */
#ifndef WATCH_HEALTH_H
#define WATCH_HEALTH_H

#include "daemon/peers/watch.h"
#include "daemon/serve/watch/survey.h"

/* A summary whose size does not grow with the cluster: "version", any "problem" with the config,
 * "ranks", the "counts" of links in each state, the bytes per second that the node is "sending" and
 * "receiving", and as "links" only the faulty and the busiest. */
json_t *health_describe(struct server *server, const struct inquiry *inquiry);

/* All "links", if this node's name starts with the operand, and any "rdma" counters. The inquiry
 * may be NULL. */
json_t *health_links(struct server *server, const struct inquiry *inquiry);

/* Whether the daemon always stays connected to the peer. */
bool health_is_neighbour(const struct server *server, uint32_t peer);

#endif
