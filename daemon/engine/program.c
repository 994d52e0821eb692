#include "daemon/engine/program.h"

#include <stdlib.h>

static bool is_stream(const struct stage *stage)
{
    return stage->kind == STAGE_SEND || stage->kind == STAGE_RECV;
}

static int order(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_streams(const void *left, const void *right, void *context)
{
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct stage *stages = context, *a = &stages[i], *b = &stages[j];

    if (a->peer != b->peer)
        return order(a->peer, b->peer);
    if (a->kind != b->kind)
        return a->kind == STAGE_RECV ? -1 : 1;
    return a->kind == STAGE_RECV ? order(a->tag, b->tag) : order(i, j);
}

static void index_streams(struct program *program)
{
    const struct plan *plan = program->plan;
    uint32_t n = 0;

    for (uint32_t s = 0; s < plan->n_stages; s++) {
        if (is_stream(&plan->stages[s]))
            program->streams[n++] = s;
        if (plan->stages[s].kind == STAGE_SEND)
            program->steps[s].chunk = program->n_sends++;
    }
    qsort_r(program->streams, n, sizeof(*program->streams), compare_streams, plan->stages);
    for (uint32_t i = 0; i < n; i++) {
        const struct stage *stage = &plan->stages[program->streams[i]];

        if (i == 0 || stage->peer != program->partners[program->n_partners - 1].vertex)
            program->partners[program->n_partners++] =
                (struct partner){.vertex = stage->peer, .first_stream = i};

        struct partner *partner = &program->partners[program->n_partners - 1];

        *(stage->kind == STAGE_RECV ? &partner->n_in : &partner->n_out) += 1;
        program->steps[program->streams[i]].partner = program->n_partners - 1;
    }
}

static void index_consumers(struct program *program)
{
    const struct plan *plan = program->plan;
    uint32_t total = 0;

    for (uint32_t s = 0; s < plan->n_stages; s++)
        for (uint32_t i = 0; i < plan->stages[s].n_inputs; i++)
            program->steps[plan->inputs[plan->stages[s].first_input + i]].n_consumers++;
    for (struct step *step = program->steps; step < program->steps + plan->n_stages; step++) {
        step->first_consumer = total;
        total += step->n_consumers;
        step->n_consumers = 0;
        step->home = NO_STAGE;
    }
    for (uint32_t s = 0; s < plan->n_stages; s++)
        for (uint32_t i = 0; i < plan->stages[s].n_inputs; i++) {
            struct step *input = &program->steps[plan->inputs[plan->stages[s].first_input + i]];

            program->consumers[input->first_consumer + input->n_consumers++] = s;
            if (plan->stages[s].kind == STAGE_RESULT)
                input->home = s;
        }
}

struct program *program_create(struct plan *plan)
{
    struct program *program = calloc(1, sizeof(*program));
    size_t n_inputs = 1, n_streams = 1;

    if (!program) {
        plan_free(plan);
        return nullptr;
    }
    for (uint32_t s = 0; s < plan->n_stages; s++) {
        n_inputs += plan->stages[s].n_inputs;
        n_streams += is_stream(&plan->stages[s]);
    }
    program->plan = plan;
    program->steps = calloc(plan->n_stages + 1, sizeof(*program->steps));
    program->consumers = calloc(n_inputs, sizeof(*program->consumers));
    program->streams = calloc(n_streams, sizeof(*program->streams));
    program->partners = calloc(n_streams, sizeof(*program->partners));
    if (!program->steps || !program->consumers || !program->streams || !program->partners) {
        program_free(program);
        return nullptr;
    }
    index_consumers(program);
    index_streams(program);
    return program;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    plan_free(program->plan);
    free(program->steps);
    free(program->consumers);
    free(program->streams);
    free(program->partners);
    free(program);
}

uint32_t program_partner(const struct program *program, uint32_t vertex)
{
    for (uint32_t lo = 0, hi = program->n_partners; lo < hi;) {
        uint32_t middle = (lo + hi) / 2;

        if (program->partners[middle].vertex == vertex)
            return middle;
        if (program->partners[middle].vertex < vertex)
            lo = middle + 1;
        else
            hi = middle;
    }
    return NO_PARTNER;
}

uint32_t program_stream(const struct program *program, uint32_t partner, uint32_t tag)
{
    const uint32_t *streams = program->streams + program->partners[partner].first_stream;

    for (uint32_t lo = 0, hi = program->partners[partner].n_in; lo < hi;) {
        uint32_t middle = (lo + hi) / 2, found = program->plan->stages[streams[middle]].tag;

        if (found == tag)
            return streams[middle];
        if (found < tag)
            lo = middle + 1;
        else
            hi = middle;
    }
    return NO_STAGE;
}
