/* Time goes in steps, in each of which rates are fixed. Events within a step still happen at their
 * own times: a chunk that starts in mid-step gets its rate at the next, from its true start on. */
#include "admin/simulate/fluid.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "admin/simulate/currents.h"
#include "admin/simulate/skew.h"
#include "daemon/link/sim.h"
#include "daemon/link/sim_agenda.h"

/* A stream's state. Counts are of slices. */
struct strand {
    uint16_t ready, started, arrived;
    bool moving, blocked;
    uint32_t next_blocked;
    float delay; /* from a chunk's end to its arrival */
};

struct post {
    bool late;
    uint32_t degree;  /* streams in and out */
    uint32_t retired; /* slices */
    uint32_t blocked; /* the first stream that waits for this window to move */
    uint32_t turn, sends_out;
    double frames;
};

/* The context of the first is a post, and of the others a strand. */
enum event_kind {
    WAKING,
    ENDING,
    ARRIVAL,
    EVENT_KINDS,
};

struct fluid {
    const struct web *web;
    const struct fluid_options *options;
    uint32_t n_slices, window;
    double frames_each; /* the real slices that one of these stands for */
    struct strand *strands;
    struct post *posts;
    uint32_t *inputs_seen, *streams_seen; /* by knot and by daemon, for each open slice */
    struct currents currents;
    struct agenda events[EVENT_KINDS];
    double clock, last_arrival;
    double chunks, chunks_ended;
    bool starved;
};

static bool takes_turns(const struct fluid *f, const struct knot *knot)
{
    return f->web->sends_at_once && knot->bytes > 0;
}

static void schedule(struct fluid *f, enum event_kind kind, double time, void *context)
{
    if (agenda_reserve(&f->events[kind], f->events[kind].count + 1))
        agenda_add(&f->events[kind], time, nullptr, context);
    else
        f->starved = true;
}

/* Each relay takes a whole frame before it passes it on. */
static void start(struct fluid *f, uint32_t k)
{
    const struct fabric *fabric = f->web->fabric;
    const struct knot *knot = &f->web->knots[k];
    double frame = knot->bytes + (double)sizeof(struct frame), delay = 0;

    f->strands[k].started++;
    f->strands[k].moving = true;
    f->starved |= !currents_add(&f->currents, k, frame * f->frames_each, f->clock);

    struct trail trail = live_trail(f->web->live, knot->from, knot->to, knot->ties);
    for (uint32_t at = knot->from; !f->starved && trail.n;) {
        uint32_t peer = live_hop(f->web->live, &trail), wire = 0;
        bool relays = at != knot->from;

        f->posts[at].frames += f->frames_each;
        f->posts[peer].frames += f->frames_each;
        while (!f->starved && at != peer)
            f->starved = !currents_extend(&f->currents, wire = sim_next_wire(fabric, &at, peer));
        delay += fabric->hop_seconds + (relays ? frame / sim_wire_rate(fabric, wire) : 0);
    }
    f->strands[k].delay = (float)delay;
}

static void take_turns(struct fluid *f, uint32_t vertex)
{
    struct post *post = &f->posts[vertex];

    for (; post->turn < f->web->first_knot[vertex + 1]; post->turn++) {
        if (!takes_turns(f, &f->web->knots[post->turn]))
            continue;
        if (!f->strands[post->turn].ready || post->sends_out == f->web->sends_at_once)
            return;
        post->sends_out++;
        start(f, post->turn);
    }
}

static void try_start(struct fluid *f, uint32_t k)
{
    const struct knot *knot = &f->web->knots[k];
    struct strand *strand = &f->strands[k];
    struct post *from = &f->posts[knot->from], *to = &f->posts[knot->to];
    struct post *behind = from->retired < to->retired ? from : to;

    if (from->late)
        return;
    if (takes_turns(f, knot)) {
        take_turns(f, knot->from);
    } else if (strand->moving || strand->blocked || strand->started == strand->ready) {
        return;
    } else if (strand->started < behind->retired + f->window) {
        start(f, k);
    } else {
        strand->blocked = true;
        strand->next_blocked = behind->blocked;
        behind->blocked = k;
    }
}

