/* Non-blocking calls. The program holds a generalized request, a true MPI handle that it can mix
 * with others and convert to Fortran. MPI never polls those, so the Wait and Test calls do. */
#ifndef MPI_REQUEST_H
#define MPI_REQUEST_H

#include "libcoll/mpi/transfer.h"

struct pending {
    struct transfer transfer;
    coll_request *request; /* NULL once finished */
    MPI_Request handle;
    struct pending *next_in_bucket;

    /* MPI would raise a generalized request's error on the wrong communicator, so it sees success.
     * A call that failed outlives its handle, until the completing call has reported it. */
    int error;
    int index; /* in that call's array */
    struct pending *next_failed;
};

/* Takes over an open transfer and starts it. Returns an MPI code, not yet raised. */
int pending_start(struct transfer *transfer, MPI_Request *handle);

/* Whether any handle is ours. */
bool pending_any(void);

/* NULL if the handle is MPI's own. */
struct pending *pending_find(MPI_Request handle);

/* Tests or waits. When the call has finished, delivers its output, completes its handle and returns
 * true. */
bool pending_advance(struct pending *pending, bool wait);

/* Frees a failed call whose handle MPI has freed. */
void pending_free(struct pending *pending);

#endif
