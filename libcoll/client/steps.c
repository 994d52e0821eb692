#include "libcoll/client/steps.h"

#include "libcoll/core/copy.h"

/* Where a rank's block for itself is in its two buffers. It is not staged. */
struct own_block {
    uint32_t in, out;
};

/* Each of these would otherwise be a cache miss that waits for the one before. */
static void fetch_tables(const struct local_call *c)
{
    for (uint32_t seat = 0; seat < c->local->n_seats; seat++) {
        __builtin_prefetch(&local_slot(c->local, seat, c->seq)->proof);
        __builtin_prefetch(local_tray(c->local, seat, c->seq));
        __builtin_prefetch(local_tray(c->local, seat, c->seq) + LINE_BYTES);
    }
}

static bool all_agree(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (request->agreed)
        return true;

    struct roll_call roll = local_roll_call(c->local, c->seq);

    if (roll.agreed && c->alone && c->traits.counts != COUNTS_EQUAL)
        fetch_tables(c);
    /* If they differ, the daemon finds out how, and fails the call. */
    if (!roll.agreed || (c->alone && c->traits.counts == COUNTS_PAIRED && local_proof(c)))
        return false;
    if (roll.all & SLOT_CAUGHT_UP)
        request->comm->known_completed = c->seq;
    request->node_flags = roll.any;
    request->deals = roll.all & SLOT_DEALS;
    return request->agreed = true;
}

static uint64_t daemon_consumed(const struct local_call *c)
{
    return c->alone ? ALL_ELEMENTS
                    : shared_load(&local_slot(c->local, c->keeper, c->seq)->consumed);
}

/* How much of this rank's input nobody reads any more. */
static uint64_t input_freed(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (!all_agree(request))
        return 0;
    if (request->deals)
        return request->drained;

    uint64_t freed = c->combines ? local_combined(c) : daemon_consumed(c);

    return local_shares_input(c) ? min_u64(freed, local_drained(c)) : freed;
}

/* ---- Staging and combining ---- */

/* Both are UINT32_MAX if there is none, or if someone else reads it. */
static struct own_block own_block(const coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t rank = request->comm->rank;
    bool gathers = c->traits.base == CALL_GATHER;
    bool reduced_by_others = c->kernel && (!c->alone || request_may_be_served(request));

    if (!(c->traits.in_blocks || gathers) || c->traits.sparse || reduced_by_others ||
        !request->blocks[SIDE_IN] || !request->blocks[SIDE_OUT] || (request->flags & SLOT_SERVED))
        return (struct own_block){UINT32_MAX, UINT32_MAX};
    return (struct own_block){gathers ? 0 : rank, c->traits.out_blocks ? rank : 0};
}

/* To staging or from it, but for the share that this rank deals. */
static void copy_piece(const coll_request *request, char *to, const char *from, struct range piece)
{
    const struct local_call *c = &request->c;
    struct range own = {piece.to, piece.to};

    if (request->deals)
        own = local_share(c, request->comm->seat, piece.from);

    uint64_t head = min_u64(max_u64(own.from, piece.from), piece.to) - piece.from;
    uint64_t tail = min_u64(max_u64(own.to, piece.from), piece.to) - piece.from;

    payload_copy(to, from, head * c->size);
    if (piece.from + tail < piece.to)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): only empty pieces lack a buffer */
        payload_copy(to + tail * c->size, from + tail * c->size,
                     (piece.to - piece.from - tail) * c->size);
}

/* The stamp is not there yet when the first piece is staged, so this does its own arithmetic. */
void request_stage_piece(coll_request *request)
{
    const struct local_call *c = &request->c;
    const struct user_buffer *in = &request->user[SIDE_IN];
    struct slot *slot = request_slot(request);
    bool windowed = request->flags & SLOT_WINDOWED << SIDE_IN;
    uint64_t from = request->staged, piece = UINT64_C(1) << c->piece_shift;
    uint64_t within = (windowed ? from & (c->input_window - 1) : from) * c->size;
    uint64_t stride = (windowed ? c->input_window : c->call.count) * c->size;
    char *start = request_at(request, slot->in);
    uint32_t own = own_block(request).in;

    for (uint32_t block = 0; block < request->blocks[SIDE_IN]; block++) {
        struct stretch source = local_locate_user(c, in, block, from, piece);

        if (source.count && block != own) {
            char *to = in->blocks ? request_at(request, ((struct block *)start)[block].offset)
                                  : start + block * stride;

            copy_piece(request, to + within, source.at, (struct range){from, from + source.count});
        }
    }
    request->staged = from + piece < request->length ? from + piece : ALL_ELEMENTS;
    shared_store(&slot->staged, request->staged);
}

