#include <errno.h>
#include <sys/socket.h>

#include "daemon/engine/channel.h"
#include "daemon/serve/transfer.h"
#include "libcoll/core/clock.h"

/* Pieces of local work for one group in one pass, so that other groups and the links get a turn. */
#define PIECES_AT_ONCE 16
/* A quiet board stops being polled after this, even while other groups keep the daemon awake. */
#define QUIET_PASSES 256
/* More calls would spend all standing credit on their first frames, and leave the oldest call none
 * for its last. */
#define CALLS_AT_ONCE (STANDING_FRAMES / 4)

static void make_hot(struct host *host)
{
    host->idle_passes = 0;
    if (host->group && list_empty(&host->hot))
        list_add(&host->server->hot_hosts, &host->hot);
}

static void set_watched(struct host *host, bool watched)
{
    atomic_store(&host->local.board->watched, watched);
    atomic_thread_fence(memory_order_seq_cst);
}

void host_rung(struct host *host)
{
    make_hot(host);
    host->server->stirred = true;
    /* Polling cannot see every step that a listener waits for, so its neighbours keep ringing. */
    if (host->n_listening) {
        set_watched(host, false);
        host->news = NEWS_ANY;
    }
}

void host_has_news(struct host *host, unsigned news)
{
    /* The ranks' next call is likely to follow, and then need not ring. */
    if (host->group && list_empty(&host->hot) && !host->n_listening)
        atomic_store_explicit(&host->local.board->watched, true, memory_order_relaxed);
    make_hot(host);
    host->news |= news;
}

bool host_read_call(const struct host *host, uint64_t seq, struct local_call *c,
                    struct roll_call *roll)
{
    const struct local *local = &host->local;

    *roll = local_roll_call(local, seq);
    if (!roll->agreed || seq >= host->fails_from)
        return false;

    /* One read, so that the ranks cannot change it between the check and the use. */
    struct call call = *(volatile struct call *)&local_slot(local, 0, seq)->call;

    if (!call_valid(&call, local->size) || (call_traits[call.kind].sparse && !local->edges))
        return false;
    local_call_init(c, local, seq, &call);
    return !c->alone || local_proof(c) == 0;
}

static bool turn_is_over(const struct server *server)
{
    return clock_ns() >= server->boards_end_ns;
}

void host_spend(const struct host *host, unsigned *budget)
{
    *budget = turn_is_over(host->server) ? 0 : *budget - 1;
}

static bool start_calls(struct host *host)
{
    struct local_call c;
    struct roll_call roll;
    struct failure failure;
    bool any = false;

    while (host->n_transfers < CALLS_AT_ONCE && host_read_call(host, host->next_seq, &c, &roll) &&
           !(any && turn_is_over(host->server)) && flow_may_start(host->flow, &c.call)) {
        host->history[c.seq % BOARD_SLOTS] = (struct past_call){c.call, roll.signature};
        if (!call_traits[c.call.kind].sparse)
            host->dense[host->n_dense++ % BOARD_SLOTS] = c.seq;
        if (transfer_start(host, &c, &roll, &failure.error)) {
            host->next_seq++;
        } else {
            failure.seq = c.seq;
            failure.code = COLL_ENOMEM;
            group_fail(host->group, &failure);
        }
        any = true;
    }
    return any;
}

/* Does the shared work of one call. Returns whether none is left. */
static bool help_call(const struct host *host, const struct local_call *c, unsigned flags,
                      unsigned *budget)
{
    bool done = true;

    if (c->alone && c->combines && (flags & SLOT_ABSENT)) {
        while (*budget && local_combine(c, flags))
            host_spend(host, budget);
        done = local_combined(c) == ALL_ELEMENTS;
    }
    for (uint32_t seat = 0; local_is_served(flags, flags) && seat < c->local->n_seats; seat++) {
        if (!local_is_served((uint16_t)shared_load(&local_slot(c->local, seat, c->seq)->stamp),
                             flags))
            continue;
        while (*budget && local_serve(c, seat))
            host_spend(host, budget);
        done = done && local_drained_by(c, seat) == ALL_ELEMENTS;
    }
    return done;
}

