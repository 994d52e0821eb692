/* The health of the whole cluster, for status and doctor. */
#ifndef COLLCTL_HEALTH_H
#define COLLCTL_HEALTH_H

#include "admin/collctl/findings.h"

/* Asks every daemon what the asked one's 'status' does not tell. Adds that to each of its "nodes",
 * and all that is wrong to 'findings'. Complains and returns false on failure. */
bool health_complete(const struct command *command, json_t *status, json_t *findings);

/* The nodes that are up, as arrays of names by version. The caller owns the result. */
json_t *health_versions(const json_t *status);

#endif
