#include "daemon/plan/builder.h"

#include <stdlib.h>
#include <string.h>

void builder_init(struct builder *b, const struct job *job, uint32_t vertex)
{
    *b = (struct builder){
        .job = job,
        .vertex = vertex,
        .member = job->member_at[vertex],
        .hold = NO_STAGE,
        .plan = {.algorithm = job->choice.algorithm,
                 .slice = job->choice.slice,
                 .parts = job->choice.parts,
                 .gate = NO_STAGE,
                 .sends_at_once = job->choice.sends_at_once,
                 .slices_at_once = job->choice.slices_at_once},
        .sent = ARENA_ARRAY(job->arena, uint32_t, job->fabric->n_daemons),
        .received = ARENA_ARRAY(job->arena, uint32_t, job->fabric->n_daemons),
    };
}

static void *append(char **cursor, const void *items, size_t bytes)
{
    void *copy = *cursor;

    *cursor += bytes;
    return bytes ? memcpy(copy, items, bytes) : copy;
}

struct plan *builder_finish(const struct builder *b)
{
    size_t spans = b->n_spans * sizeof(struct span), inputs = b->n_inputs * sizeof(uint32_t);
    size_t stages = b->plan.n_stages * sizeof(struct stage);
    struct plan *plan = malloc(sizeof(*plan) + spans + stages + inputs);

    if (!plan)
        return nullptr;

    char *cursor = (char *)(plan + 1);
    *plan = b->plan;
    plan->spans = append(&cursor, b->plan.spans, spans);
    plan->stages = append(&cursor, b->plan.stages, stages);
    plan->inputs = append(&cursor, b->plan.inputs, inputs);
    return plan;
}

void plan_free(struct plan *plan)
{
    free(plan);
}

void extent_add(struct builder *b, uint64_t lo, uint64_t hi)
{
    if (lo >= hi)
        return;
    if (b->n_spans > b->open_extent && b->plan.spans[b->n_spans - 1].hi == lo) {
        b->plan.spans[b->n_spans - 1].hi = hi;
        return;
    }
    b->plan.spans = arena_grow(b->job->arena, b->plan.spans, b->n_spans, sizeof(struct span));
    b->plan.spans[b->n_spans++] = (struct span){lo, hi};
}

void extent_add_parts(struct builder *b, uint32_t member, uint32_t lo, uint32_t hi)
{
    const uint32_t *first = b->job->view->first;

    for (uint64_t block = first[member]; block < first[member + 1]; block++)
        extent_add(b, block * b->plan.parts + lo, block * b->plan.parts + hi);
}

void extent_add_member(struct builder *b, uint32_t member, uint32_t part)
{
    extent_add_parts(b, member, part, part + 1);
}

void extent_add_row(struct builder *b, uint32_t sender, uint32_t member)
{
    const struct view *view = b->job->view;
    uint64_t row = (uint64_t)sender * view->n_ranks;

    extent_add(b, (row + view->first[member]) * b->plan.parts,
               (row + view->first[member + 1]) * b->plan.parts);
}

struct extent extent_close(struct builder *b)
{
    struct extent extent = {b->open_extent, b->n_spans - b->open_extent};

    b->open_extent = b->n_spans;
    return extent;
}

struct extent extent_range(struct builder *b, uint64_t lo, uint64_t hi)
{
    extent_add(b, lo, hi);
    return extent_close(b);
}

struct extent extent_of(const struct builder *b, uint32_t stage)
{
    return (struct extent){b->plan.stages[stage].first_span, b->plan.stages[stage].n_spans};
}

static bool extents_equal(const struct builder *b, struct extent x, struct extent y)
{
    return x.n == y.n && (!x.n || memcmp(b->plan.spans + x.first, b->plan.spans + y.first,
                                         x.n * sizeof(struct span)) == 0);
}

static uint32_t add_stage(struct builder *b, struct stage stage, struct extent extent,
                          const uint32_t *inputs, uint32_t n)
{
    struct plan *plan = &b->plan;

    stage.first_span = extent.first;
    stage.n_spans = extent.n;
    stage.first_input = b->n_inputs;
    stage.n_inputs = n;
    for (uint32_t i = 0; i < n; i++) {
        plan->inputs = arena_grow(b->job->arena, plan->inputs, b->n_inputs, sizeof(uint32_t));
        plan->inputs[b->n_inputs++] = inputs[i];
    }
    plan->stages = arena_grow(b->job->arena, plan->stages, plan->n_stages, sizeof(stage));
    plan->stages[plan->n_stages] = stage;
    return plan->n_stages++;
}

/* A stage of the same form as 'value'. */
static struct stage like(const struct builder *b, enum stage_kind kind, uint32_t value)
{
    return (struct stage){.kind = kind, .partial = b->plan.stages[value].partial};
}

uint32_t builder_own(struct builder *b, struct extent extent)
{
    struct stage stage = {.kind = STAGE_OWN,
                          .partial = extent.n && b->job->traits->reduces && !b->job->raw};

    return add_stage(b, stage, extent, nullptr, 0);
}

uint32_t builder_recv(struct builder *b, uint32_t peer, struct extent extent, bool partial)
{
    struct stage stage = {.kind = STAGE_RECV,
                          .partial = extent.n && partial,
                          .peer = peer,
                          .tag = b->received[peer]++};

    return add_stage(b, stage, extent, nullptr, 0);
}

void builder_send(struct builder *b, uint32_t peer, uint32_t value, unsigned ties)
{
    struct stage stage = like(b, STAGE_SEND, value);
    uint32_t inputs[] = {value, b->hold};

    stage.peer = peer;
    stage.tag = b->sent[peer]++;
    stage.ties = (uint8_t)ties;
    stage.step = b->step;
    add_stage(b, stage, extent_of(b, value), inputs, b->hold == NO_STAGE ? 1 : 2);
}

uint32_t builder_result(struct builder *b, uint32_t value)
{
    if (b->hold != NO_STAGE && b->plan.gate == NO_STAGE)
        value = builder_pick(b, extent_of(b, value), (uint32_t[]){value, b->hold}, 2);
    return add_stage(b, like(b, STAGE_RESULT, value), extent_of(b, value), &value, 1);
}

uint32_t builder_pick(struct builder *b, struct extent extent, const uint32_t *inputs, uint32_t n)
{
    if (n == 1 && extents_equal(b, extent, extent_of(b, inputs[0])))
        return inputs[0];
    return add_stage(b, like(b, STAGE_PICK, inputs[0]), extent, inputs, n);
}

uint32_t builder_reduce(struct builder *b, const uint32_t *inputs, uint32_t n, bool final)
{
    struct extent extent = extent_of(b, inputs[0]);

    if (!extent.n || (n == 1 && !final && b->plan.stages[inputs[0]].partial))
        return builder_pick(b, extent, inputs, n);

    uint32_t stage =
        add_stage(b, (struct stage){.kind = STAGE_REDUCE, .partial = !final}, extent, inputs, n);
    uint32_t *ordered = b->plan.inputs + b->plan.stages[stage].first_input;

    for (int partial = true; partial >= false; partial--)
        for (uint32_t i = 0; i < n; i++)
            if (b->plan.stages[inputs[i]].partial == partial)
                *ordered++ = inputs[i];
    return stage;
}
