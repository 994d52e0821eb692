/* The engine's buffers. Freed ones are kept, so a repeated call allocates and pins nothing. */
#ifndef ENGINE_POOL_H
#define ENGINE_POOL_H

#include "libcoll/core/util.h"

#define POOL_CLASSES 96

struct pool {
    /* Told of each slab when it comes, and with 0 bytes when it goes. May be NULL. */
    void (*pin)(void *context, void *start, size_t bytes);
    void *context;

    void *free[POOL_CLASSES];
    struct slab *slabs;
    char *spare;
    size_t spare_bytes, slab_bytes, n_taken;
};

/* Aligned to a cache line; NULL when out of memory. Give it back with the same size. */
void *pool_take(struct pool *pool, size_t bytes);
void pool_give(struct pool *pool, void *buffer, size_t bytes);

/* Frees all slabs, if no buffer is out. */
void pool_trim(struct pool *pool);

#endif
