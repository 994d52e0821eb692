#include "daemon/engine/run.h"

#define STANDING_CALL_FRAMES (STANDING_FRAMES / 2)
/* Short payloads are quicker copied, and so are those of a call that stays in the cache. */
#define LOAN_MIN_BYTES (64 * KIB)

static const struct partner *partner_at(const struct run *run, uint32_t p)
{
    return &run->program->partners[p];
}

static const uint32_t *streams_in(const struct run *run, uint32_t p)
{
    return run->program->streams + partner_at(run, p)->first_stream;
}

static const uint32_t *streams_out(const struct run *run, uint32_t p)
{
    return streams_in(run, p) + partner_at(run, p)->n_in;
}

/* What one direction carries in the whole call. Both ends work out the same. */
struct load {
    uint32_t slices; /* 0 if nothing */
    bool small;
};

static struct load weigh(const struct run *run, const uint32_t *streams, uint32_t n)
{
    uint64_t bytes = 0;
    uint32_t slices = 0, frames = 0;

    for (uint32_t i = 0; i < n; i++) {
        uint64_t first = value_bytes(run, 0, streams[i]);
        uint32_t length = value_slices(run, streams[i]);

        if (first || length > 1 || stage_is_token(&run->plan->stages[streams[i]])) {
            slices = (uint32_t)max_u64(slices, length);
            bytes += first;
            frames++;
        }
    }
    return (struct load){slices, slices <= 1 && bytes <= STANDING_CALL_BYTES &&
                                     frames <= STANDING_CALL_FRAMES};
}

static struct frame frame_for(const struct run *run, enum frame_kind kind)
{
    return (struct frame){.kind = kind,
                          .seq = run->seq,
                          .call = run->call,
                          .view = run->era->view->number,
                          .signature = run->signature};
}

static void send_credit(struct run *run, uint32_t p, unsigned flags)
{
    struct exchange *x = &run->exchanges[p];
    struct frame frame = frame_for(run, FRAME_CREDIT);

    frame.flags = (uint8_t)flags;
    if (x->granting && run->admitted) {
        frame.credit.granted = x->told_granted =
            run->admitted < x->incoming ? run->admitted : ALL_SLICES;
        frame.credit.received = x->told_received = x->received;
        x->owed = false;
    }
    if (!channel_send_header(partner_at(run, p)->channel, &frame))
        run_break(run, OUT_OF_MEMORY);
}

void streams_open(struct run *run)
{
    for (uint32_t p = 0; p < run->program->n_partners; p++) {
        const struct partner *partner = partner_at(run, p);
        struct load in = weigh(run, streams_in(run, p), partner->n_in);
        struct load out = weigh(run, streams_out(run, p), partner->n_out);

        run->exchanges[p] = (struct exchange){.standing = out.small,
                                              .asked = !out.small,
                                              .granting = !in.small,
                                              .incoming = in.slices};
        /* A host grants of its own accord, but a router has yet to hear of the call. Nor would a
         * neighbour that wrongly expects little, and only it can tell that the counts differ. */
        if (!out.small && (partner->vertex >= run->era->view->fabric->n_hosts ||
                           (call_traits[run->call.kind].sparse && !run->call.count)))
            send_credit(run, p, FRAME_ASK);
    }
}

/* ---- Sending ---- */

static bool takes_turns(const struct run *run, uint32_t stage)
{
    return run->plan->sends_at_once && !stage_is_token(&run->plan->stages[stage]);
}

static void release_hold(struct slice *slice)
{
    if (--slice->holds == 0)
        run_make_due(slice->run);
}

static void chunk_done(struct packet *packet)
{
    struct chunk *chunk = CONTAINER_OF(packet, struct chunk, packet);
    struct run *run = chunk->slice->run;

    chunk->on_link = false;
    run->on_links--;
    run->sends_out -= packet->frame.length > 0;
    if (run->ended || run->plan->sends_at_once)
        run_make_due(run);
    release_hold(chunk->slice);
}

static struct packet packet_for(const struct slice *slice, uint32_t s)
{
    const struct plan *plan = slice->run->plan;
    const struct stage *stage = &plan->stages[s];
    const struct cell *value = &slice->cells[plan->inputs[stage->first_input]];
    struct packet packet = {.frame = frame_for(slice->run, FRAME_DATA), .done = chunk_done};

    packet.frame.ties = stage->ties;
    packet.frame.length = value->bytes;
    packet.frame.data.tag = stage->tag;
    packet.frame.data.slice = slice->number;
    if (stage_is_token(stage))
        packet.frame.data.proof = value->proof;
    else
        packet.payload = value->at;
    return packet;
}

