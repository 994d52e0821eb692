#include "admin/simulate/world.h"

#include <errno.h>
#include <stdlib.h>

#include "admin/simulate/skew.h"
#include "daemon/plan/live.h"

#define GROUP 1
#define STEPS_PER_REPORT 4096
#define PIECES 4 /* of a host's input, on average, under jitter */

struct station {
    struct world *world;
    uint32_t member;
    struct pool pool;
    struct transit transit;
    struct engine *engine;
    struct flow *flow;
    bool late;
    uint32_t started, ended; /* calls of the current world_run() */
};

/* One host in one call. */
struct visit {
    struct site site;
    struct station *station;
    struct outing *outing;
    struct run *run; /* NULL once released */
    uint64_t fed, delivered, consumed;
};

/* One call on all hosts. Its memory lives from the first host's start to the last one's end. */
struct outing {
    struct workload *workload;
    struct visit *visits;
    uint32_t n_ended;
};

struct world {
    const struct view *view;
    struct world_options options;
    struct live *live;
    struct sim *sim;
    struct station *stations;
    uint64_t random;

    /* All daemons choose alike, so one of them does it. */
    struct call chosen_for;
    struct choice choice;

    const struct errand *errands;
    struct outing *outings;
    uint32_t n_errands, n_earlier;
    double share_done, ended_at;
    int rc;
    struct error error;
};

static void give_up(struct world *world, int rc, const struct station *station, const char *why)
{
    if (!world->rc)
        world->rc = fail(&world->error, rc, "%s cannot go on: %s",
                         world->view->fabric->vertices[station->transit.self].name, why);
}

static uint64_t draw(struct world *world, uint64_t limit)
{
    world->random = hash_mix(world->random, 1);
    return world->random % limit;
}

/* ---- Hosts ---- */

static struct visit *visit_of(struct site *site)
{
    return CONTAINER_OF(site, struct visit, site);
}

static uint64_t block_length(struct site *site, uint64_t block)
{
    return workload_length(visit_of(site)->outing->workload, block);
}

static char *locate(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count)
{
    const struct visit *visit = visit_of(site);

    return workload_locate(visit->outing->workload, visit->station->member, result, block, from,
                           count);
}

static double share_of(const struct site *site, uint64_t elements)
{
    return elements > site->length ? 1 : (double)elements / (double)max_u64(site->length, 1);
}

static void progress(struct site *site, uint64_t delivered, uint64_t consumed)
{
    struct visit *visit = visit_of(site);
    struct world *world = visit->station->world;
    uint32_t member = visit->station->member;

    if (!world->rc)
        world->rc =
            workload_check(visit->outing->workload,
                           (struct portion){member, visit->delivered, delivered}, &world->error);
    workload_spoil(visit->outing->workload, (struct portion){member, visit->consumed, consumed});
    world->share_done += (share_of(site, delivered) - share_of(site, visit->delivered)) /
                         world->view->n_members / world->n_errands;
    visit->delivered = delivered;
    visit->consumed = consumed;
}

static void close_outing(struct outing *outing)
{
    workload_free(outing->workload);
    free(outing->visits);
    outing->workload = nullptr;
    outing->visits = nullptr;
}

static void release(struct site *site)
{
    struct visit *visit = visit_of(site);
    struct world *world = visit->station->world;

    if (visit->consumed != UINT64_MAX)
        give_up(world, -EPROTO, visit->station, "its call ended early");
    visit->run = nullptr;
    visit->station->ended++;
    world->ended_at = sim_seconds(world->sim);
    if (++visit->outing->n_ended == world->view->n_members)
        close_outing(visit->outing);
}

static void feed(struct visit *visit, uint64_t ready)
{
    workload_fill(visit->outing->workload,
                  (struct portion){visit->station->member, visit->fed, ready});
    visit->fed = ready;
    run_feed(visit->run, ready);
}

static void feed_later(struct visit *visit);

/* The last piece lets the call end, so no timer outlives its visit. */
static void on_piece(void *context)
{
    struct visit *visit = context;
    struct world *world = visit->station->world;
    uint64_t ready = visit->fed + 1 + draw(world, 2 * visit->site.length / PIECES + 1);

    feed(visit, ready < visit->site.length ? ready : UINT64_MAX);
    if (visit->fed != UINT64_MAX)
        feed_later(visit);
    sim_wake(world->sim, visit->station->transit.self);
}

