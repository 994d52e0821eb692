#include "libcoll/client/heap.h"

#include <fcntl.h>
#include <stdlib.h>

#define MIN_ORDER 7       /* two cache lines, which processors fetch together */
#define SLAB_ORDER 20     /* smaller extents share slabs, so that pins stay few */
#define LENT_MIN_ORDER 16 /* the largest page size in use */
#define KEPT_ORDER 22     /* trimming spares extents up to a window's size */
#define WARM_MAX_BYTES GIB

void heap_init(struct heap *heap, int fd,
               bool (*pin)(struct heap *heap, uint64_t offset, uint64_t bytes, bool pin))
{
    *heap = (struct heap){.lock = PTHREAD_MUTEX_INITIALIZER, .pin = pin};
    arena_open(&heap->arena, fd);
}

static struct extent *pop(struct extent **stack)
{
    struct extent *extent = *stack;

    if (extent)
        *stack = extent->next;
    return extent;
}

static void push(struct extent **stack, struct extent *extent)
{
    extent->next = *stack;
    *stack = extent;
}

/* New offsets, aligned to their size and within one tier. */
static bool reserve(struct heap *heap, unsigned order, uint64_t *offset)
{
    uint64_t size = UINT64_C(1) << order, at = div_ceil(heap->top, size) * size;

    if (at == 0 && order > ARENA_FIRST_TIER_SHIFT)
        at = size;
    if (!arena_at(&heap->arena, at, size))
        return false;
    heap->top = at + size;
    *offset = at;
    return true;
}

static bool reserve_in_slab(struct heap *heap, unsigned order, uint64_t *offset)
{
    uint64_t size = UINT64_C(1) << order, slab = UINT64_C(1) << SLAB_ORDER;

    if (heap->slab_end - heap->slab_at < size) {
        if (!reserve(heap, SLAB_ORDER, &heap->slab_at))
            return false;
        heap->slab_end = heap->slab_at + slab;
        heap->pin(heap, heap->slab_at, slab, true);
    }
    *offset = heap->slab_at;
    heap->slab_at += size;
    return true;
}

static struct extent *make_extent(struct heap *heap, unsigned order,
                                  bool (*place)(struct heap *, unsigned, uint64_t *))
{
    struct extent *extent = malloc(sizeof(*extent));

    if (!extent || !place(heap, order, &extent->offset)) {
        free(extent);
        return nullptr;
    }
    extent->order = order;
    extent->start = arena_at(&heap->arena, extent->offset, extent_size(extent));
    return extent;
}

static struct extent *take_cold(struct heap *heap, unsigned order, uint64_t pinned_bytes)
{
    struct extent *extent = pop(&heap->cold[order]);

    if (extent || (extent = make_extent(heap, order, reserve)))
        heap->pin(heap, extent->offset, pinned_bytes, true);
    return extent;
}

/* Returns false if the old pages may still be pinned. */
static bool release_pages_of(struct heap *heap, const struct extent *extent)
{
    bool unpinned = heap->pin(heap, extent->offset, 0, false);

    fallocate(heap->arena.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset,
              (off_t)extent_size(extent));
    return unpinned;
}

/* Offsets under a stale pin are never used again: the NIC would see the old pages there. */
static void make_cold(struct heap *heap, struct extent *extent)
{
    if (release_pages_of(heap, extent))
        push(&heap->cold[extent->order], extent);
    else
        free(extent);
}

/* Only holders of the lock write the counter, so it needs no atomic addition. */
static void count_staging(struct heap *heap, uint64_t change)
{
    atomic_store_explicit(&heap->staging_bytes, heap->staging_bytes + change, memory_order_relaxed);
}

static unsigned staging_order(uint64_t bytes)
{
    return (unsigned)max_u64(log2_ceil(bytes), MIN_ORDER);
}

bool heap_has_spare(struct heap *heap, uint64_t bytes)
{
    pthread_mutex_lock(&heap->lock);
    bool has = staging_order(bytes) < HEAP_ORDERS && heap->warm[staging_order(bytes)];

    pthread_mutex_unlock(&heap->lock);
    return has;
}

struct extent *heap_take(struct heap *heap, uint64_t bytes)
{
    unsigned order = staging_order(bytes);

    if (order >= HEAP_ORDERS)
        return nullptr;
    pthread_mutex_lock(&heap->lock);
    struct extent *extent = pop(&heap->warm[order]);

    if (extent)
        heap->warm_bytes -= extent_size(extent);
    else if (order < SLAB_ORDER)
        extent = make_extent(heap, order, reserve_in_slab);
    else
        extent = take_cold(heap, order, UINT64_C(1) << order);
    if (extent)
        count_staging(heap, extent_size(extent));
    pthread_mutex_unlock(&heap->lock);
    return extent;
}

void heap_give(struct heap *heap, struct extent *chain)
{
    pthread_mutex_lock(&heap->lock);
    for (struct extent *extent; (extent = pop(&chain));) {
        count_staging(heap, -extent_size(extent));
        if (extent->order > KEPT_ORDER && heap->warm_bytes + extent_size(extent) > WARM_MAX_BYTES) {
            make_cold(heap, extent);
        } else {
            heap->warm_bytes += extent_size(extent);
            push(&heap->warm[extent->order], extent);
        }
    }
    pthread_mutex_unlock(&heap->lock);
}

void heap_abandon(struct heap *heap, struct extent *chain)
{
    pthread_mutex_lock(&heap->lock);
    for (struct extent *extent; (extent = pop(&chain));) {
        count_staging(heap, -extent_size(extent));
        if (extent->order >= SLAB_ORDER)
            release_pages_of(heap, extent);
        free(extent);
    }
    pthread_mutex_unlock(&heap->lock);
}

void heap_trim(struct heap *heap)
{
    pthread_mutex_lock(&heap->lock);
    for (unsigned order = KEPT_ORDER + 1; order < HEAP_ORDERS; order++)
        for (struct extent *extent; (extent = pop(&heap->warm[order]));) {
            heap->warm_bytes -= extent_size(extent);
            make_cold(heap, extent);
        }
    pthread_mutex_unlock(&heap->lock);
}

void *heap_lend(struct heap *heap, uint64_t bytes)
{
    unsigned order = (unsigned)max_u64(log2_ceil(bytes), LENT_MIN_ORDER);

    if (order >= HEAP_ORDERS)
        return nullptr;
    pthread_mutex_lock(&heap->lock);
    struct extent *extent = take_cold(heap, order, max_u64(bytes, 1));

    if (extent && !table_put(&heap->lent, (uintptr_t)extent->start, extent)) {
        make_cold(heap, extent);
        extent = nullptr;
    }
    heap->n_lent = heap->lent.count;
    pthread_mutex_unlock(&heap->lock);
    return extent ? extent->start : nullptr;
}

bool heap_reclaim(struct heap *heap, void *start)
{
    pthread_mutex_lock(&heap->lock);
    struct extent *extent = table_get(&heap->lent, (uintptr_t)start);

    if (extent) {
        table_remove(&heap->lent, (uintptr_t)start);
        heap->n_lent = heap->lent.count;
        make_cold(heap, extent);
    }
    pthread_mutex_unlock(&heap->lock);
    return extent != nullptr;
}
