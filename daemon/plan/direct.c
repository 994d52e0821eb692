/* Every member sends straight to every other that wants its data: in step s, to the one s places
 * on. Such a shift puts at most one pair on each link of a switch, or of a fat tree of full
 * bisection. In a fat tree the places are host slots, so that absent hosts disturb no route. */
#include "daemon/plan/grid.h"
#include "daemon/plan/pairs.h"

static uint32_t step_between(const struct job *job, uint32_t from, uint32_t to, uint32_t places)
{
    const uint32_t *slot = job->view->members, n = job->fabric->n_hosts;

    if (job->fabric->kind != FABRIC_FAT_TREE || job->algorithm->blind)
        return places;
    return (slot[to] + n - slot[from]) % n;
}

static void build(const struct job *job, struct builder *b)
{
    uint32_t n = job->view->n_members, me = job_place(job, b->member);

    for (uint32_t shift = 1; shift < n; shift++) {
        uint32_t to = job_member(job, me + shift), from = job_member(job, me + n - shift);

        b->step = step_between(job, b->member, to, shift);
        if (job->root == NO_MEMBER || job->root == b->member)
            pairs_out(b, to);
        b->step = step_between(job, from, b->member, shift);
        if (job->root == NO_MEMBER || job->root == from)
            pairs_in(b, from);
    }
}

static uint32_t count_parts(const struct job *job)
{
    return job->kind == CALL_ALLREDUCE ? job->view->n_members : 1;
}

/* Long streams from all to all contend for each link, where those of a ring do not. */
static bool direct_is_automatic(const struct job *job)
{
    return job->traits->rooted ||
           (automatic_unless_relayed(job) && job_has_blocks(job) && job_is_staged(job));
}

static bool shift_is_automatic(const struct job *job)
{
    return has_one_link(job->fabric, job->view->members[0]) && !is_grid(job->fabric);
}

const struct algorithm algorithm_direct = {
    .name = "direct",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS | KINDS_ROOTED_BLOCKS | KIND(GATHERV) |
             KIND(SCATTERV),
    .automatic = direct_is_automatic,
    .parts = count_parts,
    .measure = pairs_measure,
    .build = build,
};

const struct algorithm algorithm_shift = {
    .name = "shift",
    .kinds = KINDS_ALLTOALL,
    .automatic = shift_is_automatic,
    .sends_at_once = pairs_sends_at_once,
    .measure = pairs_measure,
    .build = build,
};

const struct algorithm algorithm_blind_shift = {
    .name = "blind-shift",
    .kinds = KINDS_ALLTOALL,
    .blind = true,
    .sends_at_once = pairs_sends_at_once,
    .measure = pairs_measure,
    .build = build,
};
