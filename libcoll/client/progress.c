/* Advancing a communicator's requests in order, and telling the node about it. */
#include <sched.h>

#include "libcoll/client/steps.h"

/* A sleeper that is woken for each piece spends more on waking than on the piece. */
#define STEPS_PER_WAKING 16

static bool comm_try_lock(coll_comm *comm)
{
    return !atomic_exchange_explicit(&comm->locked, true, memory_order_acquire);
}

void comm_lock(coll_comm *comm)
{
    while (!comm_try_lock(comm))
        sched_yield();
}

void comm_unlock(coll_comm *comm)
{
    atomic_store_explicit(&comm->locked, false, memory_order_release);
}

int comm_error(const coll_comm *comm, uint64_t seq)
{
    const struct board *board = comm->local.board;

    if (seq >= comm->fails_from)
        return refuse(comm->code, "%s", comm->error.text);
    if (seq >= shared_load(&board->fails_from))
        return refuse(board->code, "%.*s", ERROR_TEXT_MAX - 1, board->error.text);
    return COLL_OK;
}

void comm_fail(coll_comm *comm, uint64_t seq, int code, const struct error *error)
{
    struct request request = {.kind = REQUEST_FAIL, .handle = comm->handle, .fail = {seq, code}};

    /* The daemon words the failure best, since it knows which ranks are late. */
    if (comm->session->state == SESSION_LIVE && session_tell(comm->session, request) == 0)
        return;
    if (seq < comm->fails_from) {
        comm->fails_from = seq;
        comm->code = code;
        comm->error = *error;
    }
}

static bool needs_daemon(const coll_request *request, unsigned node_flags)
{
    const struct local_call *c = &request->c;

    if (local_is_served(node_flags, node_flags))
        return true;
    if (c->alone)
        return c->combines && (node_flags & SLOT_ABSENT);
    return shared_load(&c->local->board->finished) <= c->seq;
}

/* For a daemon that has stopped reading its socket. */
static void ring_patiently(coll_comm *comm)
{
    struct wait_limit limit = wait_limit_after(comm->timeout_ns ? comm->timeout_ns : UINT64_MAX);

    while (!comm->aborts && clock_ns() < limit.deadline_ns)
        if (session_ring(comm->session, comm->handle))
            return;
    comm->unheard = true;
    comm->local.board->watched = 0;
}

static void ring(coll_comm *comm)
{
    if (!comm->unheard && !atomic_exchange(&comm->local.board->watched, 1) &&
        !session_ring(comm->session, comm->handle))
        ring_patiently(comm);
}

/* Tells whoever sleeps about this rank's progress. Until all have posted, none can use a step. */
static void announce(coll_request *request, unsigned news)
{
    coll_comm *comm = request->comm;
    struct board *board = comm->local.board;

    atomic_thread_fence(memory_order_seq_cst);
    news &= atomic_load_explicit(&board->sleep, memory_order_relaxed);

    bool listened = atomic_load_explicit(&board->listened, memory_order_relaxed);
    bool watched = atomic_load_explicit(&board->watched, memory_order_relaxed);
    struct roll_call roll = {.complete = true, .any = request->node_flags};

    if (!request->agreed && ((news & NEWS_STEP) || !watched))
        roll = local_roll_call(&comm->local, request->c.seq);
    /* A complete call's slots may already hold later ones. */
    if (!roll.complete && !request->done)
        return;
    if (!roll.complete || !local_is_followed(&request->c, request->length, roll.any))
        news &= ~NEWS_STEP;
    if (news)
        board_wake(board, news);
    if (!watched && (listened || needs_daemon(request, roll.any)))
        ring(comm);
}

/* While more steps are sure to follow, sleepers hear only of every so many. */
static void announce_step(coll_request *request, bool moved, bool goes_on)
{
    bool untold = moved || request->untold_steps;

    request->untold_steps = goes_on ? (request->untold_steps + 1) % STEPS_PER_WAKING : 0;
    announce(request,
             (untold && !request->untold_steps ? NEWS_STEP : 0) | (request->done ? NEWS_ROOM : 0));
}

