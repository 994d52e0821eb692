/* Prefix sums over runs. A chain passes one total from run to run, which suits long vectors.
 * Doubling takes logarithmically many steps: in each, a run hears from the one 'distance' before
 * it, and so doubles the stretch of runs that it has summed. */
#include "daemon/plan/algorithm.h"
#include "daemon/plan/builder.h"
#include "daemon/plan/meter.h"

static uint32_t vertex_of(const struct job *job, uint32_t run)
{
    return job->view->members[job->view->member_of[job->view->run_first[run]]];
}

static uint32_t own_total(struct builder *b, uint32_t run)
{
    uint32_t stage = builder_own(b, extent_range(b, 0, 1));

    b->plan.stages[stage].tag = run;
    return stage;
}

static uint32_t receive_total(struct builder *b, uint32_t run)
{
    return builder_recv(b, vertex_of(b->job, run), extent_range(b, 0, 1), true);
}

static void deliver_prefix(struct builder *b, uint32_t run, uint32_t prefix)
{
    uint32_t stage = builder_result(b, prefix);

    b->plan.stages[stage].tag = run;
}

/* Either may be NO_STAGE. */
static uint32_t join(struct builder *b, uint32_t earlier, uint32_t later)
{
    if (earlier == NO_STAGE || later == NO_STAGE)
        return earlier == NO_STAGE ? later : earlier;
    return builder_reduce(b, (uint32_t[]){earlier, later}, 2, false);
}

static void build_chain(const struct job *job, struct builder *b)
{
    for (uint32_t run = 0; run < job->view->n_runs; run++) {
        if (vertex_of(job, run) != b->vertex)
            continue;

        uint32_t prefix = run ? receive_total(b, run - 1) : NO_STAGE;
        b->step = run;
        if (run + 1 < job->view->n_runs)
            builder_send(b, vertex_of(job, run + 1), join(b, prefix, own_total(b, run)), 0);
        if (run)
            deliver_prefix(b, run, prefix);
    }
}

/* By run: the sum of its stretch with and without its own total. */
struct stretches {
    uint32_t *with, *without;
};

/* Runs go downward, so that each reads an earlier run's sum before that one changes. */
static void double_stretches(struct builder *b, struct stretches *sums, uint32_t distance)
{
    const struct job *job = b->job;
    uint32_t n = job->view->n_runs;

    for (uint32_t run = n; run-- > distance;) {
        uint32_t source = run - distance;
        bool sends = vertex_of(job, source) == b->vertex;

        if (vertex_of(job, run) == b->vertex) {
            uint32_t earlier = sends ? sums->with[source] : receive_total(b, source);

            sums->without[run] = join(b, earlier, sums->without[run]);
            if (run + 2 * distance < n)
                sums->with[run] = join(b, earlier, sums->with[run]);
        } else if (sends) {
            builder_send(b, vertex_of(job, run), sums->with[source], 0);
        }
    }
}

static void build_doubling(const struct job *job, struct builder *b)
{
    uint32_t n = job->view->n_runs;
    struct stretches sums = {arena_unset(job->arena, n), arena_unset(job->arena, n)};

    for (uint32_t run = 0; run + 1 < n; run++)
        if (vertex_of(job, run) == b->vertex)
            sums.with[run] = own_total(b, run);
    for (uint32_t distance = 1; distance < n; distance *= 2, b->step++)
        double_stretches(b, &sums, distance);
    for (uint32_t run = 1; run < n; run++)
        if (vertex_of(job, run) == b->vertex)
            deliver_prefix(b, run, sums.without[run]);
}

static void measure_pair(const struct job *job, struct meter *meter, uint32_t from, uint32_t to)
{
    struct traffic traffic = {vertex_of(job, from), vertex_of(job, to), 0, 1, 1, 1, 0};

    if (traffic.from != traffic.to)
        meter_transfer(meter, traffic);
}

static void measure_chain(const struct job *job, struct meter *meter)
{
    meter_partials(meter);
    for (uint32_t run = 1; run < job->view->n_runs; run++) {
        measure_pair(job, meter, run - 1, run);
        meter_step(meter);
    }
}

static void measure_doubling(const struct job *job, struct meter *meter)
{
    meter_partials(meter);
    for (uint32_t distance = 1; distance < job->view->n_runs; distance *= 2) {
        for (uint32_t run = distance; run < job->view->n_runs; run++)
            measure_pair(job, meter, run - distance, run);
        meter_step(meter);
    }
}

const struct algorithm algorithm_scan_chain = {
    .name = "scan-chain",
    .kinds = KIND(SCAN) | KIND(EXSCAN),
    .measure = measure_chain,
    .build = build_chain,
};

const struct algorithm algorithm_scan_doubling = {
    .name = "scan-doubling",
    .kinds = KIND(SCAN) | KIND(EXSCAN),
    .measure = measure_doubling,
    .build = build_doubling,
};
