#include "libcoll/client/session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcoll/client/launcher.h"

#define REPLY_POLL_MS 100

struct neighbour {
    struct arena arena;
    uint64_t id;
    unsigned users;
};

/* Guards the making of sessions, and their tables of neighbours. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct session *) newest;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* With the socket open in a child, a dead rank would look alive. */
static void in_child(void)
{
    for (struct session *session = newest; session; session = session->older) {
        struct neighbour *neighbour;

        if (session->state == SESSION_FORKED)
            continue;
        session->state = SESSION_FORKED;
        close(session->socket);
        arena_detach(&session->heap.arena);
        for (size_t at = 0; (neighbour = table_next(&session->neighbours, &at));)
            arena_close(&neighbour->arena);
    }
    pthread_mutex_unlock(&lock);
}

static int out_of_descriptors(int code)
{
    return refuse(COLL_ENOMEM, "cannot open a descriptor: %s; raise the limit with ulimit -n",
                  strerror(code));
}

int session_may_wait(const struct session *session, struct wait_limit limit)
{
    if (limit.aborts && *limit.aborts != limit.aborts_before)
        return refuse(COLL_EABORTED, "this process called coll_abort");
    if (clock_ns() >= limit.deadline_ns)
        return refuse(
            COLL_ETIMEOUT,
            "the daemon at %s does not answer; see whether it is stopped, and read its log",
            session->address.sun_path);
    return COLL_OK;
}

static int send_request(const struct session *session, int fd, const struct request *request,
                        struct wait_limit limit)
{
    const struct timeval slice = {.tv_usec = REPLY_POLL_MS * 1000};
    int cause, code;

    /* A stopped daemon's queues fill up, and then connecting and sending wait too. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof(slice));
    while (
        (cause = connect(fd, (const struct sockaddr *)&session->address, sizeof(session->address))
                     ? errno
                     : 0) == EINTR ||
        cause == EAGAIN)
        if ((code = session_may_wait(session, limit)))
            return code;
    if (!cause)
        cause = -message_send(fd, request, sizeof(*request), -1, 0);
    /* A daemon that turns the connection away has left its reason to be read. */
    if (cause && cause != EPIPE)
        return refuse(
            COLL_ENODAEMON,
            "no daemon answers at %s (%s); start colld, set COLL_SOCKET to its socket, or "
            "run the program under collrun",
            session->address.sun_path, strerror(cause));
    return COLL_OK;
}

int session_ask(struct session *session, struct request *request, struct wait_limit limit,
                int *connection)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return out_of_descriptors(errno);
    request->version = PROTOCOL_VERSION;
    request->session = session->id;

    int code = send_request(session, fd, request, limit);

    if (code)
        close(fd);
    else
        *connection = fd;
    return code;
}

static int read_reply(int connection, struct reply *reply, int *fd)
{
    int passed;
    ssize_t got = message_receive(connection, reply, sizeof(*reply), &passed);

    if (got == -ECONNRESET)
        got = message_receive(connection, reply, sizeof(*reply), &passed);
    if (got == -EMFILE)
        return out_of_descriptors(EMFILE);
    if (got < (ssize_t)offsetof(struct reply, id))
        return refuse(COLL_ENODAEMON, "the daemon went away before it answered; see its log");
    if (fd)
        *fd = passed;
    return reply->code ? refuse(reply->code, "%.*s", ERROR_TEXT_MAX - 1, reply->error.text)
                       : COLL_OK;
}

int session_answer(int connection, struct reply *reply, int *fd)
{
    int code = read_reply(connection, reply, fd);

    close(connection);
    return code;
}

static bool is_readable(int connection, int wait_ms)
{
    return poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, wait_ms) > 0;
}

static int await_reply(const struct session *session, int connection, struct wait_limit limit)
{
    int code = COLL_OK;

    while (!code && !is_readable(connection, REPLY_POLL_MS))
        code = session_may_wait(session, limit);
    return code;
}

/* On success, the reply can be read from the connection. */
static int ask_and_await(struct session *session, struct request *request, struct wait_limit limit,
                         int *connection)
{
    int code = session_ask(session, request, limit, connection);

    if (!code && (code = await_reply(session, *connection, limit)))
        close(*connection);
    return code;
}

int session_call(struct session *session, struct request request, struct wait_limit limit, int *fd)
{
    struct reply reply;
    int connection, code = ask_and_await(session, &request, limit, &connection);

    return code ? code : session_answer(connection, &reply, fd);
}

int session_tell(struct session *session, struct request request)
{
    return session_call(session, request, wait_limit_after(SESSION_GRACE_NS), nullptr);
}

/* Only one is ever unanswered, so pins keep their order, and a stopped daemon costs one wait. */
static bool request_pin(struct session *session, struct request request)
{
    struct wait_limit limit = wait_limit_after(SESSION_GRACE_NS);
    struct reply reply;
    int connection;

    if (session->overdue_pin >= 0) {
        if (!is_readable(session->overdue_pin, 0))
            return false;
        close(session->overdue_pin);
        session->overdue_pin = -1;
    }
    if (session_ask(session, &request, limit, &connection))
        return false;
    if (await_reply(session, connection, limit)) {
        session->overdue_pin = connection;
        return false;
    }
    return session_answer(connection, &reply, nullptr) == COLL_OK;
}

