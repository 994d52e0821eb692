/* Carries frames between any two daemons, through the daemons between them. No I/O and no clock.
 *
 * The last hop of a chunk needs no credit here, since its destination has granted space for it. On
 * earlier hops a chunk takes credit of the class of its hop count. It then only ever waits for a
 * higher class, so no set of routes can deadlock, not even a mix of static routes and detours.
 * Urgent frames need none: the two ends' own credit bounds them.
 *
 * A frame is lost if a link on its path breaks. The ends send it again. */
#ifndef ENGINE_TRANSIT_H
#define ENGINE_TRANSIT_H

#include "daemon/engine/parcel.h"
#include "daemon/fabric/fabric.h"
#include "libcoll/core/table.h"

struct transit_ops {
    /* Queues a packet on the link to an adjacent daemon. */
    void (*send)(void *context, uint32_t peer, struct packet *packet);
    /* Whether the static route may use this adjacent daemon. */
    bool (*usable)(void *context, uint32_t peer);
    /* The next daemon on a path of live links, or NO_VERTEX. */
    uint32_t (*detour)(void *context, uint32_t to);
};

struct transit {
    const struct fabric *fabric;
    uint32_t self;
    struct pool *pool;
    const struct transit_ops *ops;
    void *context;
    struct receiver data, control; /* for frames that end here */

    struct table classes; /* credit, by peer and hop count */
    struct packet_queue dropped;
    bool lost_frames; /* in a way that their senders cannot see. The owner clears it. */
};

/* Takes frames from the links. */
struct receiver transit_receiver(struct transit *transit);

/* Sends to packet->frame.to, another daemon. */
void transit_send(struct transit *transit, struct packet *packet);

/* The link to a peer went down, so its credit starts afresh. */
void transit_reset(struct transit *transit, uint32_t peer);

/* Finishes the packets that had no path. Returns whether there were any. */
bool transit_poll(struct transit *transit);

/* The links have finished their packets. Anything sent is dropped until 'ops' is set again. */
void transit_clear(struct transit *transit);

#endif
