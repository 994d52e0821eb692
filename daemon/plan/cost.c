#include "daemon/plan/cost.h"

#include <math.h>

#include "daemon/plan/forest.h"
#include "daemon/plan/meter.h"

#define HEADER_BYTES 80
#define CREDIT_STEPS 4
#define COPY_RATE 10e9

/* How much of the daemon's CPU time the applications feel. Over TCP it is the kernel's, on their
 * processors. Over RDMA the daemon polls for as long as a call lasts, whatever its plan. */
static const double felt_share[] = {
    [TRANSPORT_TCP] = 1, [TRANSPORT_AUTO] = 1.0 / 2, [TRANSPORT_RDMA] = 1.0 / 8};

/* A frame also wakes threads and spoils caches, so its time counts this many times. Those for the
 * further blocks of one transfer come along with the first, and count once. */
#define FRAME_WORK_WEIGHT 4

/* Daemons are never quite in step, so a call loses about this many chunks' time on some link,
 * though no more than it spends there. */
#define STALLED_CHUNKS 4

/* Connections that share a link do not keep the slices' order, and lose this much of its time. */
#define CONTENTION_LOSS 0.1

/* A pipeline stays full if it covers its latency with some queueing, and a daemon's pauses. */
#define QUEUEING 2
#define JITTER_SECONDS 2e-3
#define SPARE_SLICES 2

#define CHUNK_LIMIT (8.0 * MIB)
#define CHUNK_MAX (512.0 * KIB)
#define CHUNK_MIN (4.0 * KIB)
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

/* The first slice takes its latency, and each further one the period of the tightest resource. */
struct pace {
    double latency, period;
};

static struct pace pace_of(const struct pricing *p, double elements)
{
    const struct work *work = &p->work;
    double link = (elements * work->link_bytes + HEADER_BYTES * work->link_frames.n[p->by_block]) /
                  work->link_rate;
    double cpu = work->daemon_frames.n[p->by_block] * p->job->fabric->chunk_seconds;
    double wire = fmax(elements * work->path_seconds, link + elements * work->fill_seconds);

    if (p->by_block) /* blocks follow one another down a path as slices do */
        wire = fmin(wire, link + (work->path_hops - 1) * elements * work->largest_chunk[1] /
                                     work->link_rate);
    /* The busiest daemon's last frame has half of the longest way before it, on average. */
    double last_way = fmax(work->path_delay / 2, p->job->fabric->hop_seconds);

    return (struct pace){fmax(work->path_delay + wire, cpu + last_way), fmax(link, cpu)};
}

/* A slice that only flows one way leaves each daemon as soon as it is sent on. Any other stays open
 * until data comes back. */
static bool comes_back(const struct job *job)
{
    return !job->traits->rooted && job->kind != CALL_SCAN;
}

/* What a socket or a NIC has taken cannot be overtaken. So where one tree's leaves share links with
 * another's inner edges, every slice that is open too early delays the older ones. */
static uint32_t slices_at_once(const struct pricing *p, uint64_t slice)
{
    const struct job *job = p->job;
    uint64_t most = min_u64(view_window(job->view, &job->call) / slice, SLICES_IN_FLIGHT_MAX);

    if (job->choice.n_trees < 2 || !comes_back(job))
        return (uint32_t)most;

    struct pace pace = pace_of(p, (double)slice);
    return (uint32_t)fmin(
        (double)most,
        ceil(SPARE_SLICES + (QUEUEING * pace.latency + JITTER_SECONDS) / pace.period));
}

/* How long a daemon keeps a slice open: from its grant until the last acknowledgement. In a single
 * tree that flows one way, that spans only the streams into it and out of it. */
static double open_seconds(const struct pricing *p, struct pace pace)
{
    const struct job *job = p->job;
    double hops = p->work.stream_hops, busy = pace.latency;

    if (!comes_back(job) && job->choice.n_trees < 2)
        busy = fmin(busy, pace.period + 2 * hops * pace.latency / p->work.path_hops);
    return busy + 2 * hops * job->fabric->hop_seconds;
}

/* The most that one daemon sends to another, for each element. Trees may share their edges. */
static double pair_bytes(const struct pricing *p)
{
    return p->job->choice.n_trees > 1 ? p->work.link_bytes : p->work.largest_chunk[0];
}

/* What a call that is too large for standing credit adds: the way of its first grants, and a grant
 * and an acknowledgement for each pair, as far as links do not hide those. */
