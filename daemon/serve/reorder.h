/* Finds the order of a group's ranks that fits a virtual topology to the fabric. The work is an
 * errand, with a bounded effort, and each user has one at a time. */
#ifndef SERVE_REORDER_H
#define SERVE_REORDER_H

#include "daemon/serve/clients.h"
#include "daemon/serve/host.h"

/* Returns COLL_OK if the client will be answered, or else a code with a sentence. */
int reorder_start(struct client *client, const struct occupant *occupant,
                  const struct request *request, struct error *err);

/* The client is going. Its errand still runs to the end, and still counts. */
void reorder_forsake(struct server *server, const struct client *client);

void reorders_close(struct server *server);

#endif
