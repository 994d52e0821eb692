/* The share of watch.c and probe.c in the structures of parts.h. */
#ifndef PEERS_PROBE_H
#define PEERS_PROBE_H

#include "daemon/peers/watch.h"

struct connection;

struct reading {
    uint64_t at_ns, sent, received, job_frames;
};

struct peer_watch {
    uint64_t controls_received;
    struct reading older, newer; /* a second apart */
    struct link_measure measure;
};

/* All zeros is a daemon that has never measured. */
struct probe {
    struct event *timer; /* while this daemon measures */
    uint64_t ends_ns, burst_ns;
    unsigned ping_rounds; /* still to come */

    struct peer *target; /* whose answer is awaited */
    uint64_t asked_ns, burst_bytes;
    unsigned burst_rails, unanswered, long_bursts;

    struct peer *guest; /* measures its link to this daemon */
    uint64_t guest_until_ns;
};

/* Whether any frame of a job has arrived in the last one to two seconds. */
bool peers_carry_jobs(const struct peers *peers);

/* Takes every heartbeat of a connection in use, since probes travel as heartbeats. */
void probe_receive(struct connection *connection, const struct frame *frame);

/* Ends this daemon's measurements, and forgets all peers. */
void probe_stop(struct peers *peers);

#endif
