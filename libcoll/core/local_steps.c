/* The node-local stage: progress, claims, and the combine and drain steps. */
#include "libcoll/core/copy.h"
#include "libcoll/core/local.h"

#define WORK_AHEAD 32  /* bits in the low half of work.done */
#define SHARE_GRAIN 64 /* elements, so that shares are whole cache lines */

static struct slot *slot_of(const struct local_call *c, uint32_t seat)
{
    return local_slot(c->local, seat, c->seq);
}

static uint64_t piece_of(const struct local_call *c)
{
    return UINT64_C(1) << c->piece_shift;
}

void local_work_reset(struct work *work, uint64_t seq, bool needed)
{
    shared_store(&work->claimed, seq << 32);
    shared_store(&work->done, needed ? 0 : UINT64_MAX << 32);
}

static uint64_t work_progress(const struct local_call *c, const struct work *work, uint64_t length)
{
    uint64_t elements = shared_load(&work->done) >> 32 << c->piece_shift;

    return elements >= length ? ALL_ELEMENTS : elements;
}

/* Claims the next piece if it ends by 'limit'. The call's number in the word keeps a slow claimant
 * from taking a piece of the slot's next call. */
static bool work_claim(const struct local_call *c, struct work *work, uint64_t length,
                       uint64_t limit, uint64_t *from)
{
    uint64_t word = shared_load(&work->claimed), piece = (uint32_t)word;

    *from = piece << c->piece_shift;
    return word >> 32 == (uint32_t)c->seq && *from < length &&
           min_u64(*from + piece_of(c), length) <= limit &&
           piece - (shared_load(&work->done) >> 32) < WORK_AHEAD &&
           atomic_compare_exchange_strong(&work->claimed, &word, word + 1);
}

static void work_finish(const struct local_call *c, struct work *work, uint64_t from)
{
    uint64_t word = shared_load(&work->done);

    /* Honest ranks can get in between only so often. The bound stops one that scribbles. */
    for (unsigned tries = 0; tries < 1u << 16; tries++) {
        uint64_t leading = word >> 32, ahead = ((from >> c->piece_shift) - leading) % WORK_AHEAD;
        uint64_t bits = (uint32_t)word | UINT64_C(1) << ahead;
        unsigned run = (unsigned)__builtin_ctzll(~bits);

        if (atomic_compare_exchange_strong(&work->done, &word, (leading + run) << 32 | bits >> run))
            return;
    }
}

uint64_t local_staged(const struct local_call *c)
{
    uint64_t lowest = ALL_ELEMENTS;

    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        if (!(shared_load(&slot_of(c, seat)->stamp) & SLOT_STAGED))
            lowest = min_u64(lowest, shared_load(&slot_of(c, seat)->staged));
    return lowest;
}

uint64_t local_combined(const struct local_call *c)
{
    return work_progress(c, &slot_of(c, c->keeper)->combine, c->call.count);
}

uint64_t local_drained_by(const struct local_call *c, uint32_t seat)
{
    return work_progress(c, &slot_of(c, seat)->drain, shared_load(&slot_of(c, seat)->length));
}

uint64_t local_drained(const struct local_call *c)
{
    uint64_t lowest = ALL_ELEMENTS;

    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        lowest = min_u64(lowest, local_drained_by(c, seat));
    return lowest;
}

static uint64_t window_after(const struct local_call *c, uint64_t freed)
{
    return freed > ALL_ELEMENTS - c->window ? ALL_ELEMENTS : freed + c->window;
}

uint64_t local_result_room(const struct local_call *c, unsigned flags)
{
    return flags & SLOT_WINDOWED_RESULT ? window_after(c, local_drained(c)) : ALL_ELEMENTS;
}

uint64_t local_drainable(const struct local_call *c)
{
    const struct slot *keeper = slot_of(c, c->keeper);

    if (c->alone)
        return c->combines ? local_combined(c) : local_staged(c);
    return stamp_is_for(shared_load(&keeper->stamp), c->seq) ? shared_load(&keeper->delivered) : 0;
}

/* In a call of a few elements, finding them takes longer than folding them. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* A piece of one rank's input or output: the application's own where that is at hand. */
struct piece {
    const struct local_call *c;
    uint64_t from, count;
    uint32_t seat;
    const struct user_buffer *user;
};

static ALWAYS_INLINE struct stretch shared_part(const struct piece *p, uint32_t seat,
                                                enum side side, uint32_t block)
{
    return local_locate(p->c, seat, side, block, p->from, p->count);
}

static ALWAYS_INLINE struct stretch part(const struct piece *p, uint32_t seat, enum side side,
                                         uint32_t block)
{
    if (p->user && seat == p->seat)
        return local_locate_user(p->c, &p->user[side], block, p->from, p->count);
    return shared_part(p, seat, side, block);
}

