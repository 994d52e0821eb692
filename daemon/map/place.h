/* Which hosts a new job should get, so that it neither slows the running ones nor is slowed. Pure
 * and deterministic. */
#ifndef MAP_PLACE_H
#define MAP_PLACE_H

#include "daemon/fabric/fabric.h"

struct host_set {
    uint32_t *hosts, count;
};

struct place_request {
    const struct fabric *fabric;
    const struct host_set *running;
    size_t n_running;
    struct host_set idle; /* different hosts, of no running job */
    uint32_t count;       /* from 1 to idle.count */
};

struct place_answer {
    uint32_t *hosts; /* the caller's, with room for 'count'; ascending */

    /* On a grid, the hosts are in an idle box with these sides. Elsewhere no route among them
     * shares a cable with one among a running job's. If not, they are merely close together. */
    bool apart;
    uint32_t sides[FABRIC_DIMS_MAX];
    uint32_t room; /* in a fat tree, if not 'apart': the largest job that would be */
};

/* In a fat tree, the uplinks of a subtree go to one job at most, whatever the routes. In a graph
 * the same is tried around a sample of hosts, and checked on the routes. Returns 0 or -ENOMEM. */
int place_job(const struct place_request *request, struct place_answer *answer);

#endif
