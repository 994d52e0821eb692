/* Seating ranks, and what the cluster layer asks of a host. Polling is in host_poll.c. */
#include "daemon/serve/host.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/cluster/audit.h"
#include "daemon/serve/clients.h"
#include "daemon/serve/sparse.h"
#include "daemon/serve/watch/jobs.h"
#include "libcoll/core/clock.h"

#define NETWORK_BYTES (256 * KIB) /* for plans, and for small frames on their way */
#define RANK_BYTES 32

const char occupant_freed[] = "freed the communicator";

/* What a group takes whatever it does: its board, and the daemon's records of each rank. */
static uint64_t fixed_bytes(uint32_t n_seats, uint32_t size)
{
    return board_size(n_seats, size) + (n_seats < size ? NETWORK_BYTES : 0) +
           (uint64_t)size * RANK_BYTES;
}

static void free_host(struct host *host)
{
    struct local *local = &host->local;

    sparse_forget_edges(host);
    host->user->groups--;
    host->user->bytes -= fixed_bytes(local->n_seats, local->size) + host->engine_bytes;
    for (uint32_t seat = 0; seat < local->n_seats; seat++)
        if (host->occupants[seat].member)
            member_release(host->occupants[seat].member);
    LIST_EACH (transfer, &host->spare_transfers, struct transfer, in_host)
        free(transfer);
    if (local->board)
        munmap(local->board, board_size(local->n_seats, local->size));
    if (host->board_fd >= 0)
        close(host->board_fd);
    free(local->ranks);
    free(local->arenas);
    free(host->history);
    free(host);
}

static int create_board(struct host *host)
{
    const uint32_t *origins = group_origins(host->group);
    size_t size = board_size(host->local.n_seats, host->local.size);
    ssize_t tail = origins ? (ssize_t)(host->local.size * sizeof(*origins)) : 0;

    host->board_fd = sealed_memory_create("coll-board", size + (size_t)tail);
    if (host->board_fd < 0)
        return host->board_fd;
    if (origins && pwrite(host->board_fd, origins, (size_t)tail, (off_t)size) != tail)
        return -ENOMEM;

    struct board *board =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, host->board_fd, 0);

    if (board == MAP_FAILED)
        return -ENOMEM;
    board->fails_from = NO_CALL;
    host->local.board = board;
    return 0;
}

static bool take_seat(struct host *host, uint32_t seat, struct join *join)
{
    struct occupant *occupant = &host->occupants[seat];
    struct member *member = client_of(join)->member;
    bool new_run = seat > 0 && host->local.ranks[seat - 1] + 1 != join->granted_rank;

    *occupant = (struct occupant){.host = host,
                                  .member = member,
                                  .handle = ++host->server->last_handle,
                                  .events = -1,
                                  .run = seat ? occupant[-1].run + new_run : 0};
    member->references++;
    list_add(&member->occupants, &occupant->in_member);
    host->local.board->seats[seat].rank = host->local.ranks[seat] = join->granted_rank;
    host->local.board->seats[seat].session = member->id;
    host->local.arenas[seat] = &member->arena;
    host->n_present++;
    return table_put(&host->server->occupants, occupant->handle, occupant);
}

static bool is_present(const struct occupant *occupant)
{
    return occupant->member && !list_empty(&occupant->in_member);
}

static void stop_listening(struct occupant *occupant)
{
    if (occupant->events < 0)
        return;
    close(occupant->events);
    occupant->events = -1;
    user_remove(occupant->host->user, &occupant->host->user->connections);
    occupant->host->local.board->listened = --occupant->host->n_listening > 0;
}

static void vacate(struct occupant *occupant)
{
    list_remove(&occupant->in_member);
    table_remove(&occupant->host->server->occupants, occupant->handle);
    stop_listening(occupant);
    occupant->host->n_present--;
}

static void close_host(void *context)
{
    struct host *host = context;

    jobs_remember(host);
    for (uint32_t seat = 0; seat < host->local.n_seats; seat++)
        if (is_present(&host->occupants[seat]))
            vacate(&host->occupants[seat]);
    list_remove(&host->in_server);
    list_remove(&host->hot);
    host->group = nullptr;
    host_settle(host);
}

static struct host *new_host(struct user *user, struct group *group, uint32_t n)
{
    struct server *server = user->server;
    struct host *host = calloc(1, sizeof(*host) + n * sizeof(struct occupant));

    if (!host)
        return nullptr;
    *host = (struct host){.server = server,
                          .user = user,
                          .group = group,
                          .flow = group_flow(group),
                          .awaited = NO_SEQ,
                          .board_fd = -1,
                          .n_waiting = n,
                          .fails_from = NO_CALL,
                          .local = {nullptr, n, group_size(group), group_hosts(group),
                                    group_window_bytes(group), calloc(n, sizeof(uint32_t)),
                                    calloc(n, sizeof(void *)), nullptr}};
    user->groups++;
    user->bytes += fixed_bytes(n, host->local.size);
    list_add(&server->hosts, &host->in_server);
    list_init(&host->hot);
    list_init(&host->transfers);
    list_init(&host->spare_transfers);
    if (host->flow)
        host->history = malloc(BOARD_SLOTS * sizeof(*host->history));
    return host;
}

