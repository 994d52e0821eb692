/* The node-local stage, run alike by the daemon and by the ranks. Elements pass four steps:
 *
 *     stage     a rank copies its input to where the others can read it, unless it is there already
 *     combine   for a reduction, anyone claims a piece and folds the node's inputs
 *     network   the daemon runs the plan; skipped when the group has one node
 *     drain     a rank takes its output from the daemon's results and its neighbours' inputs
 *
 * One rank, the keeper, lends its slot and buffers to the node: the root if it is here, and
 * otherwise the first. Ranks are named by seat. No function blocks, and none touches memory outside
 * the board and the arenas, whatever the board holds. */
#ifndef CORE_LOCAL_H
#define CORE_LOCAL_H

#include "libcoll/core/arena.h"
#include "libcoll/core/board.h"

#define NO_SEAT UINT32_MAX
#define NO_RANK UINT32_MAX

/* In a topology, the other end of one of a rank's blocks. */
struct edge {
    uint32_t rank;  /* or NO_RANK */
    uint32_t block; /* for an output block: which of the sender's it is */
};

struct edges {
    uint32_t n[2];    /* by side */
    struct edge *all; /* the input's, and then the output's */
};

/* A process's own picture of a group on this node. */
struct local {
    struct board *board;
    uint32_t n_seats, size, n_hosts;
    uint64_t window_bytes;
    uint32_t *ranks;       /* by seat */
    struct arena **arenas; /* by seat */
    struct edges *edges;   /* by seat, though a rank knows only its own; NULL without a topology */
};

/* What follows from a call's arguments. */
struct local_call {
    const struct local *local;
    uint64_t seq;
    struct call call;
    struct call_traits traits; /* an empty call's base is CALL_BARRIER */
    const struct kernel *kernel;
    uint64_t window;       /* elements of a block that a windowed buffer holds */
    uint64_t input_window; /* the same, for SIDE_IN */
    uint8_t piece_shift;   /* steps advance in pieces of 1 << piece_shift elements */
    uint8_t size;          /* of an element */
    bool alone;            /* the group has one node */
    bool combines; /* the combine step runs; otherwise a drain folds for itself if need be */
    uint32_t keeper, root; /* seats; root is NO_SEAT if there is none here */
};

struct user_block {
    uint64_t offset, count; /* in bytes and in elements */
};

/* A buffer as the application passed it. 'blocks' is NULL for equal counts. */
struct user_buffer {
    char *start;
    const struct user_block *blocks;
};

struct stretch {
    char *at; /* NULL if the rank described its buffer wrongly */
    uint64_t count;
};

struct roll_call {
    bool complete;     /* every rank has posted */
    bool agreed;       /* and all made the same calls, up to and including this one */
    unsigned any, all; /* the slots' flags, ORed and ANDed */
    uint32_t signature;
};

static inline struct slot *local_slot(const struct local *local, uint32_t seat, uint64_t seq)
{
    return &local->board->seats[seat].slots[seq % BOARD_SLOTS];
}

static inline bool local_alone(const struct local *local)
{
    return local->n_seats == local->size;
}

/* Trays change seats at each use. A line that one writes is then often one that it has just read,
 * and so need not be fetched from another cache first. */
static inline char *local_tray(const struct local *local, uint32_t seat, uint64_t seq)
{
    uint64_t owner = seq / SEAT_TRAYS % 2 ? local->n_seats - 1 - seat : seat;

    return (char *)local->board + board_trays_start(local->n_seats) +
           (owner * SEAT_TRAYS + seq % SEAT_TRAYS) * TRAY_BYTES;
}

uint32_t local_seat_of(const struct local *local, uint32_t rank);

static inline struct edge local_edge(const struct local *local, uint32_t seat, enum side side,
                                     uint32_t block)
{
    const struct edges *edges = &local->edges[seat];

    return edges->all[(side == SIDE_OUT ? edges->n[SIDE_IN] : 0) + block];
}

void local_free_edges(struct local *local);

