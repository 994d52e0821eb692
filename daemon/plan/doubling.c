/* Recursive doubling: the corners of a cube exchange their whole sums, one bit at a time. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/builder.h"
#include "daemon/plan/cube.h"
#include "daemon/plan/meter.h"

static void measure(const struct job *job, struct meter *meter)
{
    const uint32_t *vertex = job->view->members;
    struct traffic traffic = {.blocks = 1, .share = 1, .times = 1};
    struct cube cube;

    cube_init(&cube, job);
    for (uint32_t i = 0; i < cube.n_folds; i++) {
        traffic.from = vertex[cube.folds[i].taker];
        traffic.to = vertex[cube.folds[i].giver];
        meter_transfer(meter, traffic);
        if (cube_step_ends(&cube, i))
            meter_step(meter);
    }
    meter_partials(meter);
    for (unsigned bit = 0; bit < cube.bits; bit++) {
        for (uint32_t corner = 0; corner >> cube.bits == 0; corner++) {
            traffic.from = vertex[cube.corners[corner]];
            traffic.to = vertex[cube.corners[corner ^ 1u << bit]];
            meter_transfer(meter, traffic);
        }
        meter_step(meter);
    }
}

/* Both sides put the lower corner first, and so get the same bits. */
static uint32_t exchange(struct builder *b, const struct cube *cube, uint32_t corner, uint32_t sum)
{
    for (unsigned bit = 0; bit < cube->bits; bit++) {
        uint32_t peer = b->job->view->members[cube->corners[corner ^ 1u << bit]], inputs[2];
        unsigned side = corner >> bit & 1;

        b->step = cube->fold_steps + bit;
        builder_send(b, peer, sum, 0);
        inputs[side] = sum;
        inputs[!side] = builder_recv(b, peer, extent_of(b, sum), true);
        sum = builder_reduce(b, inputs, 2, bit + 1 == cube->bits);
    }
    return sum;
}

static void build(const struct job *job, struct builder *b)
{
    const uint32_t *vertex = job->view->members;
    struct extent all = job->kind == CALL_BARRIER ? TOKEN : extent_range(b, 0, 1);
    uint32_t own = builder_own(b, all), sum = builder_reduce(b, &own, 1, false);
    struct cube cube;

    cube_init(&cube, job);
    for (const struct fold_pair *f = cube.folds; f < cube.folds + cube.n_folds; f++) {
        b->step = f->step;
        if (f->taker == b->member) {
            uint32_t inputs[] = {builder_recv(b, vertex[f->giver], all, true), sum};

            sum = builder_reduce(b, inputs, 2, false);
        } else if (f->giver == b->member) {
            builder_send(b, vertex[f->taker], sum, ROUTE_DOWNWARD);
            sum = builder_recv(b, vertex[f->taker], all, false);
        }
    }

    uint32_t corner = cube_corner(&cube, b->member);
    if (corner != NO_MEMBER)
        sum = exchange(b, &cube, corner, sum);
    for (uint32_t i = cube.n_folds; i-- > 0;) {
        b->step = 2 * cube.fold_steps + cube.bits - 1 - cube.folds[i].step;
        if (cube.folds[i].taker == b->member)
            builder_send(b, vertex[cube.folds[i].giver], sum, 0);
    }
    if (all.n)
        builder_result(b, sum);
    else
        b->plan.gate = sum;
}

const struct algorithm algorithm_recursive_doubling = {
    .name = "recursive-doubling",
    .kinds = KIND(BARRIER) | KIND(ALLREDUCE),
    .automatic = automatic_unless_relayed,
    .measure = measure,
    .build = build,
};

const struct algorithm algorithm_blind_doubling = {
    .name = "blind-doubling",
    .kinds = KIND(BARRIER) | KIND(ALLREDUCE),
    .blind = true,
    .measure = measure,
    .build = build,
};
