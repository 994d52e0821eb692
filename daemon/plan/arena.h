/* Scratch memory for one computation, all freed at its end. An allocation that fails abandons the
 * computation, so algorithms have no error paths. They must therefore own nothing else. */
#ifndef PLAN_ARENA_H
#define PLAN_ARENA_H

#include "libcoll/core/util.h"

struct arena;

/* Returns what 'work' returns, or -ENOMEM if it was abandoned. */
int arena_run(int (*work)(struct arena *arena, void *context), void *context);

/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* Every entry is UINT32_MAX: NO_VERTEX, NO_MEMBER or NO_STAGE. */
uint32_t *arena_unset(struct arena *arena, size_t count) __attribute__((returns_nonnull));

/* Returns 'items', or a copy of it, with room for one more. The array must start as NULL, and must
 * grow through this function alone. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));

/* arena_release() frees all that was allocated since arena_mark(). */
const void *arena_mark(const struct arena *arena);
void arena_release(struct arena *arena, const void *mark);

#endif
