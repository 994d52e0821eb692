/* Non-blocking calls. The program holds a generalized request, a true MPI handle that it can mix
 * with others and convert to Fortran. MPI never polls those, so the Wait and Test calls do. */
#ifndef MPI_REQUEST_H
#define MPI_REQUEST_H

#include "libcoll/mpi/transfer.h"

struct pending {
    struct transfer transfer;
    coll_request *request; /* NULL once finished */
    MPI_Request handle;
    struct pending *next_in_bucket, *next_spare;

    /* MPI would raise a generalized request's error on the wrong communicator, so it sees success.
     * A call that failed outlives its handle, until the completing call has reported it. */
    int error;
    int index; /* in that call's array */
    struct pending *next_failed;
};

/* A request that the program does not have yet. Open its transfer and start it, or put it back. */
struct pending *pending_take(void);
void pending_put_back(struct pending *pending);

/* Returns an MPI code, not yet raised. After an error, the request has been put back. */
int pending_start(struct pending *pending, MPI_Request *handle);

/* Making a generalized request and completing it costs more than a small collective, so from
 * MPI_Init on some are kept for later calls. Those must go before MPI does. */
void pending_keep_spares(bool keep);

/* Whether the program has any handle of ours. */
bool pending_any(void);

/* NULL if the handle is MPI's own. */
struct pending *pending_find(MPI_Request handle);

/* Tests or waits. When the call has finished, delivers its output, completes its handle and returns
 * true. If the call succeeded and 'spent' is not NULL, it may instead take the request back, and
 * then stores MPI_REQUEST_NULL there. */
bool pending_advance(struct pending *pending, bool wait, MPI_Request *spent);

/* Frees a failed call whose handle MPI has freed. */
void pending_free(struct pending *pending);

#endif
