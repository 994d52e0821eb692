/* What the daemon keeps so that it can be watched. All of it is sampled or read on demand, and none
 * of it is on a call's path. */
#ifndef WATCH_WATCH_H
#define WATCH_WATCH_H

#include <jansson.h>

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

struct server;

/* All zeros is closed. */
struct watch {
    struct event *sampler; /* habits.c, while someone watches */
    uint64_t watched_until_ns;
    struct beacons *beacons;
    struct errand *gathering; /* examination.c, until the facts are in */
    json_t *facts;
    struct metrics *metrics; /* NULL if they are off */
    uint64_t ended_calls, failed_groups;
};

int watch_open(struct server *server, struct error *err);
void watch_tick(struct server *server);
void watch_close(struct server *server);

#endif
