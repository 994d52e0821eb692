#include "daemon/serve/clients.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/serve/changes.h"
#include "daemon/serve/clients_socket.h"
#include "daemon/serve/host.h"
#include "daemon/serve/reorder.h"
#include "daemon/serve/sparse.h"
#include "daemon/serve/watch/answers.h"
#include "daemon/serve/watch/survey.h"
#include "libcoll/core/clock.h"
#include "libcoll/core/protocol.h"

#define SILENT_CLIENT_NS (60 * SECOND) /* a connection that asks nothing is closed after this */

static void release_request(struct client *client)
{
    if (client->member)
        member_release(client->member);
    survey_free(client->survey);
    reorder_forsake(client->server, client);
    client->member = nullptr;
    client->survey = nullptr;
}

static void free_client(struct client *client)
{
    list_remove(&client->in_server);
    release_request(client);
    user_remove(client->user, &client->user->sockets);
    event_free(client->event);
    close(client->fd);
    free(client);
}

/* The kernel counts a descriptor that waits in a socket against its sender, and at the limit lets
 * the daemon send no more to anyone. So the socket counts against its user until it is read. */
static void end_client(struct client *client)
{
    int unread = 0;

    if (ioctl(client->fd, SIOCOUTQ, &unread) < 0 || !unread) {
        free_client(client);
        return;
    }
    release_request(client);
    client->state = CLIENT_ANSWERED;
}

/* The other end has gone, or has broken the protocol. */
static void drop_client(struct client *client)
{
    struct server *server = client->server;

    if (client->state == CLIENT_SESSION) {
        table_remove(&server->sessions, client->member->id);
        LIST_EACH (occupant, &client->member->occupants, struct occupant, in_member)
            occupant_leave(occupant, "exited");
    } else if (client->state == CLIENT_JOINING) {
        /* A seat taken for it, in a group that is about to start, stays empty. */
        LIST_EACH (occupant, &client->member->occupants, struct occupant, in_member) {
            if (occupant->host->group == client->join.group &&
                occupant_rank(occupant) == client->join.granted_rank)
                occupant_leave(occupant, "stopped waiting");
        }
        cluster_cancel(server->cluster, &client->join, true);
    }
    event_del(client->event);
    end_client(client);
}

static bool send_reply(int socket, const struct reply *reply, int fd)
{
    return message_send(socket, reply, sizeof(*reply), fd, MSG_DONTWAIT) == 0;
}

static const struct reply success;

bool client_reply(struct client *client, const struct reply *reply, int fd)
{
    bool sent = send_reply(client->fd, reply, fd);

    if (fd >= 0)
        end_client(client);
    else
        free_client(client);
    return sent;
}

static void send_refusal(int socket, int code, const struct error *error)
{
    struct reply reply = {.code = code};

    /* Not the whole buffer: what follows the sentence is the daemon's memory. */
    memcpy(reply.error.text, error->text, strnlen(error->text, ERROR_TEXT_MAX - 1));
    send_reply(socket, &reply, -1);
}

void client_refuse(struct client *client, int code, const struct error *error)
{
    send_refusal(client->fd, code, error);
    free_client(client);
}

static bool is_in_group(int fd, gid_t wanted)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    /* With no room, this only tells the size. */
    size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){0}, &size);

    gid_t *groups = size ? malloc(size) : nullptr;
    bool found = peer.gid == wanted;

    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            found |= groups[i] == wanted;
    free(groups);
    return found;
}

bool client_is_admin(const struct client *client)
{
    gid_t group = client->server->options->admin_gid;

    return client->uid == 0 || client->uid == geteuid() ||
           (group != NO_GROUP && is_in_group(client->fd, group));
}

/* ---- Requests. Each returns COLL_OK after answering, or a code with a sentence. ---- */

static int open_session(struct client *client, struct error *err)
{
    struct server *server = client->server;

    if (server->self >= server->fabric->n_hosts)
        return fail(err, COLL_ENODAEMON,
                    "node %s is a router, and takes no ranks; run the program on a host",
                    server_name(server));
    if (configs_is_drained(server->configs, server->self))
        return fail(err, COLL_ENODAEMON,
                    "node %s is drained, and takes no new ranks; use other nodes, or have an "
                    "administrator run 'collctl resume %s'",
                    server_name(server), server_name(server));
    client->member = member_create(client->user, client->pid, err);
    if (!client->member)
        return COLL_ENOMEM;
    if (!table_put(&server->sessions, client->member->id, client->member))
        return fail(err, COLL_ENOMEM, "the daemon is out of memory");
    client->state = CLIENT_SESSION;
    send_reply(
        client->fd,
        &(struct reply){.id = client->member->id, .wants_pins = peers_use_rdma(server->peers)},
        client->member->arena.fd);
    return COLL_OK;
}

