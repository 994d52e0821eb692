/* This node's figures for Prometheus, at /metrics on the address in colld.conf. Anyone who reaches
 * that address may read them, so requests are bounded in size, time, number and rate. */
#ifndef WATCH_METRICS_H
#define WATCH_METRICS_H

#include "daemon/serve/server.h"

struct evbuffer;
struct metrics;

/* Free *metrics also after a failure. */
int metrics_open(struct server *server, struct metrics **metrics, struct error *err);

/* Both accept NULL. */
void metrics_tick(struct metrics *metrics);
void metrics_free(struct metrics *metrics);

/* The page, in Prometheus's text format. */
void metrics_write(struct server *server, struct evbuffer *out);

#endif
