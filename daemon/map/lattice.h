/* Regular patterns: points on a grid that talk to those around them. */
#ifndef MAP_LATTICE_H
#define MAP_LATTICE_H

#include "daemon/map/graph.h"

#define LATTICE_DIMS_MAX 20 /* MAP_RANKS_MAX has as many prime factors */
#define LATTICE_DEGREE_MAX (2 * LATTICE_DIMS_MAX)
#define LATTICE_DIAGONAL_DIMS_MAX 3 /* for any reach but faces */

enum reach {
    REACH_FACES,   /* one step along one dimension */
    REACH_SKEW,    /* in a plane, also one diagonal: up one dimension and down the other */
    REACH_EDGES,   /* one step along up to two dimensions */
    REACH_CORNERS, /* or along all */
};

/* Points are numbered with the last dimension fastest. */
struct lattice {
    enum reach reach;
    unsigned n_dims;
    uint32_t sides[LATTICE_DIMS_MAX];
    bool wraps[LATTICE_DIMS_MAX];
};

/* Stores a point's neighbours, and returns their number. Around a side of 2, one comes twice. */
unsigned lattice_neighbours(const struct lattice *lattice, uint32_t point,
                            uint32_t out[LATTICE_DEGREE_MAX]);
/* The sum of that number over all points, if no side below 3 wraps. */
uint64_t lattice_arcs(const struct lattice *lattice);

/* recognise.c: looks for a lattice that the graph's heavier edges form, however its vertices are
 * numbered. Returns the vertex at each point, or NULL. */
uint32_t *lattice_recognise(struct search *search, const struct graph *graph, uint64_t steps,
                            struct lattice *lattice);

#endif
