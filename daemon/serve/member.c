#include "daemon/serve/member.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#define ARENA_MIN_BYTES (16 * GIB)
/* Rounding to powers of two spreads allocations over several times their size. */
#define ARENA_TIMES_MEMORY 8
#define PINS_MAX 16384

static uint64_t arena_size(void)
{
    struct sysinfo info = {0};

    sysinfo(&info);

    uint64_t wanted =
        max_u64((uint64_t)info.totalram * info.mem_unit * ARENA_TIMES_MEMORY, ARENA_MIN_BYTES);

    return min_u64(UINT64_C(1) << log2_ceil(wanted), arena_tier_start(ARENA_TIERS));
}

struct member *member_create(struct server *server, uint32_t uid, int pid, struct error *err)
{
    struct member *member = malloc(sizeof(*member));
    int fd = member ? sealed_memory_create("coll-arena", arena_size()) : -ENOMEM;

    if (fd < 0) {
        error_set(err,
                  "the daemon cannot create shared memory: %s; raise its limits on open files and "
                  "file size",
                  strerror(-fd));
        free(member);
        return NULL;
    }
    *member = (struct member){.server = server, .uid = uid, .pid = pid, .references = 1};
    randombytes_buf(&member->id, sizeof(member->id));
    arena_open(&member->arena, fd);
    list_init(&member->occupants);
    return member;
}

void member_release(struct member *member)
{
    void *start;

    if (--member->references)
        return;
    for (size_t at = 0; (start = table_next(&member->pins, &at));)
        server_pin(member->server, start, 0);
    table_clear(&member->pins);
    arena_close(&member->arena);
    free(member);
}

void member_pin(struct member *member, uint64_t offset, uint64_t bytes)
{
    void *start = table_get(&member->pins, offset);

    if (start) {
        server_pin(member->server, start, 0);
        table_remove(&member->pins, offset);
    }
    if (bytes && member->pins.count < PINS_MAX &&
        (start = arena_at(&member->arena, offset, bytes)) &&
        table_put(&member->pins, offset, start))
        server_pin(member->server, start, bytes);
}
