/* Advancing requests, and waiting for them. */
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/client/comm.h"
#include "libcoll/core/copy.h"
#include "libcoll/core/patience.h"

#define SPINS 48
#define YIELDS 400
/* While the network sets the pace, sleeps are long, and the processor is better left free. */
#define PACED_YIELDS 2
#define PACED_SLEEP_NS (MILLISECOND / 3)
/* Until a long call has its first results, a rank gives way this often. Nothing crosses a link
 * before all ranks have begun, and some may be waiting for its processor. */
#define OPENING_STEPS 32
/* A sleeper that is woken for each piece spends more on waking than on the piece. */
#define STEPS_PER_WAKING 16
#define NEW_PAGE_NS_PER_BYTE 1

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

/* Each of these would otherwise be a cache miss that waits for the one before. */
static void fetch_tables(const struct local_call *c)
{
    for (uint32_t seat = 0; seat < c->local->n_seats; seat++) {
        __builtin_prefetch(&local_slot(c->local, seat, c->seq)->proof);
        __builtin_prefetch(local_tray(c->local, seat, c->seq));
        __builtin_prefetch(local_tray(c->local, seat, c->seq) + LINE_BYTES);
    }
}

static bool all_agree(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (request->agreed)
        return true;

    struct roll_call roll = local_roll_call(c->local, c->seq);

    if (roll.agreed && c->alone && c->traits.counts != COUNTS_EQUAL)
        fetch_tables(c);
    /* If they differ, the daemon finds out how, and fails the call. */
    if (!roll.agreed || (c->alone && c->traits.counts == COUNTS_PAIRED && local_proof(c)))
        return false;
    if (roll.all & SLOT_CAUGHT_UP)
        request->comm->known_completed = c->seq;
    request->node_flags = roll.any;
    request->deals = roll.all & SLOT_DEALS;
    return request->agreed = true;
}

static bool is_bulk(const coll_request *request)
{
    return request->length >> request->c.piece_shift > 0;
}

static uint64_t daemon_consumed(const struct local_call *c)
{
    return c->alone ? ALL_ELEMENTS
                    : shared_load(&local_slot(c->local, c->keeper, c->seq)->consumed);
}

/* How much of this rank's input nobody reads any more. */
static uint64_t input_freed(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (!all_agree(request))
        return 0;
    if (request->deals)
        return request->drained;

    uint64_t freed = c->combines ? local_combined(c) : daemon_consumed(c);

    return local_shares_input(c) ? min_u64(freed, local_drained(c)) : freed;
}

static bool stage(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t end = request->staged + (UINT64_C(1) << c->piece_shift);

    if (request->staged == ALL_ELEMENTS)
        return false;

    if ((request->flags & SLOT_WINDOWED << SIDE_IN) && end > c->input_window &&
        end - c->input_window > request->input_freed &&
        end - c->input_window > (request->input_freed = input_freed(request)))
        return false;
    request_stage_piece(request);
    return true;
}

/* The daemon is awake for a small call anyway, and combines it without a hand-off. */
static bool combine(coll_request *request)
{
    const struct local_call *c = &request->c;

    return c->combines && (c->alone || is_bulk(request)) && all_agree(request) && !request->deals &&
           local_combine(c, request->node_flags);
}

static void copy_from_reserve(const coll_request *request, uint64_t elements)
{
    const struct local_call *c = &request->c;
    struct own_block own = request_own_block(request);

    for (uint32_t block = 0; block < request->blocks[SIDE_OUT]; block++) {
        struct stretch to = local_locate_user(c, &request->user[SIDE_OUT], block, 0, elements);
        struct stretch from =
            block == own.out ? local_locate_user(c, &request->user[SIDE_IN], own.in, 0, to.count)
                             : local_locate(c, request->comm->seat, SIDE_OUT, block, 0, to.count);

        if (from.count && from.at && from.at != to.at)
            payload_copy(to.at, from.at, from.count * c->size);
    }
}

