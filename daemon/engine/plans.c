#include <stdlib.h>

#include "daemon/engine/run.h"
#include "daemon/fabric/route.h"

#define PROGRAMS_CACHED 64

/* ---- The cache ---- */

struct call engine_plan_key(const struct call *call)
{
    struct call key = *call;

    if (call_is_empty(call))
        return (struct call){.kind = CALL_BARRIER};
    if (key.count)
        key.count = UINT64_C(1) << log2_ceil(key.count);
    if (!call_traits[key.kind].rooted)
        key.root = 0;
    return key;
}

static struct program *find_program(struct era *era, const struct call *key)
{
    LIST_EACH (known, &era->programs, struct program, cached) {
        if (call_equal(&known->key, key)) {
            list_remove(&known->cached);
            list_add(era->programs.next, &known->cached);
            return known;
        }
    }
    return nullptr;
}

static void make_room_in_cache(struct era *era)
{
    struct list *at = era->programs.prev;

    while (era->n_programs >= PROGRAMS_CACHED && at != &era->programs) {
        struct program *program = CONTAINER_OF(at, struct program, cached);

        at = at->prev;
        if (!program->users) {
            list_remove(&program->cached);
            era->n_programs--;
            program_free(program);
        }
    }
}

/* Takes over 'program', which may be NULL. Returns it, or NULL when out of memory. */
static struct program *keep_program(struct flow *flow, struct era *era, const struct call *key,
                                    struct program *program)
{
    if (!program)
        return nullptr;
    for (uint32_t p = 0; p < program->n_partners; p++) {
        struct partner *partner = &program->partners[p];

        partner->channel = era_channel(flow, era, partner->vertex);
        if (!partner->channel) {
            program_free(program);
            return nullptr;
        }
    }
    make_room_in_cache(era);
    program->key = *key;
    list_add(era->programs.next, &program->cached);
    era->n_programs++;
    return program;
}

struct program *era_program(struct flow *flow, struct era *era, const struct call *call,
                            struct site *site)
{
    struct engine *engine = flow->engine;
    struct call key = engine_plan_key(call);
    struct program *program = find_program(era, &key);
    struct plan *plan;

    if (program)
        return program;

    int rc = site && call_traits[call->kind].sparse
                 ? site->ops->plan(site, &plan)
                 : engine->planner(engine->planner_context, era->view, &key, era->self, &plan);

    return rc ? nullptr : keep_program(flow, era, &key, program_create(plan));
}

/* ---- Orders ---- */

/* An era has one order out at most. Its other calls order theirs when that is delivered. */
bool era_awaits_plan(struct flow *flow, struct era *era, uint64_t seq, const struct call *call)
{
    struct engine *engine = flow->engine;
    struct call key = engine_plan_key(call);

    if (!engine->delegate || call_traits[call->kind].sparse || find_program(era, &key))
        return false;
    if (era->order)
        return true;

    struct order *order = malloc(sizeof(*order));

    if (!order)
        return false;
    *order = (struct order){era->view, key, era->self, .flow = flow, .era = era, .seq = seq};
    if (!engine->delegate(engine->delegate_context, order)) {
        free(order);
        return false;
    }
    list_add(&engine->orders, &order->in_engine);
    era->order = order;
    return true;
}

void order_fill(struct order *order)
{
    struct view view = *order->view;
    struct plan *plan;

    view.fabric = route_twin(view.fabric);
    if (view.fabric && plan_create(&view, &order->call, order->vertex, &plan) == 0)
        order->program = program_create(plan);
}

void order_free(struct order *order)
{
    list_remove(&order->in_engine);
    if (order->flow)
        order->era->order = nullptr;
    else
        view_free(order->view);
    program_free(order->program);
    free(order);
}

void order_deliver(struct order *order)
{
    struct flow *flow = order->flow;
    uint64_t seq = order->seq;

    if (!flow || !flow->ops) {
        order_free(order);
        return;
    }

    bool kept = keep_program(flow, order->era, &order->call, order->program);

    order->program = nullptr;
    order_free(order);
    if (!kept)
        flow->ops->broken(flow->context, seq, OUT_OF_MEMORY);
    if (flow->finished)
        flow_unpark_all(flow);
    else
        flow->ops->resume(flow->context);
}
