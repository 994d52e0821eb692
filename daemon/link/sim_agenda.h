/* Events in order of time. Those of one time come out in the order in which they went in. */
#ifndef LINK_SIM_AGENDA_H
#define LINK_SIM_AGENDA_H

#include "libcoll/core/util.h"

struct appointment {
    double time;
    uint64_t order;
    void (*fire)(void *context);
    void *context;
};

/* A zeroed one is empty. */
struct agenda {
    struct appointment *heap;
    size_t count, capacity;
    uint64_t added;
};

/* Makes room for this many events in all. False when out of memory. */
bool agenda_reserve(struct agenda *agenda, size_t count);
/* There must be room. */
void agenda_add(struct agenda *agenda, double time, void (*fire)(void *context), void *context);
/* Takes the earliest, which is heap[0], from an agenda that is not empty. */
struct appointment agenda_take(struct agenda *agenda);
void agenda_clear(struct agenda *agenda);

#endif
