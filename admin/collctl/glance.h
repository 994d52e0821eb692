/* One frame of collctl top, put together from the daemons' answers. docs/collctl.md describes the
 * members. */
#ifndef COLLCTL_GLANCE_H
#define COLLCTL_GLANCE_H

#include "admin/collctl/command.h"

/* 'last' is the frame from 'seconds' ago, or NULL. The caller owns the result. Complains and
 * returns NULL on failure. */
json_t *glance_take(const struct command *command, const json_t *last, double seconds);

#endif
