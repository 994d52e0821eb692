/* Rings. Members form a lattice, and units spread along one of its dimensions after the other. Each
 * *lane* carries an equal share, from its own first dimension and in its own direction, so that the
 * multi-port bucket keeps all links of a torus busy. A plain ring is a lattice of one dimension.
 *
 * An allreduce gives each member one unit of each lane, numbered so that each stream is a range. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/flow.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/meter.h"

struct lattice {
    const struct job *job;
    unsigned n_dims, n_lanes;
    uint32_t size[FABRIC_DIMS_MAX], stride[FABRIC_DIMS_MAX];
    const uint32_t *member; /* by index; NULL if each member is its own index */
};

/* One lane's trip along one dimension. */
struct leg {
    unsigned lane, phase, ties;
    uint32_t size, stride;
    uint32_t forward; /* 1, or size - 1 */
};

static bool lattice_init(struct lattice *lattice, const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    uint32_t n = job->view->n_members, counts[FABRIC_DIMS_MAX], stride = n;

    *lattice = (struct lattice){job, 1, job->choice.variant, {n}, {1}, job->order};
    if (job->algorithm != &algorithm_bucket)
        return job->choice.variant == 1 || n > 2;
    if (!is_grid(fabric) ||
        !grid_is_product(job->arena, job->view->members, n, fabric->dims, fabric->n_dims, counts))
        return false;
    lattice->member = nullptr;
    lattice->n_dims = 0;
    for (unsigned i = 0; i < fabric->n_dims; i++) {
        stride /= counts[i];
        if (counts[i] > 1) {
            lattice->size[lattice->n_dims] = counts[i];
            lattice->stride[lattice->n_dims++] = stride;
        }
    }
    lattice->n_lanes *= lattice->n_dims;
    return true;
}

static uint32_t member_at(const struct lattice *lattice, uint32_t index)
{
    return lattice->member ? lattice->member[index] : index;
}

static uint32_t vertex_at(const struct lattice *lattice, uint32_t index)
{
    return lattice->job->view->members[member_at(lattice, index)];
}

static struct leg leg_of(const struct lattice *lattice, unsigned lane, unsigned phase)
{
    unsigned dim = (lane + phase) % lattice->n_dims;
    bool downward = lane >= lattice->n_dims;
    uint32_t size = lattice->size[dim];

    return (struct leg){lane,
                        phase,
                        downward ? ROUTE_DOWNWARD : 0,
                        size,
                        lattice->stride[dim],
                        downward ? size - 1 : 1};
}

static uint32_t digit(const struct leg *leg, uint32_t index)
{
    return index / leg->stride % leg->size;
}

static uint32_t ahead(const struct leg *leg, uint32_t index, uint64_t places)
{
    uint32_t x = digit(leg, index);

    return index + ((uint32_t)((x + places * leg->forward) % leg->size) - x) * leg->stride;
}

/* How many members' units each member holds when a leg starts. */
static uint32_t held_before(const struct lattice *lattice, const struct leg *leg)
{
    uint32_t held = 1;

    for (unsigned phase = 0; phase < leg->phase; phase++)
        held *= leg_of(lattice, leg->lane, phase).size;
    return held;
}

/* Adds the blocks of the members that differ from 'index' only in the dimensions that the lane has
 * been along, from dimension 'dim' on. */
static void add_blocks(struct builder *b, const struct lattice *lattice, const struct leg *leg,
                       uint32_t index, unsigned dim)
{
    if (dim == lattice->n_dims) {
        extent_add_member(b, member_at(lattice, index), leg->lane);
        return;
    }

    uint32_t size = lattice->size[dim], stride = lattice->stride[dim];
    if ((dim + lattice->n_lanes - leg->lane) % lattice->n_dims >= leg->phase) {
        add_blocks(b, lattice, leg, index, dim + 1);
        return;
    }
    index -= index / stride % size * stride;
    for (uint32_t x = 0; x < size; x++)
        add_blocks(b, lattice, leg, index + x * stride, dim + 1);
}

