#include <stdlib.h>

#include "daemon/engine/run.h"

/* Far more than the calls by which standing credit lets one host lead another. */
#define ROUTER_MEMORY 1024

/* ---- Frames ---- */

static struct run *start_run(struct flow *flow, struct era *era, uint64_t seq,
                             const struct call *call, uint32_t signature, struct site *site)
{
    struct program *program = era_program(flow, era, call, site);

    return program ? run_create(flow, era, program, seq, call, signature, site) : nullptr;
}

static struct run *find_run(const struct flow *flow, uint64_t seq)
{
    LIST_EACH (run, &flow->runs, struct run, in_flow) {
        if (run->seq == seq)
            return run;
    }
    return nullptr;
}

/* For a call that has no run. */
static bool is_over(const struct flow *flow, uint64_t seq)
{
    return flow->finished ? flow->finished[seq % ROUTER_MEMORY] > seq : seq < flow->next_seq;
}

static bool belongs_to(const struct run *run, const struct frame *frame)
{
    return frame->signature == run->signature && call_equal(&frame->call, &run->call) &&
           frame->view == run->era->view->number;
}

static void suspect(struct flow *flow, const struct frame *frame)
{
    flow->ops->suspect(flow->context, frame->seq);
}

static void park(struct flow *flow, struct parcel *parcel)
{
    packet_push(&flow->parked[parcel->packet.frame.seq % PARKING_BAYS], &parcel->packet);
}

/* Takes over a CREDIT, or standing DATA. */
static void offer(struct run *run, struct parcel *parcel)
{
    const struct frame *frame = &parcel->packet.frame;
    bool fits = belongs_to(run, frame);

    if (fits && frame->kind == FRAME_DATA) {
        if (!run->admitted) {
            park(run->flow, parcel);
            return;
        }
        if (streams_take_standing(run, parcel))
            return;
    }
    if (!fits || frame->kind == FRAME_DATA || !streams_take_credit(run, frame))
        suspect(run->flow, frame);
    parcel_free(parcel);
}

void flow_unpark(struct run *run)
{
    struct packet_queue *bay = &run->flow->parked[run->seq % PARKING_BAYS], waiting = *bay;

    bay->head = nullptr;
    for (struct packet *packet; (packet = packet_pop(&waiting));)
        if (packet->frame.seq == run->seq)
            offer(run, parcel_of(packet));
        else
            packet_push(bay, packet);
}

static void take_parcel(struct flow *flow, struct channel *channel, struct parcel *parcel)
{
    const struct frame *frame = &parcel->packet.frame;
    struct run *run = find_run(flow, frame->seq);

    if (!run && is_over(flow, frame->seq)) {
        if (frame->kind == FRAME_DATA)
            suspect(flow, frame);
        else if (channel && (frame->flags & FRAME_ASK))
            streams_acknowledge_all(channel, frame);
        parcel_free(parcel);
        return;
    }

    struct era *era = !run && flow->finished ? era_numbered(flow, frame->view) : nullptr;

    if (era && call_valid(&frame->call, era->view->n_ranks) &&
        !era_awaits_plan(flow, era, frame->seq, &frame->call) &&
        !(run = start_run(flow, era, frame->seq, &frame->call, frame->signature, nullptr)))
        flow->ops->broken(flow->context, frame->seq, OUT_OF_MEMORY);
    if (run)
        offer(run, parcel);
    else
        park(flow, parcel);
}

void flow_unpark_all(struct flow *flow)
{
    for (struct packet_queue *bay = flow->parked; bay < flow->parked + PARKING_BAYS; bay++) {
        struct packet_queue waiting = *bay;

        bay->head = nullptr;
        for (struct packet *packet; (packet = packet_pop(&waiting));)
            take_parcel(flow, table_get(&flow->channel_by_peer, packet->frame.from),
                        parcel_of(packet));
    }
}

static bool is_bulk(const struct frame *frame)
{
    return frame->kind == FRAME_DATA && !(frame->flags & FRAME_STANDING);
}

