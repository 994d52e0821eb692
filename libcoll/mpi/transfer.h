/* Turns an MPI call into a libcoll call. Functions return MPI codes, not yet raised. */
#ifndef MPI_TRANSFER_H
#define MPI_TRANSFER_H

#include "libcoll/mpi/buffer.h"
#include "libcoll/mpi/channel.h"

struct transfer {
    struct channel *channel;
    enum kind kind;
    enum reason reason; /* unless OFFLOADED, the call is MPI's and there is nothing to close */
    int root;
    coll_type type;
    coll_op op;
    size_t count; /* of 'type', in this rank's block */
    size_t bytes; /* in the larger buffer */
    const void *in;
    void *out;
    struct buffer send, recv;
};

/* Checks the arguments and lays the buffers out. After an error the transfer is closed, and the
 * call has taken its place in the communicator's order, so that no other rank waits for it. */
int transfer_open(struct transfer *transfer, const struct call *call, struct channel *channel);

/* Makes the call, blocking if 'request' is NULL. Returns libcoll's result. */
int transfer_start(const struct transfer *transfer, coll_request **request);

/* Given the result that libcoll has just returned, delivers the output and closes the transfer. */
int transfer_finish(struct transfer *transfer, int result);

#endif
