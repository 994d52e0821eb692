/* Ways to pick 'count' hosts that are close together. 'idle' is by host, and is not 0 for at least
 * that many. Each returns the hosts in the arena. */
#ifndef MAP_PICK_H
#define MAP_PICK_H

#include "daemon/map/metric.h"

/* A box in a grid that holds the hosts and has no layer to spare. */
struct shape {
    uint32_t sides[FABRIC_DIMS_MAX], volume;
    double badness; /* the mean distance inside, and more for hosts that it leaves unused */
    uint32_t number;
};

/* The best first. Returns how many; of a grid with many dimensions, only the best few thousand. */
size_t pick_shapes(struct arena *arena, const struct fabric *fabric, uint32_t count,
                   struct shape **shapes);
/* The first hosts of an idle box of that shape, or NULL. One that tiles the grid is preferred. */
uint32_t *pick_box(struct arena *arena, const struct fabric *fabric, const uint32_t *idle,
                   const struct shape *shape, uint32_t count);

/* In a fat tree: as few subtrees as possible, under the lowest and fullest switch that has room.
 * The hosts never reach out of subtree t of level l if closed[l][t]; 'closed' may be NULL. Returns
 * NULL if no switch has room, and stores the most hosts that one has in *room. */
uint32_t *pick_subtree(struct arena *arena, const struct fabric *fabric, const uint32_t *idle,
                       bool *const *closed, uint32_t count, uint32_t *room);

/* A *ball* is the hosts nearest to a centre, among those with the centre's value of 'idle'. Stores
 * a sample of the centres that have enough such hosts, the tightest first, and returns how many. */
size_t pick_centres(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                    const uint32_t *idle, uint32_t count, uint32_t **centres);
uint32_t *pick_ball(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                    const uint32_t *idle, uint32_t centre, uint32_t count);

/* The best subtree or ball. All idle hosts have the same value in 'idle'. */
uint32_t *pick_close(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                     const uint32_t *idle, uint32_t count);

#endif