static void feed_later(struct visit *visit)
{
    struct world *world = visit->station->world;

    sim_after(world->sim, world->options.jitter_seconds * (double)draw(world, 1024) / 1024,
              on_piece, visit);
}

static bool start_call(struct station *station)
{
    static const struct site_ops ops = {
        .block_length = block_length, .locate = locate, .progress = progress, .release = release};
    struct world *world = station->world;
    const struct errand *errand = &world->errands[station->started];
    struct outing *outing = &world->outings[station->started];

    if (!outing->visits) {
        outing->workload = workload_create(world->view, errand, world->options.checked);
        outing->visits = calloc(world->view->n_members, sizeof(*outing->visits));
    }
    if (!outing->workload || !outing->visits)
        return false;

    struct visit *visit = &outing->visits[station->member];

    *visit = (struct visit){.station = station, .outing = outing};
    workload_describe(outing->workload, station->member, &visit->site);
    visit->site.ops = &ops;
    visit->run = flow_start(station->flow, &errand->call, world->n_earlier + station->started++,
                            &visit->site);
    if (visit->run && world->options.jitter_seconds > 0)
        feed_later(visit);
    else if (visit->run)
        feed(visit, UINT64_MAX);
    return visit->run != nullptr;
}

/* ---- Daemons ---- */

static bool poll_station(void *context)
{
    struct station *station = context;
    struct world *world = station->world;

    while (station->member != NO_MEMBER && !station->late && !world->rc &&
           station->started < world->n_errands &&
           station->started - station->ended <= world->options.overlap)
        if (!start_call(station))
            give_up(world, -ENOMEM, station, "it ran out of memory");

    bool dropped = transit_poll(&station->transit);

    return engine_poll(station->engine) || dropped;
}

static void on_start(void *context)
{
    struct station *station = context;

    station->late = false;
    sim_wake(station->world->sim, station->transit.self);
}

static int plan(void *context, const struct view *view, const struct call *call, uint32_t vertex,
                struct plan **made)
{
    struct world *world = context;

    view = world->view; /* a station's copy does not know which links are down */
    if (!world->choice.algorithm || !call_equal(call, &world->chosen_for)) {
        int rc = choice_make(view, call, world->options.wish, &world->choice);

        if (rc == -EDOM || rc == -ENOENT)
            give_up(world, rc, &world->stations[vertex], "the algorithm does not fit the call");
        if (rc < 0)
            return rc;
        world->chosen_for = *call;
    }
    return choice_plan(view, call, &world->choice, vertex, made);
}

static void send_to(void *context, uint32_t peer, struct packet *packet)
{
    const struct station *station = context;

    sim_send(station->world->sim, station->transit.self, peer, packet);
}

static bool is_usable(void *context, uint32_t peer)
{
    const struct station *station = context;
    struct live *live = station->world->live;

    return !live_has_cuts(live) ||
           live_is_up(live, live_route(live, station->transit.self, peer, 0));
}

static uint32_t detour(void *context, uint32_t to)
{
    const struct station *station = context;
    struct live *live = station->world->live;
    struct trail trail = live_detour(live, station->transit.self, to);

    return trail.n ? live_hop(live, &trail) : NO_VERTEX;
}

static void suspect(void *context, [[maybe_unused]] uint64_t seq)
{
    struct station *station = context;

    give_up(station->world, -EPROTO, station, "a frame does not fit its call");
}

static void broken(void *context, [[maybe_unused]] uint64_t seq, const char *why)
{
    struct station *station = context;

    give_up(station->world, -EIO, station, why);
}

static bool open_station(struct world *world, uint32_t vertex, const uint32_t *host_of)
{
    static const struct transit_ops transit_ops = {send_to, is_usable, detour};
    static const struct flow_ops flow_ops = {.suspect = suspect, .broken = broken};
    const struct view *view = world->view;
    struct station *station = &world->stations[vertex];

    *station = (struct station){
        .world = world,
        .member = view_member(view, vertex),
        .transit = {view->fabric, vertex, &station->pool, &transit_ops, .context = station}};
    station->engine = engine_create(&station->transit);
    if (!station->engine)
        return false;
    engine_set_planner(station->engine, plan, world);
    sim_attach(world->sim, vertex,
               &(struct sim_daemon){transit_receiver(&station->transit), poll_station, station});
    if (vertex < view->fabric->n_hosts ? station->member == NO_MEMBER : !view->use_routers)
        return true;

    struct view *own = view_create(view->fabric, host_of, view->n_ranks, view->use_routers);

    station->flow = own ? flow_open(station->engine, GROUP, own, &flow_ops, station) : nullptr;
    return station->flow != nullptr;
}

