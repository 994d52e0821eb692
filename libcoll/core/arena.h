/* An arena is one process's shared memory: a sparse, sealed memfd that holds its staging buffers
 * and its coll_mem_alloc() memory. The daemon and the ranks next to it name that memory by offset.
 *
 * It is mapped in tiers of doubling size, each on first use. So addresses never change, and the
 * address space taken follows the memory used. No buffer crosses from one tier to the next. */
#ifndef CORE_ARENA_H
#define CORE_ARENA_H

#include <stdatomic.h>

#include "libcoll/core/util.h"

#define ARENA_FIRST_TIER_SHIFT 24
#define ARENA_TIERS 23

struct arena {
    int fd;
    uint64_t size;
    uint64_t *address_room; /* if set, mappings come out of it; then only one thread may map */
    _Atomic(char *) tiers[ARENA_TIERS];
};

static inline unsigned arena_tier(uint64_t offset)
{
    return log2_floor(offset >> (ARENA_FIRST_TIER_SHIFT - 1) | 1);
}

static inline uint64_t arena_tier_start(unsigned tier)
{
    return tier ? UINT64_C(1) << (ARENA_FIRST_TIER_SHIFT - 1 + tier) : 0;
}

/* A memfd whose size nobody can change, so that no access to it can fault. Returns it, or -errno.
 */
int sealed_memory_create(const char *name, uint64_t bytes);

/* Takes over 'fd'. */
void arena_open(struct arena *arena, int fd);
void arena_close(struct arena *arena);

/* How often this thread could not map a tier. A range that is NULL for that reason is no fault of
 * the rank that described it, so the work on it must fail and not be skipped. */
extern thread_local unsigned arena_failures;

char *arena_map(struct arena *arena, unsigned tier);

/* NULL if the range is not within one tier, or the address space is full. Thread-safe. */
static inline char *arena_at(struct arena *arena, uint64_t offset, uint64_t bytes)
{
    if (offset >= arena->size)
        return nullptr;

    unsigned tier = arena_tier(offset);
    char *start = atomic_load_explicit(&arena->tiers[tier], memory_order_acquire);

    if (bytes > arena_tier_start(tier + 1) - offset ||
        (!start && !(start = arena_map(arena, tier))))
        return nullptr;
    return start + (offset - arena_tier_start(tier));
}

/* Whether the range lies in the arena, and if so where. */
bool arena_offset(const struct arena *arena, const void *start, uint64_t bytes, uint64_t *offset);

/* Turns the mappings into copy-on-write ones and closes the file, for a forked child. */
void arena_detach(struct arena *arena);

#endif
