/* A fabric's network on virtual time. The same calls give the same events in the same order.
 *
 * A frame costs its sender and its receiver fabric.chunk_seconds each, one frame after the other,
 * and an idle hop takes fabric.hop_seconds plus the frame's time on the wire. Frames cut through
 * passive switches and queue for each wire, where urgent ones go first. A connection has two other
 * frames under way at most, so a busy wire holds its senders back. */
#ifndef LINK_SIM_H
#define LINK_SIM_H

#include "daemon/fabric/fabric.h"
#include "daemon/wire/frame.h"

struct sim;

struct sim_options {
    bool skips_payloads;   /* landings keep what they held, which saves time and memory */
    double jitter_seconds; /* each frame is up to this much later, as the seed has it */
    uint64_t seed;
    double burst_bytes; /* an idle wire saves up for this much, as a token bucket does */
};

struct sim_daemon {
    struct receiver receiver;
    /* Runs after each of the daemon's callbacks, until it returns false. May be NULL. */
    bool (*poll)(void *context);
    void *context;
};

/* What has crossed from one daemon to the next. */
struct sim_counters {
    uint64_t frames[FRAME_KINDS];
    uint64_t *payload_bytes; /* by wire */
};

/* 'fabric' outlives the simulation. NULL when out of memory. */
struct sim *sim_create(const struct fabric *fabric, const struct sim_options *options);
/* No daemon is attached any more. Timers that are left never fire. Accepts NULL. */
void sim_free(struct sim *sim);

void sim_attach(struct sim *sim, uint32_t vertex, const struct sim_daemon *daemon);
/* Loses the frames to and from the daemon, as sim_cut() does. No callback of its comes later. What
 * it sends from now on is finished by the next sim_detach() of it, or once it is attached again. */
void sim_detach(struct sim *sim, uint32_t vertex);

/* Queues a packet for an adjacent daemon. The frame is lost if the two are cut apart, if either is
 * not attached, or if memory runs out. */
void sim_send(struct sim *sim, uint32_t from, uint32_t peer, struct packet *packet);

/* Breaks the connection between two daemons, both ways. Its packets are done and its landings are
 * broken before this returns, so call it from a timer or between steps. Nobody else is told. */
void sim_cut(struct sim *sim, uint32_t a, uint32_t b);
void sim_restore(struct sim *sim, uint32_t a, uint32_t b);

/* Has the daemon polled, after work that reached it from outside the network. */
void sim_wake(struct sim *sim, uint32_t vertex);
void sim_after(struct sim *sim, double seconds, void (*fire)(void *context), void *context);

/* Runs the next event. False if there is none. */
bool sim_step(struct sim *sim);
bool sim_idle(const struct sim *sim);
double sim_seconds(const struct sim *sim);

/* Whether a frame, a cut or a timer was ever lost for want of memory. */
bool sim_starved(const struct sim *sim);
const struct sim_counters *sim_counters(const struct sim *sim);

/* A wire is what frames contend for: an arc, or in an overlay one direction of a daemon's NIC. */
uint32_t sim_wires(const struct fabric *fabric);
double sim_wire_rate(const struct fabric *fabric, uint32_t wire);
/* The next wire toward an adjacent daemon. '*at' starts as the sender, and ends as 'peer'. */
uint32_t sim_next_wire(const struct fabric *fabric, uint32_t *at, uint32_t peer);

#endif
