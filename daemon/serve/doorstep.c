#include "daemon/serve/doorstep.h"

#include <sys/socket.h>
#include <unistd.h>

#include "daemon/serve/server.h"
#include "libcoll/core/clock.h"

#define STAY_NS SECOND

void doorstep_tell_job(struct server *server, uint32_t uid, const struct request *request,
                       const struct error *why)
{
    bool joins = request->kind == REQUEST_SESSION || request->kind == REQUEST_JOIN;
    struct join join = {uid, request->join.rank, request->join.size, .key = request->join.key};

    if (request->version == PROTOCOL_VERSION && joins && !request->handle && join.size > 1 &&
        join.rank < join.size)
        cluster_turn_away(server->cluster, &join, why);
}

/* Returns false if the request has yet to come. */
static bool hear_request(struct server *server)
{
    const struct doorstep *step = &server->doorstep;
    struct request request;
    ssize_t got = recv(step->fd, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC);

    if (got == sizeof(request))
        doorstep_tell_job(server, step->uid, &request, &step->why);
    return got >= 0;
}

static void vacate(struct doorstep *step)
{
    close(step->fd);
    step->occupied = false;
}

void doorstep_clear(struct server *server)
{
    if (!server->doorstep.occupied)
        return;
    hear_request(server);
    vacate(&server->doorstep);
}

void doorstep_hold(struct server *server, int fd, uint32_t uid, const struct error *why)
{
    doorstep_clear(server);
    server->doorstep = (struct doorstep){true, fd, uid, clock_ns(), *why};
    doorstep_tick(server, server->doorstep.since_ns);
}

void doorstep_tick(struct server *server, uint64_t now_ns)
{
    struct doorstep *step = &server->doorstep;

    if (step->occupied && (hear_request(server) || now_ns - step->since_ns >= STAY_NS))
        vacate(step);
}
