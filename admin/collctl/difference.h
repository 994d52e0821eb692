/* What changes from one fabric to another, by meaning and not by spelling. */
#ifndef COLLCTL_DIFFERENCE_H
#define COLLCTL_DIFFERENCE_H

#include <jansson.h>

#include "daemon/fabric/fabric.h"

/* An array of sentences, which the caller owns. Empty if the two mean the same. */
json_t *fabric_difference(const struct fabric *before, const struct fabric *after);

/* Whether daemon 'v' of 'before' is missing from 'after', or has another role there. */
bool daemon_leaves(const struct fabric *before, uint32_t v, const struct fabric *after);

/* Whether daemon 'v' of 'before' stays, at another address or port. */
bool daemon_moves(const struct fabric *before, uint32_t v, const struct fabric *after);

#endif
