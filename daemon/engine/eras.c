#include <stdlib.h>

#include "daemon/engine/run.h"

#define PROPOSED UINT64_MAX

/* ---- Views ---- */

struct era *era_add(struct flow *flow, struct view *view, uint64_t first)
{
    struct era *era = malloc(sizeof(*era));

    if (!era) {
        view_free(view);
        return nullptr;
    }
    *era = (struct era){.view = view, .self = flow->engine->transit->self, .first = first};
    list_init(&era->programs);
    list_add(&flow->eras, &era->in_flow);
    return era;
}

void era_free(struct era *era)
{
    LIST_EACH (program, &era->programs, struct program, cached)
        program_free(program);
    list_remove(&era->in_flow);
    if (era->order)
        era->order->flow = nullptr;
    else
        view_free(era->view);
    free(era);
}

static struct era *newest_era(const struct flow *flow)
{
    return CONTAINER_OF(flow->eras.prev, struct era, in_flow);
}

struct era *era_numbered(const struct flow *flow, uint32_t number)
{
    LIST_EACH (era, &flow->eras, struct era, in_flow) {
        if (era->view->number == number)
            return era;
    }
    return nullptr;
}

struct era *era_of_next_call(const struct flow *flow)
{
    struct era *era = newest_era(flow);

    while (era->first > flow->next_seq && era->in_flow.prev != &flow->eras)
        era = CONTAINER_OF(era->in_flow.prev, struct era, in_flow);
    return era;
}

const struct view *flow_next_view(const struct flow *flow)
{
    return newest_era(flow)->first == PROPOSED ? nullptr : era_of_next_call(flow)->view;
}

bool flow_may_start(struct flow *flow, const struct call *call)
{
    return flow_next_view(flow) &&
           !era_awaits_plan(flow, era_of_next_call(flow), flow->next_seq, call);
}

uint32_t flow_oldest_view(const struct flow *flow)
{
    if (list_empty(&flow->runs))
        return era_of_next_call(flow)->view->number;
    return CONTAINER_OF(flow->runs.next, struct run, in_flow)->era->view->number;
}

bool flow_uses_routers(const struct flow *flow)
{
    LIST_EACH (era, &flow->eras, struct era, in_flow) {
        if (era->view->use_routers && era->view->number >= flow_oldest_view(flow))
            return true;
    }
    return false;
}

bool flow_propose(struct flow *flow, struct view *view)
{
    struct era *last = newest_era(flow);

    if (!era_add(flow, view, PROPOSED))
        return false;
    if (flow->finished)
        flow_unpark_all(flow);
    else if (last->first == PROPOSED)
        era_free(last);
    return true;
}

void flow_commit(struct flow *flow, uint32_t number, uint64_t seq)
{
    struct era *era = newest_era(flow);

    if (era->view->number == number && era->first == PROPOSED)
        era->first = seq;
}

void flow_retire_views(struct flow *flow, uint32_t number)
{
    if (!flow->finished)
        number = (uint32_t)min_u64(number, flow_oldest_view(flow));
    LIST_EACH (era, &flow->eras, struct era, in_flow) {
        if (era->view->number < number && !era->n_runs && era != newest_era(flow))
            era_free(era);
    }
}

bool engine_uses(const struct engine *engine, const struct fabric *fabric)
{
    const struct flow *flow;

    for (size_t at = 0; (flow = table_next(&engine->flows, &at));)
        LIST_EACH (era, &flow->eras, struct era, in_flow) {
            if (era->view->fabric == fabric)
                return true;
        }
    LIST_EACH (order, &engine->orders, struct order, in_engine) {
        if (order->view->fabric == fabric)
            return true;
    }
    return false;
}

/* ---- Partners ---- */

struct channel *flow_channel(struct flow *flow, uint32_t peer)
{
    struct channel *channel = table_get(&flow->channel_by_peer, peer);

    if (channel || !(channel = channel_create(flow->engine->transit, flow->group, peer)))
        return channel;
    if (!table_put(&flow->channel_by_peer, peer, channel)) {
        channel_free(channel);
        return nullptr;
    }
    channel->next = flow->channels;
    return flow->channels = channel;
}

/* A daemon keeps its name from one fabric to the next. */
struct channel *era_channel(struct flow *flow, const struct era *era, uint32_t vertex)
{
    const struct fabric *then = era->view->fabric, *now = flow->engine->transit->fabric;

    if (then != now)
        vertex = fabric_find(now, then->vertices[vertex].name);
    return flow_channel(flow, vertex < now->n_daemons ? vertex : NO_VERTEX);
}

uint32_t run_partner(const struct run *run, uint32_t peer)
{
    if (run->era->view->fabric == run->flow->engine->transit->fabric)
        return program_partner(run->program, peer);
    for (uint32_t p = 0; p < run->program->n_partners; p++)
        if (run->program->partners[p].channel->peer == peer)
            return p;
    return NO_PARTNER;
}