static void *open_host(void *context, struct group *group, struct join *const *joins, uint32_t n,
                       struct error *err)
{
    if (n > BOARD_SEATS_MAX) {
        error_set(err,
                  "%u ranks of one communicator are on it, and the limit is %u; spread them over "
                  "more nodes",
                  n, BOARD_SEATS_MAX);
        return nullptr;
    }

    struct user *user = client_of(joins[0])->user;

    if (!user_has_group(user, fixed_bytes(n, group_size(group)), err))
        return nullptr;

    struct host *host = new_host(user, group, n);
    int rc = host && host->local.ranks && host->local.arenas && (host->history || !host->flow)
                 ? create_board(host)
                 : -ENOMEM;

    for (uint32_t seat = 0; rc == 0 && seat < n; seat++)
        rc = take_seat(host, seat, joins[seat]) ? 0 : -ENOMEM;
    if (rc == 0) {
        host->label = client_of(joins[0])->label;
        return host;
    }
    server_explain_shortage(context, "a communicator's memory", -rc, err);
    if (host)
        close_host(host);
    return nullptr;
}

static void admit(void *context, struct join *join)
{
    struct host *host = context;
    struct occupant *occupant = &host->occupants[local_seat_of(&host->local, join->granted_rank)];
    struct reply reply = {.id = occupant->handle,
                          .joined = {join->granted_rank, host->local.size, host->local.n_seats,
                                     host->local.n_hosts, host->local.window_bytes,
                                     group_value(host->group)}};

    if (!client_reply(client_of(join), &reply, host->board_fd) && is_present(occupant))
        occupant_leave(occupant, "stopped waiting");
    /* Thousands of communicators must not take thousands of descriptors. */
    if (--host->n_waiting == 0) {
        close(host->board_fd);
        host->board_fd = -1;
    }
}

static void refuse(void *, struct join *join, int code, const struct error *error)
{
    client_refuse(client_of(join), code, error);
}

static void publish_failure(void *context, const struct failure *failure)
{
    struct host *host = context;
    struct board *board = host->local.board;

    host->fails_from = failure->seq;
    board->code = failure->code;
    /* Padded with zeros, since what follows the sentence is the daemon's memory. */
    strncpy(board->error.text, failure->error.text, ERROR_TEXT_MAX);
    shared_store(&board->fails_from, failure->seq);
    host_has_news(host, NEWS_ANY);
}

uint64_t host_oldest_call(const struct host *host)
{
    if (!host->flow)
        return local_completed(&host->local);
    if (list_empty(&host->transfers))
        return host->next_seq;
    return CONTAINER_OF(host->transfers.next, struct transfer, in_host)->c.seq;
}

double host_waited_seconds(const struct host *host)
{
    return host->awaited == NO_SEQ ? 0 : (double)(clock_ns() - host->awaited_since_ns) / SECOND;
}

void host_settle(struct host *host)
{
    if (!host->group) {
        if (list_empty(&host->transfers))
            free_host(host);
        return;
    }
    shared_store(&host->local.board->finished, min_u64(host_oldest_call(host), host->fails_from));
    host_has_news(host, NEWS_ROOM);
    if (!host->n_present)
        group_review(host->group);
}

/* ---- Ranks that leave ---- */

void occupant_leave(struct occupant *occupant, const char *how)
{
    struct host *host = occupant->host;
    struct failure failure = {.code = COLL_EPEER};

    failure.seq = min_u64(
        shared_load(&host->local.board->seats[occupant - host->occupants].completed), NO_CALL - 1);
    error_set(&failure.error,
              "rank %u on node %s (pid %d) %s before it completed call %" PRIu64
              " of this communicator",
              occupant_rank(occupant), server_name(host->server), occupant->member->pid, how,
              failure.seq + 1);
    occupant->left = how;
    vacate(occupant);
    group_fail(host->group, &failure);
    host_rung(host);
    group_review(host->group);
}

void occupant_give_up(struct occupant *occupant, uint64_t seq, int code)
{
    struct host *host = occupant->host;
    struct failure failure = {.seq = seq, .code = code};
    struct error *error = &failure.error;
    uint32_t lowest, late = group_late_ranks(host->group, seq, &lowest);

    error_set(error, "rank %u on node %s", occupant_rank(occupant), server_name(host->server));
    if (code == COLL_ETIMEOUT) {
        error_set(error,
                  "%s waited longer than COLL_TIMEOUT in call %" PRIu64 " of this communicator",
                  error->text, seq + 1);
        if (late)
            error_set(error, "%s; rank %u on node %s had not made that call (late ranks: %u)",
                      error->text, lowest, group_node_name(host->group, lowest), late);
    } else if (code == COLL_ENOMEM) {
        error_set(error, "%s has no memory for the call's buffers; check ulimit -v", error->text);
    } else {
        failure.code = COLL_EABORTED;
        error_set(error, "%s called coll_abort", error->text);
    }
    group_fail(host->group, &failure);
}

