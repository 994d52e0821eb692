#include "admin/simulate/web.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/fabric/route.h"
#include "daemon/plan/job.h"
#include "libcoll/core/table.h"

#define CENSUS_DAEMONS 48

struct thread {
    uint32_t from, to; /* knots */
};

struct loom {
    const struct view *view;
    const struct call *call;
    struct web *web;
    bool with_tokens;
    struct thread *threads;
    size_t n_threads, thread_room, knot_room;
    struct table awaited; /* by stream: the knot of its RECV, plus one */
};

static uint64_t slices_of(const struct call *call, const struct choice *choice)
{
    return max_u64(div_ceil(call->count, choice->slice), 1);
}

static uint32_t window_of(const struct call *call, const struct choice *choice)
{
    return (uint32_t)min_u64(slices_of(call, choice), choice->slices_at_once);
}

/* In the whole call. */
static double stage_bytes(const struct view *view, const struct call *call, const struct plan *plan,
                          const struct stage *stage)
{
    uint64_t units = 0;

    for (uint32_t i = stage->first_span; i < stage->first_span + stage->n_spans; i++)
        units += plan->spans[i].hi - plan->spans[i].lo;
    return (double)units / plan->parts * (double)call->count *
           (double)(stage->partial ? call_partial_size(call, view) : type_size(call->type));
}

/* Whether data leaves in some form after it has arrived. Inputs come before their stages. */
static int find_forwarding(const struct plan *plan, bool *forwards)
{
    bool *arrives = calloc(plan->n_stages + 1, sizeof(*arrives));

    for (uint32_t s = 0; arrives && s < plan->n_stages; s++) {
        const struct stage *stage = &plan->stages[s];

        arrives[s] = stage->kind == STAGE_RECV && stage->n_spans;
        for (uint32_t i = 0; i < stage->n_inputs; i++)
            arrives[s] |= arrives[plan->inputs[stage->first_input + i]];
        *forwards |= arrives[s] && stage->kind == STAGE_SEND;
    }
    free(arrives);
    return arrives ? 0 : -ENOMEM;
}

/* ---- Census ---- */

static void count_plan(const struct view *view, const struct call *call, const struct plan *plan,
                       uint32_t vertex, double weight, struct census *census)
{
    census->stages += weight * plan->n_stages;
    for (const struct stage *stage = plan->stages; stage < plan->stages + plan->n_stages; stage++) {
        if (stage->kind != STAGE_SEND)
            continue;

        double hops = 0;

        for (uint32_t at = vertex; at != stage->peer; hops++)
            at = route_next_daemon(view->fabric, at, stage->peer, stage->ties);
        census->streams += weight;
        census->hops += weight * hops;
        census->arcs += weight * route_length(view->fabric, vertex, stage->peer);
        census->hop_bytes += weight * hops * stage_bytes(view, call, plan, stage);
    }
}

/* The root is unlike the other members, so it stands for itself alone. */
int web_census(const struct view *view, const struct call *call, const struct choice *choice,
               struct census *census)
{
    uint32_t root = view->members[view->member_of[call->root]], n_hosts = view->fabric->n_hosts;
    uint32_t n = view->n_members + view->fabric->n_daemons - n_hosts;
    uint32_t samples = (uint32_t)min_u64(n, CENSUS_DAEMONS);
    int rc = 0;

    *census = (struct census){.slices = (double)slices_of(call, choice),
                              .open_slices = window_of(call, choice)};
    for (uint32_t i = 0; rc == 0 && i <= samples && census->streams <= WEB_STREAMS_MAX; i++) {
        uint32_t stratum = n / samples;
        uint32_t at = (uint32_t)((uint64_t)i * n / samples + hash_mix(0, i) % stratum) % n;
        uint32_t vertex = at < view->n_members ? view->members[at] : n_hosts + at - view->n_members;
        struct plan *plan;

        if (i == samples)
            vertex = root;
        else if (vertex == root)
            continue;
        if (choice_plan(view, call, choice, vertex, &plan) < 0)
            return -ENOMEM;
        count_plan(view, call, plan, vertex, i == samples ? 1 : (double)n / samples, census);
        rc = find_forwarding(plan, &census->forwards);
        plan_free(plan);
    }
    return rc;
}

/* ---- Weaving ---- */

/* Returns the array with room for one more, or NULL. */
static void *with_room(void *items, size_t count, size_t *room, size_t size)
{
    if (count < *room)
        return items;

    void *grown = count < NO_KNOT / 2 ? reallocarray(items, 2 * count + 1, size) : nullptr;

    if (grown)
        *room = 2 * count + 1;
    return grown;
}

static bool add_knot(struct loom *loom, struct knot knot)
{
    struct web *web = loom->web;
    struct knot *knots = with_room(web->knots, web->n_knots, &loom->knot_room, sizeof(*knots));

    if (knots) {
        web->knots = knots;
        knots[web->n_knots++] = knot;
    }
    return knots != nullptr;
}

static bool add_thread(struct loom *loom, uint32_t from, uint32_t to)
{
    struct thread *threads =
        with_room(loom->threads, loom->n_threads, &loom->thread_room, sizeof(*threads));

    if (threads) {
        loom->threads = threads;
        threads[loom->n_threads++] = (struct thread){from, to};
        loom->web->knots[to].n_inputs++;
    }
    return threads != nullptr;
}

/* A daemon's number has 17 bits. */
static uint64_t stream_key(uint32_t from, uint32_t to, uint32_t tag)
{
    return (uint64_t)from << 47 | (uint64_t)to << 30 | tag;
}

