/* What the text and DOT drawings share. A *sketch* is a fabric or a tree as boxes and the bundles
 * of cables between them. Folding puts vertices that are cabled alike into one box, which is what
 * keeps thousands of nodes readable. */
#ifndef COLLCTL_SKETCH_H
#define COLLCTL_SKETCH_H

#include "admin/collctl/draw.h"

#define NO_BOX UINT32_MAX
#define NO_HEAT (-1.0) /* the drawing has no load */

struct box {
    const char **names;
    uint32_t count;
    uint32_t vertex; /* the first */
    uint32_t tier;   /* cables from the nearest host; 0 in a tree */
};

struct bundle {
    uint32_t upper, lower; /* boxes; 'upper' is of the higher tier, or the parent */
    uint32_t n_cables;     /* 0 in a tree */
    double min_rate, max_rate;
    double heat;
};

struct sketch {
    struct box *boxes;
    struct bundle *bundles; /* sorted by 'upper' and then 'lower' */
    uint32_t n_boxes, n_bundles;
    uint32_t top; /* the root, or the first box of the highest tier */
    const char **names;
};

/* A drawing, with what follows from it. */
struct canvas {
    const struct drawing *drawing;
    const struct fabric *fabric;
    struct error title;
    double busiest; /* the highest load over rate */
    const struct canvas *beside;
    bool second; /* it is the one beside another */
};

/* A grid as planes of rows and columns, which are its last two sides above 1. */
struct planes {
    uint32_t count, rows, columns;
};

/* From 0 for idle to 1 for the busiest link, in the cable's busier direction; or NO_HEAT. */
double cable_heat(const struct canvas *canvas, uint32_t arc);

struct sketch sketch_create(const struct canvas *canvas, bool fold);
void sketch_free(struct sketch *sketch);

/* Whether a mesh or torus is to be drawn. */
bool draws_grid(const struct canvas *canvas);
struct planes grid_planes(const struct fabric *fabric);

void draw_text(const struct canvas *canvas);
void draw_dot(const struct canvas *canvas, FILE *out);

#endif
