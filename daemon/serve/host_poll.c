#include <sys/socket.h>

#include "daemon/serve/transfer.h"

/* Pieces of local work for one group in one pass, so that other groups and the links get a turn. */
#define PIECES_AT_ONCE 16
/* A quiet board stops being polled after this, even while other groups keep the daemon awake. */
#define QUIET_PASSES 256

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
        host->has_news = true;
    }
}

void host_has_news(struct host *host)
{
    /* The ranks' next call is likely to follow, and then need not ring. */
    if (host->group && list_empty(&host->hot) && !host->n_listening)
        atomic_store_explicit(&host->local.board->watched, true, memory_order_relaxed);
    make_hot(host);
    host->has_news = true;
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

    if (!call_valid(&call, local->size))
        return false;
    local_call_init(c, local, seq, &call);
    return !c->alone || local_proof(c) == 0;
}

static bool start_calls(struct host *host)
{
    struct local_call c;
    struct roll_call roll;
    bool any = false;

    while (host->n_transfers < BOARD_SLOTS && host_read_call(host, host->next_seq, &c, &roll) &&
           flow_next_view(host->flow)) {
        host->history[c.seq % BOARD_SLOTS] = (struct past_call){c.call, roll.signature};
        if (transfer_start(host, &c, &roll)) {
            host->next_seq++;
        } else {
            struct failure failure = {.seq = c.seq, .code = COLL_ENOMEM};

            error_set(&failure.error, "the daemon on node %s is out of memory",
                      server_name(host->server));
            group_fail(host->group, &failure);
        }
        any = true;
    }
    return any;
}

/* Does the shared work of one call. Returns whether none is left. */
static bool help_call(const struct local_call *c, unsigned flags, unsigned *budget)
{
    bool done = true;

    if (c->alone && c->combines && (flags & SLOT_ABSENT)) {
        while (*budget && local_combine(c, flags))
            --*budget;
        done = local_combined(c) == ALL_ELEMENTS;
    }
    for (uint32_t seat = 0; local_is_served(flags, flags) && seat < c->local->n_seats; seat++) {
        if (!local_is_served((uint16_t)shared_load(&local_slot(c->local, seat, c->seq)->stamp),
                             flags))
            continue;
        while (*budget && local_serve(c, seat))
            --*budget;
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
         *budget && n < BOARD_SLOTS && host_read_call(host, seq, &c, &roll); seq++, n++)
        if (help_call(&c, roll.any, budget) && seq == host->helped)
            host->helped++;
}

static bool poll_host(struct host *host)
{
    unsigned budget = PIECES_AT_ONCE;
    bool busy = host->flow && start_calls(host);

    LIST_EACH (transfer, &host->transfers, struct transfer, in_host) {
        if (transfer->c.seq < host->fails_from)
            busy |= transfer_feed(transfer, &budget);
    }
    help_absent_ranks(host, &budget);
    host->has_news |= budget < PIECES_AT_ONCE;
    host->server->has_backlog |= budget == 0;
    return busy || budget < PIECES_AT_ONCE;
}

/* Returns false, and keeps the board hot, if work came in meanwhile. */
static bool rest(struct host *host)
{
    set_watched(host, false);
    if (poll_host(host) || host->has_news) {
        host->idle_passes = 0;
        return false;
    }
    list_remove(&host->hot);
    return true;
}

bool hosts_poll(struct server *server)
{
    bool busy = false;

    server->has_backlog = false;
    LIST_EACH (host, &server->hot_hosts, struct host, hot) {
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
    LIST_EACH (host, &server->hot_hosts, struct host, hot)
        rest(host);
    return list_empty(&server->hot_hosts);
}

bool hosts_wake(struct server *server)
{
    bool any = false;

    LIST_EACH (host, &server->hot_hosts, struct host, hot) {
        if (!host->has_news)
            continue;
        host->has_news = false;
        any = true;
        atomic_thread_fence(memory_order_seq_cst);
        board_wake(host->local.board);
        /* A full socket is readable already. */
        for (uint32_t seat = 0; host->n_listening && seat < host->local.n_seats; seat++)
            if (host->occupants[seat].events >= 0)
                send(host->occupants[seat].events, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    return any;
}