/* Once the application waits, what has not gone to the reserve yet is spared that copy. */
static bool drain_served(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t seat = request->comm->seat;

    if (request->awaited && !request->direct[SIDE_OUT] && request->served_to == ALL_ELEMENTS)
        request->served_to = local_end_service(c, seat);

    bool moved = local_serve(c, seat);
    uint64_t served = local_drained_by(c, seat);

    if (served < request->served_to)
        return moved;
    if (!request->direct[SIDE_OUT])
        copy_from_reserve(request, served);
    request->drained = served;
    return true;
}

static bool deal(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t from = request->dealt, end = from + local_round(c);

    if (from >= request->length || local_staged(c) < min_u64(end, request->length))
        return false;
    local_deal(c, request->comm->seat, request->user, from);
    request->dealt = end;
    return true;
}

/* Takes what the others have dealt. Their writes to the application's memory need only end. */
static bool collect(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint64_t from = request->drained, piece = UINT64_C(1) << c->piece_shift;
    uint64_t end = min_u64(from + local_round(c), request->length);

    if (request->dealt <= from || local_dealt(c) < end)
        return false;
    for (; (request->flags & SLOT_RETURNS) && from < end; from += piece) {
        struct stretch dealt = local_locate(c, request->comm->seat, SIDE_IN, 0, from, piece);

        request_copy_piece(request, request->user[SIDE_OUT].start + from * c->size, dealt.at,
                           (struct range){from, from + dealt.count});
    }
    request->drained = end < request->length ? end : ALL_ELEMENTS;
    return true;
}

/* Telling how far one has drained costs a cache miss, which most small calls are spared. */
static bool drain_is_watched(const coll_request *request)
{
    return !request->agreed || (request->node_flags & (SLOT_HURRIED | SLOT_SERVED));
}

static bool drain(coll_request *request)
{
    const struct local_call *c = &request->c;
    uint32_t seat = request->comm->seat;

    if (request->drained == ALL_ELEMENTS ||
        ((c->alone || (request->flags & SLOT_RESERVED)) && !all_agree(request)))
        return false;
    if (request->deals)
        return collect(request) || deal(request);
    if (local_is_served(request->flags, request->node_flags) &&
        request->drained < request->served_to)
        return drain_served(request);

    uint64_t end = request->drained + (UINT64_C(1) << c->piece_shift);

    /* With nothing to take, as in a barrier, the rank still waits for the first news. */
    if (local_drainable(c) < max_u64(min_u64(end, request->length), 1))
        return false;
    if (request->blocks[SIDE_OUT])
        local_drain_piece(c, seat, request->user, request->drained);
    if (request->blocks[SIDE_OUT] && drain_is_watched(request))
        shared_store(&request_slot(request)->drain.done, end >> c->piece_shift << 32);
    request->drained = end < request->length ? end : ALL_ELEMENTS;
    return true;
}

