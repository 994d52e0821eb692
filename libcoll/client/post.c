/* Posting a call: where its buffers go, and when they are free again. */
#include <string.h>

#include "libcoll/client/steps.h"

/* Non-blocking calls stage whole buffers while the process holds less than this. */
#define STAGING_QUOTA GIB
/* A rank that receives nothing may run ahead of its node by this many windows of staging. */
#define RUN_AHEAD_WINDOWS 1
/* Staging is reclaimed when this much is held, so that it is reused while still in the cache. */
#define RECLAIM_BYTES (16 * KIB)

static void reclaim_before(coll_comm *comm, uint64_t end)
{
    if (!local_alone(&comm->local))
        end = min_u64(end, shared_load(&comm->local.board->finished));
    for (end = min_u64(end, comm->next_seq); comm->held_bytes && comm->reclaimed < end;) {
        struct extent **held = &comm->held[comm->reclaimed++ % BOARD_SLOTS];

        for (const struct extent *extent = *held; extent; extent = extent->next)
            comm->held_bytes -= extent_size(extent);
        if (*held)
            heap_give(&comm->session->heap, *held);
        *held = nullptr;
    }
    comm->reclaimed = max_u64(comm->reclaimed, end);
}

void comm_reclaim(coll_comm *comm)
{
    reclaim_before(comm, local_completed(&comm->local));
}

static bool has_room(const coll_request *request)
{
    const coll_comm *comm = request->comm;
    const struct local_call *c = &request->c;
    uint64_t blocks = call_blocks(&c->call, c->local->size);

    if (c->seq - comm->reclaimed >= BOARD_SLOTS)
        return false;
    /* Behind an unfinished non-blocking call, waiting could be for a rank that waits for us. */
    return !request->blocking || comm->unfinished.next != &request->unfinished ||
           comm->held_bytes <= RUN_AHEAD_WINDOWS * c->window * c->size * blocks;
}

/* Staging that waits for a neighbour's non-blocking call stays until that neighbour looks, which it
 * may do only after hearing from this rank. */
static bool is_held_by_absent_rank(const coll_request *request)
{
    const coll_comm *comm = request->comm;

    return request->c.seq - comm->reclaimed < BOARD_SLOTS &&
           (local_roll_call(&comm->local, comm->reclaimed).any & SLOT_ABSENT);
}

/* The neighbours' counters are in other caches, so they are read only when it pays. */
static bool make_room(const coll_request *request)
{
    coll_comm *comm = request->comm;

    if (comm->held_bytes >= RECLAIM_BYTES || !has_room(request)) {
        reclaim_before(comm, comm->known_completed);
        if (comm->held_bytes >= 4 * RECLAIM_BYTES || !has_room(request))
            comm_reclaim(comm);
    }
    return has_room(request) || is_held_by_absent_rank(request);
}

static bool hold_in_tray(coll_request *request, uint64_t bytes, uint64_t *offset)
{
    if (!request->c.alone || bytes > TRAY_BYTES - request->tray_used ||
        !comm_tray_is_free(request->comm, request->c.seq))
        return false;
    *offset = TRAY_OFFSET + request->tray_used;
    request->tray_used += div_ceil(bytes, sizeof(struct block)) * sizeof(struct block);
    return true;
}

/* Finds shared memory that stays the call's until the node is done with it. */
static bool hold(coll_request *request, uint64_t bytes, uint64_t *offset)
{
    if (hold_in_tray(request, bytes, offset))
        return true;

    coll_comm *comm = request->comm;
    struct extent **held = &comm->held[request->c.seq % BOARD_SLOTS];
    struct extent *extent = heap_take(&comm->session->heap, bytes);

    if (!extent)
        return false;
    extent->next = *held;
    *held = extent;
    comm->held_bytes += extent_size(extent);
    *offset = extent->offset;
    return true;
}

/* Bytes of staging for a buffer that keeps at most 'limit' elements of each block. */
static uint64_t staging_bytes(const coll_request *request, enum side side, uint32_t blocks,
                              uint64_t limit)
{
    const struct user_block *table = side >= SIDE_PARTIAL ? nullptr : request->user[side].blocks;
    uint64_t elements = table ? 0 : blocks * min_u64(request->c.call.count, limit);

    for (uint32_t block = 0; table && block < blocks; block++)
        elements += min_u64(table[block].count, limit);
    return elements * local_element_size(&request->c, side);
}

