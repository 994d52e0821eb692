/* Turns an MPI call into a libcoll call. Functions return MPI codes, not yet raised. */
#ifndef MPI_TRANSFER_H
#define MPI_TRANSFER_H

#include "libcoll/mpi/buffer.h"
#include "libcoll/mpi/channel.h"
#include "libcoll/mpi/fabric_call.h"

struct transfer {
    struct channel *channel;
    enum reason reason; /* unless OFFLOADED, the call is MPI's and there is nothing to close */
    struct fabric_call call;
    size_t bytes; /* in the larger buffer */
    struct buffer send, recv;
};

/* Opens a transfer whose call uses the program's buffers as they are. */
static inline void transfer_init(struct transfer *transfer, struct channel *channel,
                                 const struct fabric_call *call, size_t bytes)
{
    transfer->channel = channel;
    transfer->reason = OFFLOADED;
    transfer->call = *call;
    transfer->bytes = bytes;
    buffer_init(&transfer->send);
    buffer_init(&transfer->recv);
}

/* Checks the arguments and lays the buffers out. After an error the transfer is closed, and the
 * call has taken its place in the communicator's order, so that no other rank waits for it. */
int transfer_open(struct transfer *transfer, const struct call *call, struct channel *channel);

/* Given the result that libcoll has just returned, delivers the output and closes the transfer. */
int transfer_finish(struct transfer *transfer, int result);

#endif