/* Counts one of 'total' for an open slice, and returns whether it was the last. */
static bool is_last(const struct fluid *f, uint32_t *seen, uint32_t index, uint32_t slice,
                    uint32_t total)
{
    uint32_t *count = &seen[(size_t)index * f->window + slice % f->window];

    *count = (*count + 1) % total;
    return *count == 0;
}

/* The knot's value for this slice has reached its consumers. */
static void fire(struct fluid *f, uint32_t k, uint32_t slice)
{
    const struct knot *knots = f->web->knots;

    for (uint32_t i = knots[k].first_consumer; i < knots[k + 1].first_consumer; i++) {
        uint32_t next = f->web->consumers[i];

        if (knots[next].n_inputs > 1 &&
            !is_last(f, f->inputs_seen, next, slice, knots[next].n_inputs))
            continue;
        if (knots[next].to == NO_VERTEX) {
            fire(f, next, slice);
        } else {
            f->strands[next].ready++;
            try_start(f, next);
        }
    }
}

static void settle(struct fluid *f, uint32_t vertex, uint32_t slice)
{
    struct post *post = &f->posts[vertex];
    uint32_t k = post->blocked;

    if (!is_last(f, f->streams_seen, vertex, slice, post->degree))
        return;
    post->retired++;
    post->blocked = NO_KNOT;
    for (uint32_t next; k != NO_KNOT; k = next) {
        next = f->strands[k].next_blocked;
        f->strands[k].blocked = false;
        try_start(f, k);
    }
}

static void wake(struct fluid *f, uint32_t vertex)
{
    f->posts[vertex].late = false;
    for (uint32_t k = f->web->first_knot[vertex]; k < f->web->first_knot[vertex + 1]; k++)
        if (f->strands[k].ready)
            try_start(f, k);
}

static void arrive(struct fluid *f, uint32_t k)
{
    uint32_t slice = f->strands[k].arrived++;

    fire(f, k, slice);
    settle(f, f->web->knots[k].from, slice);
    settle(f, f->web->knots[k].to, slice);
}

static void end(struct fluid *f, uint32_t k)
{
    const struct knot *knot = &f->web->knots[k];
    double arrival = f->clock + f->strands[k].delay;

    f->chunks_ended++;
    f->last_arrival = fmax(f->last_arrival, arrival);
    if (f->n_slices > 1 || knot[0].first_consumer < knot[1].first_consumer)
        schedule(f, ARRIVAL, arrival, &f->strands[k]);
    f->strands[k].moving = false;
    f->posts[knot->from].sends_out -= takes_turns(f, knot);
    try_start(f, k);
}

/* The time of the next event, or INFINITY. */
static double next_event(const struct fluid *f, enum event_kind *kind)
{
    double time = INFINITY;

    for (enum event_kind k = 0; k < EVENT_KINDS; k++) {
        if (f->events[k].count && f->events[k].heap[0].time < time) {
            time = f->events[k].heap[0].time;
            *kind = k;
        }
    }
    return time;
}

/* At least to the next event, and so far that one current in 'resolution' is likely to end. */
static double step_end(const struct fluid *f, double now)
{
    const struct currents *c = &f->currents;
    enum event_kind kind;
    double next = next_event(f, &kind), endings_per_second = 0;

    for (const struct current *current = c->items; current < c->items + c->count; current++) {
        const struct knot *knot = &f->web->knots[current->owner];

        next = fmin(next, current_end(current));
        endings_per_second += current->rate / (knot->bytes + (double)sizeof(struct frame));
    }
    if (!c->count)
        return fmax(next, now);
    return fmax(next, now + (double)c->count * f->frames_each / endings_per_second /
                                f->options->resolution);
}