/* Publishes where each block of a buffer with variable counts is: as the application has it if
 * 'limit' is 0, and otherwise packed, with at most 'limit' elements each. */
static bool publish_blocks(coll_request *request, enum side side, uint64_t limit, uint64_t *offset)
{
    uint64_t packed = *offset, table;

    if (!hold(request, request->blocks[side] * sizeof(struct block), &table))
        return false;

    struct block *entry = (struct block *)request_at(request, table);

    for (uint32_t i = 0; i < request->blocks[side]; i++, entry++) {
        struct user_block block = request->user[side].blocks[i];

        shared_store(&entry->offset, limit ? packed : *offset + block.offset);
        shared_store(&entry->count, block.count);
        packed += min_u64(block.count, limit) * request->c.size;
    }
    *offset = table;
    return true;
}

static bool within_quota(const coll_request *request, enum side side, uint32_t blocks)
{
    return request->comm->session->heap.staging_bytes +
               staging_bytes(request, side, blocks, ALL_ELEMENTS) <=
           STAGING_QUOTA;
}

static bool place_in_staging(coll_request *request, enum side side, uint32_t blocks)
{
    const struct local_call *c = &request->c;
    uint64_t limit = ALL_ELEMENTS;

    if (request->length > local_window(c, side) &&
        !(request->flags & SLOT_RESERVED && side == SIDE_OUT) &&
        (request->blocking || side == SIDE_PARTIAL || !within_quota(request, side, blocks))) {
        limit = local_window(c, side);
        request->flags |= SLOT_WINDOWED << side;
    }

    uint64_t offset;

    if (!hold(request, staging_bytes(request, side, blocks, limit), &offset))
        return false;
    if (side < SIDE_PARTIAL && request->user[side].blocks &&
        !publish_blocks(request, side, limit, &offset))
        return false;
    shared_store(slot_offset(request_slot(request), side), offset);
    return true;
}

/* Whether an in-place call would write over input that others have yet to read. */
static bool overwrites_input(const coll_request *request)
{
    const struct local_call *c = &request->c;

    return request->in_place && (c->traits.base == CALL_ALLTOALL || c->traits.base == CALL_SCAN ||
                                 (c->traits.base == CALL_ALLREDUCE && local_shares_input(c)));
}

/* Whether the others can use the application's buffer as it is, and at which offset. */
static bool is_direct(const coll_request *request, enum side side, uint64_t *offset)
{
    const struct heap *heap = &request->comm->session->heap;

    if (request->length * request->c.size <= CALL_STAGED_BYTES || !heap->n_lent)
        return false;
    if (side == SIDE_IN && overwrites_input(request))
        return false;
    return arena_offset(&heap->arena, request->user[side].start, request->spans[side], offset);
}

static bool place_directly(coll_request *request, enum side side, uint64_t offset)
{
    if (request->user[side].blocks && !publish_blocks(request, side, 0, &offset))
        return false;
    request->direct[side] = true;
    request->flags |= SLOT_DIRECT;
    shared_store(slot_offset(request_slot(request), side), offset);
    return true;
}

/* On one node, some inputs are read by their own rank alone. */
static bool input_is_private(const coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t seat = request->comm->seat;

    if (!c->alone || c->combines || c->traits.counts == COUNTS_PAIRED ||
        request_may_be_served(request))
        return false;
    if (c->traits.base == CALL_REDUCE || c->traits.base == CALL_GATHER)
        return seat == c->root;
    return c->local->size == 1 || (c->traits.base == CALL_SCAN && seat + 1 == c->local->size);
}

static bool place_input(coll_request *request, struct slot *slot)
{
    uint64_t offset;

    if (!request->blocks[SIDE_IN])
        return true;
    if (!request->user[SIDE_IN].blocks && request->spans[SIDE_IN] <= SLOT_INLINE_BYTES) {
        memcpy(slot->data, request->user[SIDE_IN].start, request->spans[SIDE_IN]);
        request->flags |= SLOT_INLINE;
        return true;
    }
    if (is_direct(request, SIDE_IN, &offset))
        return place_directly(request, SIDE_IN, offset);
    if (input_is_private(request))
        return true;
    request->staged = 0;
    return place_in_staging(request, SIDE_IN, request->blocks[SIDE_IN]);
}

static bool publish_lengths(coll_request *request)
{
    uint64_t offset = 0;

    if (!publish_blocks(request, SIDE_OUT, 1, &offset))
        return false;
    shared_store(slot_offset(request_slot(request), SIDE_OUT), offset);
    return true;
}

