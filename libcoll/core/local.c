/* The node-local stage: who has which buffer, and where. The steps are in local_steps.c. */
#include "libcoll/core/local.h"

#include <stdlib.h>

/* A piece of all blocks together stays in the first-level cache. But memory is much quicker in long
 * stretches, so each block's part is no shorter than the second size, if the window allows. */
#define PIECE_BYTES (32 * KIB)
#define STRETCH_BYTES (16 * KIB)
#define WINDOW_MIN_PIECES 4
/* Input that only the combine step reads has no network latency to cover. Ranks that share
 * processors then take short turns, and nothing leaves the node before all have had one. */
#define COMBINED_WINDOW_DIVISOR 8
/* Below this much input on the node, each rank is quicker folding it all than waiting for help. */
#define SHARED_COMBINE_BYTES (16 * KIB)

uint32_t local_seat_of(const struct local *local, uint32_t rank)
{
    uint32_t lo = 0, hi = local->n_seats;

    if (local_alone(local))
        return rank;
    while (lo < hi) {
        uint32_t middle = (lo + hi) / 2;

        if (local->ranks[middle] < rank)
            lo = middle + 1;
        else
            hi = middle;
    }
    return lo < local->n_seats && local->ranks[lo] == rank ? lo : NO_SEAT;
}

void local_free_edges(struct local *local)
{
    for (uint32_t seat = 0; local->edges && seat < local->n_seats; seat++)
        free(local->edges[seat].all);
    free(local->edges);
}

uint64_t local_completed(const struct local *local)
{
    uint64_t lowest = NO_CALL;

    for (uint32_t seat = 0; seat < local->n_seats; seat++)
        lowest = min_u64(lowest, shared_load(&local->board->seats[seat].completed));
    return lowest;
}

struct roll_call local_roll_call(const struct local *local, uint64_t seq)
{
    struct roll_call roll = {.complete = true, .agreed = true, .all = UINT16_MAX};
    const struct slot *first = local_slot(local, 0, seq);

    for (uint32_t seat = 0; seat < local->n_seats; seat++) {
        const struct slot *slot = local_slot(local, seat, seq);
        uint64_t stamp = shared_load(&slot->stamp);

        if (!stamp_is_for(stamp, seq))
            return (struct roll_call){};
        if (seat == 0)
            roll.signature = stamp_signature(stamp);
        else if (stamp_signature(stamp) != roll.signature || !call_equal(&slot->call, &first->call))
            roll.agreed = false;
        roll.any |= (uint16_t)stamp;
        roll.all &= (uint16_t)stamp;
    }
    return roll;
}

uint64_t local_proof(const struct local_call *c)
{
    uint64_t sum = 0;

    if (c->traits.counts == COUNTS_PAIRED)
        for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
            sum += shared_load(&local_slot(c->local, seat, c->seq)->proof);
    return sum;
}

static bool needs_combine(const struct local_call *c)
{
    uint32_t seats = c->local->n_seats;

    if (!c->alone)
        return seats > 1 ||
               (c->kernel->widens && !call_starts_raw(&c->call, c->local->size, c->local->n_hosts));
    return seats > 2 && (c->traits.base == CALL_REDUCE || c->traits.base == CALL_ALLREDUCE) &&
           c->call.count * c->size * seats > SHARED_COMBINE_BYTES;
}

void local_call_init(struct local_call *c, const struct local *local, uint64_t seq,
                     const struct call *call)
{
    c->local = local;
    c->seq = seq;
    c->call = *call;
    c->traits = call_traits[call_is_empty(call) ? CALL_BARRIER : call->kind];
    c->size = (uint8_t)type_size(call->type);
    c->alone = local_alone(local);
    c->kernel = c->traits.reduces ? call_kernel(call, local->size) : nullptr;
    c->combines = c->kernel && needs_combine(c);
    c->root = c->traits.rooted ? local_seat_of(local, call->root) : NO_SEAT;
    c->keeper = c->root == NO_SEAT ? 0 : c->root;

    unsigned size_shift = log2_floor(c->size);
    uint64_t piece = PIECE_BYTES >> log2_ceil(call_blocks(call, local->size));

    c->window = call_window(call, local->size, local->window_bytes);
    c->piece_shift = (uint8_t)log2_floor(
        min_u64(max_u64(piece, STRETCH_BYTES) >> size_shift, c->window / WINDOW_MIN_PIECES));
    c->input_window = c->window;
    if (c->combines && !c->alone && !local_shares_input(c))
        c->input_window = min_u64(
            max_u64(c->window / COMBINED_WINDOW_DIVISOR, UINT64_C(2) << c->piece_shift), c->window);
}