/* The lowest 'completed' of all seats. */
uint64_t local_completed(const struct local *local);

struct roll_call local_roll_call(const struct local *local, uint64_t seq);

/* A sender adds this to its proof and a receiver subtracts it, so the proofs of a call with
 * COUNTS_PAIRED sum to 0 when every block has the same length at both ends. */
static inline uint64_t local_pair_proof(uint32_t from, uint32_t to, uint64_t count)
{
    return count ? hash_mix(hash_mix(from, (uint64_t)to << 32), count) : 0;
}

/* In a sparse call, a block's proof is its count times this odd number, for its sender's end. */
static inline uint64_t local_edge_weight(uint32_t rank, uint32_t block)
{
    return hash_mix(hash_mix(0, rank), block) | 1;
}

/* The sum of the node's proofs. All ranks have posted. */
uint64_t local_proof(const struct local_call *c);

/* ---- Who has which buffer ---- */

/* 'call' is valid. */
void local_call_init(struct local_call *c, const struct local *local, uint64_t seq,
                     const struct call *call);

/* Blocks in the application's input or output; 0 if the rank has none. */
uint32_t local_user_blocks(const struct local_call *c, uint32_t seat, enum side side);

/* Blocks in the keeper's SIDE_PARTIAL: for a scan, one for each run of consecutive ranks. */
uint32_t local_partial_blocks(const struct local_call *c);

/* Whether the daemon or the combine step writes to this rank's SIDE_OUT. */
bool local_keeps_result(const struct local_call *c, uint32_t seat);

/* Whether the daemon writes to this rank's SIDE_PREFIX. */
bool local_keeps_prefix(const struct local_call *c, uint32_t seat);

/* Whether other ranks drain from a rank's input, or from its SIDE_OUT. */
bool local_shares_input(const struct local_call *c);
bool local_shares_result(const struct local_call *c);

static inline uint64_t local_window(const struct local_call *c, enum side side)
{
    return side == SIDE_IN ? c->input_window : c->window;
}

/* Bytes of an element in that buffer. */
static inline size_t local_element_size(const struct local_call *c, enum side side)
{
    return side >= SIDE_PARTIAL ? c->kernel->partial_size : c->size;
}

/* What an offset in a rank's slot leads to, or NULL. */
static inline char *local_at(const struct local_call *c, uint32_t seat, uint64_t offset,
                             uint64_t bytes)
{
    if (offset < TRAY_OFFSET)
        return arena_at(c->local->arenas[seat], offset, bytes);
    offset -= TRAY_OFFSET;
    return c->alone && offset <= TRAY_BYTES && bytes <= TRAY_BYTES - offset
               ? local_tray(c->local, seat, c->seq) + offset
               : nullptr;
}

/* local_locate(), for a buffer that is not in the slot. */
struct stretch local_locate_apart(const struct local_call *c, uint32_t seat, enum side side,
                                  uint32_t block, uint64_t from, uint64_t count);

/* Up to 'count' elements of a block from element 'from' on, fewer if the block ends first. In a
 * windowed buffer they must not cross a multiple of the window. */
static inline struct stretch local_locate(const struct local_call *c, uint32_t seat, enum side side,
                                          uint32_t block, uint64_t from, uint64_t count)
{
    struct slot *slot = local_slot(c->local, seat, c->seq);
    uint64_t bytes = c->call.count * c->size;

    if (side != SIDE_IN || !(shared_load(&slot->stamp) & SLOT_INLINE))
        return local_locate_apart(c, seat, side, block, from, count);

    bool fits = from == 0 && (block + UINT64_C(1)) * bytes <= SLOT_INLINE_BYTES;

    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): a seat always has a slot */
    return (struct stretch){fits ? (char *)slot->data + block * bytes : nullptr,
                            min_u64(count, c->call.count)};
}

/* Elements in a block of a buffer that the rank has published. */
static inline uint64_t local_block_length(const struct local_call *c, uint32_t seat, enum side side,
                                          uint32_t block)
{
    return local_locate(c, seat, side, block, 0, ALL_ELEMENTS).count;
}