/* The units that 'index' holds when a leg starts. */
static struct extent holdings(struct builder *b, const struct lattice *lattice,
                              const struct leg *leg, uint32_t index)
{
    uint64_t first = leg->lane, held = held_before(lattice, leg);

    if (job_has_blocks(b->job)) {
        add_blocks(b, lattice, leg, index, 0);
        return extent_close(b);
    }
    for (unsigned phase = lattice->n_dims; phase-- > leg->phase;) {
        struct leg later = leg_of(lattice, leg->lane, phase);

        first = first * later.size + digit(&later, index);
    }
    return extent_range(b, first * held, (first + 1) * held);
}

static void build_leg(struct builder *b, const struct lattice *lattice, const struct leg *leg,
                      uint32_t me)
{
    uint32_t next = vertex_at(lattice, ahead(leg, me, 1));
    uint32_t previous = vertex_at(lattice, ahead(leg, me, leg->size - 1));
    struct extent extent = holdings(b, lattice, leg, me);

    for (uint32_t behind = 1; behind < leg->size; behind++, b->step++) {
        b->last_hop = leg->phase + 1 == lattice->n_dims && behind + 1 == leg->size;
        flow_out(b, next, extent, leg->ties);
        extent = holdings(b, lattice, leg, ahead(leg, me, leg->size - behind));
        flow_in(b, previous, extent, leg->ties);
    }
}

static void build(const struct job *job, struct builder *b)
{
    struct lattice lattice;

    lattice_init(&lattice, job);

    uint32_t me = lattice.member ? job_place(job, b->member) : b->member;
    for (unsigned lane = 0; lane < lattice.n_lanes; lane++) {
        b->step = 0;
        for (unsigned phase = 0; phase < lattice.n_dims; phase++) {
            struct leg leg = leg_of(&lattice, lane, phase);

            build_leg(b, &lattice, &leg, me);
        }
    }
}

static void measure_leg(struct meter *meter, const struct lattice *lattice, const struct leg *leg)
{
    const struct job *job = lattice->job;
    double held = held_before(lattice, leg) / (double)job->view->n_members;
    struct traffic traffic = {
        .ties = leg->ties,
        .blocks = job_has_blocks(job) ? held * job->view->n_ranks : 1,
        .share = (job_has_blocks(job) ? 1 : held) / lattice->n_lanes,
        .times = leg->size - 1,
        .last_hops = leg->phase + 1 == lattice->n_dims,
    };

    for (uint32_t index = 0; index < job->view->n_members; index++) {
        traffic.from = vertex_at(lattice, index);
        traffic.to = vertex_at(lattice, ahead(leg, index, 1));
        meter_transfer(meter, traffic);
    }
}

static void measure(const struct job *job, struct meter *meter)
{
    struct lattice lattice;

    lattice_init(&lattice, job);
    for (unsigned phase = 0; phase < lattice.n_dims; phase++) {
        for (unsigned lane = 0; lane < lattice.n_lanes; lane++) {
            struct leg leg = leg_of(&lattice, lane, phase);

            measure_leg(meter, &lattice, &leg);
        }
        meter_step(meter);
    }
}

static uint32_t count_parts(const struct job *job)
{
    struct lattice lattice;

    if (!lattice_init(&lattice, job))
        return 0;
    return lattice.n_lanes * (job_has_blocks(job) ? 1 : job->view->n_members);
}

const struct algorithm algorithm_ring = {
    .name = "ring",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS,
    .variants = {1, 2},
    .automatic = automatic_if_large,
    .parts = count_parts,
    .measure = measure,
    .build = build,
};

const struct algorithm algorithm_bucket = {
    .name = "bucket",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS,
    .variants = {2},
    .automatic = automatic_if_large,
    .parts = count_parts,
    .measure = measure,
    .build = build,
};

const struct algorithm algorithm_blind_ring = {
    .name = "blind-ring",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS,
    .variants = {1},
    .blind = true,
    .parts = count_parts,
    .measure = measure,
    .build = build,
};