static void transmit(struct slice *slice, uint32_t s)
{
    struct run *run = slice->run;
    const struct step *step = &run->program->steps[s];
    struct chunk *chunk = &slice->chunks[step->chunk];

    *chunk = (struct chunk){packet_for(slice, s), slice, true};
    if (chunk->packet.frame.length >= LOAN_MIN_BYTES && run->n_slices > run->window && run->site &&
        run->site->ops->lend)
        chunk->packet.loan =
            run->site->ops->lend(run->site, chunk->packet.payload, chunk->packet.frame.length);
    slice->holds++;
    run->on_links++;
    run->sends_out += chunk->packet.frame.length > 0;
    channel_transmit(partner_at(run, step->partner)->channel, &chunk->packet);
}

/* Sends a held chunk if there is credit for it. */
static bool try_send(struct slice *slice, uint32_t s)
{
    struct run *run = slice->run;
    uint32_t p = run->program->steps[s].partner;
    struct exchange *x = &run->exchanges[p];

    if (x->standing) {
        struct packet packet = packet_for(slice, s);
        enum standing outcome = channel_send_standing(partner_at(run, p)->channel, &packet);

        if (outcome == STANDING_SENT) {
            slice->cells[s].state = CELL_DONE;
            release_hold(slice);
        }
        if (outcome != STANDING_NEVER)
            return outcome == STANDING_SENT;
        x->standing = false;
        x->asked = true;
        send_credit(run, p, FRAME_ASK);
    }
    if (slice->number >= x->granted)
        return false;
    slice->cells[s].state = CELL_SENT;
    slice->holds += !slice->tallies[p].unacknowledged;
    slice->tallies[p].unacknowledged = true;
    transmit(slice, s);
    release_hold(slice);
    return true;
}

void streams_send(struct slice *slice, uint32_t s)
{
    if (!cell_travels(slice, s)) {
        slice->cells[s].state = CELL_DONE;
        return;
    }
    slice->cells[s].state = CELL_HELD;
    slice->holds++;
    if (takes_turns(slice->run, s))
        run_make_due(slice->run);
    else
        try_send(slice, s);
}

static void send_in_turn(struct run *run)
{
    if (run->turn_slice < run->retired) {
        run->turn_slice = run->retired;
        run->turn_stage = 0;
    }
    for (; run->turn_slice < run->admitted; run->turn_slice++, run->turn_stage = 0) {
        struct slice *slice = run_slice(run, run->turn_slice);

        for (; run->turn_stage < run->plan->n_stages; run->turn_stage++) {
            uint32_t s = run->turn_stage;

            if (run->plan->stages[s].kind != STAGE_SEND || !takes_turns(run, s) ||
                slice->cells[s].state == CELL_DONE)
                continue;
            if (slice->cells[s].state == CELL_WAITING ||
                run->sends_out >= run->plan->sends_at_once || !try_send(slice, s))
                return;
        }
    }
}

static void send_held(struct slice *slice, uint32_t p)
{
    const struct run *run = slice->run;

    for (uint32_t i = 0; i < partner_at(run, p)->n_out; i++) {
        uint32_t s = streams_out(run, p)[i];

        if (slice->cells[s].state == CELL_HELD && !takes_turns(run, s))
            try_send(slice, s);
    }
}

static void take_grant(struct run *run, uint32_t p, uint32_t granted)
{
    struct exchange *x = &run->exchanges[p];
    uint32_t number = (uint32_t)max_u64(x->granted, run->retired);

    x->granted = (uint32_t)max_u64(x->granted, granted);
    for (; number < min_u64(x->granted, run->admitted); number++)
        send_held(run_slice(run, number), p);
}

void streams_use_returns(struct flow *flow, const struct channel *channel)
{
    LIST_EACH (run, &flow->runs, struct run, in_flow) {
        uint32_t p = run_partner(run, channel->peer);

        if (p == NO_PARTNER || !run->exchanges[p].standing || !run->admitted || run->retired ||
            run->broken)
            continue;
        send_held(run_slice(run, 0), p);
        if (run->plan->sends_at_once)
            send_in_turn(run);
    }
}

static void take_acknowledgement(struct run *run, uint32_t p, uint32_t received)
{
    struct exchange *x = &run->exchanges[p];

    x->acknowledged = (uint32_t)max_u64(x->acknowledged, run->retired);
    for (; x->acknowledged < min_u64(received, run->admitted); x->acknowledged++) {
        struct slice *slice = run_slice(run, x->acknowledged);

        if (slice->tallies[p].unacknowledged) {
            slice->tallies[p].unacknowledged = false;
            release_hold(slice);
        }
    }
}

bool streams_take_credit(struct run *run, const struct frame *frame)
{
    uint32_t p = run_partner(run, frame->from);

    if (p == NO_PARTNER)
        return false;
    if (frame->flags & FRAME_ASK)
        run->exchanges[p].granting = run->exchanges[p].owed = true;
    take_acknowledgement(run, p, frame->credit.received);
    take_grant(run, p, frame->credit.granted);
    run_make_due(run);
    return true;
}

