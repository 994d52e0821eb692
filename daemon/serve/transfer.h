/* One call on its way through the network: joins the ranks' buffers to a run of the engine. */
#ifndef SERVE_TRANSFER_H
#define SERVE_TRANSFER_H

#include "daemon/serve/host.h"

struct transfer {
    struct site site;
    struct list in_host;
    struct host *host;
    struct run *run;
    const struct view *view;
    uint32_t first_position; /* of this node's ranks */
    struct local_call c;
    unsigned flags; /* of all the node's slots */
    uint64_t fed, delivered, consumed;
    /* With variable counts, the daemon's own copy of each block's length, side after side. A sparse
     * call has them in the order of the halo. */
    uint64_t *lengths;
};

static inline struct transfer *transfer_of(struct site *site)
{
    return CONTAINER_OF(site, struct transfer, site);
}

/* False with a sentence when out of memory. */
bool transfer_start(struct host *host, const struct local_call *c, const struct roll_call *roll,
                    struct error *err);

/* Combines up to *budget pieces, and tells the engine how far it may go. Returns whether that is
 * further than before. */
bool transfer_feed(struct transfer *transfer, unsigned *budget);

#endif
