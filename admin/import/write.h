/* Writes fabric.conf. A link_rate of 0 is unknown. Both return 0 or -ENOMEM. */
#ifndef IMPORT_WRITE_H
#define IMPORT_WRITE_H

#include "admin/import/fat_tree.h"
#include "admin/import/wiring.h"

/* Reorders the cables, and leaves out switches that have none. */
int write_graph(FILE *out, struct wiring *wiring, double link_rate);
int write_fat_tree(FILE *out, const struct fabric *graph, const struct fat_tree *tree,
                   double link_rate);

#endif
