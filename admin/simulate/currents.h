/* Transfers that share wires as fluids do: with max-min fair rates. */
#ifndef SIMULATE_CURRENTS_H
#define SIMULATE_CURRENTS_H

#include "daemon/fabric/fabric.h"

#define SAME_TIME 1e-9 /* times that differ by this share differ only by rounding */

struct current {
    uint32_t owner;               /* the caller's own number */
    uint32_t first_wire, n_wires; /* in currents.wires */
    double bytes, since;          /* what was left at that time */
    double rate;                  /* set by currents_share() */
};

struct currents {
    const struct fabric *fabric;
    struct current *items;
    uint32_t *wires;
    size_t count, room, n_wires, wire_room;

    struct basin *basins;    /* by wire */
    uint32_t *used, *riders; /* the wires with currents, and the currents of each */
    struct basin **shelves;
};

/* Functions that return a bool are false when out of memory. */
bool currents_init(struct currents *currents, const struct fabric *fabric);
void currents_clear(struct currents *currents);

/* Adds a current with no wires; currents_extend() adds one to the newest current. */
bool currents_add(struct currents *currents, uint32_t owner, double bytes, double since);
bool currents_extend(struct currents *currents, uint32_t wire);

void currents_share(struct currents *currents);

static inline double current_end(const struct current *current)
{
    return current->since + current->bytes / current->rate;
}

static inline bool current_ends_by(const struct current *current, double time)
{
    return current_end(current) <= time * (1 + SAME_TIME);
}

/* Moves all currents on to 'time' at their rates, and drops those that end by then. */
void currents_advance(struct currents *currents, double time);

#endif