static double granting_seconds(const struct pricing *p, double seconds, double data_frames)
{
    const struct fabric *fabric = p->job->fabric;
    double frames = data_frames + 2 * p->work.daemon_frames.pairs;

    return fmax(2 * p->work.stream_hops * fabric->hop_seconds,
                frames * fabric->chunk_seconds + fabric->hop_seconds - seconds);
}

/* Grants and acknowledgements each go once for a step of a quarter window, which leaves about half
 * a step unused. */
static double seconds_for(const struct pricing *p, uint64_t count, uint64_t slice)
{
    double slices = slices_of(count, slice), window = slices_at_once(p, slice);
    double step = fmax(floor(window / CREDIT_STEPS), 1);
    struct pace pace = pace_of(p, (double)count / slices);
    double frames = p->work.daemon_frames.n[p->by_block] + 2 * p->work.daemon_frames.pairs / step;
    double period = fmax(pace.period, open_seconds(p, pace) / (window - (step - 1) / 2));
    double first = fmin(slices, window); /* these wait for no credit */
    double seconds = pace.latency + (first - 1) * pace.period;

    if (slices > 1 || (double)count * pair_bytes(p) > STANDING_CALL_BYTES)
        seconds += granting_seconds(p, seconds, first * p->work.daemon_frames.n[p->by_block]);
    return seconds + (slices - first) * fmax(period, frames * p->job->fabric->chunk_seconds);
}

/* The most that one host reduces, and a member's mean copies into merged chunks and out of them. */
static double memory_seconds(const struct pricing *p)
{
    double copied = p->by_block ? 0 : 2 * p->work.copied_bytes / p->job->view->n_members;

    return (p->work.folded_bytes + copied) * (double)p->job->call.count / COPY_RATE;
}

/* A member's mean work on frames and their bytes. A pair's first frame finds both ends cold, and
 * counts once more. */
static double link_work_seconds(const struct pricing *p, uint64_t slice)
{
    const struct job *job = p->job;
    const double *n = p->work.frames.n;
    double frames =
        ((FRAME_WORK_WEIGHT - 1) * n[0] + n[p->by_block]) * slices_of(job->call.count, slice);
    double bytes = p->work.bytes * (double)job->call.count;

    return 2 * ((frames + p->work.frames.pairs) * job->fabric->chunk_seconds + bytes / COPY_RATE) /
           job->view->n_members;
}

/* The first slice goes from the ranks to the daemon, and the last one back, while links are idle.
 */
static double staging_seconds(const struct job *job, uint64_t slice)
{
    double ranks = job->view->n_ranks;
    double blocks = (job->traits->in_blocks ? ranks : 1) + (job->traits->out_blocks ? ranks : 1);

    return blocks * (double)(slice * type_size(job->call.type)) / COPY_RATE;
}

static double largest_chunk(const struct pricing *p, uint64_t slice)
{
    return (double)slice * p->work.largest_chunk[p->by_block];
}

static double score_of(const struct pricing *p, uint64_t slice)
{
    const struct job *job = p->job;
    double work = link_work_seconds(p, slice) + memory_seconds(p) + staging_seconds(job, slice);
    double link_bytes = p->work.link_bytes * (double)job->call.count;
    double lost_bytes = fmin(STALLED_CHUNKS * largest_chunk(p, slice), link_bytes) +
                        job->algorithm->contends * CONTENTION_LOSS * link_bytes;

    return seconds_for(p, job->call.count, slice) + felt_share[job->fabric->transport] * work +
           lost_bytes / p->work.link_rate;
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
            (double)slice * p->work.value_bytes > (double)window_limit(p->job->view->n_members));
}

static void try_slices(const struct pricing *p, const struct wish *wish, struct choice *best)
{
    const struct job *job = p->job;
    uint64_t slice = min_u64(job->call.count, view_window(job->view, &job->call) / 2);
    bool fixed = wish->slice || wish->chunk_bytes || job->traits->counts == COUNTS_PAIRED;

    while (slice > 1 && too_large(p, wish, slice))
        slice /= 2;
    do {
        double score = score_of(p, slice);

        if (cost_is_less(score, best->score)) {
            best->score = score;
            best->seconds = seconds_for(p, job->count, slice);
            best->slice = slice;
            best->slices_at_once = slices_at_once(p, slice);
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
