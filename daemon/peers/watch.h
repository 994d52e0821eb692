/* What the connections carry and what they can carry. Nothing here adds work to a job's frames. */
#ifndef PEERS_WATCH_H
#define PEERS_WATCH_H

#include "daemon/link/address.h"
#include "daemon/peers/peers.h"

/* In bytes per second, over the last one to two seconds. */
struct link_load {
    double sending, receiving;
};

enum probe_outcome {
    PROBE_NONE,
    PROBE_PENDING,
    PROBE_MEASURED,
    PROBE_BUSY,    /* jobs were using one of the ends, so the rate was left alone */
    PROBE_STALLED, /* a burst did not arrive */
};

/* The best that was seen; 0 if nothing was. */
struct link_measure {
    enum probe_outcome outcome;
    double round_trip; /* seconds */
    double rate;       /* bytes per second, toward the peer */
};

struct watched_link {
    uint32_t peer;
    struct peer_status status;
    struct link_load load;
    struct link_measure measure;
    union address remote; /* as connected or last dialled; all zeros if there is none */
};

/* Steps through the wanted peers, within one event. '*at' starts as NULL. */
bool peers_next_link(const struct peers *peers, const void **at, struct watched_link *link);

/* Several times a second. */
void peers_sample_load(struct peers *peers);

/* Starts to measure the links to all neighbours, unless that is under way. With a rate above 0,
 * only those that were last found slower or stalled, and their results can then only improve.
 *
 * A daemon takes part in one measurement of rate at a time, as links may share its port, and in
 * none while jobs' frames reach it. */
void peers_probe(struct peers *peers, double slower_than);
bool peers_probing(const struct peers *peers);

#endif
