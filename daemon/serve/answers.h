/* What the daemon tells collctl: "fabric", "status" and "links", in JSON. */
#ifndef SERVE_ANSWERS_H
#define SERVE_ANSWERS_H

#include "daemon/serve/server.h"

/* Returns a file that holds the answer, for the caller to close, or a negative errno. */
int answer_create(struct server *server, const char *verb, struct error *err);

#endif