int occupant_listen(struct occupant *occupant, struct error *err)
{
    struct user *user = occupant->host->user;
    int ends[2];

    if (!user_add_connection(user, err))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        server_explain_shortage(user->server, "a descriptor", errno, err);
        user_remove(user, &user->connections);
        return -1;
    }
    /* Nothing is read here, so nothing may pile up. */
    shutdown(ends[0], SHUT_RD);
    stop_listening(occupant);
    occupant->events = ends[0];
    occupant->host->n_listening++;
    occupant->host->local.board->listened = true;
    host_rung(occupant->host);
    return ends[1];
}

/* ---- Answers to the cluster layer ---- */

static bool anyone_posted(const struct local *local, uint64_t seq)
{
    for (uint32_t seat = 0; seat < local->n_seats; seat++)
        if (stamp_is_for(shared_load(&local_slot(local, seat, seq)->stamp), seq))
            return true;
    return false;
}

static struct attendance attendance(void *context)
{
    struct host *host = context;
    uint64_t oldest = host_oldest_call(host), seq = oldest;
    struct local_call c;
    struct roll_call roll;

    /* On one node, calls that all have made are complete as soon as the ranks look. */
    while (!host->flow && seq - oldest < BOARD_SLOTS && host_read_call(host, seq, &c, &roll))
        seq++;

    bool waiting = seq < host->fails_from &&
                   (!list_empty(&host->transfers) || anyone_posted(&host->local, seq));

    /* A rank that waits on its descriptor must look at COLL_TIMEOUT now and then. */
    if (waiting && host->n_listening)
        host_has_news(host, NEWS_ANY);
    if (waiting && seq != host->awaited)
        host->awaited_since_ns = clock_ns();
    host->awaited = waiting ? seq : NO_SEQ;
    return (struct attendance){oldest, host->awaited, host->n_present,
                               !host->n_present && !waiting};
}

static void testify_blocks(const struct local_call *c, uint32_t seat, enum side side,
                           struct testimony *testimony)
{
    uint32_t rank = c->local->ranks[seat];

    for (uint32_t block = 0; block < local_user_blocks(c, seat, side); block++) {
        uint64_t count = local_block_length(c, seat, side, block);
        uint32_t other = local_block_partner(c, seat, side, block);

        if (count && side == SIDE_IN)
            testify_block(testimony, rank, other, count, true);
        else if (count)
            testify_block(testimony, other, rank, count, false);
    }
}

static bool was_sparse(const struct host *host, uint64_t seq)
{
    uint64_t kept = min_u64(host->n_dense, BOARD_SLOTS);

    for (uint64_t i = 0; i < kept; i++)
        if (host->dense[i] == seq)
            return false;
    return seq < host->next_seq &&
           (kept == host->n_dense || host->dense[host->n_dense % BOARD_SLOTS] < seq);
}

static void testify(void *context, uint64_t seq, bool with_blocks, struct testimony *testimony)
{
    struct host *host = context;
    const struct local *local = &host->local;
    bool remembered = seq < host->next_seq && host->next_seq - seq <= BOARD_SLOTS;

    for (uint32_t seat = 0; seat < local->n_seats; seat++) {
        const struct slot *slot = local_slot(local, seat, seq);
        uint64_t stamp = shared_load(&slot->stamp);
        struct local_call c;

        if (!stamp_is_for(stamp, seq)) {
            if (remembered)
                testify_call(testimony, local->ranks[seat], &host->history[seq % BOARD_SLOTS].call,
                             host->history[seq % BOARD_SLOTS].signature, 0);
            else if (was_sparse(host, seq))
                testify_sparse(testimony, local->ranks[seat]);
            else
                testify_absent(testimony, local->ranks[seat]);
            continue;
        }

        /* Once the call has started here, the rank may be writing a later one into its slot. */
        struct past_call made = remembered ? host->history[seq % BOARD_SLOTS]
                                           : (struct past_call){slot->call, stamp_signature(stamp)};

        /* Across nodes, a sparse call's counts are checked where they arrive: by now, the other
         * nodes may have forgotten theirs. */
        bool paired = call_valid(&made.call, local->size) &&
                      call_traits[made.call.kind].counts == COUNTS_PAIRED &&
                      (!call_traits[made.call.kind].sparse || (local->edges && !host->flow));

        testify_call(testimony, local->ranks[seat], &made.call, made.signature,
                     paired ? shared_load(&slot->proof) : 0);
        if (paired && with_blocks) {
            local_call_init(&c, local, seq, &made.call);
            testify_blocks(&c, seat, SIDE_IN, testimony);
            testify_blocks(&c, seat, SIDE_OUT, testimony);
        }
    }
}

static bool holds_rank(void *context, uint32_t rank)
{
    struct host *host = context;
    uint32_t seat = rank < host->local.size ? local_seat_of(&host->local, rank) : NO_SEAT;

    return seat != NO_SEAT && is_present(&host->occupants[seat]);
}

static void resume(void *context)
{
    host_rung(context);
}

const struct host_ops host_ops = {open_host, admit,  refuse,     publish_failure, attendance,
                                  testify,   resume, holds_rank, close_host};
