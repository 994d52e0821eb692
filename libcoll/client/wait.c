/* Waiting for requests: spinning, yielding, sleeping, and giving up. */
#include <sched.h>

#include "libcoll/client/steps.h"
#include "libcoll/core/patience.h"

#define SPINS 48
#define YIELDS 400
/* While the network sets the pace, sleeps are long, and the processor is better left free. */
#define PACED_YIELDS 2
#define PACED_SLEEP_NS (MILLISECOND / 3)
/* Until a long call has its first results, a rank gives way this often. Nothing crosses a link
 * before all ranks have begun, and some may be waiting for its processor. */
#define OPENING_STEPS 32
#define NEW_PAGE_NS_PER_BYTE 1
/* Below this, a second set of staging buffers costs less than waiting for the first. */
#define LONE_STAGING_BYTES (8 * MIB)

static bool step(coll_comm *comm)
{
    comm_lock(comm);
    bool moved = comm_advance(comm);

    comm_unlock(comm);
    return moved;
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
    if (comm->session->state != SESSION_LIVE && !comm_advance(comm) && !request->done) {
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

/* Requests are posted in order, so the newest shows whether any waits for room. */
static unsigned awaited_news(const coll_comm *comm)
{
    return list_empty(&comm->unfinished) ||
                   CONTAINER_OF(comm->unfinished.prev, coll_request, unfinished)->posted
               ? NEWS_STEP
               : NEWS_ANY;
}

static void sleep_once(coll_request *request, uint64_t limit_ns)
{
    coll_comm *comm = request->comm;

    comm_lock(comm);
    uint32_t ticket = board_prepare_sleep(comm->local.board, awaited_news(comm));
    bool moved = comm_advance(comm);

    comm_unlock(comm);
    if (!moved && !request->done)
        board_sleep(comm->local.board, ticket, limit_ns);
    check_deadlines(request);
}

static void wait_for(coll_request *request)
{
    static thread_local struct patience patiences[2];
    static thread_local bool paced;
    coll_comm *comm = request->comm;
    struct hook_timer timer = {0, 0};
    unsigned spins = comm->spins ? SPINS : 0;
    bool streams = !request->c.alone && request_is_bulk(request);

    for (unsigned idle = 0, steps = 0; !request->done;) {
        unsigned yields = spins + (streams && paced ? PACED_YIELDS : YIELDS);

        if (step(comm)) {
            idle = 0;
            if (streams && ++steps % OPENING_STEPS == 0 && local_drainable(&request->c) == 0)
                sched_yield();
        } else if (idle < spins) {
            idle++;
            relax();
        } else if (idle < yields &&
                   patience_yield(&patiences[request_is_bulk(request)], idle - spins)) {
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

int request_finish(coll_request *request)
{
    wait_for(request);
    return outcome(request);
}

static bool node_has_caught_up(const coll_request *request)
{
    coll_comm *comm = request->comm;
    uint64_t bytes = request->spans[SIDE_IN];

    comm_lock(comm);
    comm_reclaim(comm);
    bool enough = comm->reclaimed >= request->c.seq + (bytes >= LONE_STAGING_BYTES);

    comm_unlock(comm);
    return enough || heap_has_spare(&comm->session->heap, bytes);
}

/* The next such call takes new pages unless the node has let go of some staging, and a rank that
 * only sends could run ahead into ever more. It waits no longer than those pages would take, since
 * its neighbours may be waiting for it. */
static void let_node_catch_up(const coll_request *request)
{
    coll_comm *comm = request->comm;

    if (request->failed || !request_is_bulk(request) || request->direct[SIDE_IN] ||
        (request->flags & SLOT_WINDOWED << SIDE_IN) || comm->n_requests > 1 ||
        node_has_caught_up(request))
        return;

    uint64_t deadline_ns = clock_ns() + request->spans[SIDE_IN] * NEW_PAGE_NS_PER_BYTE;

    for (uint64_t now; (now = clock_ns()) < deadline_ns;) {
        uint32_t ticket = board_prepare_sleep(comm->local.board, NEWS_ROOM);

        if (node_has_caught_up(request))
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