static struct landing place(void *context, [[maybe_unused]] uint32_t peer,
                            const struct frame *frame)
{
    struct engine *engine = context;
    struct landing landing = {};

    if (!is_bulk(frame))
        return parcel_landing(engine->pool, frame);

    struct flow *flow = table_get(&engine->flows, frame->group);
    struct run *run = flow ? find_run(flow, frame->seq) : nullptr;

    if (run && !(belongs_to(run, frame) && streams_place(run, frame, &landing)))
        suspect(flow, frame);
    return landing;
}

static void landed(void *context, [[maybe_unused]] uint32_t peer, const struct frame *frame,
                   struct landing landing, bool whole)
{
    struct engine *engine = context;
    struct flow *flow = table_get(&engine->flows, frame->group);
    struct channel *channel = flow && whole ? flow_channel(flow, frame->from) : nullptr;

    if (channel && channel_heard(channel, frame))
        streams_use_returns(flow, channel);
    if (is_bulk(frame)) {
        if (landing.owner)
            streams_landed(landing.owner, frame, whole);
        return;
    }

    bool wanted = channel && frame->seq < flow->fails_from &&
                  (frame->kind == FRAME_CREDIT || frame->kind == FRAME_DATA);

    if (wanted && !landing.owner)
        flow->ops->broken(flow->context, frame->seq, OUT_OF_MEMORY);
    else if (wanted && (frame->kind == FRAME_CREDIT || channel_accept(channel, frame)))
        take_parcel(flow, channel, landing.owner);
    else
        parcel_free(landing.owner);
}

/* ---- Flows ---- */

static void free_flow_if_unused(struct flow *flow)
{
    if (flow->ops || flow->n_runs)
        return;
    LIST_EACH (era, &flow->eras, struct era, in_flow)
        era_free(era);
    for (struct channel *channel = flow->channels, *next; channel; channel = next) {
        next = channel->next;
        channel_free(channel);
    }
    table_clear(&flow->channel_by_peer);
    free(flow->finished);
    free(flow);
}

struct flow *flow_open(struct engine *engine, uint64_t group, struct view *view,
                       const struct flow_ops *ops, void *context)
{
    struct flow *flow = malloc(sizeof(*flow));
    bool router = engine->transit->self >= view->fabric->n_hosts;

    if (!flow) {
        view_free(view);
        return nullptr;
    }
    *flow = (struct flow){
        .engine = engine, .group = group, .context = context, .fails_from = UINT64_MAX};
    list_init(&flow->eras);
    list_init(&flow->runs);
    if (!era_add(flow, view, 0) ||
        (router && !(flow->finished = calloc(ROUTER_MEMORY, sizeof(*flow->finished)))) ||
        !table_put(&engine->flows, group, flow)) {
        free_flow_if_unused(flow);
        return nullptr;
    }
    flow->ops = ops;
    return flow;
}

void flow_fail(struct flow *flow, uint64_t seq)
{
    flow->fails_from = min_u64(flow->fails_from, seq);
    LIST_EACH (run, &flow->runs, struct run, in_flow) {
        if (run->seq >= seq)
            run_end(run);
    }
    for (struct packet_queue *bay = flow->parked; bay < flow->parked + PARKING_BAYS; bay++) {
        struct packet_queue waiting = *bay;

        bay->head = nullptr;
        for (struct packet *packet; (packet = packet_pop(&waiting));)
            if (packet->frame.seq >= seq)
                parcel_free(parcel_of(packet));
            else
                packet_push(bay, packet);
    }
}

void flow_close(struct flow *flow)
{
    if (!flow)
        return;
    flow_fail(flow, 0);
    table_remove(&flow->engine->flows, flow->group);
    flow->ops = nullptr;
    free_flow_if_unused(flow);
}

void flow_forget_run(struct run *run)
{
    run->flow->n_runs--;
    free_flow_if_unused(run->flow);
}

void flow_note_end(struct run *run)
{
    uint64_t *finished = run->flow->finished;

    if (finished && finished[run->seq % ROUTER_MEMORY] <= run->seq)
        finished[run->seq % ROUTER_MEMORY] = run->seq + 1;
}

