#include "libcoll/core/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

thread_local unsigned arena_failures;

static uint64_t tier_size(unsigned tier)
{
    return arena_tier_start(tier + 1) - arena_tier_start(tier);
}

int sealed_memory_create(const char *name, uint64_t bytes)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return -errno;
    if (ftruncate(fd, (off_t)bytes) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        int code = -errno;

        close(fd);
        return code;
    }
    return fd;
}

void arena_open(struct arena *arena, int fd)
{
    struct stat status;

    *arena = (struct arena){.fd = fd};
    if (fstat(fd, &status) == 0)
        arena->size = min_u64((uint64_t)status.st_size, arena_tier_start(ARENA_TIERS));
}

void arena_close(struct arena *arena)
{
    for (unsigned tier = 0; tier < ARENA_TIERS; tier++) {
        if (!arena->tiers[tier])
            continue;
        munmap(arena->tiers[tier], tier_size(tier));
        if (arena->address_room)
            *arena->address_room += tier_size(tier);
    }
    close(arena->fd);
}

static char *map_tier(const struct arena *arena, unsigned tier, void *at, int flags)
{
    char *start = mmap(at, tier_size(tier), PROT_READ | PROT_WRITE, flags | MAP_NORESERVE,
                       arena->fd, (off_t)arena_tier_start(tier));

    if (start == MAP_FAILED)
        return nullptr;
    /* A core dump would fill in every hole. */
    madvise(start, tier_size(tier), MADV_DONTDUMP);
    /* A socket may still send from pages that a rank has dropped. Whole ones keep their data for
     * it, but dropping a part of a huge page would clear that part. */
    madvise(start, tier_size(tier), MADV_NOHUGEPAGE);
    return start;
}

char *arena_map(struct arena *arena, unsigned tier)
{
    bool has_room = !arena->address_room || *arena->address_room >= tier_size(tier);
    char *start = has_room ? map_tier(arena, tier, nullptr, MAP_SHARED) : nullptr, *other = nullptr;

    arena_failures += !start;
    if (start && arena->address_room)
        *arena->address_room -= tier_size(tier);
    if (!start || atomic_compare_exchange_strong(&arena->tiers[tier], &other, start))
        return start;
    munmap(start, tier_size(tier));
    return other;
}

bool arena_offset(const struct arena *arena, const void *start, uint64_t bytes, uint64_t *offset)
{
    for (unsigned tier = 0; tier < ARENA_TIERS && arena_tier_start(tier) < arena->size; tier++) {
        uintptr_t base = (uintptr_t)atomic_load_explicit(&arena->tiers[tier], memory_order_relaxed);
        uint64_t into = (uintptr_t)start - base;

        if (base && into < tier_size(tier) && bytes <= tier_size(tier) - into) {
            *offset = arena_tier_start(tier) + into;
            return true;
        }
    }
    return false;
}

void arena_detach(struct arena *arena)
{
    for (unsigned tier = 0; tier < ARENA_TIERS; tier++)
        if (arena->tiers[tier])
            map_tier(arena, tier, arena->tiers[tier], MAP_PRIVATE | MAP_FIXED);
    close(arena->fd);
    arena->fd = -1;
}
