/* Which daemons and links are up. Each daemon floods a report of its own links to its neighbours,
 * so every daemon has the same picture, and can route around what is down. No I/O and no clock. */
#ifndef CLUSTER_LINKSTATE_H
#define CLUSTER_LINKSTATE_H

#include "daemon/fabric/fabric.h"

enum link_flag {
    LINK_UP = 1 << 0,
    LINK_RDMA = 1 << 1,
    LINK_DEGRADED = 1 << 2, /* over TCP, although both ends have RDMA */
};

struct link_entry {
    uint32_t peer, flags;
};

/* As it travels. The larger (incarnation, version) is the newer. */
struct link_report {
    uint64_t incarnation;
    uint32_t version, origin, n_links, zero;
    struct link_entry links[]; /* the origin's neighbours, ascending */
};

struct linkstate;

/* Paths go through a daemon in 'drained', which may be NULL, only where no other path exists. */
struct linkstate *linkstate_create(const struct fabric *fabric, uint32_t self, uint64_t incarnation,
                                   const bool *drained);
void linkstate_free(struct linkstate *state);

/* Sets the flags of this daemon's link to 'peer'. False if that is no neighbour. */
bool linkstate_set(struct linkstate *state, uint32_t peer, uint32_t flags);

/* Makes every daemon see a change, though no neighbour's link has changed. */
void linkstate_touch(struct linkstate *state);

/* Takes a neighbour's batch of reports. */
void linkstate_receive(struct linkstate *state, uint32_t peer, const void *batch, size_t bytes);

/* Hands each neighbour the reports that it lacks. Returns whether the picture has changed since the
 * last call. */
bool linkstate_flush(struct linkstate *state,
                     void (*send)(void *context, uint32_t peer, const void *batch, size_t bytes),
                     void *context);

/* A daemon's latest report, or NULL. It outlives the daemon, so ask linkstate_reaches() too. */
const struct link_report *linkstate_report(const struct linkstate *state, uint32_t vertex);

/* 0 if the daemon has never been heard of. */
uint64_t linkstate_incarnation(const struct linkstate *state, uint32_t vertex);

/* The first hop of a shortest path over links that both ends report up; NO_VERTEX if none. */
uint32_t linkstate_next_hop(struct linkstate *state, uint32_t to);

static inline bool linkstate_reaches(struct linkstate *state, uint32_t to)
{
    return linkstate_next_hop(state, to) != NO_VERTEX;
}

/* What 'origin' last said of its link to 'peer'; NULL if it is no neighbour, or never spoke. */
const struct link_entry *linkstate_link(const struct linkstate *state, uint32_t origin,
                                        uint32_t peer);

#endif
