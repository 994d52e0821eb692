#include "daemon/serve/member.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ARENA_MIN_BYTES (16 * GIB)
/* Rounding to powers of two spreads allocations over several times their size. */
#define ARENA_TIMES_MEMORY 8
#define PINS_MAX 16384
/* The daemon does nothing else while it pins, and its peers must not take it for dead. */
#define PIN_MAX_BYTES (2 * GIB)
#define STAT_BLOCK_BYTES 512

struct pin {
    void *start;
    uint64_t bytes;
};

static uint64_t arena_size(void)
{
    uint64_t wanted = max_u64(node_memory() * ARENA_TIMES_MEMORY, ARENA_MIN_BYTES);

    return min_u64(UINT64_C(1) << log2_ceil(wanted), arena_tier_start(ARENA_TIERS));
}

struct member *member_create(struct user *user, int pid, struct error *err)
{
    if (!user_add_connection(user, err))
        return nullptr;

    struct member *member = malloc(sizeof(*member));
    int fd = member ? sealed_memory_create("coll-arena", arena_size()) : -ENOMEM;

    if (fd < 0) {
        server_explain_shortage(user->server, "a process's shared memory", -fd, err);
        user_remove(user, &user->connections);
        free(member);
        return nullptr;
    }
    *member = (struct member){.server = user->server, .user = user, .pid = pid, .references = 1};
    randombytes_buf(&member->id, sizeof(member->id));
    arena_open(&member->arena, fd);
    member->arena.address_room = &user->address_room;
    list_init(&member->occupants);
    list_add(&user->members, &member->in_user);
    return member;
}

static void unpin(struct member *member, struct pin *pin)
{
    server_pin(member->server, pin->start, 0);
    member->user->bytes -= pin->bytes;
    free(pin);
}

void member_release(struct member *member)
{
    struct pin *pin;

    if (--member->references)
        return;
    for (size_t at = 0; (pin = table_next(&member->pins, &at));)
        unpin(member, pin);
    table_clear(&member->pins);
    arena_close(&member->arena);
    list_remove(&member->in_user);
    member->user->bytes -= member->resident;
    user_remove(member->user, &member->user->connections);
    free(member);
}

void member_measure(struct member *member)
{
    struct stat status;

    if (fstat(member->arena.fd, &status) < 0)
        return;

    uint64_t resident = (uint64_t)status.st_blocks * STAT_BLOCK_BYTES;

    if (resident > member->resident)
        member->grew_at = member->server->meterings;
    member->measured_at = member->server->meterings;
    member->user->bytes += resident - member->resident;
    member->resident = resident;
}

/* Pinned pages stay even if the process drops them from its arena, so they count a second time.
 * They get only the lower half of the limit, so that they are never why a call fails. */
static bool may_pin(const struct member *member, uint64_t bytes)
{
    return bytes && bytes <= PIN_MAX_BYTES && member->pins.count < PINS_MAX &&
           member->user->bytes + bytes <= member->server->options->user_memory / 2;
}

void member_pin(struct member *member, uint64_t offset, uint64_t bytes)
{
    struct pin *pin = table_get(&member->pins, offset);

    if (pin) {
        unpin(member, pin);
        table_remove(&member->pins, offset);
    }
    if (!may_pin(member, bytes) || !(pin = malloc(sizeof(*pin))))
        return;
    *pin = (struct pin){arena_at(&member->arena, offset, bytes), bytes};
    if (!pin->start || !table_put(&member->pins, offset, pin)) {
        free(pin);
        return;
    }
    member->user->bytes += bytes;
    server_pin(member->server, pin->start, bytes);
}