/* Currents that end with the step end at exactly one time, or rounding would part a lockstep. */
static void step_to(struct fluid *f, double time)
{
    struct currents *c = &f->currents;

    for (const struct current *current = c->items; current < c->items + c->count; current++) {
        double end = current_end(current);

        if (current_ends_by(current, time))
            schedule(f, ENDING, end < time * (1 - SAME_TIME) ? end : time,
                     &f->strands[current->owner]);
    }
    currents_advance(c, time);
    for (enum event_kind kind = WAKING; next_event(f, &kind) <= time;) {
        struct appointment event = agenda_take(&f->events[kind]);

        f->clock = event.time;
        if (kind == WAKING)
            wake(f, (uint32_t)((struct post *)event.context - f->posts));
        else
            (kind == ENDING ? end
                            : arrive)(f, (uint32_t)((struct strand *)event.context - f->strands));
    }
}

static void begin(struct fluid *f)
{
    const struct web *web = f->web;

    for (uint32_t vertex = 0; vertex < web->fabric->n_daemons; vertex++)
        f->posts[vertex] =
            (struct post){.late = true, .blocked = NO_KNOT, .turn = web->first_knot[vertex]};
    for (uint32_t k = 0; k < web->n_knots; k++) {
        if (web->knots[k].to == NO_VERTEX)
            continue;
        f->posts[web->knots[k].from].degree++;
        f->posts[web->knots[k].to].degree++;
        f->strands[k].ready = web->knots[k].n_inputs ? 0 : (uint16_t)f->n_slices;
        f->chunks += f->n_slices;
    }
    for (uint32_t vertex = 0; vertex < web->fabric->n_daemons; vertex++)
        schedule(f, WAKING, skew_of(vertex, f->options->skew_seconds), &f->posts[vertex]);
}

static struct fluid_times flow(struct fluid *f)
{
    double frames = 0;
    enum event_kind kind;

    begin(f);
    for (double now = 0; !f->starved && (f->currents.count || next_event(f, &kind) < INFINITY);) {
        currents_share(&f->currents);
        now = step_end(f, now);
        step_to(f, now);
        progress_show(f->options->progress, "simulating", f->chunks_ended / f->chunks);
    }
    for (uint32_t vertex = 0; vertex < f->web->fabric->n_daemons; vertex++)
        frames = fmax(frames, f->posts[vertex].frames);
    return (struct fluid_times){f->last_arrival, frames * f->web->fabric->chunk_seconds};
}

static int run_slices(const struct web *web, uint32_t n_slices, const struct fluid_options *options,
                      struct fluid_times *times)
{
    size_t window = min_u64(web->window, n_slices), n_daemons = web->fabric->n_daemons;
    struct fluid f = {.web = web,
                      .options = options,
                      .n_slices = n_slices,
                      .window = (uint32_t)window,
                      .frames_each = n_slices == 1 ? (double)web->n_slices : 1,
                      .strands = calloc(web->n_knots + 1, sizeof(*f.strands)),
                      .posts = calloc(n_daemons, sizeof(*f.posts)),
                      .inputs_seen = calloc(window * web->n_knots + 1, sizeof(uint32_t)),
                      .streams_seen = calloc(window * n_daemons + 1, sizeof(uint32_t))};

    f.starved = !currents_init(&f.currents, web->fabric) || !f.strands || !f.posts ||
                !f.inputs_seen || !f.streams_seen;
    if (!f.starved)
        *times = flow(&f);
    currents_clear(&f.currents);
    for (enum event_kind kind = 0; kind < EVENT_KINDS; kind++)
        agenda_clear(&f.events[kind]);
    free(f.strands);
    free(f.posts);
    free(f.inputs_seen);
    free(f.streams_seen);
    return f.starved ? -ENOMEM : 0;
}

int fluid_run(const struct web *web, const struct fluid_options *options, struct fluid_times *times)
{
    uint32_t third = FLUID_SLICES_MAX / 3;
    struct fluid_times longer = {};

    /* Where nothing is forwarded, a stream's slices flow as one. */
    if (!web->forwards || web->n_slices <= FLUID_SLICES_MAX)
        return run_slices(web, web->forwards ? (uint32_t)web->n_slices : 1, options, times);
    if (run_slices(web, third, options, times) < 0 ||
        run_slices(web, 2 * third, options, &longer) < 0)
        return -ENOMEM;

    double further = (double)(web->n_slices - third) / third;

    times->links += (longer.links - times->links) * further;
    times->daemons += (longer.daemons - times->daemons) * further;
    return 0;
}