bool request_stage(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t end = request->staged + (UINT64_C(1) << c->piece_shift);

    if (request->staged == ALL_ELEMENTS)
        return false;
    if ((request->flags & SLOT_WINDOWED << SIDE_IN) && end > c->input_window &&
        end - c->input_window > request->input_freed &&
        end - c->input_window > (request->input_freed = input_freed(request)))
        return false;
    request_stage_piece(request);
    return true;
}

/* The daemon is awake for a small call anyway, and combines it without a hand-off. */
static bool combine(coll_request *request)
{
    const struct local_call *c = &request->c;

    return c->combines && (c->alone || request_is_bulk(request)) && all_agree(request) &&
           !request->deals && local_combine(c, request->node_flags);
}

/* ---- Dealing; see SLOT_DEALS ---- */

static bool deal(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t from = request->dealt, end = from + local_round(c);

    if (from >= request->length || local_staged(c) < min_u64(end, request->length))
        return false;
    local_deal(c, request->comm->seat, request->user, from);
    request->dealt = end;
    return true;
}

/* Takes what the others have dealt. Their writes to the application's memory need only end. */
static bool collect(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t from = request->drained, piece = UINT64_C(1) << c->piece_shift;
    uint64_t end = min_u64(from + local_round(c), request->length);

    if (request->dealt <= from || local_dealt(c) < end)
        return false;
    for (; (request->flags & SLOT_RETURNS) && from < end; from += piece) {
        struct stretch dealt = local_locate(c, request->comm->seat, SIDE_IN, 0, from, piece);

        copy_piece(request, request->user[SIDE_OUT].start + from * c->size, dealt.at,
                   (struct range){from, from + dealt.count});
    }
    request->drained = end < request->length ? end : ALL_ELEMENTS;
    return true;
}

/* ---- Draining ---- */

static void copy_from_reserve(const coll_request *request, uint64_t elements)
{
    const struct local_call *c = &request->c;
    struct own_block own = own_block(request);

    for (uint32_t block = 0; block < request->blocks[SIDE_OUT]; block++) {
        struct stretch to = local_locate_user(c, &request->user[SIDE_OUT], block, 0, elements);
        struct stretch from =
            block == own.out ? local_locate_user(c, &request->user[SIDE_IN], own.in, 0, to.count)
                             : local_locate(c, request->comm->seat, SIDE_OUT, block, 0, to.count);

        if (from.count && from.at && from.at != to.at)
            payload_copy(to.at, from.at, from.count * c->size);
    }
}

/* Once the application waits, what has not gone to the reserve yet is spared that copy. */
static bool drain_served(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t seat = request->comm->seat;

    if (request->awaited && !request->direct[SIDE_OUT] && request->served_to == ALL_ELEMENTS)
        request->served_to = local_end_service(c, seat);

    bool moved = local_serve(c, seat);
    uint64_t served = local_drained_by(c, seat);

    if (served < request->served_to)
        return moved;
    if (!request->direct[SIDE_OUT])
        copy_from_reserve(request, served);
    request->drained = served;
    return true;
}

/* Telling how far one has drained costs a cache miss, which most small calls are spared. */
static bool drain_is_watched(const coll_request *request)
{
    return !request->agreed || (request->node_flags & (SLOT_HURRIED | SLOT_SERVED));
}

static bool drain(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t seat = request->comm->seat;

    if (request->drained == ALL_ELEMENTS ||
        ((c->alone || (request->flags & SLOT_RESERVED)) && !all_agree(request)))
        return false;
    if (request->deals)
        return collect(request) || deal(request);
    if (local_is_served(request->flags, request->node_flags) &&
        request->drained < request->served_to)
        return drain_served(request);

    uint64_t end = request->drained + (UINT64_C(1) << c->piece_shift);

    /* With nothing to take, as in a barrier, the rank still waits for the first news. */
    if (local_drainable(c) < max_u64(min_u64(end, request->length), 1))
        return false;
    if (request->blocks[SIDE_OUT])
        local_drain_piece(c, seat, request->user, request->drained);
    if (request->blocks[SIDE_OUT] && drain_is_watched(request))
        shared_store(&request_slot(request)->drain.done, end >> c->piece_shift << 32);
    request->drained = end < request->length ? end : ALL_ELEMENTS;
    return true;
}

bool request_is_complete(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (request->staged != ALL_ELEMENTS || request->drained != ALL_ELEMENTS)
        return false;
    if (request->deals)
        return true;
    if (request->direct[SIDE_IN] && input_freed(request) < request->length)
        return false;
    if (!request->direct[SIDE_OUT] || !local_keeps_result(c, request->comm->seat))
        return true;
    return daemon_consumed(c) >= request->length &&
           (!local_shares_result(c) || local_drained(c) >= request->length);
}

enum progress request_step(coll_request *request)
{
    bool shared = request_stage(request);

    shared |= combine(request);
    if (!drain(request))
        return shared ? PROGRESS_SHARED : PROGRESS_NONE;
    return shared || request->deals || drain_is_watched(request) ? PROGRESS_SHARED : PROGRESS_OWN;
}