/* Whether the application may have its buffers back. */
static bool is_complete(coll_request *request)
{
    const struct local_call *c = &request->c;

    if (request->staged != ALL_ELEMENTS || request->drained != ALL_ELEMENTS)
        return false;
    if (request->deals)
        return true;
    if (request->direct[SIDE_IN] && input_freed(request) < request->length)
        return false;
    if (!request->direct[SIDE_OUT] || !local_keeps_result(c, request->comm->seat))
        return true;
    return daemon_consumed(c) >= request->length &&
           (!local_shares_result(c) || local_drained(c) >= request->length);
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

/* Tells whoever sleeps about this rank's progress. Until all have posted, none can use it. */
static void announce(coll_request *request, bool wakes)
{
    coll_comm *comm = request->comm;
    struct board *board = comm->local.board;

    atomic_thread_fence(memory_order_seq_cst);

    bool sleepers = wakes && atomic_load_explicit(&board->sleep, memory_order_relaxed) & 1;
    bool listened = atomic_load_explicit(&board->listened, memory_order_relaxed);
    bool watched = atomic_load_explicit(&board->watched, memory_order_relaxed);
    unsigned flags = request->node_flags;

    if (!request->agreed && (sleepers || !watched)) {
        struct roll_call roll = local_roll_call(&comm->local, request->c.seq);

        /* A complete call's slots may already hold later ones. */
        if (!roll.complete && !request->done)
            return;
        flags = roll.any;
    }
    /* Across nodes, a small call's ranks wait for the daemon and not for each other. */
    if (sleepers && (request->c.alone || request->done || request->agreed || is_bulk(request) ||
                     request->c.traits.counts != COUNTS_EQUAL))
        board_wake(board);
    if (!watched && (listened || needs_daemon(request, flags)))
        ring(comm);
}

static void announce_step(coll_request *request, bool goes_on)
{
    request->untold_steps = goes_on ? (request->untold_steps + 1) % STEPS_PER_WAKING : 0;
    announce(request, !request->untold_steps);
}

void comm_announce_completion(coll_comm *comm)
{
    struct board *board = comm->local.board;

    atomic_thread_fence(memory_order_seq_cst);
    board_wake(board);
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

/* Takes one step of each kind. Returns whether any was possible. */
static bool advance(coll_request *request)
{
    bool moved = !request->posted;

    if (moved && !request_post(request))
        return false;

    unsigned failures = arena_failures;

    moved |= stage(request);
    moved |= combine(request);

    bool drained = drain(request);

    /* Dealing is part of draining. */
    moved |= drained && (request->deals || drain_is_watched(request));
    if (arena_failures != failures) {
        struct error error;

        error_set(&error, "rank %u cannot map its neighbours' buffers; check ulimit -v",
                  request->comm->rank);
        comm_fail(request->comm, request->c.seq, COLL_ENOMEM, &error);
        return true;
    }
    if (is_complete(request))
        finish(request);
    if (!moved && !request->done && (drained || !request->untold_steps))
        return drained;

    /* Only a call that is waited for is sure to be stepped until it stalls. */
    announce_step(request, moved && !request->done && request->agreed &&
                               (request->blocking || request->awaited));
    return moved || request->done;
}

/* The lock is held. */
static bool advance_all(coll_comm *comm)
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
            free(request);
    }
    return moved;
}

static bool step(coll_comm *comm)
{
    comm_lock(comm);
    bool moved = advance_all(comm);

    comm_unlock(comm);
    return moved;
}

void comm_try_advance(coll_comm *comm)
{
    if (!comm_try_lock(comm))
        return;
    while (advance_all(comm))
        ;
    comm_unlock(comm);
}

/* Fails a request whose daemon is gone or whose time is up. */
static void check_deadlines(coll_request *request)
{
    coll_comm *comm = request->comm;
    uint64_t now = clock_ns();
    struct error error;

    comm_lock(comm);
    if (!request->waiting_since_ns)
        request->waiting_since_ns = now;
    if (now - comm->checked_ns >= SLEEP_NS / 2 || comm->events >= 0) {
        comm->checked_ns = now;
        session_alive(comm->session);
    }
    /* What the daemon delivered before it went still counts. */
    if (comm->session->state != SESSION_LIVE && !advance_all(comm) && !request->done) {
        error_set(&error, "the daemon of rank %u, at %s, is gone; see its log", comm->rank,
                  comm->session->address.sun_path);
        comm_fail(comm, request->c.seq, COLL_EPEER, &error);
    } else if (comm->timeout_ns && !request->done &&
               (now - request->waiting_since_ns >= comm->timeout_ns ||
                (comm->unheard && !comm->aborts))) {
        error_set(&error, "rank %u gave up waiting, as COLL_TIMEOUT says", comm->rank);
        comm_fail(comm, request->c.seq, COLL_ETIMEOUT, &error);
    }
    comm_unlock(comm);
}

static void sleep_once(coll_request *request, uint64_t limit_ns)
{
    coll_comm *comm = request->comm;
    uint32_t ticket = board_prepare_sleep(comm->local.board);

    if (!step(comm) && !request->done)
        board_sleep(comm->local.board, ticket, limit_ns);
    check_deadlines(request);
}