/* With COUNTS_PAIRED, the rank at a block's other end. */
static inline uint32_t local_block_partner(const struct local_call *c, uint32_t seat,
                                           enum side side, uint32_t block)
{
    if (c->traits.sparse)
        return local_edge(c->local, seat, side, block).rank;
    return (side == SIDE_IN ? c->traits.in_blocks : c->traits.out_blocks) ? block : c->call.root;
}

/* As local_locate(), in the application's memory. */
static inline struct stretch local_locate_user(const struct local_call *c,
                                               const struct user_buffer *buffer, uint32_t block,
                                               uint64_t from, uint64_t count)
{
    struct user_block b = buffer->blocks
                              ? buffer->blocks[block]
                              : (struct user_block){block * c->call.count * c->size, c->call.count};

    if (from >= b.count)
        return (struct stretch){buffer->start, 0};
    return (struct stretch){buffer->start + b.offset + from * c->size,
                            min_u64(count, b.count - from)};
}

/* ---- Progress; all ranks have posted and agree. A finished step is at ALL_ELEMENTS. ---- */

uint64_t local_staged(const struct local_call *c); /* by every rank */
uint64_t local_combined(const struct local_call *c);
uint64_t local_drained(const struct local_call *c); /* by every rank */

/* How far the results' buffers have room. 'flags' is roll_call.any. */
uint64_t local_result_room(const struct local_call *c, unsigned flags);

/* How far drains may go. On several nodes this may be asked as soon as one has posted oneself. */
uint64_t local_drainable(const struct local_call *c);

/* Whether ranks may wait for any step of a call. If not, they wait only for the daemon's results.
 * 'length' is of the longest block at hand, and 'flags' is roll_call.any. */
static inline bool local_is_followed(const struct local_call *c, uint64_t length, unsigned flags)
{
    return c->alone || length >> c->piece_shift > 0 || (flags & SLOT_HURRIED);
}

/* ---- Steps. If one raises arena_failures, its piece stays undone: fail the call. ---- */

/* Resets a slot's shared work, before it is posted. */
void local_work_reset(struct work *work, uint64_t seq, bool needed);

/* Claims and combines one piece. Returns false if none is ready. */
bool local_combine(const struct local_call *c, unsigned flags);

/* Hands one rank the piece of its output that starts at element 'from'. 'user' is that rank's
 * application buffers, by side, or NULL if the rank is served. */
void local_drain_piece(const struct local_call *c, uint32_t seat, const struct user_buffer *user,
                       uint64_t from);

/* Elements [from, to). */
struct range {
    uint64_t from, to;
};

/* Dealing goes in rounds, each with a share for every seat; see SLOT_DEALS. */
uint64_t local_round(const struct local_call *c);

/* A seat's share of the round that holds element 'at'. */
struct range local_share(const struct local_call *c, uint32_t seat, uint64_t at);

/* Folds a rank's share of the round that starts at 'from' into every rank's result. */
void local_deal(const struct local_call *c, uint32_t seat, const struct user_buffer *user,
                uint64_t from);

/* How far every rank has dealt. */
uint64_t local_dealt(const struct local_call *c);

/* Whether anyone may drain for a rank with these flags; 'any' is roll_call.any. */
static inline bool local_is_served(unsigned flags, unsigned any)
{
    return (flags & SLOT_SERVED) || ((flags & SLOT_RESERVED) && (any & SLOT_HURRIED));
}

/* Claims and drains one piece for a served rank. Returns false if none is ready. */
bool local_serve(const struct local_call *c, uint32_t seat);

/* Lets no more pieces be claimed for a served rank. Returns where the claimed ones end. */
uint64_t local_end_service(const struct local_call *c, uint32_t seat);

/* How far one rank has been handed its output. */
uint64_t local_drained_by(const struct local_call *c, uint32_t seat);

#endif
