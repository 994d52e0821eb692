/* A job is one call on one view, as an algorithm sees it. */
#ifndef PLAN_JOB_H
#define PLAN_JOB_H

#include "daemon/plan/arena.h"
#include "daemon/plan/choose.h"
#include "daemon/plan/live.h"

struct job {
    struct arena *arena;
    const struct view *view;
    const struct fabric *fabric;
    struct live *live;
    struct call call; /* its count is rounded up to a power of two */
    uint64_t count;   /* as it was given */
    const struct call_traits *traits;
    unsigned kind;       /* the base kind */
    uint32_t root;       /* the root's member, or NO_MEMBER */
    bool routers;        /* whether routers may handle this call's data */
    bool raw;            /* see call_starts_raw() */
    uint32_t *member_at; /* by vertex */
    /* Members, so that neighbours in the list are close in the network: a snake through a grid, and
     * elsewhere switch by switch. For a blind algorithm, in the order of their first ranks. */
    const uint32_t *order;

    const uint8_t *fan_out; /* see grid_fan_out(); NULL but for a gather or scatter on a grid */

    const struct algorithm *algorithm;
    struct choice choice;
};

void job_init(struct job *job, struct arena *arena, const struct view *view,
              const struct call *call);

/* A copy of the job that runs 'algorithm', with the choice still to be filled in. */
struct job job_with(const struct job *job, const struct algorithm *algorithm);

/* Where a member is in job->order. */
uint32_t job_place(const struct job *job, uint32_t member);

/* The member at a place in job->order, which wraps around. */
static inline uint32_t job_member(const struct job *job, uint32_t place)
{
    return job->order[place % job->view->n_members];
}

static inline uint32_t job_vertex(const struct job *job, uint32_t place)
{
    return job->view->members[job_member(job, place)];
}

static inline uint32_t job_ranks(const struct job *job, uint32_t member)
{
    return view_member_ranks(job->view, member);
}

/* Whether the call has a block for each rank, and not one vector. */
static inline bool job_has_blocks(const struct job *job)
{
    return job->traits->in_blocks || job->traits->out_blocks;
}

/* Whether results may be written before all ranks are known to agree. */
static inline bool job_is_staged(const struct job *job)
{
    return job->traits->counts == COUNTS_EQUAL &&
           job->call.count * type_size(job->call.type) <= CALL_STAGED_BYTES;
}

/* Bytes of an element on its way to being reduced; the type's own if the call reduces nothing. */
size_t call_partial_size(const struct call *call, const struct view *view);

#endif
