/* The checker's entry, and the rules that each plan must keep on its own. */
#include "daemon/plan/check.h"

#include <errno.h>
#include <string.h>

#include "daemon/plan/checker.h"

#define CHUNK_LIMIT (16 * MIB)

int checker_fault(const struct checker *c, const struct node *node, const char *fault)
{
    return fail(c->err, -EINVAL, "%s, stage %u: %s", c->job.fabric->vertices[node->vertex].name,
                (unsigned)(node->stage - node->plan->stages), fault);
}

bool same_form(const struct node *a, const struct node *b)
{
    return a->stage->partial == b->stage->partial && a->stage->n_spans == b->stage->n_spans &&
           memcmp(a->plan->spans + a->stage->first_span, b->plan->spans + b->stage->first_span,
                  a->stage->n_spans * sizeof(struct span)) == 0;
}

static const char *extent_fault(const struct checker *c, struct node *node)
{
    const struct span *spans = node->plan->spans + node->stage->first_span;
    size_t size = node->stage->partial ? call_partial_size(&c->job.call, c->job.view)
                                       : type_size(c->job.call.type);

    for (uint32_t i = 0; i < node->stage->n_spans; i++) {
        if (spans[i].lo >= spans[i].hi || (i && spans[i].lo <= spans[i - 1].hi))
            return "its spans are empty, touch or do not ascend";
        if (spans[i].hi > checker_blocks(c) * node->plan->parts || c->job.kind == CALL_BARRIER)
            return "it names units that the call lacks";
        node->n_units += spans[i].hi - spans[i].lo;
    }
    if (node->stage->partial && (node_is_token(node) || !c->job.traits->reduces))
        return "it is partial, but no reduction";
    if (node->stage->kind == STAGE_SEND &&
        node->n_units * div_ceil(node->plan->slice, node->plan->parts) * size >= CHUNK_LIMIT)
        return "its chunk is too large";
    return nullptr;
}

static const char *input_fault(const struct checker *c, const struct node *node)
{
    const struct stage *stage = node->stage;
    bool is_source = stage->kind == STAGE_OWN || stage->kind == STAGE_RECV;

    if (is_source != !stage->n_inputs || (stage->kind == STAGE_RESULT && stage->n_inputs > 1))
        return "it has the wrong number of inputs";
    for (uint32_t i = 0; i < stage->n_inputs; i++) {
        if (node->plan->inputs[stage->first_input + i] >= stage - node->plan->stages)
            return "an input is no earlier stage";

        struct node *input = node_input(c, node, i);
        input->uses++;
        if (input->stage->kind == STAGE_SEND || input->stage->kind == STAGE_RESULT)
            return "an input has no value";
        if (stage->kind == STAGE_REDUCE &&
            (!(input->stage->partial || c->job.raw) || input->n_units != node->n_units))
            return "an input is no partial result of its extent";
    }
    if ((stage->kind == STAGE_SEND || stage->kind == STAGE_RESULT) &&
        !same_form(node, node_input(c, node, 0)))
        return "it differs in form from its input";
    return nullptr;
}

static const char *role_fault(const struct checker *c, const struct node *node)
{
    const struct job *job = &c->job;
    const struct stage *stage = node->stage;
    bool is_member = job->member_at[node->vertex] != NO_MEMBER;

    if (!is_member && (node->vertex < job->fabric->n_hosts || !job->view->use_routers))
        return "this daemon does not know the group";
    if (!is_member && (stage->kind == STAGE_OWN || stage->kind == STAGE_RESULT))
        return "a router has no ranks";
    if (!is_member && !job->routers && !node_is_token(node))
        return "a router handles data of variable counts";
    switch (stage->kind) {
    case STAGE_OWN:
        return stage->partial != (job->traits->reduces && !job->raw && !node_is_token(node))
                   ? "OWN is partial just in reductions that do not start raw"
                   : nullptr;
    case STAGE_RESULT:
        return node_is_token(node) || stage->partial != (job->kind == CALL_SCAN)
                   ? "RESULT must be data, and partial just in scans"
                   : nullptr;
    case STAGE_SEND:
    case STAGE_RECV:
        return stage->peer == node->vertex || stage->peer >= job->fabric->n_daemons
                   ? "its peer is no other daemon"
                   : nullptr;
    default:
        return stage->kind > STAGE_RESULT ? "its kind is unknown" : nullptr;
    }
}

static int check_header(const struct checker *c, uint32_t vertex)
{
    const struct plan *plan = c->plans[vertex], *first = c->plans[c->job.view->members[0]];
    const char *name = c->job.fabric->vertices[vertex].name;

    if (plan->slice != first->slice || plan->parts != first->parts)
        return fail(c->err, -EINVAL, "%s: its slice or parts differ from other daemons'", name);
    if (!plan->parts || !plan->slice || plan->slice & (plan->slice - 1) || !plan->slices_at_once ||
        plan->slices_at_once > SLICES_IN_FLIGHT_MAX ||
        plan->slice * max_u64(plan->slices_at_once, 2) > view_window(c->job.view, &c->job.call))
        return fail(c->err, -EINVAL, "%s: its slice or parts are out of range", name);
    if (plan->gate != NO_STAGE &&
        (plan->gate >= plan->n_stages || plan->stages[plan->gate].n_spans ||
         plan->stages[plan->gate].kind == STAGE_SEND))
        return fail(c->err, -EINVAL, "%s: its gate is no token", name);
    return 0;
}

static int check_stages(struct checker *c, uint32_t vertex)
{
    const struct plan *plan = c->plans[vertex];
    struct node *nodes = c->nodes + c->first_node[vertex];

    for (uint32_t s = 0; s < plan->n_stages; s++) {
        struct node *node = &nodes[s];

        *node = (struct node){vertex,  plan,    &plan->stages[s],
                              NO_NODE, NO_NODE, .uses = s == plan->gate};

        const char *fault = role_fault(c, node);
        fault = fault ? fault : extent_fault(c, node);
        fault = fault ? fault : input_fault(c, node);
        if (fault)
            return checker_fault(c, node, fault);
    }
    for (uint32_t s = 0; s < plan->n_stages; s++)
        if (!nodes[s].uses && plan->stages[s].kind != STAGE_SEND &&
            plan->stages[s].kind != STAGE_RESULT)
            return checker_fault(c, &nodes[s], "nothing uses it");
    return 0;
}

static int check_form(struct checker *c)
{
    uint32_t n_daemons = c->job.fabric->n_daemons;
    int rc = 0;

    c->first_node = ARENA_ARRAY(c->job.arena, uint32_t, n_daemons + 1);
    for (uint32_t d = 0; d < n_daemons; d++)
        c->first_node[d + 1] = c->n_nodes += c->plans[d]->n_stages;
    c->nodes = ARENA_ARRAY(c->job.arena, struct node, c->n_nodes);
    for (uint32_t d = 0; d < n_daemons && !rc; d++) {
        rc = check_header(c, d);
        rc = rc ? rc : check_stages(c, d);
    }
    return rc;
}

static int run(struct arena *arena, void *context)
{
    struct checker *c = context;
    struct call call = c->job.call;

    job_init(&c->job, arena, c->job.view, &call);

    int rc = check_form(c);
    rc = rc ? rc : check_progress(c);
    return rc ? rc : check_values(c);
}

int plan_check(const struct view *view, const struct call *call, struct plan *const *plans,
               struct error *err)
{
    struct checker c = {.job = {.view = view, .call = *call}, .plans = plans, .err = err};
    int rc = arena_run(run, &c);

    return rc == -ENOMEM ? fail(err, rc, "out of memory while checking plans") : rc;
}
