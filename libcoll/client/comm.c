/* Making and ending communicators. */
#include "libcoll/client/comm.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcoll/client/launcher.h"
#include "libcoll/client/traffic.h"

#define JOIN_TIMEOUT_NS (300 * SECOND)

/* How long the daemon may take over what it does at once, or by a deadline of 'timeout_ns'. */
static struct wait_limit daemon_limit(uint64_t timeout_ns)
{
    return wait_limit_after(min_u64(timeout_ns ? timeout_ns : JOIN_TIMEOUT_NS, INT64_MAX) +
                            SESSION_GRACE_NS);
}

struct wait_limit abortable_limit(uint64_t timeout_ns, const coll_comm *comm, unsigned aborts)
{
    return (struct wait_limit){daemon_limit(timeout_ns).deadline_ns, comm ? &comm->aborts : nullptr,
                               aborts};
}

coll_id comm_derive_key(coll_id key, uint64_t a, uint64_t b)
{
    uint64_t words[2];

    memcpy(words, &key, sizeof(words));
    words[0] = hash_mix(hash_mix(words[0], a), b);
    words[1] = hash_mix(hash_mix(words[1], b), ~a);
    memcpy(&key, words, sizeof(words));
    return key;
}

void comm_destroy(coll_comm *comm)
{
    struct local *local = &comm->local;

    for (uint32_t seat = 0; local->arenas && seat < local->n_seats; seat++)
        session_release_arena(comm->session, local->arenas[seat]);
    if (local->board)
        munmap(local->board, board_size(local->n_seats, local->size));
    if (comm->events >= 0)
        close(comm->events);
    for (struct tables *tables = comm->spare_tables, *next; tables; tables = next) {
        next = tables->next;
        free(tables);
    }
    local_free_edges(local);
    free(comm->grid);
    free(local->arenas);
    free(local->ranks);
    free(comm->models);
    free(comm->origins);
    free(comm->survivors);
    free(comm->job_ranks);
    free(comm);
}

static int map_board(coll_comm *comm, int fd, bool survivors)
{
    struct local *local = &comm->local;
    size_t size = board_size(local->n_seats, local->size),
           tail = local->size * sizeof(*comm->origins);
    void *board = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (board == MAP_FAILED)
        return refuse(
            COLL_ENOMEM,
            "cannot map a communicator's memory: %s; check ulimit -v and vm.max_map_count",
            strerror(errno));
    madvise(board, size, MADV_DONTFORK);
    local->board = board;
    if (survivors && (!(comm->origins = malloc(tail)) ||
                      pread(fd, comm->origins, tail, (off_t)size) != (ssize_t)tail))
        return refuse(COLL_ENOMEM, "out of memory for a communicator");
    return COLL_OK;
}

static int meet_neighbours(coll_comm *comm, struct wait_limit limit)
{
    struct local *local = &comm->local;
    int code = COLL_OK;

    local->ranks = calloc(local->n_seats, sizeof(*local->ranks));
    local->arenas = calloc(local->n_seats, sizeof(*local->arenas));
    if (!local->ranks || !local->arenas)
        return refuse(COLL_ENOMEM, "out of memory for a communicator");
    for (uint32_t seat = 0; seat < local->n_seats && !code; seat++) {
        local->ranks[seat] = local->board->seats[seat].rank;
        code = session_borrow_arena(comm->session, comm->handle, seat,
                                    local->board->seats[seat].session, limit, &local->arenas[seat]);
    }
    comm->seat = local_seat_of(local, comm->rank);
    comm->spins = local_alone(local) && local->size <= sysconf(_SC_NPROCESSORS_ONLN);
    return code;
}

/* A split also stops waiting if its parent fails. */
static int await_members(const coll_comm *comm, int connection, const coll_comm *split,
                         struct wait_limit limit)
{
    struct pollfd answer = {.fd = connection, .events = POLLIN};
    struct hook_timer timer = {0, 0};
    int code = COLL_OK;

