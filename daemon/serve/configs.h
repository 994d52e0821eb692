/* Which config this daemon runs, and how it moves to the next under running jobs.
 *
 * A daemon that gets a newer record passes it on at once, over the links of the epoch that it still
 * runs, while it reads and stores the record beside the event loop. It switches when its neighbours
 * have the record too. So all switch at nearly the same time, even if the new epoch shares no link,
 * address or transport with the old. A daemon that missed it learns in its next handshake. */
#ifndef SERVE_CONFIGS_H
#define SERVE_CONFIGS_H

#include <jansson.h>

#include "daemon/serve/edition.h"
#include "daemon/system/errand.h"

struct server;

struct configs {
    struct server *server;
    struct edition *running;
    struct list editions; /* the running one, and earlier ones that calls still use */

    struct record *newest; /* that this daemon has heard of */
    struct errand *reading, *storing;
    struct edition *next; /* the newest, once it is read */
    struct event *switching;
    uint64_t switch_by_ns;
    uint64_t stored_digest, store_at_ns;
    struct error unreadable, unstored; /* of the newest; empty if all is well */

    /* changes.c: one change at a time may go ahead. */
    uint64_t claim, claimed_until_ns;
};

/* Takes the stored config, or else the file. Close them even after a failure. */
int configs_open(struct server *server, struct error *err);
void configs_tick(struct configs *configs);
/* After the cluster has gone. Accepts NULL. */
void configs_close(struct configs *configs);

/* Adopts the record, and spreads it, if it beats the newest. The caller keeps its hold. */
void configs_take(struct configs *configs, struct record *record);

/* Why the newest config is not read, stored or reachable here; or NULL. */
const char *configs_problem(const struct configs *configs);

/* What is in force:
 *
 *     "epoch"    0 until the first push
 *     "source"   "file", "pushed" or "none"
 *     "digest"   equal on nodes that run the same
 *     "alone"    whether this node is part of no cluster
 *     "summary"  a sentence for people
 *     "stored"   false while a restart would lose it
 *     "problem"  a sentence, or null
 *     "drained"  names; only if 'with_drained' */
json_t *configs_describe(const struct configs *configs, bool with_drained);

static inline bool configs_is_drained(const struct configs *configs, uint32_t daemon)
{
    return configs->running->epoch.drained && configs->running->epoch.drained[daemon];
}

#endif