static struct occupant *occupant_named(const struct member *member, uint64_t handle)
{
    struct occupant *occupant = table_get(&member->server->occupants, handle);

    return occupant && occupant->member == member ? occupant : nullptr;
}

static int start_join(struct client *client, struct member *member, const struct request *request,
                      struct error *err)
{
    uint64_t now = clock_ns();

    if (request->join.size > RANKS_MAX || request->join.rank >= request->join.size)
        return fail(err, COLL_EINVAL,
                    "rank %u of %u is out of range; a communicator has up to %u ranks",
                    request->join.rank, request->join.size, RANKS_MAX);
    if (member->aborted)
        return fail(err, COLL_EABORTED, ABORTED_BY_COLLCTL);
    memcpy(client->label.text, request->join.label.text, sizeof(client->label.text) - 1);
    client->join =
        (struct join){.uid = client->uid,
                      .rank = request->join.rank,
                      .size = request->join.size,
                      .key = request->join.key,
                      .launched = request->join.launched,
                      .deadline_ns = now + min_u64(request->join.timeout_ns, UINT64_MAX - now)};
    if (request->handle) {
        const struct occupant *base = occupant_named(member, request->handle);

        if (!base)
            return fail(err, COLL_EINVAL, "the daemon does not know this communicator");
        client->join.base = group_id(base->host->group);
        client->join.rank = occupant_rank(base);
        client->join.size = base->host->local.size;
        client->join.value = request->join.value;
    }
    if (!cluster_join(client->server->cluster, &client->join))
        return fail(err, COLL_ENOMEM, "the daemon is out of memory");
    client->state = CLIENT_JOINING;
    client->member = member;
    member->references++;
    return COLL_OK;
}

static int answer_admin(struct client *client, struct request *request, struct error *err)
{
    request->verb[sizeof(request->verb) - 1] = '\0';
    if (survey_knows(request->verb))
        return survey_start(client, request->verb, err);

    int fd = answer_create(client->server, request->verb, err);

    if (fd < 0)
        return COLL_EINVAL;
    client_reply(client, &success, fd);
    close(fd);
    return COLL_OK;
}

/* Descriptors are taken from administrators only. */
static int await_config(struct client *client, struct error *err)
{
    if (!client_is_admin(client))
        return fail(err, COLL_EINVAL, ADMIN_ONLY);
    client->state = CLIENT_INSTALLING;
    return COLL_OK;
}

static void receive_config(struct client *client)
{
    struct request ignored;
    struct error err;
    int fd;

    if (message_receive(client->fd, &ignored, sizeof(ignored), &fd) == -EAGAIN)
        return;

    int code = changes_install(client->server, fd, &err);

    if (fd >= 0)
        close(fd);
    if (code)
        client_refuse(client, code, &err);
    else
        client_reply(client, &success, -1);
}

static int answer_occupant(struct client *client, struct occupant *occupant,
                           const struct request *request, struct error *err)
{
    const struct local *local = &occupant->host->local;
    int fd = -1;

    if (request->kind == REQUEST_ARENA && request->index < local->n_seats) {
        client_reply(client, &success, local->arenas[request->index]->fd);
        return COLL_OK;
    }
    if (request->kind == REQUEST_REORDER)
        return reorder_start(client, occupant, request, err);
    if (request->kind == REQUEST_EDGES) {
        int code = sparse_learn_edges(occupant, request, err);

        if (!code)
            client_reply(client, &success, -1);
        return code;
    }
    if (request->kind == REQUEST_LEAVE)
        occupant_leave(occupant, occupant_freed);
    else if (request->kind == REQUEST_FAIL)
        occupant_give_up(occupant, request->fail.seq, request->fail.code);
    else if (request->kind != REQUEST_EVENTS)
        return fail(err, COLL_EINVAL, "the daemon knows no such request");
    else if ((fd = occupant_listen(occupant, err)) < 0)
        return COLL_ENOMEM;
    client_reply(client, &success, fd);
    if (fd >= 0)
        close(fd);
    return COLL_OK;
}