/* Folds one block of the inputs of seats [first, end), after the partial result 'before' if any. */
static ALWAYS_INLINE void fold_inputs(const struct piece *p, struct stretch out,
                                      const struct stretch *before, uint32_t first, uint32_t end,
                                      uint32_t block, uint32_t ranks)
{
    const void *inputs[end - first + 1];
    struct fold fold = {out.at, inputs, 0, before != nullptr, out.count, ranks};
    bool sound = out.at && (!before || before->at);

    if (before)
        inputs[fold.n++] = before->at;
    for (uint32_t seat = first; seat < end; seat++) {
        struct stretch in = part(p, seat, SIDE_IN, block);

        sound = sound && in.at;
        fold.count = min_u64(fold.count, in.count);
        inputs[fold.n++] = in.at;
    }
    if (sound && fold.count && fold.n)
        p->c->kernel->fold(&fold);
}

static void combine_piece(const struct local_call *c, uint64_t from)
{
    const struct local *local = c->local;
    struct piece p = {.c = c, .from = from, .count = piece_of(c)};
    uint32_t seats = local->n_seats, block = 0;

    if (c->alone) {
        fold_inputs(&p, shared_part(&p, c->keeper, SIDE_OUT, 0), nullptr, 0, seats, 0, seats);
    } else if (c->traits.base != CALL_SCAN) {
        for (uint32_t blocks = local_partial_blocks(c); block < blocks; block++)
            fold_inputs(&p, shared_part(&p, c->keeper, SIDE_PARTIAL, block), nullptr, 0, seats,
                        block, 0);
    } else {
        for (uint32_t first = 0, end = 1; first < seats; end++) {
            if (end < seats && local->ranks[end] == local->ranks[end - 1] + 1)
                continue;
            fold_inputs(&p, shared_part(&p, c->keeper, SIDE_PARTIAL, block++), nullptr, first, end,
                        0, 0);
            first = end;
        }
    }
}

bool local_combine(const struct local_call *c, unsigned flags)
{
    struct slot *keeper = slot_of(c, c->keeper);
    uint64_t from, room = ALL_ELEMENTS;

    if (c->alone)
        room = local_result_room(c, flags);
    else if (flags & SLOT_WINDOWED << SIDE_PARTIAL)
        room = window_after(c, shared_load(&keeper->consumed));
    if (!work_claim(c, &keeper->combine, c->call.count, min_u64(room, local_staged(c)), &from))
        return false;

    unsigned failures = arena_failures;

    combine_piece(c, from);
    if (arena_failures == failures)
        work_finish(c, &keeper->combine, from);
    return true;
}

static void copy(const struct local_call *c, struct stretch to, struct stretch from)
{
    uint64_t count = min_u64(to.count, from.count);

    if (count && to.at && from.at && to.at != from.at)
        payload_copy(to.at, from.at, count * c->size);
}

static void drain_scan(const struct piece *p)
{
    const uint32_t *ranks = p->c->local->ranks;
    uint32_t first = p->seat, inclusive = p->c->call.kind == CALL_SCAN;
    struct stretch before = {};

    while (first > 0 && ranks[first - 1] + 1 == ranks[first])
        first--;
    if (ranks[first] > 0)
        before = shared_part(p, first, SIDE_PREFIX, 0);
    fold_inputs(p, part(p, p->seat, SIDE_OUT, 0), ranks[first] > 0 ? &before : nullptr, first,
                p->seat + inclusive, 0, ranks[p->seat] + inclusive);
}

/* Blocks [first, end) of the output, which came over the network to the rank at 'holder'. */
static void drain_remote_blocks(const struct piece *p, uint32_t holder, uint32_t first,
                                uint32_t end)
{
    const struct local_call *c = p->c;
    /* Whole blocks lie back to back on both sides, so the library copies them as one. */
    bool packed = p->user && c->traits.counts == COUNTS_EQUAL && c->call.count <= piece_of(c);

    for (uint32_t block = first; block < end; block = packed ? end : block + 1) {
        struct stretch to = part(p, p->seat, SIDE_OUT, block);
        struct stretch from = shared_part(p, holder, SIDE_OUT, block);

        if (packed)
            to.count = from.count = (end - first) * c->call.count;
        copy(c, to, from);
    }
}

