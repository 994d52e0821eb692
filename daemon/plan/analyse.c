/* Exact traffic, from every daemon's real plan. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/plan/job.h"

struct survey {
    const struct view *view;
    struct live *live;
    const struct call *call;
    double *bytes; /* by arc */

    /* By step and then arc, the pairs of daemons there. A step's row is made on first use. */
    uint16_t **pairs;
    uint32_t n_steps, degree;
};

typedef int visit_send(struct survey *survey, uint32_t vertex, const struct plan *plan,
                       const struct stage *send, const struct stage *previous);

static int visit_sends(struct survey *survey, const struct choice *choice, visit_send *visit)
{
    const struct view *view = survey->view;

    survey->live = live_create(view);

    int rc = survey->live ? 0 : -ENOMEM;

    for (uint32_t vertex = 0; vertex < view->fabric->n_daemons && !rc; vertex++) {
        const struct stage *previous = nullptr;
        struct plan *plan;

        if (vertex < view->fabric->n_hosts && view_member(view, vertex) == NO_MEMBER)
            continue;
        rc = choice_plan(view, survey->call, choice, vertex, &plan);
        if (rc)
            break;
        for (const struct stage *s = plan->stages; s < plan->stages + plan->n_stages && !rc; s++) {
            if (s->kind == STAGE_SEND && s->n_spans) {
                rc = visit(survey, vertex, plan, s, previous);
                previous = s;
            }
        }
        plan_free(plan);
    }
    free(survey->live);
    return rc;
}

/* Elements before a unit, over all slices of blocks of 'count'. */
static double elements_before(const struct plan *plan, uint64_t count, uint64_t unit)
{
    uint64_t blocks = unit / plan->parts, part = unit % plan->parts;
    uint64_t in_block = count / plan->slice * plan_part_start(plan->slice, part, plan->parts) +
                        plan_part_start(count % plan->slice, part, plan->parts);

    return (double)blocks * (double)count + (double)in_block;
}

static int add_bytes(struct survey *survey, uint32_t vertex, const struct plan *plan,
                     const struct stage *send, [[maybe_unused]] const struct stage *previous)
{
    const struct call *call = survey->call;
    const struct span *spans = plan->spans + send->first_span;
    double bytes = 0;

    for (uint32_t i = 0; i < send->n_spans; i++)
        bytes += elements_before(plan, call->count, spans[i].hi) -
                 elements_before(plan, call->count, spans[i].lo);
    bytes *=
        (double)(send->partial ? call_partial_size(call, survey->view) : type_size(call->type));

    struct trail trail = live_trail(survey->live, vertex, send->peer, send->ties);
    for (uint32_t i = 0; i < trail.n; i++)
        survey->bytes[trail.arcs[i]] += bytes;
    return 0;
}

int choice_loads(const struct view *view, const struct call *call, const struct choice *choice,
                 double *bytes)
{
    struct survey survey = {.view = view, .call = call, .bytes = bytes};

    memset(bytes, 0, view->fabric->n_arcs * sizeof(*bytes));
    return visit_sends(&survey, choice, add_bytes);
}

static uint16_t *row_of(struct survey *survey, uint32_t step)
{
    if (step >= survey->n_steps) {
        uint32_t n = 2 * step + 1;
        uint16_t **pairs = reallocarray(survey->pairs, n, sizeof(*pairs));

        if (!pairs)
            return nullptr;
        while (survey->n_steps < n)
            pairs[survey->n_steps++] = nullptr;
        survey->pairs = pairs;
    }
    if (!survey->pairs[step])
        survey->pairs[step] = calloc(survey->view->fabric->n_arcs, sizeof(uint16_t));
    return survey->pairs[step];
}

static int add_pair(struct survey *survey, uint32_t vertex,
                    [[maybe_unused]] const struct plan *plan, const struct stage *send,
                    const struct stage *previous)
{
    uint16_t *row = row_of(survey, send->step);

    if (!row)
        return -ENOMEM;
    if (previous && previous->peer == send->peer && previous->step == send->step &&
        previous->ties == send->ties)
        return 0;

    struct trail trail = live_trail(survey->live, vertex, send->peer, send->ties);
    for (uint32_t i = 0; i < trail.n; i++) {
        uint32_t arc = trail.arcs[i];

        row[arc] += row[arc] < UINT16_MAX;
        survey->degree = max_u64(survey->degree, row[arc]);
    }
    return 0;
}

int choice_hot_spot(const struct view *view, const struct call *call, const struct choice *choice,
                    uint32_t *degree)
{
    struct survey survey = {.view = view, .call = call};
    int rc = visit_sends(&survey, choice, add_pair);

    for (uint32_t step = 0; step < survey.n_steps; step++)
        free(survey.pairs[step]);
    free(survey.pairs);
    *degree = survey.degree;
    return rc;
}
