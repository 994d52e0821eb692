/* All-to-all by a list of offsets: A2AT, and its baseline A2AND. A2AT is claimed in US patent
 * 10,430,375, so it runs only when someone names it. */
#include "daemon/plan/flow.h"
#include "daemon/plan/meter.h"
#include "daemon/plan/offsets.h"
#include "daemon/plan/pairs.h"

/* Ordering the offsets of unequal sides takes time in the square of the hosts. */
#define UNEQUAL_HOSTS_MAX 4096

static struct offsets offsets_of(const struct job *job)
{
    return (job->algorithm == &algorithm_a2at ? offsets_a2at : offsets_a2and)(job->arena,
                                                                              job->fabric);
}

static struct extent piece_between(struct builder *b, uint32_t from, uint32_t to,
                                   const struct offset *offset)
{
    const struct view *view = b->job->view;
    uint64_t parts = b->plan.parts, width = parts / offset->pieces;

    for (uint64_t sender = view->first[from]; sender < view->first[from + 1]; sender++) {
        for (uint64_t receiver = view->first[to]; receiver < view->first[to + 1]; receiver++) {
            uint64_t lo = (sender * view->n_ranks + receiver) * parts + offset->piece * width;

            extent_add(b, lo, lo + width);
        }
    }
    return extent_close(b);
}

static void build(const struct job *job, struct builder *b)
{
    struct offsets offsets = offsets_of(job);

    for (uint32_t k = 0; k < offsets.n; k++) {
        const struct offset *offset = &offsets.list[k];
        uint32_t to = offset_target(job->fabric, b->vertex, offset, 1);
        uint32_t from = offset_target(job->fabric, b->vertex, offset, -1);
        unsigned ties = 0;

        for (unsigned i = 0; i < job->fabric->n_dims; i++)
            ties |= (unsigned)(offset->v[i] < 0) << i % ROUTE_TIE_BITS;
        b->step = k / job->choice.sends_at_once;
        if (job->member_at[to] != NO_MEMBER)
            flow_out(b, to, piece_between(b, b->member, job->member_at[to], offset), ties);
        if (job->member_at[from] != NO_MEMBER)
            flow_in(b, from, piece_between(b, job->member_at[from], b->member, offset), ties);
    }
}

static void measure(const struct job *job, struct meter *meter)
{
    struct offsets offsets = offsets_of(job);

    pairs_measure(job, meter);
    meter_set_busiest(meter,
                      pairs_grid_blocks(job) * offsets_cost(&offsets, job->choice.sends_at_once));
}

/* Only an even side has offsets that share a block. */
static uint32_t a2at_parts(const struct job *job)
{
    const struct fabric *fabric = job->fabric;

    if (!is_grid(fabric))
        return 0;
    if (grid_has_equal_sides(fabric))
        return fabric->dims[0] % 2 ? 1 : 2 * fabric->n_dims;
    return fabric->n_hosts <= UNEQUAL_HOSTS_MAX ? 2 : 0;
}

static uint32_t a2and_parts(const struct job *job)
{
    return is_grid(job->fabric);
}

static uint32_t one_for_each_direction(const struct job *job)
{
    return job->fabric->n_dims * (job->fabric->kind == FABRIC_TORUS ? 2 : 1);
}

const struct algorithm algorithm_a2at = {
    .name = "a2at",
    .kinds = KINDS_ALLTOALL,
    .automatic = automatic_never,
    .parts = a2at_parts,
    .sends_at_once = one_for_each_direction,
    .measure = measure,
    .build = build,
};

const struct algorithm algorithm_a2and = {
    .name = "a2and",
    .kinds = KINDS_ALLTOALL,
    .automatic = automatic_never,
    .parts = a2and_parts,
    .sends_at_once = one_for_each_direction,
    .measure = measure,
    .build = build,
};
