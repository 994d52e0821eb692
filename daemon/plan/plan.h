/* Collectives as data. A plan is one daemon's part of a call: a list of stages, each of which names
 * or moves a value.
 *
 * Slices. A call is cut into slices: slice k holds elements [k * slice, (k + 1) * slice) of every
 * block. The engine runs the whole plan once for each slice, many slices at a time. What a stream
 * carries of one slice is a chunk.
 *
 * Units. Within a slice, each block is cut into 'parts' nearly equal units, some of which may be
 * empty. Unit u is part u % parts of block u / parts. The blocks are:
 *
 *     bcast, reduce, allreduce, scan               one: the vector
 *     gather, scatter, allgather, reduce_scatter   one for each position (see view.h)
 *     alltoall                                     sender's position * n_ranks + receiver's
 *
 * A value is the units of its extent, packed in ascending order. A value with no extent is a token.
 * Tokens travel in slice 0 only, and carry a proof: the sum of their inputs' proofs. A chunk of no
 * bytes that is not a token is never sent.
 *
 * Ranks of one host exchange among themselves, so a plan treats a host as one party. For a
 * reduction, OWN is the partial result of all the host's ranks, or their input itself if
 * call_starts_raw(). Otherwise RESULT must cover the blocks that come from other hosts, and may
 * cover those of its own host that its ranks receive. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "daemon/fabric/route.h"
#include "daemon/plan/view.h"
#include "libcoll/core/call.h"

#define NO_STAGE UINT32_MAX
#define SLICES_IN_FLIGHT_MAX 64
/* A partner that gets one slice of at most this much in all need not grant it; see engine.h. */
#define STANDING_CALL_BYTES (64 * KIB)

enum stage_kind {
    /* The host's input. No unit is in two OWN stages. As a token, the host's proof. */
    STAGE_OWN,
    /* The chunk that 'peer' sends under 'tag'. */
    STAGE_RECV,
    /* Combines its inputs from left to right. Each has the stage's extent. Partial results come
     * first, and then any raw inputs. */
    STAGE_REDUCE,
    /* Picks its extent out of its inputs: a selection, a concatenation or both. Where inputs
     * overlap, they hold the same data. Inputs outside the extent are only waited for. */
    STAGE_PICK,
    /* Sends its first input to 'peer', along the static route. Other inputs are only waited for. */
    STAGE_SEND,
    /* Hands its one input to the host's ranks. */
    STAGE_RESULT,
};

/* Units [lo, hi). */
struct span {
    uint64_t lo, hi;
};

struct stage {
    uint8_t kind;
    /* Elements are partial results, and not of the user's type. A REDUCE that is not partial ends
     * the reduction. A scan's RESULT is partial; every other is not. */
    bool partial;
    uint8_t ties;  /* SEND: see route_arc() */
    uint32_t peer; /* SEND, RECV: a vertex other than this one */
    /* SEND, RECV: unique among the streams from one daemon to another. In a scan, OWN is the total
     * of run 'tag', and RESULT the total of all runs before run 'tag'; run 0 has no RESULT. */
    uint32_t tag;
    uint32_t step; /* SEND, for analysis only: sends of one step are meant to run together */
    uint32_t first_input, n_inputs; /* in plan.inputs; always earlier stages */
    /* In plan.spans: ascending, and not touching. SEND and RESULT repeat their first input's. */
    uint32_t first_span, n_spans;
};

struct plan {
    const char *algorithm;
    uint64_t slice; /* a power of two, at most view_window() / 2 */
    uint32_t parts;
    /* A token that exists only once every host has made this same call, with each host's proof
     * counted once. Ranks get nothing before it. NO_STAGE where the data itself shows that: in
     * reduce, allreduce and reduce_scatter; and, for blocks up to CALL_STAGED_BYTES with equal
     * counts, wherever each receiving host's slice 0 depends on all hosts. A barrier is a gate. */
    uint32_t gate;
    /* If not 0: chunks that are not tokens leave in the order of slices and then of stages, with at
     * most this many still waiting for their link. Only for plans whose sends wait for no data. */
    uint32_t sends_at_once;
    /* How many slices a daemon may have open: from 1 to SLICES_IN_FLIGHT_MAX, within the window. */
    uint32_t slices_at_once;

    uint32_t n_stages;
    struct stage *stages;
    uint32_t *inputs;
    struct span *spans;
};

/* Derives the part of daemon 'vertex' in the best plan for 'call'; it has no stages if the daemon
 * takes no part. All daemons decide alike, from the arguments alone. The view has two members or
 * more. The plan also serves any smaller count above 0, and an empty call runs as a barrier.
 *
 * Routers never take part in data of variable counts. With COUNTS_PAIRED, data goes from the host
 * that has it straight to the host that wants it. Returns 0 or -ENOMEM. */
int plan_create(const struct view *view, const struct call *call, uint32_t vertex,
                struct plan **plan);
void plan_free(struct plan *plan);

/* Elements of a block of 'elements' that lie before its part 'part'. */
static inline uint64_t plan_part_start(uint64_t elements, uint64_t part, uint64_t parts)
{
    return elements * part / parts;
}

#endif
