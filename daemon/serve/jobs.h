/* This node's part of collctl jobs and collctl abort. A job is a user and a label. */
#ifndef SERVE_JOBS_H
#define SERVE_JOBS_H

#include <jansson.h>

#include "daemon/serve/host.h"
#include "daemon/serve/survey.h"

/* "groups" has this node's share of each communicator that the asker may see, whether it forms,
 * runs or has ended; "omitted" counts those that did not fit. "stopped" has the pids that a signal
 * or a debugger has stopped. Calls count from 1. */
json_t *jobs_describe(struct server *server, const struct inquiry *inquiry);

/* Aborts the job whose id is the operand. "ranks" counts the seats and joins that it had here. */
json_t *jobs_abort(struct server *server, const struct inquiry *inquiry);

/* Keeps the last calls of a group that ends, unless all its ranks here freed it in good order. */
void jobs_remember(const struct host *host);

#endif
