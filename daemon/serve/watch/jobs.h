/* This node's part of collctl jobs and collctl abort. A job is a user and a label. */
#ifndef WATCH_JOBS_H
#define WATCH_JOBS_H

#include <jansson.h>

#include "daemon/serve/host.h"
#include "daemon/serve/watch/survey.h"

/* "groups" has this node's share of each communicator that the asker may see, whether it forms,
 * runs or has ended; "omitted" counts those that did not fit. "stopped" has the pids that a signal
 * or a debugger has stopped. Calls count from 1. */
json_t *jobs_describe(struct server *server, const struct inquiry *inquiry);

/* The "id", "label" and "uid" of a group's job. */
json_t *jobs_identify(const struct host *host);

/* For the communicator whose id is the operand, the node of its rank 0 tells all that its plans are
 * made from: the "version", the digest of the "fabric", its "size", its "hosts" as runs of ranks,
 * whether it uses "routers", the avoided "arcs", and its recent "calls". */
json_t *jobs_view(struct server *server, const struct inquiry *inquiry);

/* Aborts the job whose id is the operand. "ranks" counts the seats and joins that it had here. */
json_t *jobs_abort(struct server *server, const struct inquiry *inquiry);

/* Keeps the last calls of a group that ends, unless all its ranks here freed it in good order. */
void jobs_remember(const struct host *host);

#endif
