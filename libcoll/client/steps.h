/* A rank's part in the node-local stage of one request; see core/local.h. The communicator's lock
 * is held. */
#ifndef CLIENT_STEPS_H
#define CLIENT_STEPS_H

#include "libcoll/client/comm.h"

enum progress {
    PROGRESS_NONE,
    PROGRESS_OWN,    /* nobody else waits for it */
    PROGRESS_SHARED, /* sleepers and the daemon may have to be told */
};

static inline bool request_is_bulk(const coll_request *request)
{
    return request->length >> request->c.piece_shift > 0;
}

/* Whether the daemon may have to hand this rank its output, and so needs all its input too. */
static inline bool request_may_be_served(const coll_request *request)
{
    const struct local_call *c = &request->c;

    return !request->blocking &&
           (request->length * c->size > CALL_STAGED_BYTES || c->traits.counts == COUNTS_PAIRED);
}

/* What an offset in the request's own slot leads to. */
static inline char *request_at(const coll_request *request, uint64_t offset)
{
    return local_at(&request->c, request->comm->seat, offset, 0);
}

/* Copies the next piece of input to its staging buffer, which has room. */
void request_stage_piece(coll_request *request);

/* The same, for a posted request. False if there is no input left, or no room yet. */
bool request_stage(coll_request *request);

/* Takes one step of each kind, where that is possible. */
enum progress request_step(coll_request *request);

/* Whether the application may have its buffers back. */
bool request_is_complete(coll_request *request);

#endif