    while (!code &&
           poll(&answer, 1, (int)div_ceil(comm_help_others(&timer, 0), MILLISECOND)) <= 0) {
        if (!split || !(code = comm_error(split, split->next_seq)))
            code = session_may_wait(comm->session, limit);
    }
    if (!code)
        return code;
    /* Either the answer is here by now, or the daemon learns that it cannot be sent. */
    shutdown(connection, SHUT_RD);
    if (recv(connection, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
        return COLL_OK;
    close(connection);
    return code;
}

static void leave(coll_comm *comm)
{
    struct error kept = last_error;

    session_tell(comm->session, (struct request){.kind = REQUEST_LEAVE, .handle = comm->handle});
    last_error = kept;
}

static int attach(coll_comm *comm, struct request *request, const coll_comm *parent)
{
    struct reply reply;
    /* Survivors may meet after an abort, and only a later one ends their wait. */
    unsigned aborts = request->handle && parent ? parent->aborts : 0;
    int connection, board, code;

    if ((code = launcher_timeout(&comm->timeout_ns, &last_error)) ||
        (code = session_get(&comm->session, request,
                            abortable_limit(comm->timeout_ns, parent, aborts))))
        return code;
    /* Survivors wait for late ranks as collectives do. */
    request->join.timeout_ns = comm->timeout_ns  ? comm->timeout_ns
                               : request->handle ? UINT64_MAX
                                                 : JOIN_TIMEOUT_NS;

    struct wait_limit limit = abortable_limit(request->join.timeout_ns, parent, aborts);

    if ((code = session_ask(comm->session, request, limit, &connection)) ||
        (code = await_members(comm, connection, request->handle ? nullptr : parent, limit)) ||
        (code = session_answer(connection, &reply, &board)))
        return code;
    comm->handle = reply.id;
    comm->rank = reply.joined.rank;
    comm->local.size = reply.joined.size;
    comm->local.n_seats = reply.joined.n_seats;
    comm->local.n_hosts = reply.joined.n_hosts;
    comm->local.window_bytes = reply.joined.window_bytes;
    comm->value = reply.joined.value;
    code = map_board(comm, board, request->handle);
    close(board);
    if (!code && !traffic_inherit(comm, parent))
        code = refuse(COLL_ENOMEM, "out of memory for a communicator");
    if (code || (code = meet_neighbours(comm, abortable_limit(comm->timeout_ns, parent, aborts))))
        leave(comm);
    return code;
}

int comm_join(struct request *request, const coll_comm *parent, coll_comm **joined)
{
    coll_comm *comm = calloc(1, sizeof(*comm));

    if (!comm)
        return refuse(COLL_ENOMEM, "out of memory for a communicator");
    if (parent)
        request->join.label = parent->label;
    comm->label = request->join.label;
    comm->key = request->join.key;
    comm->events = -1;
    comm->fails_from = comm->abandoned_from = NO_CALL;
    list_init(&comm->unfinished);

    int code = attach(comm, request, parent);

    if (code)
        comm_destroy(comm);
    else
        *joined = comm;
    return code;
}

static int join(const struct launch *who, bool launched, const coll_comm *parent,
                coll_comm **joined)
{
    struct request request = {.kind = REQUEST_JOIN,
                              .join = {who->job, who->rank, who->size, .launched = launched}};

    memcpy(request.join.label.text, who->label, sizeof(request.join.label.text));
    return comm_join(&request, parent, joined);
}

int coll_connect(void)
{
    struct session *session;
    uint64_t timeout_ns;
    int code = launcher_timeout(&timeout_ns, &last_error);

    return code ? code : session_get(&session, nullptr, daemon_limit(timeout_ns));
}

/* Rank 0 makes the profile before the ranks meet. If it cannot, it still meets them, so that they
 * fail at once and do not wait for it. */
static int join_profiled(const struct launch *who, const char *path, coll_comm **world)
{
    struct error why;
    bool ready = profile_on || who->rank > 0 || profile_start(path, 0, who->size, &why);
    int code = join(who, true, nullptr, world);

    if (code)
        return code;
    ready = ready && (profile_on || profile_start(path, who->rank, who->size, &why));
    code = ready ? traffic_watch(*world) : refuse(COLL_EINVAL, "%s", why.text);
    if (code) {
        coll_comm_free(*world);
        *world = nullptr;
    }
    return code;
}

int coll_init(coll_comm **world)
{
    /* A process may call this again, and each time meets the others' call of the same number. */
    static _Atomic uint64_t worlds;
    struct launch launch = {};

    if (!world)
        return refuse(COLL_EINVAL, "coll_init: world is NULL; pass where to store it");
    *world = nullptr;

    int code = launcher_detect(&launch, &last_error);

    if (code)
        return code;
    launch.job = comm_derive_key(launch.job, worlds, 0);
    code = profile_wanted() ? join_profiled(&launch, profile_wanted(), world)
                            : join(&launch, true, nullptr, world);
    worlds += !code;
    return code;
}

int coll_id_create(coll_id *id)
{
    if (!id)
        return refuse(COLL_EINVAL, "coll_id_create: id is NULL; pass where to store it");
    if (getentropy(id, sizeof(*id)) < 0)
        return refuse(COLL_ENOMEM, "coll_id_create: no random bytes: %s", strerror(errno));
    return COLL_OK;
}

static struct launch own_launch;

static void detect_own_launch(void)
{
    struct error ignored;

    if (launcher_detect(&own_launch, &ignored) != COLL_OK)
        own_launch.size = 0;
}

/* The launcher's label. Ranks that were started one by one have only their id in common. */
static void label_by_id(struct launch *who)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    coll_id digest = comm_derive_key(who->job, 0, 0);

    pthread_once(&once, detect_own_launch);
    if (own_launch.size > 1)
        memcpy(who->label, own_launch.label, sizeof(who->label));
    else
        snprintf(who->label, sizeof(who->label), "%.40s %02x%02x%02x",
                 program_invocation_short_name, digest.bytes[0], digest.bytes[1], digest.bytes[2]);
}

int coll_comm_create(const coll_id *id, int rank, int size, coll_comm **comm)
{
    if (!id || !comm)
        return refuse(COLL_EINVAL, "coll_comm_create: id and comm must not be NULL");
    *comm = nullptr;
    if (size < 1 || (unsigned)size > RANKS_MAX || rank < 0 || rank >= size)
        return refuse(COLL_EINVAL,
                      "coll_comm_create: rank %d of %d is out of range; the size is 1 to %u, and "
                      "ranks count from 0",
                      rank, size, RANKS_MAX);

    struct launch who = {(uint32_t)rank, (uint32_t)size, *id, ""};

    label_by_id(&who);
    return join(&who, false, nullptr, comm);
}

struct choice {
    int32_t color, key;
};

static struct launch place_in_part(const coll_comm *comm, const struct choice *all)
{
    struct choice mine = all[comm->rank];
    struct launch who = {.job =
                             comm_derive_key(comm->key, comm->next_seq, (uint64_t)mine.color + 1)};

