/* Keeps each of MPI and libcoll moving while the program waits in the other. */
#ifndef MPI_PROGRESS_H
#define MPI_PROGRESS_H

#include <pthread.h>
#include <stddef.h>

#include "libcoll/mpi/bind.h"

/* Set around the adapter's waits in libcoll. The program may wait there too, on threads that must
 * not call MPI. */
extern THREAD_LOCAL bool progress_drives_mpi;

/* libcoll's wait hook. */
void progress_mpi(void);

/* Account for a non-blocking call. While the backlog is more than the daemon takes at once, a
 * thread feeds it the rest, since the program may be blocked in MPI_Recv. It never calls MPI. */
void progress_call_started(size_t bytes);
void progress_call_ended(size_t bytes);

/* Starts a generalized request with an empty status. 'release' runs when MPI frees it. */
int placeholder_start(MPI_Grequest_free_function *release, void *state, MPI_Request *request);

/* pthread_create(), for a thread that takes none of the program's signals. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
