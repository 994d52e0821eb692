#include "daemon/engine/run.h"

#include <string.h>

/* A group's later calls are admitted only while it holds less than this. Its oldest call always has
 * its full window, on which the spacing of credit frames relies. */
#define FLOW_BUDGET_BYTES (16 * MIB)

static size_t run_size(const struct program *program)
{
    return sizeof(struct run) + program->n_partners * sizeof(struct exchange);
}

static size_t slice_size(const struct program *program)
{
    return sizeof(struct slice) + program->n_sends * sizeof(struct chunk) +
           program->plan->n_stages * sizeof(struct cell) +
           program->n_partners * sizeof(struct tally);
}

static void insert_in_order(struct flow *flow, struct run *run)
{
    struct list *after = flow->runs.prev;

    while (after != &flow->runs && CONTAINER_OF(after, struct run, in_flow)->seq > run->seq)
        after = after->prev;
    list_add(after->next, &run->in_flow);
}

struct run *run_create(struct flow *flow, struct era *era, struct program *program, uint64_t seq,
                       const struct call *call, uint32_t signature, struct site *site)
{
    struct run *run = pool_take(flow->engine->pool, run_size(program));
    const struct plan *plan = program->plan;
    bool varying = call_traits[call->kind].counts != COUNTS_EQUAL;
    unsigned shift = log2_floor(plan->slice);

    if (!run)
        return nullptr;
    memset(run, 0, offsetof(struct run, slices));
    run->flow = flow;
    run->era = era;
    run->program = program;
    run->plan = plan;
    run->site = site;
    run->kernel = call_kernel(call, era->view->n_ranks);
    run->seq = seq;
    run->call = *call;
    run->signature = signature;
    run->varying = varying && site;
    run->agreed = plan->gate == NO_STAGE;
    run->length = !varying ? call->count : site ? site->length : 0;
    run->ready = site ? 0 : UINT64_MAX;
    run->n_slices = (uint32_t)min_u64(((max_u64(run->length, 1) - 1) >> shift) + 1, ALL_SLICES - 1);
    run->window = plan->slices_at_once;
    program->users++;
    era->n_runs++;
    flow->n_runs++;
    list_init(&run->due);
    insert_in_order(flow, run);
    streams_open(run);
    run_make_due(run);
    return run;
}

void run_feed(struct run *run, uint64_t ready)
{
    if (ready > run->ready) {
        run->ready = ready;
        run_make_due(run);
    }
}

void run_break(struct run *run, const char *why)
{
    run->broken = why;
    run_make_due(run);
}

static void fire(struct slice *slice, uint32_t s)
{
    struct run *run = slice->run;
    const struct stage *stage = &run->plan->stages[s];

    if (run->broken)
        return;
    if (stage->kind == STAGE_SEND) {
        streams_send(slice, s);
    } else if (stage->kind == STAGE_RESULT && !run->agreed && run->site->exposed) {
        slice->cells[s].state = CELL_HELD;
        return;
    } else if (value_compute(slice, s)) {
        slice->cells[s].state = CELL_DONE;
    } else {
        return;
    }
    slice_fired(slice, s);
}

static void open_gate(struct run *run)
{
    run->agreed = true;
    if (!run->site || !run->site->exposed)
        return;
    for (uint32_t number = run->retired; number < run->admitted; number++)
        for (uint32_t s = 0; s < run->plan->n_stages; s++)
            if (run->plan->stages[s].kind == STAGE_RESULT &&
                run_slice(run, number)->cells[s].state == CELL_HELD)
                fire(run_slice(run, number), s);
}

void slice_fired(struct slice *slice, uint32_t s)
{
    struct run *run = slice->run;
    const struct step *step = &run->program->steps[s];

    if (s == run->plan->gate && slice->number == 0) {
        /* Counts differ between the two ends of some block. The call stalls, and is audited. */
        if (stage_is_token(&run->plan->stages[s]) && slice->cells[s].proof) {
            run->imbalance = slice->cells[s].proof;
            run_make_due(run);
            return;
        }
        open_gate(run);
    }
    if (--slice->unfired == 0)
        run_make_due(run);
    for (uint32_t i = 0; i < step->n_consumers; i++) {
        uint32_t consumer = run->program->consumers[step->first_consumer + i];

        if (--slice->cells[consumer].missing == 0)
            fire(slice, consumer);
    }
}

static bool measure(struct slice *slice)
{
    struct run *run = slice->run;

    for (uint32_t s = 0; s < run->plan->n_stages; s++) {
        const struct stage *stage = &run->plan->stages[s];
        bool repeats = stage->kind == STAGE_SEND || stage->kind == STAGE_RESULT;
        uint64_t bytes = repeats ? slice->cells[run->plan->inputs[stage->first_input]].bytes
                                 : value_bytes(run, slice->number, s);

        if (bytes > (stage->kind == STAGE_SEND ? FRAME_PAYLOAD_MAX : UINT32_MAX))
            return false;
        slice->cells[s] = (struct cell){.bytes = (uint32_t)bytes, .missing = stage->n_inputs};
        if (stage->kind == STAGE_RECV || stage->kind == STAGE_REDUCE)
            slice->charged += bytes;
        if (stage->kind == STAGE_RECV)
            slice->tallies[run->program->steps[s].partner].missing += cell_travels(slice, s);
    }
    return true;
}