static void resend_slice(struct slice *slice, uint32_t p)
{
    const struct run *run = slice->run;

    for (uint32_t i = 0; slice->tallies[p].unacknowledged && i < partner_at(run, p)->n_out; i++) {
        uint32_t s = streams_out(run, p)[i];

        if (slice->cells[s].state == CELL_SENT &&
            !slice->chunks[run->program->steps[s].chunk].on_link)
            transmit(slice, s);
    }
}

void streams_resend(struct run *run)
{
    for (uint32_t p = 0; p < run->program->n_partners; p++) {
        const struct exchange *x = &run->exchanges[p];

        if (x->asked || x->granting)
            send_credit(run, p, x->asked ? FRAME_ASK : 0);
        for (uint32_t number = run->retired; number < run->admitted; number++)
            resend_slice(run_slice(run, number), p);
    }
}

/* ---- Receiving ---- */

/* Credit goes out in steps of a quarter window, and at once at the start and at the end. The first
 * grants double, so that links do not idle while the ranks fill the window. A call that fits one
 * window needs no acknowledgement before the last. */
static bool credit_is_due(struct run *run, uint32_t p)
{
    struct exchange *x = &run->exchanges[p];
    uint32_t step = (uint32_t)max_u64(run->window / 4, 1);

    while (x->received < run->admitted &&
           (x->received < run->retired || !run_slice(run, x->received)->tallies[p].missing))
        x->received++;
    if (x->received >= x->incoming)
        x->received = ALL_SLICES;
    if (x->owed || (x->received - x->told_received >= step &&
                    (x->received == ALL_SLICES || run->varying || run->n_slices > run->window)))
        return true;
    return x->told_granted != ALL_SLICES &&
           (run->admitted >= x->incoming ||
            run->admitted - x->told_granted >= min_u64(step, x->told_granted));
}

void streams_poll(struct run *run)
{
    if (run->plan->sends_at_once)
        send_in_turn(run);
    for (uint32_t p = 0; run->admitted && p < run->program->n_partners; p++)
        if (run->exchanges[p].granting && credit_is_due(run, p))
            send_credit(run, p, 0);
}

void streams_acknowledge_all(struct channel *channel, const struct frame *frame)
{
    struct frame answer = *frame;

    answer.flags = 0;
    answer.length = 0;
    answer.credit.granted = answer.credit.received = ALL_SLICES;
    channel_send_header(channel, &answer);
}

static uint32_t stream_of(const struct run *run, const struct frame *frame)
{
    uint32_t p = run_partner(run, frame->from);

    return p == NO_PARTNER ? NO_STAGE : program_stream(run->program, p, frame->data.tag);
}

static bool fits(const struct slice *slice, uint32_t s, const struct frame *frame)
{
    return s != NO_STAGE && cell_travels(slice, s) && slice->cells[s].bytes == frame->length;
}

static void arrive(struct slice *slice, uint32_t s, const struct frame *frame)
{
    struct run *run = slice->run;
    uint32_t p = run->program->steps[s].partner;

    if (stage_is_token(&run->plan->stages[s]))
        slice->cells[s].proof = frame->data.proof;
    slice->cells[s].state = CELL_DONE;
    if (--slice->tallies[p].missing == 0 && run->exchanges[p].granting)
        run_make_due(run);
    slice_fired(slice, s);
}

bool streams_place(struct run *run, const struct frame *frame, struct landing *landing)
{
    if (frame->data.slice < run->retired)
        return true;
    if (frame->data.slice >= run->admitted)
        return false;

    struct slice *slice = run_slice(run, frame->data.slice);
    uint32_t s = stream_of(run, frame);

    if (!fits(slice, s, frame))
        return false;
    if (slice->cells[s].state == CELL_WAITING && (!frame->length || value_make_room(slice, s))) {
        slice->cells[s].state = CELL_ARRIVING;
        run->on_links++;
        *landing = (struct landing){frame->length ? slice->cells[s].at : nullptr, slice};
    }
    return true;
}

void streams_landed(struct slice *slice, const struct frame *frame, bool whole)
{
    struct run *run = slice->run;
    uint32_t s = stream_of(run, frame);

    run->on_links--;
    if (run->ended)
        run_make_due(run);
    else if (whole)
        arrive(slice, s, frame);
    else
        slice->cells[s].state = CELL_WAITING;
}

bool streams_take_standing(struct run *run, struct parcel *parcel)
{
    const struct frame *frame = &parcel->packet.frame;
    uint32_t s = stream_of(run, frame);
    struct slice *slice = run->retired ? nullptr : run_slice(run, 0);

    if (!slice || !fits(slice, s, frame) || slice->cells[s].state != CELL_WAITING ||
        slice->cells[s].owned)
        return false;
    slice->cells[s].owned = parcel;
    slice->cells[s].owns_parcel = true;
    slice->cells[s].at = parcel->payload;
    arrive(slice, s, frame);
    return true;
}