    for (uint32_t rank = 0; rank < comm->local.size; rank++) {
        if (all[rank].color != mine.color)
            continue;
        who.size++;
        who.rank += all[rank].key < mine.key || (all[rank].key == mine.key && rank < comm->rank);
    }
    return who;
}

static int compare_keys(const void *left, const void *right, void *context)
{
    const struct choice *all = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (all[a].key != all[b].key ? all[a].key < all[b].key : a < b) ? -1 : 1;
}

static void list_job_ranks(const coll_comm *comm, const struct choice *all, coll_comm *part)
{
    uint32_t *ranks = part->job_ranks, n = 0;

    for (uint32_t rank = 0; rank < comm->local.size; rank++)
        if (all[rank].color == all[comm->rank].color)
            ranks[n++] = rank;
    qsort_r(ranks, n, sizeof(*ranks), compare_keys, (void *)all);
    for (uint32_t i = 0; i < n; i++)
        ranks[i] = comm->job_ranks[ranks[i]];
}

/* The closing barrier keeps every rank in the parent until all have joined, so that a failure of
 * the parent during a join is a real one. */
static int join_part(coll_comm *comm, const struct choice *all, coll_comm **part)
{
    struct launch who = place_in_part(comm, all);
    int code = all[comm->rank].color < 0 ? COLL_OK : join(&who, false, comm, part);

    if (code)
        return comm_skip_call(comm, code);
    if (*part && comm->job_ranks)
        list_job_ranks(comm, all, *part);
    code = coll_barrier(comm);
    if (code) {
        coll_comm_free(*part);
        *part = nullptr;
    }
    return code;
}

int coll_split(coll_comm *comm, int color, int key, coll_comm **part)
{
    int code = comm_check(comm);

    if (part)
        *part = nullptr;
    if (code)
        return code;
    if (!part)
        return comm_skip_call(
            comm, refuse(COLL_EINVAL, "coll_split: part is NULL; pass where to store it"));

    struct choice mine = {color, key}, *all = calloc(comm->local.size, sizeof(*all));

    if (!all)
        return comm_skip_call(comm, refuse(COLL_ENOMEM, "coll_split: out of memory"));
    code = coll_allgather(comm, &mine, all, 2, COLL_I32);
    if (!code)
        code = join_part(comm, all, part);
    free(all);
    return code;
}

/* Returns false while the node may still need the staging of calls that this rank is done with. */
static bool release_staging(coll_comm *comm)
{
    struct heap *heap = &comm->session->heap;

    if (comm->session->state == SESSION_FORKED)
        return false;
    comm_reclaim(comm);
    if (comm->held_bytes && comm->reclaimed < comm_first_failed(comm) &&
        comm->session->state == SESSION_LIVE)
        return false;
    for (unsigned slot = 0; slot < BOARD_SLOTS; slot++)
        if (comm->held[slot])
            heap_abandon(heap, comm->held[slot]);
    heap_trim(heap);
    return true;
}

/* Freeing is local, so a communicator lingers until a later one's end finds it unused. */
static void linger(coll_comm *freed)
{
    static _Atomic(coll_comm *) lingering;

    freed->next_lingering = atomic_exchange(&lingering, nullptr);
    for (coll_comm *comm = freed, *next; comm; comm = next) {
        next = comm->next_lingering;
        if (release_staging(comm)) {
            comm_release(comm);
            continue;
        }
        comm->next_lingering = nullptr;
        while (!atomic_compare_exchange_weak(&lingering, &comm->next_lingering, comm))
            ;
    }
}

int coll_comm_free(coll_comm *comm)
{
    if (!comm || comm->session->state == SESSION_FORKED)
        return COLL_OK;
    if (!comm_settle(comm))
        return refuse(
            COLL_EINVAL,
            "coll_comm_free: the communicator has unfinished requests; wait for them first");

    bool ends_profile = comm->ends_profile;

    leave(comm);
    linger(comm);
    return !ends_profile || profile_flush(&last_error) ? COLL_OK : COLL_ENOMEM;
}

int coll_abort(coll_comm *comm)
{
    int code = comm_check(comm);
    struct error error;

    if (code)
        return code;
    error_set(&error, "rank %u called coll_abort", comm->rank);
    comm->aborts++;
    comm_lock(comm);
    comm_fail(comm, 0, COLL_EABORTED, &error);
    comm_unlock(comm);
    return COLL_OK;
}

int coll_comm_fd(coll_comm *comm, int *fd)
{
    int code = fd ? comm_check(comm)
                  : refuse(COLL_EINVAL, "coll_comm_fd: fd is NULL; pass where to store it");

    if (code)
        return code;
    comm_lock(comm);
    if (comm->events < 0)
        code = session_call(comm->session,
                            (struct request){.kind = REQUEST_EVENTS, .handle = comm->handle},
                            abortable_limit(comm->timeout_ns, comm, 0), &comm->events);
    *fd = comm->events;
    comm_unlock(comm);
    return code;
}

int coll_rank(const coll_comm *comm)
{
    return comm ? (int)comm->rank : comm_check(comm);
}

int coll_size(const coll_comm *comm)
{
    return comm ? (int)comm->local.size : comm_check(comm);
}