/* Memory that is not pinned still moves, with one more copy. */
static bool pin_range(struct heap *heap, uint64_t offset, uint64_t bytes, bool pin)
{
    struct session *session = CONTAINER_OF(heap, struct session, heap);
    struct request request = {.kind = pin ? REQUEST_PIN : REQUEST_UNPIN, .range = {offset, bytes}};
    struct error kept = last_error;
    bool heard =
        !session->wants_pins || session->state != SESSION_LIVE || request_pin(session, request);

    last_error = kept;
    return heard;
}

static int open_session(struct session *session, const struct request *join,
                        struct wait_limit limit)
{
    struct request request = join ? *join : (struct request){};
    struct reply reply;
    int arena, code = launcher_socket(&session->address, &last_error);

    request.kind = REQUEST_SESSION;
    if (code || (code = ask_and_await(session, &request, limit, &session->socket)))
        return code;
    code = read_reply(session->socket, &reply, &arena);
    if (code) {
        close(session->socket);
        return code;
    }
    session->id = reply.id;
    session->wants_pins = reply.wants_pins;
    session->overdue_pin = -1;
    heap_init(&session->heap, arena, pin_range);
    return COLL_OK;
}

static int add_session(const struct request *join, struct wait_limit limit)
{
    struct session *session = calloc(1, sizeof(*session));
    int code = session ? open_session(session, join, limit) : refuse(COLL_ENOMEM, "out of memory");

    if (code) {
        free(session);
        return code;
    }
    if (!newest)
        pthread_atfork(before_fork, in_parent, in_child);
    session->older = newest;
    newest = session;
    return COLL_OK;
}

int session_get(struct session **session, const struct request *join, struct wait_limit limit)
{
    pthread_mutex_lock(&lock);
    int code = newest && session_alive(newest) ? COLL_OK : add_session(join, limit);

    *session = newest;
    pthread_mutex_unlock(&lock);
    return code;
}

struct session *session_newest(void)
{
    return newest;
}

bool session_alive(struct session *session)
{
    /* The daemon sends nothing on a session, so anything readable is its end. */
    if (session->state == SESSION_LIVE && is_readable(session->socket, 0))
        session->state = SESSION_LOST;
    return session->state == SESSION_LIVE;
}

bool session_ring(struct session *session, uint64_t handle)
{
    struct request request = {PROTOCOL_VERSION, REQUEST_RING, .handle = handle};
    int rc = message_send(session->socket, &request, sizeof(request), -1, 0);

    if (rc < 0)
        session_alive(session);
    return rc != -EAGAIN;
}

/* Takes over 'fd'. NULL when out of memory. */
static struct neighbour *add_neighbour(struct session *session, uint64_t id, int fd)
{
    struct neighbour *neighbour = calloc(1, sizeof(*neighbour));

    if (!neighbour || !table_put(&session->neighbours, id, neighbour)) {
        free(neighbour);
        close(fd);
        return nullptr;
    }
    arena_open(&neighbour->arena, fd);
    neighbour->id = id;
    return neighbour;
}

/* A known neighbour's arena, or else one made of 'fd' unless that is -1. Takes over 'fd'. */
static struct arena *use_neighbour(struct session *session, uint64_t id, int fd)
{
    pthread_mutex_lock(&lock);
    struct neighbour *neighbour = table_get(&session->neighbours, id);

    if (fd >= 0 && neighbour)
        close(fd);
    else if (fd >= 0)
        neighbour = add_neighbour(session, id, fd);
    if (neighbour)
        neighbour->users++;
    pthread_mutex_unlock(&lock);
    return neighbour ? &neighbour->arena : nullptr;
}

int session_borrow_arena(struct session *session, uint64_t handle, uint32_t seat, uint64_t id,
                         struct wait_limit limit, struct arena **arena)
{
    struct request request = {.kind = REQUEST_ARENA, .handle = handle, .index = seat};
    int fd, code;

    *arena = id == session->id ? &session->heap.arena : use_neighbour(session, id, -1);
    if (*arena)
        return COLL_OK;
    if ((code = session_call(session, request, limit, &fd)))
        return code;
    *arena = use_neighbour(session, id, fd);
    return *arena ? COLL_OK : refuse(COLL_ENOMEM, "out of memory");
}

void session_release_arena(struct session *session, struct arena *arena)
{
    if (!arena || arena == &session->heap.arena)
        return;

    struct neighbour *neighbour = CONTAINER_OF(arena, struct neighbour, arena);

    pthread_mutex_lock(&lock);
    if (--neighbour->users == 0) {
        table_remove(&session->neighbours, neighbour->id);
        arena_close(arena);
        free(neighbour);
    }
    pthread_mutex_unlock(&lock);
}