static void free_slice(struct slice *slice)
{
    struct run *run = slice->run;
    struct pool *pool = run->flow->engine->pool;

    for (uint32_t s = 0; s < run->plan->n_stages; s++) {
        struct cell *cell = &slice->cells[s];
        struct parcel *parcel = cell->owned;

        if (!cell->owns_parcel) {
            pool_give(pool, cell->owned, cell->bytes);
            continue;
        }
        if (run->flow->ops)
            channel_done(run->program->partners[run->program->steps[s].partner].channel,
                         &parcel->packet.frame);
        parcel_free(parcel);
    }
    run->flow->admitted_bytes -= slice->charged;
    pool_give(pool, slice, slice_size(run->program));
}

static struct slice *new_slice(struct run *run)
{
    const struct program *program = run->program;
    struct slice *slice = pool_take(run->flow->engine->pool, slice_size(program));

    if (!slice) {
        run_break(run, OUT_OF_MEMORY);
        return nullptr;
    }
    *slice = (struct slice){.run = run,
                            .number = run->admitted,
                            .unfired = run->plan->n_stages,
                            .charged = slice_size(program),
                            .cells = (struct cell *)(slice->chunks + program->n_sends)};
    slice->tallies = (struct tally *)(slice->cells + run->plan->n_stages);
    memset(slice->tallies, 0, program->n_partners * sizeof(struct tally));
    if (!measure(slice)) {
        pool_give(run->flow->engine->pool, slice, slice_size(program));
        run_break(run, "a chunk would pass the limit of 16 MiB; use fewer ranks on each node");
        return nullptr;
    }
    return slice;
}

static bool may_admit(const struct run *run)
{
    const struct flow *flow = run->flow;
    uint64_t end = (run->admitted + UINT64_C(1)) * run->plan->slice;

    return !run->broken && run->admitted < run->n_slices &&
           run->admitted - run->retired < run->window &&
           run->ready >= max_u64(min_u64(end, run->length), 1) &&
           (flow->runs.next == &run->in_flow || flow->admitted_bytes < FLOW_BUDGET_BYTES);
}

static void admit(struct run *run)
{
    struct slice *slice = new_slice(run);

    if (!slice)
        return;
    run->slices[run->admitted++ % SLICES_IN_FLIGHT_MAX] = slice;
    run->flow->admitted_bytes += slice->charged;
    for (uint32_t s = 0; s < run->plan->n_stages; s++) {
        const struct stage *stage = &run->plan->stages[s];

        if (stage->n_inputs == 0 && !(stage->kind == STAGE_RECV && cell_travels(slice, s)))
            fire(slice, s);
    }
    if (slice->number == 0)
        flow_unpark(run);
}

static uint64_t elements_before(const struct run *run, uint32_t slices)
{
    return slices == run->n_slices ? UINT64_MAX : slices * run->plan->slice;
}

/* Returns whether any slice was delivered or retired. */
static bool settle(struct run *run)
{
    uint32_t delivered = run->delivered, retired = run->retired;

    while (run->delivered < run->admitted && !run_slice(run, run->delivered)->unfired)
        run->delivered++;
    while (run->retired < run->delivered && !run_slice(run, run->retired)->holds)
        free_slice(run_slice(run, run->retired++));
    if (delivered == run->delivered && retired == run->retired)
        return false;
    run->flow->steps++;
    if (run->site)
        run->site->ops->progress(run->site, elements_before(run, run->delivered),
                                 elements_before(run, run->retired));
    return true;
}

void run_end(struct run *run)
{
    run->ended = true;
    list_remove(&run->in_flow);
    flow_note_end(run);
    run_make_due(run);
}

static void free_run(struct run *run)
{
    struct pool *pool = run->flow->engine->pool;
    size_t size = run_size(run->program);

    while (run->retired < run->admitted)
        free_slice(run_slice(run, run->retired++));
    /* The budget has room again, and another call may now be the oldest. */
    LIST_EACH (other, &run->flow->runs, struct run, in_flow) {
        if (may_admit(other))
            run_make_due(other);
    }
    list_remove(&run->due);
    run->program->users--;
    run->era->n_runs--;
    if (run->site)
        run->site->ops->release(run->site);
    flow_forget_run(run);
    pool_give(pool, run, size);
}

void run_poll(struct run *run)
{
    if (!run->ended) {
        do {
            while (may_admit(run))
                admit(run);
        } while (settle(run) && may_admit(run));
        streams_poll(run);
        if (run->broken)
            run->flow->ops->broken(run->flow->context, run->seq, run->broken);
        else if (run->imbalance && call_traits[run->call.kind].sparse)
            run->site->ops->refute(run->site, run->imbalance);
        if (!run->ended && (run->broken || run->retired == run->n_slices))
            run_end(run);
    }
    if (run->ended && !run->on_links)
        free_run(run);
}