/* Non-blocking calls must advance while every rank computes. */
static void help_absent_ranks(struct host *host, unsigned *budget)
{
    struct local_call c;
    struct roll_call roll;

    if (host->flow && host->helped >= host->needs_help_before)
        return;
    host->helped = max_u64(host->helped, local_completed(&host->local));
    for (uint64_t seq = host->helped, n = 0;
         *budget && n < BOARD_SLOTS && host_read_call(host, seq, &c, &roll); seq++, n++) {
        if (help_call(host, &c, roll.any, budget) && seq == host->helped)
            host->helped++;
        /* Even looking takes long with many ranks, but a board with no work must come to rest. */
        else if (turn_is_over(host->server) && (n + 1) * host->local.n_seats > BOARD_SEATS_MAX)
            return;
    }
}

/* The piece may be of any call that some rank has yet to complete. */
static void fail_unmapped(struct host *host)
{
    struct failure failure = {.seq = min_u64(local_completed(&host->local), host_oldest_call(host)),
                              .code = COLL_ENOMEM};

    server_explain_shortage(host->server, "a mapping of a rank's memory", ENOMEM, &failure.error);
    group_fail(host->group, &failure);
}

static bool poll_host(struct host *host)
{
    if (user_is_overdrawn(host->user))
        host_check_memory(host);
    if (host->overdrawn)
        return false;

    unsigned budget = PIECES_AT_ONCE, failures = arena_failures;
    bool busy = host->flow && start_calls(host);

    LIST_EACH (transfer, &host->transfers, struct transfer, in_host) {
        if (transfer->c.seq < host->fails_from)
            busy |= transfer_feed(transfer, &budget);
    }

    unsigned left = budget;

    help_absent_ranks(host, &budget);
    if (arena_failures != failures)
        fail_unmapped(host);
    host->news |= budget < left ? NEWS_STEP : 0;
    host->server->has_backlog |= budget == 0;
    return busy || budget < PIECES_AT_ONCE;
}

/* Returns false, and keeps the board hot, if work came in meanwhile. */
static bool rest(struct host *host)
{
    set_watched(host, false);
    if (poll_host(host) || host->news) {
        host->idle_passes = 0;
        return false;
    }
    list_remove(&host->hot);
    host->was_hot = true;
    return true;
}

/* When the boards' turn is over, the one that was next goes first in the next turn. */
static bool gives_way(struct host *host)
{
    struct server *server = host->server;

    if (server->hot_hosts.next == &host->hot || !turn_is_over(server))
        return false;
    list_remove(&server->hot_hosts);
    list_add(&host->hot, &server->hot_hosts);
    server->has_backlog = true;
    return true;
}

bool hosts_poll(struct server *server)
{
    bool busy = false;

    server->has_backlog = false;
    if (!list_empty(&server->hot_hosts))
        server->boards_end_ns = clock_ns() + SERVER_TURN_NS;
    LIST_EACH (host, &server->hot_hosts, struct host, hot) {
        if (gives_way(host))
            return true;
        if (poll_host(host)) {
            host->idle_passes = 0;
            busy = true;
        } else if (++host->idle_passes >= QUIET_PASSES) {
            busy |= !rest(host);
        }
    }
    return busy;
}

bool hosts_rest(struct server *server)
{
    server->boards_end_ns = clock_ns() + SERVER_TURN_NS;
    LIST_EACH (host, &server->hot_hosts, struct host, hot) {
        if (gives_way(host))
            return false;
        rest(host);
    }
    return list_empty(&server->hot_hosts);
}

bool hosts_wake(struct server *server)
{
    bool any = false;

    LIST_EACH (host, &server->hot_hosts, struct host, hot) {
        if (!host->news)
            continue;
        any = true;
        atomic_thread_fence(memory_order_seq_cst);
        board_wake(host->local.board, host->news);
        host->news = 0;
        /* A full socket is readable already. */
        for (uint32_t seat = 0; host->n_listening && seat < host->local.n_seats; seat++)
            if (host->occupants[seat].events >= 0)
                send(host->occupants[seat].events, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    return any;
}