static int answer(struct client *client, struct request *request, size_t size, struct error *err)
{
    if (request->version != PROTOCOL_VERSION || size != sizeof(*request))
        return fail(err, COLL_EVERSION,
                    "the program speaks protocol %u, but the daemon, colld " COLL_VERSION
                    ", speaks %u; use the libcoll and tools that came with the daemon",
                    request->version, PROTOCOL_VERSION);
    if (request->kind == REQUEST_SESSION)
        return open_session(client, err);
    if (request->kind == REQUEST_ADMIN)
        return answer_admin(client, request, err);
    if (request->kind == REQUEST_INSTALL)
        return await_config(client, err);

    struct member *member = table_get(&client->server->sessions, request->session);

    if (!member || member->user->uid != client->uid)
        return fail(err, COLL_ENODAEMON,
                    "the daemon does not know this process; it has restarted, or the process "
                    "changed its user");
    if (request->kind == REQUEST_JOIN)
        return start_join(client, member, request, err);
    if (request->kind == REQUEST_PIN || request->kind == REQUEST_UNPIN) {
        member_pin(member, request->range.offset,
                   request->kind == REQUEST_PIN ? request->range.bytes : 0);
        client_reply(client, &success, -1);
        return COLL_OK;
    }

    struct occupant *occupant = occupant_named(member, request->handle);

    if (!occupant)
        return fail(err, COLL_EINVAL, "the daemon does not know this communicator");
    return answer_occupant(client, occupant, request, err);
}

/* A request that has to wait stays readable, and gets its turn after the next pass. */
static bool has_time_for_request(struct server *server)
{
    uint64_t now = clock_ns();

    if (!server->requests_end_ns)
        server->requests_end_ns = now + SERVER_TURN_NS;
    return now < server->requests_end_ns;
}

static void on_readable(evutil_socket_t fd, [[maybe_unused]] short what, void *context)
{
    struct client *client = context;

    if (client->state == CLIENT_NEW && !has_time_for_request(client->server))
        return;
    if (client->state == CLIENT_INSTALLING) {
        receive_config(client);
        return;
    }

    struct request request = {};
    struct error err;
    /* With no room for them, any descriptors that come along are closed. */
    ssize_t got = recv(fd, &request, sizeof(request), MSG_TRUNC);

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0 && client->state == CLIENT_NEW) {
        int code = answer(client, &request, (size_t)got, &err);

        if (code == COLL_ENOMEM)
            doorstep_tell_job(client->server, client->uid, &request, &err);
        if (code)
            client_refuse(client, code, &err);
    } else if (got > 0 && client->state == CLIENT_SESSION && request.kind == REQUEST_RING) {
        struct occupant *occupant = occupant_named(client->member, request.handle);

        if (occupant)
            host_rung(occupant->host);
    } else {
        drop_client(client);
    }
}

/* ---- Connections ---- */

void clients_turn_away(struct server *server, int fd, uint32_t uid, const struct error *why)
{
    send_refusal(fd, COLL_ENOMEM, why);
    doorstep_hold(server, fd, uid, why);
}

void clients_add(struct server *server, int fd, struct ucred peer)
{
    struct error err;
    struct user *user = user_add_socket(server, peer.uid, &err);

    if (!user) {
        clients_turn_away(server, fd, peer.uid, &err);
        return;
    }

    struct client *client = calloc(1, sizeof(*client));

    if (!client ||
        !(client->event = event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, client))) {
        free(client);
        user_remove(user, &user->sockets);
        server_explain_shortage(server, "a connection", ENOMEM, &err);
        clients_turn_away(server, fd, peer.uid, &err);
        return;
    }
    client->server = server;
    client->fd = fd;
    client->user = user;
    client->uid = peer.uid;
    client->pid = peer.pid;
    client->since_ns = clock_ns();
    list_add(&server->clients, &client->in_server);
    event_add(client->event, nullptr);
}

void clients_tick(struct server *server)
{
    uint64_t now = clock_ns();

    LIST_EACH (client, &server->clients, struct client, in_server) {
        if (client->state == CLIENT_NEW && now - client->since_ns > SILENT_CLIENT_NS)
            free_client(client);
        else if (client->state == CLIENT_ANSWERED)
            end_client(client);
    }
    server->requests_end_ns = 0;
    doorstep_tick(server, now);
    clients_keep_spare(server);
}

void clients_close(struct server *server)
{
    LIST_EACH (client, &server->clients, struct client, in_server) {
        if (client->state == CLIENT_JOINING)
            cluster_cancel(server->cluster, &client->join, false);
        free_client(client);
    }
    if (server->doorstep.occupied)
        close(server->doorstep.fd);
    reorders_close(server);
    table_clear(&server->sessions);
    clients_socket_close(server);
}
