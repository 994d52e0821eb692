/* The client's side of an admin request, for the programs that talk to a daemon. */
#ifndef SERVE_ASK_H
#define SERVE_ASK_H

#include <jansson.h>

#include "libcoll/core/error.h"

#define ASK_TIMEOUT_SECONDS 10

/* Sends 'verb' to the daemon at 'socket_path' and waits, at most the time above. The caller owns
 * *answer. Returns 0 or a negative errno. */
int ask_daemon(const char *socket_path, const char *verb, json_t **answer, struct error *err);

/* The same for an answer that is not JSON. Returns its file, or a negative errno. */
int ask_for_file(const char *socket_path, const char *verb, struct error *err);

/* Hands the daemon a file that holds the next config's record. */
int ask_to_install(const char *socket_path, int file, struct error *err);

#endif
