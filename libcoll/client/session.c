#include "libcoll/client/session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libcoll/client/launcher.h"
#include "libcoll/core/clock.h"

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

int session_ask(struct session *session, struct request *request, int *connection)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), code;

    if (fd < 0)
        return out_of_descriptors(errno);
    request->version = PROTOCOL_VERSION;
    request->session = session->id;
    do
        code =
            connect(fd, (struct sockaddr *)&session->address, sizeof(session->address)) ? errno : 0;
    while (code == EINTR);
    if (!code)
        code = -message_send(fd, request, sizeof(*request), -1, 0);
    /* A daemon that turns the connection away has left its reason to be read. */
    if (code && code != EPIPE) {
        close(fd);
        return refuse(
            COLL_ENODAEMON,
            "no daemon answers at %s (%s); start colld, set COLL_SOCKET to its socket, or "
            "run the program under collrun",
            session->address.sun_path, strerror(code));
    }
    *connection = fd;
    return COLL_OK;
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

int session_call(struct session *session, struct request request, int *fd)
{
    struct reply reply;
    int connection, code = session_ask(session, &request, &connection);

    return code ? code : session_answer(connection, &reply, fd);
}

int session_give_up(const struct session *session, int connection)
{
    close(connection);
    return refuse(COLL_ETIMEOUT,
                  "the daemon at %s does not answer; see whether it is stopped, and read its log",
                  session->address.sun_path);
}

static int await_reply(const struct session *session, int connection, uint64_t timeout_ns)
{
    struct pollfd reply = {.fd = connection, .events = POLLIN};

    for (uint64_t start = clock_ns(); poll(&reply, 1, REPLY_POLL_MS) <= 0;)
        if (clock_ns() - start >= timeout_ns)
            return session_give_up(session, connection);
    return COLL_OK;
}

int session_tell(struct session *session, struct request request)
{
    struct reply reply;
    int connection, code = session_ask(session, &request, &connection);

    if (code || (code = await_reply(session, connection, SESSION_GRACE_NS)))
        return code;
    return session_answer(connection, &reply, NULL);
}

static void pin_range(struct heap *heap, uint64_t offset, uint64_t bytes, bool pin)
{
    struct session *session = CONTAINER_OF(heap, struct session, heap);
    struct request request = {.kind = pin ? REQUEST_PIN : REQUEST_UNPIN, .range = {offset, bytes}};
    struct error kept = last_error;

    /* Memory that is not pinned still moves, with one more copy. The daemon logs why. */
    if (session->wants_pins && session->state == SESSION_LIVE)
        session_call(session, request, NULL);
    last_error = kept;
}

static int open_session(struct session *session, uint64_t timeout_ns)
{
    struct request request = {.kind = REQUEST_SESSION};
    struct reply reply;
    int arena, code = launcher_socket(&session->address, &last_error);

    if (code || (code = session_ask(session, &request, &session->socket)) ||
        (code = await_reply(session, session->socket, timeout_ns)))
        return code;
    code = read_reply(session->socket, &reply, &arena);
    if (code) {
        close(session->socket);
        return code;
    }
    session->id = reply.id;
    session->wants_pins = reply.wants_pins;
    heap_init(&session->heap, arena, pin_range);
    return COLL_OK;
}

static int add_session(uint64_t timeout_ns)
{
    struct session *session = calloc(1, sizeof(*session));
    int code = session ? open_session(session, timeout_ns) : refuse(COLL_ENOMEM, "out of memory");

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

int session_get(struct session **session, uint64_t timeout_ns)
{
    pthread_mutex_lock(&lock);
    int code = newest && session_alive(newest) ? COLL_OK : add_session(timeout_ns);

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
    struct pollfd check = {.fd = session->socket, .events = POLLIN};

    /* The daemon sends nothing on a session, so anything readable is its end. */
    if (session->state == SESSION_LIVE && poll(&check, 1, 0) > 0)
        session->state = SESSION_LOST;
    return session->state == SESSION_LIVE;
}

void session_ring(struct session *session, uint64_t handle)
{
    struct request request = {PROTOCOL_VERSION, REQUEST_RING, .handle = handle};

    if (message_send(session->socket, &request, sizeof(request), -1, 0) < 0)
        session_alive(session);
}

static int add_neighbour(struct session *session, uint64_t handle, uint32_t seat, uint64_t id)
{
    struct request request = {.kind = REQUEST_ARENA, .handle = handle, .index = seat};
    int fd, code = session_call(session, request, &fd);

    if (code)
        return code;

    struct neighbour *neighbour = calloc(1, sizeof(*neighbour));

    if (!neighbour || !table_put(&session->neighbours, id, neighbour)) {
        free(neighbour);
        close(fd);
        return refuse(COLL_ENOMEM, "out of memory");
    }
    arena_open(&neighbour->arena, fd);
    neighbour->id = id;
    return COLL_OK;
}

int session_borrow_arena(struct session *session, uint64_t handle, uint32_t seat, uint64_t id,
                         struct arena **arena)
{
    int code = COLL_OK;

    if (id == session->id) {
        *arena = &session->heap.arena;
        return code;
    }
    pthread_mutex_lock(&lock);
    if (!table_get(&session->neighbours, id))
        code = add_neighbour(session, handle, seat, id);
    if (!code) {
        struct neighbour *neighbour = table_get(&session->neighbours, id);

        neighbour->users++;
        *arena = &neighbour->arena;
    }
    pthread_mutex_unlock(&lock);
    return code;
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
