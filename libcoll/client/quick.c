/* The short way for a blocking call on one node with little input. Such a call costs little
 * more than its cache misses, so checking its arguments and stepping it as a request would double
 * its time. The first call of a kind goes the long way, and leaves a model for those that repeat
 * it. */
#include <stdlib.h>
#include <string.h>

#include "libcoll/client/arguments.h"

#define QUICK_SPINS 128

static coll_request *model_for(coll_comm *comm, const struct arguments *a)
{
    return &comm->models[(a->kind + a->count) % COMM_MODELS];
}

void quick_learn(const coll_request *request, const struct arguments *a)
{
    const struct local_call *c = &request->c;
    coll_comm *comm = request->comm;

    uint64_t block = c->call.count * c->size,
             input = block * (c->traits.in_blocks ? c->local->size : 1);

    /* A neighbour with longer blocks might read the counters in this slot, which are not kept. */
    if (!c->alone || c->combines || c->traits.counts != COUNTS_EQUAL || block > CALL_STAGED_BYTES ||
        input > TRAY_BYTES || c->call.count > UINT64_C(1) << c->piece_shift)
        return;
    if (comm->models || (comm->models = calloc(COMM_MODELS, sizeof(*request))))
        memcpy(model_for(comm, a), request, sizeof(*request));
}

static bool repeats(const coll_request *model, const struct arguments *a)
{
    const struct call *call = &model->c.call;
    uintptr_t in = (uintptr_t)a->in.start, out = (uintptr_t)a->out.start;
    const uint64_t *spans = model->spans;

    if (!model->comm || call->count != a->count || call->kind != a->kind || call->type != a->type ||
        call->op != a->op || call->root != (uint32_t)a->root)
        return false;
    if ((spans[SIDE_IN] && !in) || (spans[SIDE_OUT] && !out))
        return false;
    return in >= out + spans[SIDE_OUT] || out >= in + spans[SIDE_IN] ||
           (in == out && spans[SIDE_IN] == spans[SIDE_OUT]);
}

/* With no request about, no other thread touches the communicator, so this takes no lock. */
static bool is_quiet(coll_comm *comm)
{
    if (comm->n_requests || !list_empty(&comm->unfinished) ||
        comm->next_seq >= comm_first_failed(comm))
        return false;
    if (comm->next_seq - comm->reclaimed >= BOARD_SLOTS)
        comm_reclaim(comm);
    return comm->next_seq - comm->reclaimed < BOARD_SLOTS;
}

static void post(coll_request *model)
{
    coll_comm *comm = model->comm;
    uint64_t bytes = model->spans[SIDE_IN];
    bool fits = bytes <= SLOT_INLINE_BYTES;

    comm_enrol(model);

    struct slot *slot = request_slot(model);

    if (bytes)
        memcpy(fits ? (char *)slot->data : local_tray(&comm->local, comm->seat, model->c.seq),
               model->user[SIDE_IN].start, bytes);
    if (!fits)
        shared_store(&slot->in, TRAY_OFFSET);
    slot->call = model->c.call;
    shared_store(&slot->stamp, stamp_make(model->c.seq, comm->signature,
                                          (fits ? SLOT_INLINE : 0) | SLOT_STAGED | SLOT_CAUGHT_UP));
}

/* Input that runs over into a slot's second line would otherwise cost a second miss in a row. */
static void watch_second_lines(const coll_request *model)
{
    const struct local *local = model->c.local;
    uint64_t bytes = model->c.call.count * model->c.size;

    if (bytes <= SLOT_INLINE_BYTES && offsetof(struct slot, data) + bytes > LINE_BYTES)
        for (uint32_t seat = 0; seat < local->n_seats; seat++)
            __builtin_prefetch((char *)local_slot(local, seat, model->c.seq) + LINE_BYTES);
}

static bool all_arrive(const coll_request *model)
{
    unsigned spins = model->comm->spins ? QUICK_SPINS : 0;

    struct roll_call roll;

    for (;;) {
        watch_second_lines(model);
        roll = local_roll_call(model->c.local, model->c.seq);
        if (roll.agreed)
            break;
        if (spins-- == 0)
            return false;
        relax();
    }
    if (roll.all & SLOT_CAUGHT_UP)
        model->comm->known_completed = model->c.seq;
    return true;
}

static bool go_the_long_way(const coll_request *model, int *code)
{
    coll_request request;

    memcpy(&request, model, sizeof(request));
    *code = request_adopt(&request);
    return true;
}

bool quick_run(coll_comm *comm, const struct arguments *a, int *code)
{
    coll_request *model = comm->models ? model_for(comm, a) : nullptr;

    if (!model || !repeats(model, a) || !is_quiet(comm) ||
        (model->spans[SIDE_IN] > SLOT_INLINE_BYTES && !comm_tray_is_free(comm, comm->next_seq)))
        return false;
    model->user[SIDE_IN].start = (char *)a->in.start;
    model->user[SIDE_OUT].start = (char *)a->out.start;
    post(model);
    if (model->drained != ALL_ELEMENTS && !all_arrive(model))
        return go_the_long_way(model, code);

    unsigned failures = arena_failures;

    if (model->blocks[SIDE_OUT])
        local_drain_piece(&model->c, comm->seat, model->user, 0);
    if (arena_failures != failures)
        return go_the_long_way(model, code);
    shared_store(&comm->local.board->seats[comm->seat].completed, comm->next_seq);
    comm_announce_completion(comm);
    *code = COLL_OK;
    return true;
}
