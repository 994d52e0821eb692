/* The hosts that a job may use, each with its number of slots. */
#ifndef MAP_REGION_H
#define MAP_REGION_H

#include "daemon/map/metric.h"

#define NEAR_COUNT 12

struct region {
    const struct fabric *fabric;
    const struct metric *metric;
    const uint32_t *slots; /* by host of the fabric; 0 outside the region */
    uint32_t most_slots;

    /* By cell, or by region_coordinate(), so that hosts which follow each other are close. */
    uint32_t n_hosts, *hosts;

    /* On a grid: where the region starts, which on a torus may be just before the seam; and how
     * many different coordinates it has. */
    uint32_t origin[FABRIC_DIMS_MAX], extent[FABRIC_DIMS_MAX];

    /* After region_find_near(): by host of the fabric, NEAR_COUNT others, the closest first. */
    uint32_t *near;
};

/* 'slots' and 'metric' must outlive it. */
struct region region_create(struct search *search, const struct fabric *fabric,
                            const struct metric *metric, const uint32_t *slots);
void region_find_near(struct search *search, struct region *region);

/* On a grid, counted from the region's origin. */
uint32_t region_coordinate(const struct region *region, uint32_t host, unsigned dim);

/* The host of each of the 'n' slots that it has, in the order of 'hosts'. */
uint32_t *region_slots(struct arena *arena, const struct region *region, uint32_t n);

/* Hop-bytes that no placement can go below. */
double region_floor(const struct region *region, const struct graph *graph);

#endif
