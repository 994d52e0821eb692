#include "daemon/plan/pairs.h"

#include <math.h>

#include "daemon/plan/flow.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/meter.h"

/* Beyond this many pairs, a sample of the shifts is measured. */
#define PAIRS_MAX 8192
#define SHIFTS_MIN 3

/* A second chunk keeps a single link busy while the first is replaced. */
#define SENDS_AT_ONCE_MIN 2

/* The units that spread from one member straight to another. */
static struct extent pairs_extent(struct builder *b, uint32_t from, uint32_t to)
{
    const struct job *job = b->job;

    if (job->kind == CALL_ALLREDUCE)
        extent_add(b, from, from + 1);
    else if (job->kind != CALL_ALLTOALL)
        extent_add_member(b, job->traits->rooted ? to : from, 0);
    else
        for (uint32_t p = job->view->first[from]; p < job->view->first[from + 1]; p++)
            extent_add_row(b, p, to);
    return extent_close(b);
}

static unsigned pairs_ties(const struct job *job, uint32_t from, uint32_t to)
{
    return job->fan_out
               ? job->fan_out[to]
               : grid_fair_ties(job->fabric, job->view->members[from], job->view->members[to]);
}

void pairs_out(struct builder *b, uint32_t to)
{
    uint32_t peer = b->job->view->members[to];

    b->last_hop = true;
    flow_out(b, peer, pairs_extent(b, b->member, to), pairs_ties(b->job, b->member, to));
}

void pairs_in(struct builder *b, uint32_t from)
{
    uint32_t peer = b->job->view->members[from];

    b->last_hop = true;
    flow_in(b, peer, pairs_extent(b, from, b->member), pairs_ties(b->job, from, b->member));
}

static double blocks_between(const struct job *job, double from_ranks, double to_ranks)
{
    if (job->kind == CALL_ALLREDUCE)
        return 1;
    if (job->kind == CALL_ALLTOALL)
        return from_ranks * to_ranks;
    return job->traits->rooted ? to_ranks : from_ranks;
}

static void measure_pair(const struct job *job, struct meter *meter, uint32_t from, uint32_t to)
{
    struct traffic traffic = {
        .from = job->view->members[from],
        .to = job->view->members[to],
        .blocks = blocks_between(job, job_ranks(job, from), job_ranks(job, to)),
        .share = job->kind == CALL_ALLREDUCE ? 1.0 / job->choice.parts : 1,
        .times = 1,
        .last_hops = 1,
        .ties = pairs_ties(job, from, to),
    };

    meter_path(meter, meter_transfer(meter, traffic));
}

double pairs_grid_blocks(const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    double ranks = job->view->n_ranks / (double)job->view->n_members;

    if (!is_grid(fabric) || fabric->overlay || job->view->n_members < fabric->n_hosts)
        return 0;
    return blocks_between(job, ranks, ranks);
}

/* The pairs of a full grid that use its busiest link. */
static double busiest_grid_link(const struct fabric *fabric)
{
    double most = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        double side = fabric->dims[i], ways = fabric->kind == FABRIC_TORUS && side > 2 ? 2 : 1;

        most = fmax(most, fabric->n_hosts / side * floor(side * side / 4) / ways);
    }
    return most;
}

void pairs_measure(const struct job *job, struct meter *meter)
{
    uint32_t n = job->view->n_members;
    uint32_t shifts = min_u64(n - 1, max_u64(PAIRS_MAX / n, SHIFTS_MIN));

    if (job->root != NO_MEMBER) {
        for (uint32_t member = 0; member < n; member++)
            if (member != job->root)
                measure_pair(job, meter, job->root, member);
        return;
    }
    meter_sample(meter, (n - 1.0) / shifts);
    for (uint32_t i = 1; i <= shifts; i++) {
        uint32_t shift =
            shifts == n - 1 ? i : 1 + (uint32_t)(fmod(i * GOLDEN_SECTION, 1) * (n - 1));

        for (uint32_t member = 0; member < n; member++)
            measure_pair(job, meter, member, (member + shift) % n);
    }
    if (shifts < n - 1 && job->kind == CALL_ALLTOALL)
        meter_set_busiest(meter, pairs_grid_blocks(job) * busiest_grid_link(job->fabric));
}

/* One for each link, since with more, relayed chunks would wait behind all of a host's own. Small
 * or unequal blocks do not keep members in step, and so have no limit. */
uint32_t pairs_sends_at_once(const struct job *job)
{
    uint32_t most = SENDS_AT_ONCE_MIN;

    if (job->traits->counts != COUNTS_EQUAL || job_is_staged(job))
        return 0;
    for (uint32_t member = 0; member < job->view->n_members && !job->fabric->overlay; member++)
        most = max_u64(most, job->fabric->vertices[job->view->members[member]].n_arcs);
    return most;
}
