#include "daemon/engine/pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MIN_BYTES 128
#define SLAB_MIN_BYTES (256 * KIB)
#define SLAB_MAX_BYTES (4 * MIB)

struct slab {
    struct slab *next;
    char *start;
    size_t bytes;
};

/* Sizes are 2 or 3 times a power of two, so that a header on a round payload wastes little. */
static unsigned class_of(size_t bytes)
{
    unsigned order = log2_floor(max_u64(bytes, MIN_BYTES) - 1) + 1;

    return 2 * order - (max_u64(bytes, MIN_BYTES) <= (size_t)3 << (order - 2));
}

static size_t class_size(unsigned class)
{
    return (size_t)(2 + class % 2) << (class / 2 - 1);
}

/* Slabs grow with the pool, so that an idle daemon stays small and a busy one pins seldom. */
static bool add_slab(struct pool *pool, size_t at_least)
{
    struct slab *slab = malloc(sizeof(*slab));
    size_t bytes =
        max_u64(at_least, min_u64(max_u64(pool->slab_bytes, SLAB_MIN_BYTES), SLAB_MAX_BYTES));
    char *start =
        slab ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
             : MAP_FAILED;

    if (start == MAP_FAILED) {
        free(slab);
        return false;
    }
    *slab = (struct slab){pool->slabs, start, bytes};
    pool->slabs = slab;
    pool->slab_bytes += bytes;
    pool->spare = start;
    pool->spare_bytes = bytes;
    if (pool->pin)
        pool->pin(pool->context, start, bytes);
    return true;
}

void *pool_take(struct pool *pool, size_t bytes)
{
    unsigned class = class_of(bytes);

    if (class >= POOL_CLASSES)
        return nullptr;

    void *buffer = pool->free[class];

    if (buffer) {
        pool->free[class] = *(void **)buffer;
    } else {
        size_t size = class_size(class);

        if (pool->spare_bytes < size && !add_slab(pool, size))
            return nullptr;
        buffer = pool->spare;
        pool->spare += size;
        pool->spare_bytes -= size;
    }
    pool->n_taken++;
    return buffer;
}

void pool_give(struct pool *pool, void *buffer, size_t bytes)
{
    if (buffer) {
        *(void **)buffer = pool->free[class_of(bytes)];
        pool->free[class_of(bytes)] = buffer;
        pool->n_taken--;
    }
}

void pool_trim(struct pool *pool)
{
    if (pool->n_taken)
        return;
    for (struct slab *slab = pool->slabs, *next; slab; slab = next) {
        next = slab->next;
        if (pool->pin)
            pool->pin(pool->context, slab->start, 0);
        munmap(slab->start, slab->bytes);
        free(slab);
    }
    *pool = (struct pool){.pin = pool->pin, .context = pool->context};
}