/* Marks the SENDs and all that they wait for with 0, and other stages with NO_KNOT. */
static void mark_needed(const struct loom *loom, const struct plan *plan, uint32_t *knot_of)
{
    for (uint32_t s = 0; s < plan->n_stages; s++)
        knot_of[s] = plan->stages[s].kind == STAGE_SEND ? 0 : NO_KNOT;
    for (uint32_t s = plan->n_stages; s-- > 0;) {
        const struct stage *stage = &plan->stages[s];

        if (!stage->n_spans && !loom->with_tokens)
            knot_of[s] = NO_KNOT;
        for (uint32_t i = 0; knot_of[s] == 0 && i < stage->n_inputs; i++)
            knot_of[plan->inputs[stage->first_input + i]] = 0;
    }
}

/* Stages that wait for nothing from outside need no knot. */
static bool weave_stage(struct loom *loom, const struct plan *plan, uint32_t vertex, uint32_t s,
                        uint32_t *knot_of)
{
    const struct stage *stage = &plan->stages[s];
    const uint32_t *inputs = plan->inputs + stage->first_input;
    struct knot knot = {.from = vertex, .to = NO_VERTEX};
    bool needed = stage->kind == STAGE_SEND || stage->kind == STAGE_RECV;

    for (uint32_t i = 0; i < stage->n_inputs; i++)
        needed |= knot_of[inputs[i]] != NO_KNOT;
    knot_of[s] = needed ? loom->web->n_knots : NO_KNOT;
    if (!needed)
        return true;
    if (stage->kind == STAGE_SEND)
        knot = (struct knot){
            vertex, stage->peer, stage->tag,
            (float)(stage_bytes(loom->view, loom->call, plan, stage) / (double)loom->web->n_slices),
            .ties = stage->ties};
    if (!add_knot(loom, knot))
        return false;
    for (uint32_t i = 0; i < stage->n_inputs; i++)
        if (knot_of[inputs[i]] != NO_KNOT && !add_thread(loom, knot_of[inputs[i]], knot_of[s]))
            return false;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds pointers only */
    void *number = (void *)((uintptr_t)knot_of[s] + 1);

    return stage->kind != STAGE_RECV ||
           table_put(&loom->awaited, stream_key(stage->peer, vertex, stage->tag), number);
}

static bool weave_plan(struct loom *loom, const struct plan *plan, uint32_t vertex)
{
    uint32_t *knot_of = calloc(plan->n_stages + 1, sizeof(*knot_of));
    bool woven = knot_of && find_forwarding(plan, &loom->web->forwards) == 0;

    if (woven)
        mark_needed(loom, plan, knot_of);
    for (uint32_t s = 0; woven && s < plan->n_stages; s++)
        if (knot_of[s] != NO_KNOT)
            woven = weave_stage(loom, plan, vertex, s, knot_of);
    free(knot_of);
    return woven;
}

static bool tie_streams(struct loom *loom)
{
    for (uint32_t k = 0; k < loom->web->n_knots; k++) {
        const struct knot *knot = &loom->web->knots[k];
        uintptr_t receiver =
            knot->to == NO_VERTEX
                ? 0
                : (uintptr_t)table_get(&loom->awaited, stream_key(knot->from, knot->to, knot->tag));

        if (receiver && !add_thread(loom, k, (uint32_t)receiver - 1))
            return false;
    }
    return true;
}

static bool index_consumers(struct loom *loom)
{
    struct web *web = loom->web;

    web->consumers = calloc(loom->n_threads + 1, sizeof(*web->consumers));
    if (!web->consumers || !add_knot(loom, (struct knot){.to = NO_VERTEX}))
        return false;
    web->n_knots--;
    for (size_t i = 0; i < loom->n_threads; i++)
        web->knots[loom->threads[i].from].first_consumer++;
    for (uint32_t k = 1; k <= web->n_knots; k++)
        web->knots[k].first_consumer += web->knots[k - 1].first_consumer;
    for (size_t i = loom->n_threads; i-- > 0;)
        web->consumers[--web->knots[loom->threads[i].from].first_consumer] = loom->threads[i].to;
    return true;
}

static bool weave_all(struct loom *loom, const struct view *view, const struct choice *choice,
                      struct progress *progress)
{
    struct web *web = loom->web;
    uint32_t n = view->fabric->n_daemons;

    for (uint32_t vertex = 0; vertex < n; vertex++) {
        struct plan *plan;

        progress_show(progress, "planning", (double)vertex / n);
        if (choice_plan(view, loom->call, choice, vertex, &plan) < 0)
            return false;

        bool woven = weave_plan(loom, plan, vertex);

        plan_free(plan);
        web->first_knot[vertex + 1] = web->n_knots;
        if (!woven)
            return false;
    }
    return tie_streams(loom) && index_consumers(loom);
}

int web_weave(const struct view *view, const struct call *call, const struct choice *choice,
              struct progress *progress, struct web *web)
{
    struct loom loom = {view, call, web, .with_tokens = slices_of(call, choice) == 1};

    *web = (struct web){.fabric = view->fabric,
                        .live = live_create(view),
                        .n_slices = slices_of(call, choice),
                        .window = window_of(call, choice),
                        .sends_at_once = choice->sends_at_once,
                        .first_knot = calloc(view->fabric->n_daemons + 1, sizeof(uint32_t))};

    bool woven = web->live && web->first_knot && weave_all(&loom, view, choice, progress);

    table_clear(&loom.awaited);
    free(loom.threads);
    return woven ? 0 : -ENOMEM;
}

void web_clear(struct web *web)
{
    free(web->live);
    free(web->knots);
    free(web->first_knot);
    free(web->consumers);
}
