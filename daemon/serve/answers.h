/* What the daemon tells collctl: "fabric", "status" and "own-links", in JSON. */
#ifndef SERVE_ANSWERS_H
#define SERVE_ANSWERS_H

#include "daemon/serve/server.h"

/* Returns a file that holds the answer, for the caller to close, or a negative errno. */
int answer_create(struct server *server, const char *verb, struct error *err);

/* A JSON string, also from bytes that are not UTF-8, as files, paths and labels may be. */
json_t *answer_text(const char *bytes);

#endif
