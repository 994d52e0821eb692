/* Connections that the daemon has no room for. The rank is told why, and so is the rest of its job,
 * which would otherwise wait for it. */
#ifndef SERVE_DOORSTEP_H
#define SERVE_DOORSTEP_H

#include "libcoll/core/protocol.h"

struct server;

/* The last connection turned away stays open until its request, which names the job, has come. */
struct doorstep {
    bool occupied;
    int fd;
    uint32_t uid;
    uint64_t since_ns;
    struct error why;
};

/* Takes over a connection that has been sent its refusal, and closes the one before. */
void doorstep_hold(struct server *server, int fd, uint32_t uid, const struct error *why);
void doorstep_clear(struct server *server);
void doorstep_tick(struct server *server, uint64_t now_ns);

/* Tells the job of a request that was refused for lack of room, if it names one. */
void doorstep_tell_job(struct server *server, uint32_t uid, const struct request *request,
                       const struct error *why);

#endif
