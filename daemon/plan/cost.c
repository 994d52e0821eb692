#include "daemon/plan/cost.h"

#include <math.h>

#include "daemon/plan/forest.h"
#include "daemon/plan/meter.h"

#define HEADER_BYTES 80
#define SLICES_IN_FLIGHT 64
#define COPY_RATE 10e9

/* A frame's CPU time is taken from the application, so it counts this many times. */
#define FRAME_WORK_WEIGHT 4

/* Daemons are never quite in step, so a call loses about this many chunks' time on some link. */
#define STALLED_CHUNKS 2

#define CHUNK_LIMIT (8.0 * MIB)
#define CHUNK_MAX (512.0 * KIB)
#define CHUNK_MIN (4.0 * KIB)
#define VALUES_MAX (4.0 * MIB)
/* A stream for each block multiplies the stages of a plan. */
#define BLOCK_STREAMS_MAX 8192

#define CLEARLY_LESS 0.9999

struct pricing {
    const struct job *job;
    struct work work;
    bool by_block;
};

static double slices_of(uint64_t count, uint64_t slice)
{
    return (double)div_ceil(count, slice);
}

/* A slice that only flows one way leaves each daemon as soon as it is sent on. Any other stays open
 * until data comes back, so the window limits how many can overlap. */
static double slices_at_once(const struct job *job, uint64_t slice)
{
    if (job->traits->rooted || job->kind == CALL_SCAN)
        return INFINITY;
    return (double)min_u64(call_window(&job->call, job->view->n_ranks) / slice, SLICES_IN_FLIGHT);
}

/* The first slice takes its latency, and each further one the time of the tightest resource. */
static double seconds_for(const struct pricing *p, uint64_t count, uint64_t slice)
{
    const struct work *work = &p->work;
    double slices = slices_of(count, slice), elements = (double)count / slices;
    double link = (elements * work->link_bytes + HEADER_BYTES * work->link_frames.n[p->by_block]) /
                  work->link_rate;
    double cpu = work->daemon_frames.n[p->by_block] * p->job->fabric->chunk_seconds;
    double wire = fmax(elements * work->path_seconds, link + elements * work->fill_seconds);

    if (p->by_block) /* blocks follow one another down a path as slices do */
        wire = fmin(wire, link + (work->path_hops - 1) * elements * work->largest_chunk[1] /
                                     work->link_rate);

    double latency = fmax(work->path_delay + wire, cpu + p->job->fabric->hop_seconds);
    return latency + (slices - 1) * fmax(fmax(link, cpu), latency / slices_at_once(p->job, slice));
}

/* A member's mean work on frames and copies; the most that one host reduces; and the one slice that
 * passes between ranks and daemon while the links are idle. */
static double work_charge(const struct pricing *p, uint64_t slice)
{
    const struct job *job = p->job;
    double frames = 2 * p->work.frames.n[p->by_block] * slices_of(job->call.count, slice);
    double bytes =
        (2 * p->work.bytes + (p->by_block ? 0 : p->work.copied_bytes)) * (double)job->call.count;
    double staged = 2.0 * (double)(slice * type_size(job->call.type)) *
                    (job_has_blocks(job) ? job->view->n_ranks : 1);

    return (FRAME_WORK_WEIGHT * frames * job->fabric->chunk_seconds + bytes / COPY_RATE) /
               job->view->n_members +
           (staged + p->work.folded_bytes * (double)job->call.count) / COPY_RATE;
}

static double largest_chunk(const struct pricing *p, uint64_t slice)
{
    return (double)slice * p->work.largest_chunk[p->by_block];
}

static double mean_chunk(const struct pricing *p, uint64_t slice)
{
    return (double)slice * p->work.bytes / p->work.frames.n[p->by_block];
}

static bool too_large(const struct pricing *p, const struct wish *wish, uint64_t slice)
{
    if (largest_chunk(p, slice) > CHUNK_LIMIT)
        return true;
    if (wish->slice)
        return slice > wish->slice;
    if (wish->chunk_bytes)
        return largest_chunk(p, slice) > (double)wish->chunk_bytes;
    return mean_chunk(p, slice / 2) > CHUNK_MIN &&
           (largest_chunk(p, slice) > CHUNK_MAX ||
            (double)slice * p->work.value_bytes > VALUES_MAX);
}

static void try_slices(const struct pricing *p, const struct wish *wish, struct choice *best)
{
    const struct job *job = p->job;
    uint64_t slice = min_u64(job->call.count, call_window(&job->call, job->view->n_ranks) / 2);
    bool fixed = wish->slice || wish->chunk_bytes || job->traits->counts == COUNTS_PAIRED;

    while (slice > 1 && too_large(p, wish, slice))
        slice /= 2;
    do {
        double score = seconds_for(p, job->call.count, slice) + work_charge(p, slice) +
                       STALLED_CHUNKS * largest_chunk(p, slice) / p->work.link_rate;

        if (cost_is_less(score, best->score)) {
            best->score = score;
            best->seconds = seconds_for(p, job->count, slice);
            best->slice = slice;
            best->by_block = p->by_block;
            best->chunk_bytes = (uint64_t)ceil(largest_chunk(p, slice));
        }
        slice /= 2;
    } while (!fixed && slice && mean_chunk(p, slice) > CHUNK_MIN);
}

bool cost_is_less(double score, double other)
{
    return score < CLEARLY_LESS * other;
}

void cost_settle(struct job *job, const struct wish *wish)
{
    struct meter *meter = meter_create(job);

    (job->algorithm->grow ? forest_measure : job->algorithm->measure)(job, meter);

    struct pricing pricing = {job, meter_finish(meter), false};
    job->choice.score = INFINITY;
    try_slices(&pricing, wish, &job->choice);
    pricing.by_block = true;
    if (pricing.work.copied_bytes > 0 && job->traits->counts != COUNTS_PAIRED &&
        pricing.work.daemon_frames.n[1] <= BLOCK_STREAMS_MAX)
        try_slices(&pricing, wish, &job->choice);
}
