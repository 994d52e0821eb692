#include "daemon/plan/meter.h"

/* Pricing walks at most this many arcs, plus a few for each arc of the fabric. The loads of any
 * further traffic are extrapolated, which errs on the slow side. Searches for detours get as many.
 */
#define WALK_ARCS 60000
#define WALK_ARCS_PER_ARC 4

enum direction {
    FORWARD,
    BACKWARD,
    DIRECTIONS
};

/* An arc; or in an overlay, one direction of a daemon's NIC. */
struct link_load {
    double bytes;
    struct frames frames;
    float step_bytes[DIRECTIONS];
    uint32_t step;
};

struct daemon_load {
    double value_bytes, folded_bytes;
    struct frames frames;
};

/* One transfer in one direction. */
struct burden {
    enum direction direction;
    double bytes;
    struct frames frames;
};

struct meter {
    const struct job *job;
    const struct fabric *fabric;
    bool runs[DIRECTIONS];
    double element_bytes[DIRECTIONS], weight;
    double folds[DIRECTIONS]; /* passes over memory for each byte, besides those of links */
    uint32_t n_links;
    struct link_load *links;
    struct daemon_load *daemons;
    struct work work;
    double busiest_blocks;

    uint32_t step;
    double step_hops, step_seconds, step_link_seconds[DIRECTIONS];

    int64_t arcs_left;
    double walked, skipped; /* transfers */
    struct path last_walk;  /* for one byte */
};

static void raise_to(double *most, double value)
{
    if (value > *most)
        *most = value;
}

struct meter *meter_create(const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    struct meter *meter = ARENA_ARRAY(job->arena, struct meter, 1);
    bool both = job->kind == CALL_ALLREDUCE || job->kind == CALL_BARRIER;
    bool backward = job->traits->reduces || job->kind == CALL_GATHER;

    *meter = (struct meter){
        .job = job,
        .fabric = fabric,
        .runs = {both || !backward, both || backward},
        .element_bytes = {type_size(job->call.type), call_partial_size(&job->call, job->view)},
        .weight = 1,
        .folds = {0, job->traits->reduces},
        .n_links = fabric->overlay ? 2 * fabric->n_daemons : fabric->n_arcs,
        .daemons = ARENA_ARRAY(job->arena, struct daemon_load, fabric->n_daemons),
        .arcs_left = WALK_ARCS + (int64_t)WALK_ARCS_PER_ARC * fabric->n_arcs,
    };
    meter->links = ARENA_ARRAY(job->arena, struct link_load, meter->n_links);
    live_renew(job->live);
    live_limit(job->live, meter->arcs_left);
    return meter;
}

void meter_partials(struct meter *meter)
{
    meter->runs[FORWARD] = true;
    meter->runs[BACKWARD] = false;
    meter->folds[FORWARD] = 2; /* a sum that is both sent and added to needs a copy */
    meter->element_bytes[FORWARD] = meter->element_bytes[BACKWARD];
}

void meter_sample(struct meter *meter, double weight)
{
    meter->weight = weight;
}

void meter_set_busiest(struct meter *meter, double blocks)
{
    meter->busiest_blocks = blocks;
}

static void add_frames(struct frames *sum, struct frames frames, double times)
{
    sum->n[0] += times * frames.n[0];
    sum->n[1] += times * frames.n[1];
    sum->pairs += times * frames.pairs;
}

static double link_rate(const struct meter *meter, uint32_t link)
{
    return meter->fabric->overlay ? meter->fabric->link_rate : meter->fabric->arcs[link].rate;
}

/* Returns the seconds that a byte takes there. */
static double load_link(struct meter *meter, uint32_t index, const struct burden *burden)
{
    struct link_load *link = &meter->links[index];
    double seconds = 1 / link_rate(meter, index);

    link->bytes += burden->bytes;
    add_frames(&link->frames, burden->frames, 1);
    if (link->step != meter->step) {
        link->step = meter->step;
        link->step_bytes[FORWARD] = link->step_bytes[BACKWARD] = 0;
    }
    link->step_bytes[burden->direction] += (float)burden->bytes;
    raise_to(&meter->step_link_seconds[burden->direction],
             link->step_bytes[burden->direction] * seconds);
    return seconds;
}

/* Loads the way from one daemon to the next, and moves 'arc' past it. Returns the seconds that a
 * byte takes: passive switches cut through, so those of the slowest link. */
static double load_hop(struct meter *meter, const uint32_t **arc, const struct burden *burden)
{
    const struct fabric *fabric = meter->fabric;
    uint32_t from = fabric->arcs[**arc].from, here;
    double seconds = 0;

    do {
        if (!fabric->overlay)
            raise_to(&seconds, load_link(meter, **arc, burden));
        here = fabric->arcs[*(*arc)++].to;
    } while (here >= fabric->n_daemons);
    if (fabric->overlay) {
        load_link(meter, 2 * from, burden);
        seconds = load_link(meter, 2 * here + 1, burden);
    }
    add_frames(&meter->daemons[from].frames, burden->frames, 1);
    add_frames(&meter->daemons[here].frames, burden->frames, 1);
    return seconds;
}

