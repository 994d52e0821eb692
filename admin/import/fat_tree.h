/* Recognises a regular fat tree in a graph. Named as one, it gets routes by formula, exchanges that
 * go level by level, and an all-to-all without hot spots. */
#ifndef IMPORT_FAT_TREE_H
#define IMPORT_FAT_TREE_H

#include "daemon/fabric/fabric.h"

struct fat_tree {
    unsigned n_levels; /* 0 if the graph is not a fat tree */
    uint32_t down[FABRIC_DIMS_MAX], up[FABRIC_DIMS_MAX], cables[FABRIC_DIMS_MAX];
    /* The graph's vertices: the hosts in the tree's order, its switches, and then those that are
     * above its top and so on no way between hosts. */
    uint32_t *order;
    uint32_t n_used; /* hosts and switches in the tree */
};

/* All cables of a fat tree have the graph's link_rate. The caller frees tree->order. Returns 0 or
 * -ENOMEM. */
int fat_tree_find(const struct fabric *graph, struct fat_tree *tree);

#endif