void comm_announce_completion(coll_comm *comm)
{
    struct board *board = comm->local.board;

    atomic_thread_fence(memory_order_seq_cst);
    board_wake(board, NEWS_ANY);
    if (atomic_load_explicit(&board->listened, memory_order_relaxed))
        ring(comm);
}

static void finish(coll_request *request)
{
    coll_comm *comm = request->comm;

    list_remove(&request->unfinished);

    uint64_t completed = list_empty(&comm->unfinished)
                             ? comm->next_seq
                             : CONTAINER_OF(comm->unfinished.next, coll_request, unfinished)->c.seq;

    atomic_store_explicit(&request->done, true, memory_order_release);
    /* A failed call stays incomplete, so that its buffers are never handed out again. */
    shared_store(&comm->local.board->seats[comm->seat].completed,
                 min_u64(completed, comm->abandoned_from));
}

/* Returns whether any step was possible. */
static bool advance(coll_request *request)
{
    bool posts = !request->posted;

    if (posts && !request_post(request))
        return false;

    unsigned failures = arena_failures;
    enum progress progress = request_step(request);
    bool moved = posts || progress == PROGRESS_SHARED;

    if (arena_failures != failures) {
        struct error error;

        error_set(&error, "rank %u cannot map its neighbours' buffers; check ulimit -v",
                  request->comm->rank);
        comm_fail(request->comm, request->c.seq, COLL_ENOMEM, &error);
        return true;
    }
    if (request_is_complete(request))
        finish(request);
    if (!moved && !request->done && (progress == PROGRESS_OWN || !request->untold_steps))
        return progress == PROGRESS_OWN;

    /* Only a call that is waited for is sure to be stepped until it stalls. */
    announce_step(request, moved,
                  moved && !request->done && request->agreed &&
                      (request->blocking || request->awaited));
    return moved || request->done;
}

bool comm_advance(coll_comm *comm)
{
    bool moved = false;

    LIST_EACH (request, &comm->unfinished, coll_request, unfinished) {
        if (request->c.seq >= comm_first_failed(comm)) {
            request->failed = true;
            shared_store(&comm->local.board->seats[comm->seat].saw_failure, true);
            comm->abandoned_from = min_u64(comm->abandoned_from, request->c.seq);
            finish(request);
            moved = true;
        } else {
            moved |= advance(request);
        }
        if (!request->posted && !request->done)
            break;
        if (request->done && request->detached)
            request_drop_skipped(request);
    }
    return moved;
}

void comm_try_advance(coll_comm *comm)
{
    if (!comm_try_lock(comm))
        return;
    while (comm_advance(comm))
        ;
    comm_unlock(comm);
}

bool comm_settle(coll_comm *comm)
{
    bool settled = true;

    comm_lock(comm);
    while (comm_advance(comm))
        ;
    LIST_EACH (request, &comm->unfinished, coll_request, unfinished)
        settled = settled && request->detached;
    if (settled)
        LIST_EACH (request, &comm->unfinished, coll_request, unfinished) {
            list_remove(&request->unfinished);
            request_drop_skipped(request);
        }
    comm_unlock(comm);
    return settled;
}

void request_start(coll_request *request)
{
    coll_comm *comm = request->comm;
    bool settle = !request->blocking && !request->detached;

    comm_lock(comm);
    comm_enrol(request);
    list_add(&comm->unfinished, &request->unfinished);
    comm_advance(comm);
    /* Only staging cannot be left to the daemon. */
    while (settle && request->posted && !request->done && request_stage(request))
        announce_step(request, true, true);
    if (settle && request->untold_steps)
        announce_step(request, false, false);
    comm_unlock(comm);
}

int request_adopt(coll_request *request)
{
    coll_comm *comm = request->comm;

    request->posted = true;
    request->staged = ALL_ELEMENTS;
    comm_lock(comm);
    list_add(&comm->unfinished, &request->unfinished);
    announce(request, NEWS_STEP);
    comm_unlock(comm);
    return request_finish(request);
}