/* Returns the path of one byte. */
static struct path walk(struct meter *meter, uint32_t from, uint32_t to, unsigned ties,
                        const struct burden *burden)
{
    struct path path = {.streams = 1};

    meter->daemons[from].value_bytes += burden->bytes / 2;
    meter->daemons[to].value_bytes += burden->bytes / 2;
    meter->daemons[to].folded_bytes += meter->folds[burden->direction] * burden->bytes;
    if (meter->arcs_left < 0 || !live_affords(meter->job->live, from, to)) {
        meter->skipped++;
        return meter->last_walk;
    }

    struct trail trail = live_trail(meter->job->live, from, to, ties);
    meter->arcs_left -= trail.n;
    for (const uint32_t *arc = trail.arcs; arc < trail.arcs + trail.n;) {
        double seconds = load_hop(meter, &arc, burden);

        path.hops++;
        path.seconds += seconds;
        raise_to(&path.slowest, seconds);
    }
    meter->walked++;
    return meter->last_walk = path;
}

static struct path run_one_way(struct meter *meter, struct traffic t, enum direction direction)
{
    struct work *work = &meter->work;
    double raw = direction == BACKWARD && meter->job->raw ? t.last_hops / t.times : 0;
    double widest = t.share * meter->element_bytes[raw == 1 ? FORWARD : direction];
    double piece = t.share * (raw * meter->element_bytes[FORWARD] +
                              (1 - raw) * meter->element_bytes[direction]);
    double times = t.times * meter->weight;
    struct burden burden = {
        direction, times * t.blocks * piece, {{times, times * t.blocks}, meter->weight}};
    struct path path = direction == FORWARD
                           ? walk(meter, t.from, t.to, t.ties, &burden)
                           : walk(meter, t.to, t.from, route_back(t.ties), &burden);

    work->bytes += path.hops * burden.bytes;
    work->copied_bytes += t.blocks > 1 ? burden.bytes : 0;

    add_frames(&work->frames, burden.frames, path.hops);
    raise_to(&work->stream_hops, path.hops);
    raise_to(&work->largest_chunk[0], t.blocks * widest);
    raise_to(&work->largest_chunk[1], widest);
    return (struct path){.streams = t.times,
                         .hops = t.times * path.hops,
                         .seconds = t.times * t.blocks * piece * path.seconds,
                         .slowest = t.blocks * piece * path.slowest};
}

struct path meter_transfer(struct meter *meter, struct traffic traffic)
{
    struct path path = {};

    for (enum direction direction = FORWARD; direction < DIRECTIONS; direction++)
        if (meter->runs[direction] && traffic.blocks > 0 && traffic.times > 0)
            path = path_then(path, run_one_way(meter, traffic, direction));
    raise_to(&meter->step_hops, path.hops);
    raise_to(&meter->step_seconds, path.seconds);
    return path;
}

static double delay_of(const struct fabric *fabric, double hops, double waits)
{
    return hops * fabric->hop_seconds + (2 * hops + waits) * fabric->chunk_seconds;
}

void meter_path(struct meter *meter, struct path path)
{
    raise_to(&meter->work.path_delay, delay_of(meter->fabric, path.hops, path.waits));
    raise_to(&meter->work.path_seconds, path.seconds + path.queued);
    raise_to(&meter->work.fill_seconds, path.seconds - path.slowest);
    raise_to(&meter->work.path_hops, path.hops);
}

void meter_step(struct meter *meter)
{
    double *link_seconds = meter->step_link_seconds;

    raise_to(&meter->step_seconds, link_seconds[FORWARD] + link_seconds[BACKWARD]);
    meter->work.path_delay += delay_of(meter->fabric, meter->step_hops, 0);
    meter->work.path_seconds += meter->step_seconds;
    meter->work.path_hops += meter->step_hops;
    meter->step_hops = meter->step_seconds = link_seconds[FORWARD] = link_seconds[BACKWARD] = 0;
    meter->step++;
}

static void find_busiest_link(struct meter *meter, double scale)
{
    struct work *work = &meter->work;
    uint32_t busiest = 0;

    for (uint32_t i = 1; i < meter->n_links; i++)
        if (meter->links[i].bytes * link_rate(meter, busiest) >
            meter->links[busiest].bytes * link_rate(meter, i))
            busiest = i;
    if (meter->busiest_blocks > 0)
        scale = meter->busiest_blocks * meter->element_bytes[FORWARD] / meter->links[busiest].bytes;
    work->link_rate = link_rate(meter, busiest);
    work->link_bytes = scale * meter->links[busiest].bytes;
    add_frames(&work->link_frames, meter->links[busiest].frames, scale);
}

struct work meter_finish(struct meter *meter)
{
    struct work *work = &meter->work;
    double scale = 1 + meter->skipped / meter->walked;

    find_busiest_link(meter, scale);
    for (uint32_t d = 0; d < meter->fabric->n_daemons; d++) {
        raise_to(&work->value_bytes, meter->daemons[d].value_bytes);
        if (d < meter->fabric->n_hosts)
            raise_to(&work->folded_bytes, meter->daemons[d].folded_bytes);
        raise_to(&work->daemon_frames.n[0], scale * meter->daemons[d].frames.n[0]);
        raise_to(&work->daemon_frames.n[1], scale * meter->daemons[d].frames.n[1]);
        raise_to(&work->daemon_frames.pairs, scale * meter->daemons[d].frames.pairs);
    }
    return *work;
}