uint32_t local_user_blocks(const struct local_call *c, uint32_t seat, enum side side)
{
    bool in = side == SIDE_IN, is_root = seat == c->root, has = true;

    if (c->traits.sparse)
        return c->local->edges[seat].n[side];
    switch (c->traits.base) {
    case CALL_BARRIER:
        return 0;
    case CALL_BCAST:
        has = in == is_root;
        break;
    case CALL_REDUCE:
    case CALL_GATHER:
        has = in || is_root;
        break;
    case CALL_SCATTER:
        has = !in || is_root;
        break;
    case CALL_SCAN:
        has = in || c->call.kind == CALL_SCAN || c->local->ranks[seat] > 0;
        break;
    default:
        break;
    }
    return !has ? 0 : (in ? c->traits.in_blocks : c->traits.out_blocks) ? c->local->size : 1;
}

static bool starts_run(const struct local *local, uint32_t seat)
{
    return seat == 0 || local->ranks[seat - 1] + 1 != local->ranks[seat];
}

uint32_t local_partial_blocks(const struct local_call *c)
{
    uint32_t runs = 0;

    if (c->traits.base != CALL_SCAN)
        return c->traits.in_blocks ? c->local->size : 1;
    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        runs += starts_run(c->local, seat);
    return runs;
}

bool local_keeps_result(const struct local_call *c, uint32_t seat)
{
    if (c->alone)
        return c->combines && seat == c->keeper;
    switch (c->traits.base) {
    case CALL_BCAST:
        return seat == c->keeper && c->root == NO_SEAT;
    case CALL_ALLREDUCE:
    case CALL_ALLGATHER:
        return seat == c->keeper;
    case CALL_REDUCE:
    case CALL_GATHER:
        return seat == c->root;
    case CALL_SCATTER:
        return c->root == NO_SEAT;
    default:
        return c->traits.base != CALL_BARRIER && c->traits.base != CALL_SCAN;
    }
}

bool local_keeps_prefix(const struct local_call *c, uint32_t seat)
{
    return c->traits.base == CALL_SCAN && starts_run(c->local, seat) && c->local->ranks[seat] > 0;
}

bool local_shares_input(const struct local_call *c)
{
    if (c->local->n_seats == 1 || (c->traits.base == CALL_GATHER && c->root == NO_SEAT))
        return false;
    return !c->kernel || c->traits.base == CALL_SCAN || (c->alone && !c->combines);
}

bool local_shares_result(const struct local_call *c)
{
    return c->local->n_seats > 1 &&
           (c->traits.base == CALL_BCAST || c->traits.base == CALL_ALLREDUCE ||
            c->traits.base == CALL_ALLGATHER);
}

struct stretch local_locate_apart(const struct local_call *c, uint32_t seat, enum side side,
                                  uint32_t block, uint64_t from, uint64_t count)
{
    struct slot *slot = local_slot(c->local, seat, c->seq);
    uint64_t flags = shared_load(&slot->stamp), length = c->call.count;
    uint64_t size = local_element_size(c, side);
    bool windowed = flags & SLOT_WINDOWED << side;
    uint64_t offset = shared_load(slot_offset(slot, side));

    if (c->traits.counts == COUNTS_EQUAL || side == SIDE_PARTIAL) {
        offset += block * (windowed ? local_window(c, side) : length) * size;
    } else {
        uint64_t place =
            (offset + block * sizeof(struct block)) & ~(uint64_t)(sizeof(uint64_t) - 1);
        struct block *entry = (struct block *)local_at(c, seat, place, sizeof(*entry));

        if (!entry)
            return (struct stretch){};
        offset = shared_load(&entry->offset);
        length = shared_load(&entry->count);
    }
    if (from >= length)
        return (struct stretch){(char *)slot->data, 0};
    count = min_u64(count, length - from);
    offset += (windowed ? from & (local_window(c, side) - 1) : from) * size;
    return (struct stretch){local_at(c, seat, offset, count * size), count};
}
