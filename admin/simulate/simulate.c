#include "admin/simulate/simulate.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "admin/simulate/fluid.h"
#include "admin/simulate/world.h"

/* What the chunk level does in about twenty seconds, and how much more a user may insist on. */
#define CHUNK_FRAMES 6e6
#define CHUNK_BYTES 40e9
#define INSISTENCE 30
/* What keeps either level within a few GiB. */
#define CHUNK_OPEN_STAGES 8e6
#define CHUNK_OPEN_BYTES 4e9
#define CHUNK_VIEW_ENTRIES 40e6
#define CHECKED_BYTES 1e9
#define FLOW_OPEN_STAGES 400e6
/* What the flow level does in a few minutes. */
#define FLOW_ARCS 1e9
/* The flow level takes as many steps as about this much work allows. */
#define FLOW_WORK 2e8
#define RESOLUTION_MIN 4
#define RESOLUTION_MAX 64

static double open_bytes(const struct census *census)
{
    return census->hop_bytes * census->open_slices / census->slices;
}

static bool needs_chunks(const struct simulation *s)
{
    return s->level == LEVEL_CHUNK || s->calls > 1 || s->burst_bytes;
}

static bool suits_chunks(const struct simulation *s, const struct census *census)
{
    double patience = (needs_chunks(s) ? INSISTENCE : 1.0) / s->calls;

    return census->hops * census->slices <= CHUNK_FRAMES * patience &&
           census->hop_bytes <= CHUNK_BYTES * patience &&
           census->stages * census->open_slices <= CHUNK_OPEN_STAGES &&
           open_bytes(census) <= CHUNK_OPEN_BYTES &&
           (double)s->view->n_ranks * s->view->fabric->n_daemons <= CHUNK_VIEW_ENTRIES;
}

/* A reduction's reference reads every rank's input, however many share a host. */
static bool suits_checking(const struct simulation *s, const struct census *census)
{
    double bytes = workload_bytes(s->view, &s->call);
    double sharing = (double)s->view->n_ranks / s->view->n_members;

    return bytes + open_bytes(census) <= CHECKED_BYTES &&
           s->calls * (bytes * sharing + census->hop_bytes) <= 10 * CHECKED_BYTES;
}

static int run_chunks(const struct simulation *s, struct outcome *outcome, struct error *err)
{
    struct world_options options = {s->wish, outcome->checked, .skew_seconds = s->skew_seconds,
                                    .burst_bytes = (double)s->burst_bytes, .progress = s->progress};
    struct errand *errands = calloc(s->calls, sizeof(*errands));
    struct world *world = nullptr;
    int rc = errands ? world_create(s->view, &options, &world, err)
                     : fail(err, -ENOMEM, "out of memory");

    for (uint32_t i = 0; rc == 0 && i < s->calls; i++)
        errands[i] = (struct errand){.call = s->call, .seed = i};
    if (rc == 0)
        rc = world_run(world, errands, s->calls, &outcome->seconds, err);
    outcome->seconds /= s->calls;
    world_free(world);
    free(errands);
    return rc;
}

static int run_flows(const struct simulation *s, const struct choice *choice,
                     const struct census *census, struct outcome *outcome, struct error *err)
{
    double slices = census->forwards ? fmin(census->slices, FLUID_SLICES_MAX) : 1;
    double arcs = census->arcs * slices;
    struct web web;

    if (census->streams > WEB_STREAMS_MAX || arcs > FLOW_ARCS ||
        census->stages * fmin(census->open_slices, slices) > FLOW_OPEN_STAGES)
        return fail(
            err, -E2BIG,
            "%s has at least %.2g streams and %.2g link crossings here, which is too much to "
            "simulate; use fewer hosts, or collctl explain",
            choice->algorithm, census->streams, arcs);

    struct fluid_options options = {fmax(fmin(FLOW_WORK / arcs, RESOLUTION_MAX), RESOLUTION_MIN),
                                    s->skew_seconds, s->progress};
    struct fluid_times times = {};
    int rc = web_weave(s->view, &s->call, choice, s->progress, &web);

    if (rc == 0)
        rc = fluid_run(&web, &options, &times);
    outcome->seconds = fmax(times.links, times.daemons);
    outcome->link_seconds = times.links;
    web_clear(&web);
    return rc < 0 ? fail(err, rc, "out of memory") : 0;
}

int simulate(const struct simulation *s, struct outcome *outcome, struct error *err)
{
    struct choice choice;
    struct census census = {};
    int rc = choice_make(s->view, &s->call, s->wish, &choice);

    if (rc == 0)
        rc = web_census(s->view, &s->call, &choice, &census);
    if (rc < 0)
        return fail(err, rc, "cannot plan the call");
    if (s->level != LEVEL_FLOW && suits_chunks(s, &census)) {
        *outcome = (struct outcome){.level = LEVEL_CHUNK, .checked = suits_checking(s, &census)};
        return run_chunks(s, outcome, err);
    }
    if (needs_chunks(s))
        return fail(err, -E2BIG, "%s; simulate one call at flow level, with no burst",
                    s->level == LEVEL_FLOW
                        ? "the flow level has no bursts, and cannot run calls back to back"
                        : "this is too large for the chunk level");
    *outcome = (struct outcome){.level = LEVEL_FLOW};
    return run_flows(s, &choice, &census, outcome, err);
}
