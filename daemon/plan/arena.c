#include "daemon/plan/arena.h"

#include <errno.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 16

struct block {
    struct block *previous;
    max_align_t bytes[];
};

struct arena {
    jmp_buf escape;
    struct block *last;
};

/* Apart from arena_run(), because longjmp() spoils the locals of the function that it lands in. */
static int __attribute__((noinline)) attempt(struct arena *arena,
                                             int (*work)(struct arena *, void *), void *context)
{
    if (setjmp(arena->escape))
        return -ENOMEM;
    return work(arena, context);
}

int arena_run(int (*work)(struct arena *arena, void *context), void *context)
{
    struct arena arena = {.last = nullptr};
    int rc = attempt(&arena, work, context);

    arena_release(&arena, nullptr);
    return rc;
}

static void *allocate(struct arena *arena, size_t count, size_t size)
{
    struct block *block = count <= UINT32_MAX ? malloc(sizeof(*block) + count * size) : nullptr;

    if (!block)
        longjmp(arena->escape, 1);
    block->previous = arena->last;
    arena->last = block;
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    return memset(allocate(arena, count, size), 0, count * size);
}

uint32_t *arena_unset(struct arena *arena, size_t count)
{
    return memset(allocate(arena, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (!items)
        return allocate(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || count & (count - 1))
        return items;
    return memcpy(allocate(arena, 2 * count, size), items, count * size);
}

const void *arena_mark(const struct arena *arena)
{
    return arena->last;
}

void arena_release(struct arena *arena, const void *mark)
{
    while (arena->last != mark) {
        struct block *block = arena->last;

        arena->last = block->previous;
        free(block);
    }
}
