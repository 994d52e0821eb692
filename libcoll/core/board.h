/* A board is the memory that a group's ranks on one node share with their daemon. Each rank has a
 * seat, with a ring of slots in which it posts its calls.
 *
 * Progress is counted in elements of each block, from the block's start. Every counter is stored
 * with release order after the data that it covers, and loaded with acquire order before that data
 * is touched. The daemon may find anything here, and checks each value as it uses it. */
#ifndef CORE_BOARD_H
#define CORE_BOARD_H

#include <stdatomic.h>

#include "libcoll/core/call.h"
#include "libcoll/core/error.h"

#define BOARD_SLOTS 128
#define BOARD_SEATS_MAX 2048
#define SLOT_INLINE_BYTES 96
/* On one node, each seat has a few trays for small buffers, which calls use in turn. */
#define SEAT_TRAYS 4
#define TRAY_BYTES (8 * KIB)
/* Offsets from here on are in the call's tray, and not in the rank's arena. */
#define TRAY_OFFSET (UINT64_C(1) << 63)
#define ALL_ELEMENTS UINT64_MAX
#define NO_CALL UINT64_MAX

typedef _Atomic uint64_t shared_word;

static inline uint64_t shared_load(const shared_word *word)
{
    return atomic_load_explicit(word, memory_order_acquire);
}

static inline void shared_store(shared_word *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

/* A rank's buffers for one call. */
enum side {
    SIDE_IN,
    SIDE_OUT,     /* where results arrive, for the ranks that local_keeps_result() names */
    SIDE_PARTIAL, /* the keeper's: the node's inputs, combined */
    SIDE_PREFIX,  /* in a scan, the first of a run's: the total of all earlier runs */
};

enum slot_flag {
    /* The buffer is a ring of local_window() elements for each block. Shift by the side. */
    SLOT_WINDOWED = 1 << 0,

    SLOT_STAGED = 1 << 4,    /* all the input was there at posting */
    SLOT_EXPOSED = 1 << 5,   /* the output is the application's own memory */
    SLOT_IN_PLACE = 1 << 6,  /* and so is the input, which it overlaps */
    SLOT_ABSENT = 1 << 7,    /* the call is non-blocking, so the daemon should do the shared work */
    SLOT_SERVED = 1 << 8,    /* the daemon may also hand this rank its result */
    SLOT_CAUGHT_UP = 1 << 9, /* the rank had completed all earlier calls */
    /* The rank cannot finish until its neighbours have their output. Those that are absent are then
     * served into a reserve: a whole SIDE_OUT that they copy from later. */
    SLOT_HURRIED = 1 << 10,
    SLOT_RESERVED = 1 << 11,
    SLOT_INLINE = 1 << 12, /* the input is in the slot */
    /* In an allreduce on one node, the others may write this rank's result: to its SIDE_OUT, or
     * with SLOT_RETURNS over its staged input. If all say so, each rank folds its share of the
     * elements for all, in place of the combine step. */
    SLOT_DEALS = 1 << 13,
    SLOT_RETURNS = 1 << 14,
    SLOT_DIRECT = 1 << 15, /* some buffer is the application's own memory */
};

/* The buffers that the daemon writes results to. */
#define SLOT_WINDOWED_RESULT (SLOT_WINDOWED << SIDE_OUT | SLOT_WINDOWED << SIDE_PREFIX)

/* Work cut into pieces that anyone may claim, in order. */
struct work {
    shared_word claimed; /* the call's low 32 bits, then how many pieces are claimed */
    shared_word done;    /* how many leading pieces are done, then a bit for each of the next 32 */
};

/* With variable counts, a buffer's offset leads to one of these for each block. */
struct block {
    shared_word offset, count;
};

struct slot {
    /* Posts the slot: the running hash of all calls so far, the lap of the ring, and flags. A small
     * call's input shares its cache line. */
    alignas(128) shared_word stamp;
    struct call call;
    shared_word in; /* offsets in the rank's arena */
    uint8_t data[SLOT_INLINE_BYTES];

    shared_word offsets[SIDE_PREFIX]; /* of the other sides */
    shared_word length;               /* elements in this rank's longest block */
    shared_word proof;                /* see local_pair_proof() */
    shared_word staged;               /* input that the others may read */
    struct work drain;                /* output that this rank has been handed */

    /* In the keeper's slot only, except that each rank that deals counts its rounds here. */
    alignas(64) struct work combine;
    shared_word delivered; /* results that the daemon has written */
    shared_word consumed;  /* input and results that the daemon no longer reads */
};
static_assert(sizeof(struct slot) == 256, "a slot is four cache lines");

static inline shared_word *slot_offset(struct slot *slot, enum side side)
{
    return side == SIDE_IN ? &slot->in : &slot->offsets[side - 1];
}

struct seat {
    alignas(128) shared_word completed; /* this rank is done with all calls before this one */
    shared_word saw_failure; /* for collctl jobs: a call that failed may never have been posted */
    alignas(128) uint32_t rank;
    uint64_t session;
    struct slot slots[BOARD_SLOTS];
};

/* What a sleeping rank may be waiting for. */
enum news {
    NEWS_STEP = 1 << 0, /* a posted call can go on, or has failed */
    NEWS_ROOM = 1 << 1, /* slots or staging may be free again */
    NEWS_ANY = NEWS_STEP | NEWS_ROOM,
};

struct board {
    /* Calls from this one on fail, with the code and sentence below. Stored after them. */
    shared_word fails_from;
    /* Whoever publishes progress fences and then reads these three. A rank about to sleep, or a
     * daemon that stops polling, writes its word, fences, and looks for progress once more. */
    _Atomic uint32_t sleep;    /* a futex; its low bits are the news that sleepers wait for */
    _Atomic uint32_t watched;  /* the daemon polls this board, or has been rung */
    _Atomic uint32_t listened; /* some rank waits on a descriptor */

    alignas(128) shared_word finished; /* the daemon is done with all calls before this one */
    alignas(128) int32_t code;
    struct error error;
    struct seat seats[]; /* by ascending rank */
};

static inline size_t board_trays_start(uint32_t n_seats)
{
    return div_ceil(sizeof(struct board) + n_seats * sizeof(struct seat), TRAY_BYTES) * TRAY_BYTES;
}

/* For a group of 'size' ranks. */
static inline size_t board_size(uint32_t n_seats, uint32_t size)
{
    return board_trays_start(n_seats) + (n_seats == size ? n_seats * SEAT_TRAYS * TRAY_BYTES : 0);
}

static inline uint64_t stamp_make(uint64_t seq, uint32_t signature, unsigned flags)
{
    return (uint64_t)signature << 32 | (uint64_t)(uint16_t)(seq / BOARD_SLOTS + 1) << 16 | flags;
}

static inline bool stamp_is_for(uint64_t stamp, uint64_t seq)
{
    return (uint16_t)(stamp >> 16) == (uint16_t)(seq / BOARD_SLOTS + 1);
}

static inline uint32_t stamp_signature(uint64_t stamp)
{
    return (uint32_t)(stamp >> 32);
}

/* Wakes the ranks that sleep on the board, if any waits for such news. The caller has fenced. */
void board_wake(struct board *board, unsigned news);

/* Announces sleep, and returns what board_sleep() needs. Look for progress between the two. */
uint32_t board_prepare_sleep(struct board *board, unsigned news);
void board_sleep(struct board *board, uint32_t ticket, uint64_t timeout_ns);

#endif
