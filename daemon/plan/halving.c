/* Halving and doubling. Units spread over a cube from its highest bit down, so the largest messages
 * go to the nearest neighbours. An allreduce gives one unit to each corner, numbered so that every
 * stream is one range. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/cube.h"
#include "daemon/plan/flow.h"
#include "daemon/plan/meter.h"

struct halving {
    const struct job *job;
    struct cube cube;
    uint32_t *taker;  /* by member: whom it folds into, or NO_MEMBER */
    uint32_t *corner; /* by member: where its folds end */
};

static void halving_init(struct halving *h, const struct job *job)
{
    h->job = job;
    cube_init(&h->cube, job);
    h->taker = arena_unset(job->arena, job->view->n_members);
    h->corner = arena_unset(job->arena, job->view->n_members);
    for (uint32_t corner = 0; corner >> h->cube.bits == 0; corner++)
        h->corner[h->cube.corners[corner]] = corner;
    for (uint32_t i = h->cube.n_folds; i-- > 0;) {
        const struct fold_pair *f = &h->cube.folds[i];

        h->taker[f->giver] = f->taker;
        h->corner[f->giver] = h->corner[f->taker];
    }
}

static bool folds_through(const struct halving *h, uint32_t member, uint32_t giver)
{
    while (member != NO_MEMBER && member != giver)
        member = h->taker[member];
    return member == giver;
}

/* The units that start at or behind a giver, or all the others. */
static struct extent folded(struct builder *b, const struct halving *h, uint32_t giver, bool behind)
{
    if (!job_has_blocks(h->job))
        return extent_range(b, 0, behind ? 0 : b->plan.parts);
    for (uint32_t member = 0; member < h->job->view->n_members; member++)
        if (folds_through(h, member, giver) == behind)
            extent_add_member(b, member, 0);
    return extent_close(b);
}

/* The units that a corner holds before the exchange over 'bit'. */
static struct extent holdings(struct builder *b, const struct halving *h, uint32_t corner,
                              unsigned bit)
{
    uint64_t first = 0, held = UINT64_C(1) << (h->cube.bits - 1 - bit);

    if (job_has_blocks(h->job)) {
        for (uint32_t member = 0; member < h->job->view->n_members; member++)
            if ((h->corner[member] ^ corner) % (2u << bit) == 0)
                extent_add_member(b, member, 0);
        return extent_close(b);
    }
    for (unsigned i = 0; i <= bit; i++)
        first = 2 * first + (corner >> i & 1);
    return extent_range(b, first * held, (first + 1) * held);
}

static void build_fold(struct builder *b, const struct halving *h, const struct fold_pair *f,
                       bool inward)
{
    const uint32_t *vertex = h->job->view->members;
    uint32_t from = inward ? f->giver : f->taker, to = inward ? f->taker : f->giver;

    b->step = inward ? f->step : 2 * h->cube.fold_steps + h->cube.bits - 1 - f->step;
    if (b->member == from)
        flow_out(b, vertex[to], folded(b, h, f->giver, inward), 0);
    if (b->member == to)
        flow_in(b, vertex[from], folded(b, h, f->giver, inward), 0);
}

static void build(const struct job *job, struct builder *b)
{
    struct halving h;

    halving_init(&h, job);
    for (uint32_t i = 0; i < h.cube.n_folds; i++)
        build_fold(b, &h, &h.cube.folds[i], true);
    for (unsigned bit = h.cube.bits; h.taker[b->member] == NO_MEMBER && bit-- > 0;) {
        uint32_t mine = h.corner[b->member], other = mine ^ 1u << bit;
        uint32_t peer = job->view->members[h.cube.corners[other]];

        b->step = h.cube.fold_steps + h.cube.bits - 1 - bit;
        flow_out(b, peer, holdings(b, &h, mine, bit), 0);
        flow_in(b, peer, holdings(b, &h, other, bit), 0);
    }
    for (uint32_t i = h.cube.n_folds; i-- > 0;)
        build_fold(b, &h, &h.cube.folds[i], false);
}

static void transfer(const struct job *job, struct meter *meter, uint32_t from, uint32_t to,
                     double units)
{
    bool blocks = job_has_blocks(job);

    if (units > 0)
        meter_transfer(meter, (struct traffic){job->view->members[from], job->view->members[to], 0,
                                               blocks ? units : 1,
                                               blocks ? 1 : units / job->choice.parts, 1, 0});
}

static void measure_folds(const struct job *job, struct meter *meter, const struct cube *cube,
                          uint32_t *units)
{
    double all = job_has_blocks(job) ? job->view->n_ranks : job->choice.parts;

    for (uint32_t i = 0; i < cube->n_folds; i++) {
        transfer(job, meter, cube->folds[i].giver, cube->folds[i].taker,
                 units[cube->folds[i].giver]);
        units[cube->folds[i].taker] += units[cube->folds[i].giver];
        if (cube_step_ends(cube, i))
            meter_step(meter);
    }
    for (uint32_t i = 0; i < cube->n_folds; i++) {
        transfer(job, meter, cube->folds[i].taker, cube->folds[i].giver,
                 all - units[cube->folds[i].giver]);
        if (cube_step_ends(cube, i))
            meter_step(meter);
    }
}

static void measure(const struct job *job, struct meter *meter)
{
    uint32_t *units = arena_unset(job->arena, job->view->n_members);
    struct halving h;

    halving_init(&h, job);
    for (uint32_t member = 0; member < job->view->n_members; member++)
        units[member] = job_has_blocks(job) ? job_ranks(job, member) : h.taker[member] == NO_MEMBER;
    measure_folds(job, meter, &h.cube, units);
    for (unsigned bit = h.cube.bits; bit-- > 0;) {
        for (uint32_t corner = 0; corner >> h.cube.bits == 0; corner++) {
            uint32_t low = h.cube.corners[corner], high = h.cube.corners[corner | 1u << bit];

            if (low == high)
                continue;
            transfer(job, meter, low, high, units[low]);
            transfer(job, meter, high, low, units[high]);
            units[low] = units[high] = units[low] + units[high];
        }
        meter_step(meter);
    }
}

static uint32_t count_parts(const struct job *job)
{
    struct cube cube;

    if (job_has_blocks(job))
        return 1;
    cube_init(&cube, job);
    return UINT32_C(1) << cube.bits;
}

static bool automatic(const struct job *job)
{
    return automatic_unless_relayed(job) && (job_has_blocks(job) || automatic_if_large(job));
}

const struct algorithm algorithm_halving_doubling = {
    .name = "halving-doubling",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS,
    .automatic = automatic,
    .parts = count_parts,
    .measure = measure,
    .build = build,
};