static bool open_stations(struct world *world)
{
    const struct view *view = world->view;
    uint32_t *host_of = calloc(view->n_ranks, sizeof(*host_of));
    bool open = host_of != nullptr;

    for (uint32_t rank = 0; open && rank < view->n_ranks; rank++)
        host_of[rank] = view->members[view->member_of[rank]];
    for (uint32_t vertex = 0; open && vertex < view->fabric->n_daemons; vertex++)
        open = open_station(world, vertex, host_of);
    free(host_of);
    return open;
}

static bool close_station(struct station *station)
{
    flow_close(station->flow);
    transit_clear(&station->transit);
    sim_detach(station->world->sim, station->transit.self);
    engine_free(station->engine);
    pool_trim(&station->pool);
    return station->pool.n_taken == 0;
}

/* ---- The world ---- */

int world_create(const struct view *view, const struct world_options *options,
                 struct world **created, struct error *err)
{
    struct sim_options network = {!options->checked, options->jitter_seconds, options->seed,
                                  options->burst_bytes};
    struct world *world = malloc(sizeof(*world));

    if (world)
        *world =
            (struct world){.view = view,
                           .options = *options,
                           .live = live_create(view),
                           .sim = sim_create(view->fabric, &network),
                           .stations = calloc(view->fabric->n_daemons, sizeof(*world->stations)),
                           .random = ~options->seed};
    *created = world;
    if (world && world->live && world->sim && world->stations && open_stations(world))
        return 0;
    world_free(world);
    *created = nullptr;
    return fail(err, -ENOMEM, "out of memory");
}

static void forget_errands(struct world *world)
{
    for (uint32_t i = 0; i < world->n_errands; i++)
        close_outing(&world->outings[i]);
    free(world->outings);
    world->outings = nullptr;
    world->n_earlier += world->n_errands;
    world->n_errands = 0;
}

bool world_free(struct world *world)
{
    bool clean = true;

    if (!world)
        return true;

    uint32_t n = 0;

    for (; world->stations && n < world->view->fabric->n_daemons && world->stations[n].engine; n++)
        sim_detach(world->sim, n);
    for (uint32_t vertex = 0; vertex < n; vertex++)
        clean &= close_station(&world->stations[vertex]);
    forget_errands(world);
    sim_free(world->sim);
    free(world->live);
    free(world->stations);
    free(world);
    return clean;
}

static void find_stall(struct world *world)
{
    for (uint32_t vertex = 0; vertex < world->view->fabric->n_daemons; vertex++) {
        const struct station *station = &world->stations[vertex];

        if (sim_starved(world->sim))
            give_up(world, -ENOMEM, station, "the simulation ran out of memory");
        if (station->flow && flow_oldest(station->flow) != UINT64_MAX)
            give_up(world, -EDEADLK, station, "it waits for a frame that never comes");
    }
}

int world_run(struct world *world, const struct errand *errands, uint32_t n, double *seconds,
              struct error *err)
{
    double start = sim_seconds(world->sim);

    forget_errands(world);
    world->outings = calloc(n, sizeof(*world->outings));
    if (!world->outings)
        return fail(err, -ENOMEM, "out of memory");
    world->errands = errands;
    world->n_errands = n;
    world->share_done = 0;
    for (uint32_t vertex = 0; vertex < world->view->fabric->n_daemons; vertex++) {
        struct station *station = &world->stations[vertex];

        station->started = station->ended = 0;
        station->late = true;
        sim_after(world->sim, skew_of(vertex, world->options.skew_seconds), on_start, station);
    }
    for (uint64_t steps = 0; !world->rc && sim_step(world->sim); steps++)
        if (steps % STEPS_PER_REPORT == 0)
            progress_show(world->options.progress, "simulating", world->share_done);
    find_stall(world);
    *seconds = world->ended_at - start;
    *err = world->error;
    return world->rc;
}

const struct sim_counters *world_counters(const struct world *world)
{
    return sim_counters(world->sim);
}

size_t world_pool_bytes(const struct world *world)
{
    size_t bytes = 0;

    for (uint32_t vertex = 0; vertex < world->view->fabric->n_daemons; vertex++)
        bytes += world->stations[vertex].pool.slab_bytes;
    return bytes;
}
