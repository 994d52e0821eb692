/* What the daemon tells collctl by itself. Most answers are JSON. "fabric" is a line that names the
 * origin, and then the text; "record" is that of record.h. */
#ifndef WATCH_ANSWERS_H
#define WATCH_ANSWERS_H

#include "daemon/serve/server.h"

/* Returns a file that holds the answer, for the caller to close, or a negative errno. */
int answer_create(struct server *server, const char *verb, struct error *err);

/* A JSON string, also from bytes that are not UTF-8, as files, paths and labels may be. */
json_t *answer_text(const char *bytes);

#endif
