/* Allocates from this process's arena. Sizes round up to powers of two, which costs only address
 * space: pages that nobody touches do not exist. Thread-safe. */
#ifndef CLIENT_HEAP_H
#define CLIENT_HEAP_H

#include <pthread.h>

#include "libcoll/core/arena.h"
#include "libcoll/core/table.h"

#define HEAP_ORDERS 48

struct extent {
    struct extent *next; /* the holder's to use */
    uint64_t offset;
    char *start;
    unsigned order;
};

struct heap {
    struct arena arena;
    pthread_mutex_t lock;
    bool (*pin)(struct heap *heap, uint64_t offset, uint64_t bytes, bool pin);
    uint64_t top, slab_at, slab_end;
    struct extent *warm[HEAP_ORDERS]; /* free, with their pages and pins */
    struct extent *cold[HEAP_ORDERS]; /* free, without */
    uint64_t warm_bytes;
    _Atomic uint64_t staging_bytes; /* handed out by heap_take() */
    struct table lent;              /* coll_mem_alloc() extents, by address */
    _Atomic size_t n_lent;
};

static inline uint64_t extent_size(const struct extent *extent)
{
    return UINT64_C(1) << extent->order;
}

/* Takes over 'fd'. pin() is told of memory that transfers will use, and of its end. It
 * returns false if the daemon may not have heard. */
void heap_init(struct heap *heap, int fd,
               bool (*pin)(struct heap *heap, uint64_t offset, uint64_t bytes, bool pin));

/* Staging memory, or NULL. Once a size has been used, taking it again makes no system call. */
struct extent *heap_take(struct heap *heap, uint64_t bytes);

/* Whether heap_take() would find memory that has been used before. */
bool heap_has_spare(struct heap *heap, uint64_t bytes);

/* Returns a chain of extents. */
void heap_give(struct heap *heap, struct extent *chain);

/* Drops a chain that others may still read or write, so that it is never used again. */
void heap_abandon(struct heap *heap, struct extent *chain);

/* Returns the pages of large free extents to the system. */
void heap_trim(struct heap *heap);

/* Memory for the application, or NULL; and its return, false if 'start' is not such memory. */
void *heap_lend(struct heap *heap, uint64_t bytes);
bool heap_reclaim(struct heap *heap, void *start);

#endif