struct run *flow_start(struct flow *flow, const struct call *call, uint32_t signature,
                       struct site *site)
{
    struct run *run =
        start_run(flow, era_of_next_call(flow), flow->next_seq, call, signature, site);

    if (run) {
        flow->next_seq++;
        flow_unpark(run);
    }
    return run;
}

uint64_t flow_oldest(const struct flow *flow)
{
    return list_empty(&flow->runs) ? UINT64_MAX
                                   : CONTAINER_OF(flow->runs.next, struct run, in_flow)->seq;
}

uint64_t flow_oldest_with(const struct flow *flow, uint32_t peer)
{
    LIST_EACH (run, &flow->runs, struct run, in_flow) {
        if (run_partner(run, peer) != NO_PARTNER)
            return run->seq;
    }
    return UINT64_MAX;
}

uint64_t flow_next_seq(const struct flow *flow)
{
    return flow->next_seq;
}

uint64_t flow_bytes(const struct flow *flow)
{
    return flow->admitted_bytes;
}

uint64_t flow_steps(const struct flow *flow)
{
    return flow->steps;
}

/* ---- The engine ---- */

static int best_plan(void *, const struct view *view, const struct call *call, uint32_t vertex,
                     struct plan **plan)
{
    return plan_create(view, call, vertex, plan);
}

struct engine *engine_create(struct transit *transit)
{
    struct engine *engine = malloc(sizeof(*engine));

    if (!engine)
        return nullptr;
    *engine = (struct engine){.transit = transit, .pool = transit->pool, .planner = best_plan};
    list_init(&engine->due);
    list_init(&engine->orders);
    transit->data = (struct receiver){place, landed, engine};
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine_poll(engine);
    LIST_EACH (order, &engine->orders, struct order, in_engine)
        order_free(order);
    table_clear(&engine->flows);
    free(engine);
}

void engine_set_planner(struct engine *engine, planner_fn *planner, void *context)
{
    engine->planner = planner;
    engine->planner_context = context;
}

void engine_set_delegate(struct engine *engine, delegate_fn *delegate, void *context)
{
    engine->delegate = delegate;
    engine->delegate_context = context;
}

void engine_set_crew(struct engine *engine, struct crew *crew)
{
    engine->crew = crew;
}

bool engine_poll(struct engine *engine)
{
    bool any = !list_empty(&engine->due);

    while (!list_empty(&engine->due)) {
        struct run *run = CONTAINER_OF(engine->due.next, struct run, due);

        list_remove(&run->due);
        run_poll(run);
    }
    return any;
}

void engine_resend(struct engine *engine)
{
    struct flow *flow;

    for (size_t at = 0; (flow = table_next(&engine->flows, &at));) {
        for (struct channel *channel = flow->channels; channel; channel = channel->next)
            channel_resend(channel);
        LIST_EACH (run, &flow->runs, struct run, in_flow)
            streams_resend(run);
    }
}

static void renumber_flow(struct flow *flow, const uint32_t *renumbered)
{
    for (struct channel *channel = flow->channels; channel; channel = channel->next)
        table_remove(&flow->channel_by_peer, channel->peer);
    /* The table has room, as it held them all before. */
    for (struct channel *channel = flow->channels; channel; channel = channel->next)
        if (channel->peer != NO_VERTEX && (channel->peer = renumbered[channel->peer]) != NO_VERTEX)
            table_put(&flow->channel_by_peer, channel->peer, channel);
    for (unsigned bay = 0; bay < PARKING_BAYS; bay++)
        for (struct packet *packet = flow->parked[bay].head; packet; packet = packet->next)
            if (packet->frame.from != NO_VERTEX)
                packet->frame.from = renumbered[packet->frame.from];
}

void engine_renumber(struct engine *engine, const uint32_t *renumbered)
{
    struct flow *flow;

    for (size_t at = 0; (flow = table_next(&engine->flows, &at));)
        renumber_flow(flow, renumbered);
}