static void wait_for(coll_request *request)
{
    static _Thread_local struct patience patiences[2];
    static _Thread_local bool paced;
    coll_comm *comm = request->comm;
    struct hook_timer timer = {0, 0};
    unsigned spins = comm->spins ? SPINS : 0;
    bool streams = !request->c.alone && is_bulk(request);

    for (unsigned idle = 0, steps = 0; !request->done;) {
        unsigned yields = spins + (streams && paced ? PACED_YIELDS : YIELDS);

        if (step(comm)) {
            idle = 0;
            if (streams && ++steps % OPENING_STEPS == 0 && local_drainable(&request->c) == 0)
                sched_yield();
        } else if (idle < spins) {
            idle++;
            relax();
        } else if (idle < yields && patience_yield(&patiences[is_bulk(request)], idle - spins)) {
            if (++idle % 16 == 0)
                comm_help_others(&timer, !request->blocking);
        } else {
            uint64_t since = clock_ns();

            sleep_once(request, comm_help_others(&timer, !request->blocking));
            paced = clock_ns() - since >= PACED_SLEEP_NS;
        }
    }
}

/* The lock is taken to wait out a thread that is still finishing the request. */
static int outcome(coll_request *request)
{
    comm_lock(request->comm);
    int code = request->failed ? comm_error(request->comm, request->c.seq) : COLL_OK;

    if (request->tables) {
        request->tables->next = request->comm->spare_tables;
        request->comm->spare_tables = request->tables;
    }
    comm_unlock(request->comm);
    return code;
}

bool comm_settle(coll_comm *comm)
{
    bool settled = true;

    comm_lock(comm);
    while (advance_all(comm))
        ;
    LIST_EACH (request, &comm->unfinished, coll_request, unfinished)
        settled = settled && request->detached;
    if (settled)
        LIST_EACH (request, &comm->unfinished, coll_request, unfinished) {
            list_remove(&request->unfinished);
            free(request);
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
    advance_all(comm);
    /* Only staging cannot be left to the daemon. */
    while (settle && request->posted && !request->done && stage(request))
        announce_step(request, true);
    if (settle && request->untold_steps)
        announce_step(request, false);
    comm_unlock(comm);
}

int request_finish(coll_request *request)
{
    wait_for(request);
    return outcome(request);
}

int request_adopt(coll_request *request)
{
    coll_comm *comm = request->comm;

    request->posted = true;
    request->staged = ALL_ELEMENTS;
    comm_lock(comm);
    list_add(&comm->unfinished, &request->unfinished);
    announce(request, true);
    comm_unlock(comm);
    return request_finish(request);
}

/* A rank that only sends would otherwise run ahead of its node, into ever new staging. It waits no
 * longer than new pages would take, since its neighbours may be waiting for it. */
static void let_node_catch_up(const coll_request *request)
{
    coll_comm *comm = request->comm;
    uint64_t bytes = request->spans[SIDE_IN];

    if (request->failed || request->blocks[SIDE_OUT] || !is_bulk(request) ||
        request->direct[SIDE_IN] || comm_first_unfinished(comm) >= request->c.seq)
        return;

    uint64_t deadline_ns = clock_ns() + bytes * NEW_PAGE_NS_PER_BYTE;

    for (uint64_t now; (now = clock_ns()) < deadline_ns;) {
        uint32_t ticket = board_prepare_sleep(comm->local.board);

        if (comm_first_unfinished(comm) >= request->c.seq)
            return;
        board_sleep(comm->local.board, ticket, deadline_ns - now);
    }
}

static int complete(coll_request *request, bool may_wait)
{
    atomic_store_explicit(&request->awaited, true, memory_order_relaxed);

    int code = request_finish(request);

    if (may_wait)
        let_node_catch_up(request);
    request_delete(request);
    return code;
}

int coll_wait(coll_request *request)
{
    int code = request ? comm_check(request->comm)
                       : refuse(COLL_EINVAL, "coll_wait needs a request, and was given NULL");

    return code ? code : complete(request, true);
}

int coll_test(coll_request *request, bool *done)
{
    if (!request || !done)
        return refuse(COLL_EINVAL, "coll_test needs a request and a flag, and was given NULL");
    *done = false;

    int code = comm_check(request->comm);

    if (code)
        return code;
    if (!request->done) {
        check_deadlines(request);
        while (step(request->comm) && !request->done)
            ;
    }
    *done = request->done;
    if (*done)
        return complete(request, false);
    if (comms_busy() > 1)
        coll_progress();
    return COLL_OK;
}