static bool place_output(coll_request *request)
{
    bool keeps = local_keeps_result(&request->c, request->comm->seat);
    bool served = request_may_be_served(request) && !(request->flags & SLOT_WINDOWED << SIDE_IN);
    uint64_t offset;

    if (!request->blocks[SIDE_OUT])
        return true;
    if ((keeps || served) && is_direct(request, SIDE_OUT, &offset)) {
        request->flags |= SLOT_EXPOSED | (served ? SLOT_SERVED : 0) |
                          (request->direct[SIDE_IN] && request->in_place ? SLOT_IN_PLACE : 0);
        return place_directly(request, SIDE_OUT, offset);
    }
    if (served && request->c.local->n_seats > 1 &&
        within_quota(request, SIDE_OUT, request->blocks[SIDE_OUT]))
        request->flags |= SLOT_RESERVED;
    if (keeps || (request->flags & SLOT_RESERVED))
        return place_in_staging(request, SIDE_OUT, request->blocks[SIDE_OUT]);
    /* Nobody else writes to it, but its lengths are compared with the senders'. */
    return request->c.traits.counts != COUNTS_PAIRED || publish_lengths(request);
}

/* Dealing staged input takes each rank one more turn, which is dear if they share processors. */
static void offer_to_deal(coll_request *request, struct slot *slot)
{
    const struct local_call *c = &request->c;
    uint64_t offset;

    if (!c->alone || c->traits.base != CALL_ALLREDUCE || !request->blocking ||
        c->local->size == 1 || (!c->combines && request->length * c->size <= CALL_STAGED_BYTES))
        return;
    if (!request->direct[SIDE_IN]) {
        request->flags |= request->comm->spins ? SLOT_DEALS | SLOT_RETURNS : 0;
    } else if (is_direct(request, SIDE_OUT, &offset)) {
        shared_store(slot_offset(slot, SIDE_OUT), offset);
        request->flags |= SLOT_DEALS;
    }
}

static bool place_buffers(coll_request *request, struct slot *slot)
{
    const struct local_call *c = &request->c;

    return place_input(request, slot) && place_output(request) &&
           (!local_keeps_prefix(c, request->comm->seat) ||
            place_in_staging(request, SIDE_PREFIX, 1)) &&
           (c->alone || !c->combines || request->comm->seat != c->keeper ||
            place_in_staging(request, SIDE_PARTIAL, local_partial_blocks(c)));
}

static void reset_slot(const coll_request *request, struct slot *slot)
{
    const struct local_call *c = &request->c;

    shared_store(&slot->length, request->length);
    shared_store(&slot->proof, request->proof);
    local_work_reset(&slot->drain, c->seq, request->blocks[SIDE_OUT]);
    /* Not the keeper's alone: each rank that deals has its own, and one that disagrees about the
     * root looks in the wrong slot. */
    local_work_reset(&slot->combine, c->seq, true);
    shared_store(&slot->delivered, 0);
    shared_store(&slot->consumed, 0);
}

bool request_post(coll_request *request)
{
    coll_comm *comm = request->comm;
    struct slot *slot = request_slot(request);

    if (!make_room(request))
        return false;
    request->staged = request->served_to = ALL_ELEMENTS;
    request->flags = (request->blocking ? 0 : SLOT_ABSENT) |
                     (comm->unfinished.next == &request->unfinished ? SLOT_CAUGHT_UP : 0);
    reset_slot(request, slot);
    if (!place_buffers(request, slot)) {
        struct error error;

        error_set(&error, "rank %u has no memory for staging buffers; check ulimit -v", comm->rank);
        comm_fail(comm, request->c.seq, COLL_ENOMEM, &error);
        return false;
    }
    if (request->flags & (SLOT_DIRECT | SLOT_WINDOWED << SIDE_IN | SLOT_WINDOWED_RESULT))
        request->flags |= SLOT_HURRIED;
    offer_to_deal(request, slot);
    if (request->staged == 0)
        request_stage_piece(request);
    if (request->staged == ALL_ELEMENTS)
        request->flags |= SLOT_STAGED;
    slot->call = request->c.call;
    shared_store(&slot->stamp, stamp_make(request->c.seq, request->signature, request->flags));
    request->posted = true;
    /* Neighbours may still cache the counters of the next slot. */
    prefetch_to_write((char *)&local_slot(&comm->local, comm->seat, request->c.seq + 1)->proof);
    return true;
}
