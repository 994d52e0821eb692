/* Bruck's schedules: in step s, every member sends one message to the member 2^s places on. They
 * take the fewest steps for any number of members. In an all-to-all, a block moves in the steps
 * that are bits of the distance from its sender to its receiver. */
#include "daemon/fabric/sort.h"
#include "daemon/plan/algorithm.h"
#include "daemon/plan/flow.h"
#include "daemon/plan/meter.h"

/* An all-to-all's plan grows with the square of the ranks on a host. */
#define ALLTOALL_RANKS_MAX 16384

/* Whether the step of 'distance' moves what goes to, or comes from, 'offset' places away. */
static bool moves(const struct job *job, uint32_t distance, uint32_t offset)
{
    if (job->kind == CALL_ALLTOALL)
        return offset & distance;
    return offset < distance && offset + distance < job->view->n_members;
}

/* What the member at 'place' sends. 'pairs' is scratch. */
static struct extent message(struct builder *b, uint32_t place, uint32_t distance, uint64_t *pairs)
{
    const struct job *job = b->job;
    uint32_t n = job->view->n_members, n_pairs = 0;

    for (uint32_t offset = 0; offset < n; offset++) {
        uint32_t source = place + n - offset % distance;

        if (moves(job, distance, offset))
            pairs[n_pairs++] = sort_key(job_member(job, source), job_member(job, source + offset));
    }
    sort_distinct(pairs, n_pairs);
    for (uint32_t start = 0, end = 0; start < n_pairs; start = end) {
        uint32_t source = pairs[start] >> 32;

        while (end < n_pairs && pairs[end] >> 32 == source)
            end++;
        if (job->kind != CALL_ALLTOALL) {
            extent_add_member(b, source, 0);
            continue;
        }
        for (uint32_t p = job->view->first[source]; p < job->view->first[source + 1]; p++)
            for (uint32_t i = start; i < end; i++)
                extent_add_row(b, p, (uint32_t)pairs[i]);
    }
    return extent_close(b);
}

static void build(const struct job *job, struct builder *b)
{
    uint32_t n = job->view->n_members, me = job_place(job, b->member);
    uint64_t *pairs = ARENA_ARRAY(job->arena, uint64_t, n);

    for (uint32_t distance = 1; distance < n; distance *= 2, b->step++) {
        uint32_t behind = me + n - distance;

        flow_out(b, job_vertex(job, me + distance), message(b, me, distance, pairs), 0);
        flow_in(b, job_vertex(job, behind), message(b, behind, distance, pairs), 0);
    }
}

static void measure(const struct job *job, struct meter *meter)
{
    uint32_t n = job->view->n_members;
    double ranks = job->view->n_ranks / (double)n;

    for (uint32_t distance = 1; distance < n; distance *= 2) {
        struct traffic traffic = {.share = 1, .times = 1};

        for (uint32_t offset = 0; offset < n; offset++)
            if (moves(job, distance, offset))
                traffic.blocks += job->kind == CALL_ALLTOALL ? ranks * ranks : ranks;
        for (uint32_t place = 0; place < n; place++) {
            traffic.from = job_vertex(job, place);
            traffic.to = job_vertex(job, place + distance);
            meter_transfer(meter, traffic);
        }
        meter_step(meter);
    }
}

static uint32_t fits(const struct job *job)
{
    return job->kind != CALL_ALLTOALL || job->view->n_ranks <= ALLTOALL_RANKS_MAX;
}

static bool automatic(const struct job *job)
{
    return automatic_unless_relayed(job) || job->kind == CALL_ALLTOALL;
}

const struct algorithm algorithm_bruck = {
    .name = "bruck",
    .kinds = KINDS_SHARED_BLOCKS | KIND(ALLTOALL),
    .automatic = automatic,
    .parts = fits,
    .measure = measure,
    .build = build,
};