/* An output with a block from each rank. */
static void drain_blocks(const struct piece *p)
{
    const struct local_call *c = p->c;
    const struct local *local = c->local;
    uint32_t holder = c->traits.base == CALL_ALLGATHER ? c->keeper : p->seat;
    uint32_t mine = c->traits.in_blocks ? local->ranks[p->seat] : 0, next = 0;

    for (uint32_t seat = 0; seat < local->n_seats; seat++) {
        drain_remote_blocks(p, holder, next, local->ranks[seat]);
        next = local->ranks[seat] + 1;
        copy(c, part(p, p->seat, SIDE_OUT, next - 1), part(p, seat, SIDE_IN, mine));
    }
    drain_remote_blocks(p, holder, next, local->size);
}

/* An output with a block from each of a topology's sources. */
static void drain_edges(const struct piece *p)
{
    const struct local *local = p->c->local;

    for (uint32_t block = 0; block < local->edges[p->seat].n[SIDE_OUT]; block++) {
        struct edge from = local_edge(local, p->seat, SIDE_OUT, block);

        if (from.rank == NO_RANK)
            continue;

        uint32_t seat = local_seat_of(local, from.rank);

        copy(p->c, part(p, p->seat, SIDE_OUT, block),
             seat == NO_SEAT ? shared_part(p, p->seat, SIDE_OUT, block)
                             : part(p, seat, SIDE_IN, from.block));
    }
}

void local_drain_piece(const struct local_call *c, uint32_t seat, const struct user_buffer *user,
                       uint64_t from)
{
    const struct piece p = {c, from, piece_of(c), seat, user};
    uint32_t mine = c->traits.in_blocks ? c->local->ranks[seat] : 0;

    if (c->traits.out_blocks) {
        (c->traits.sparse ? drain_edges : drain_blocks)(&p);
        return;
    }
    if (c->traits.base == CALL_SCAN) {
        drain_scan(&p);
        return;
    }

    struct stretch out = part(&p, seat, SIDE_OUT, 0);

    if (c->kernel && c->alone && !c->combines)
        fold_inputs(&p, out, nullptr, 0, c->local->n_seats, mine, c->local->size);
    else if (!c->kernel && c->root != NO_SEAT)
        copy(c, out, part(&p, c->root, SIDE_IN, mine));
    else
        copy(c, out, shared_part(&p, c->traits.in_blocks ? seat : c->keeper, SIDE_OUT, 0));
}

uint64_t local_round(const struct local_call *c)
{
    return min_u64(piece_of(c) << log2_ceil(c->local->n_seats), c->window / 2);
}

struct range local_share(const struct local_call *c, uint32_t seat, uint64_t at)
{
    uint64_t from = at & ~(local_round(c) - 1), to = min_u64(from + local_round(c), c->call.count);
    uint64_t each = div_ceil(to - from, c->local->n_seats * SHARE_GRAIN) * SHARE_GRAIN;

    return (struct range){min_u64(from + seat * each, to), min_u64(from + (seat + 1) * each, to)};
}

/* The sum goes first where one of its terms has just been read, since this processor now owns those
 * cache lines. */
void local_deal(const struct local_call *c, uint32_t seat, const struct user_buffer *user,
                uint64_t from)
{
    struct range share = local_share(c, seat, from);
    const struct piece p = {c, share.from, share.to - share.from, seat, user};
    uint32_t seats = c->local->n_seats;
    unsigned failures = arena_failures;
    struct stretch sum = {};

    for (uint32_t i = 1; i <= seats && arena_failures == failures; i++) {
        uint32_t other = (seat + i) % seats;
        bool returns = other != seat && shared_load(&slot_of(c, other)->stamp) & SLOT_RETURNS;
        struct stretch result = part(&p, other, returns ? SIDE_IN : SIDE_OUT, 0);

        if (i == 1)
            fold_inputs(&p, sum = result, nullptr, 0, seats, 0, seats);
        else
            copy(c, result, sum);
    }
    if (arena_failures == failures)
        shared_store(&slot_of(c, seat)->combine.done,
                     (from + local_round(c)) >> c->piece_shift << 32);
}

uint64_t local_dealt(const struct local_call *c)
{
    uint64_t lowest = ALL_ELEMENTS;

    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        lowest = min_u64(lowest, work_progress(c, &slot_of(c, seat)->combine, c->call.count));
    return lowest;
}

bool local_serve(const struct local_call *c, uint32_t seat)
{
    struct slot *slot = slot_of(c, seat);
    uint64_t from;

    if (!work_claim(c, &slot->drain, shared_load(&slot->length), local_drainable(c), &from))
        return false;

    unsigned failures = arena_failures;

    local_drain_piece(c, seat, nullptr, from);
    if (arena_failures == failures)
        work_finish(c, &slot->drain, from);
    return true;
}

uint64_t local_end_service(const struct local_call *c, uint32_t seat)
{
    uint64_t word = atomic_fetch_or(&slot_of(c, seat)->drain.claimed, UINT32_MAX);

    return (uint64_t)(uint32_t)word << c->piece_shift;
}
