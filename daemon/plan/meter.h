/* Adds up the traffic of one slice over all daemons, for the cost model. Sizes are for one element
 * of each block, so one measurement serves every slice.
 *
 * An algorithm shows how units spread, as in flow.h, and the meter runs that forward, backward or
 * both ways, as the call does. */
#ifndef PLAN_METER_H
#define PLAN_METER_H

#include "daemon/plan/job.h"

/* 'times' transfers, one after the other, of a 'share' of each of some blocks. */
struct traffic {
    uint32_t from, to;
    unsigned ties;
    double blocks, share, times;
    double last_hops; /* of those times; see builder.last_hop */
};

/* Transfers that follow one another. */
struct path {
    double streams, hops; /* hops go from one daemon to the next */
    double waits;         /* frames that a daemon on the way handles first */
    /* On links, for each element: in all, on the slowest hop, and behind other transfers. */
    double seconds, slowest, queued;
};

static inline struct path path_then(struct path a, struct path b)
{
    return (struct path){a.streams + b.streams,
                         a.hops + b.hops,
                         a.waits + b.waits,
                         a.seconds + b.seconds,
                         a.slowest > b.slowest ? a.slowest : b.slowest,
                         a.queued + b.queued};
}

/* Frames, indexed by choice.by_block. */
struct frames {
    double n[2];
    double pairs; /* of sender and receiver, each of which also trades credit */
};

struct work {
    /* The slowest chain of transfers. Its fill is the time on all hops but one, during which even
     * the busiest link may stand idle. */
    double path_delay, path_seconds, path_hops, fill_seconds;
    double stream_hops; /* of the longest transfer */
    /* The busiest link or NIC. */
    double link_bytes, link_rate;
    struct frames link_frames;
    /* The busiest daemon. Its values leave out what it only relays. */
    double value_bytes;
    double folded_bytes; /* on a host */
    struct frames daemon_frames;
    /* All daemons and hops together. Copies are those that a stream for each block would save. */
    double bytes, copied_bytes;
    struct frames frames;
    double largest_chunk[2];
};

struct meter *meter_create(const struct job *job);
struct work meter_finish(struct meter *meter);

/* From here on, traffic is partial results that go just the way that it says. */
void meter_partials(struct meter *meter);
/* From here on, each transfer stands for this many that run side by side. */
void meter_sample(struct meter *meter, double weight);

struct path meter_transfer(struct meter *meter, struct traffic traffic);

/* The critical path comes from one of these two. meter_path() offers a candidate. meter_step() says
 * that the transfers since the last step ran together, and that later ones wait for them. */
void meter_path(struct meter *meter, struct path path);
void meter_step(struct meter *meter);

/* Replaces the load of the busiest link with one known in closed form. */
void meter_set_busiest(struct meter *meter, double blocks);

#endif
