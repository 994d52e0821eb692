/* What the adapter tells the profile. Between its start and finish, it is told only if profile_on,
 * and only of a call that has succeeded, so that the handles are sound. */
#ifndef MPI_TRAFFIC_H
#define MPI_TRAFFIC_H

#include "libcoll/core/profile.h"
#include "libcoll/mpi/call.h"

/* Collective over MPI_COMM_WORLD, whose rank 0 decides for all. Ends the process if the file cannot
 * be written. */
void traffic_start(void);

/* Writes this rank's lines, or says why it cannot. */
void traffic_finish(void);

/* With a 'persistent' request, these two count at each of its starts, and not now. */
void traffic_send(MPI_Comm comm, int to, MPI_Count count, MPI_Datatype type,
                  const MPI_Request *persistent);
void traffic_to_neighbours(MPI_Comm comm, const struct call *call, const MPI_Request *persistent);

void traffic_restart(MPI_Request persistent);
void traffic_forget(MPI_Request request);

void traffic_put(MPI_Win window, int target, MPI_Count count, MPI_Datatype type);
void traffic_get(MPI_Win window, int target, MPI_Count count, MPI_Datatype type);

void traffic_collective(MPI_Comm comm, const struct call *call);

#endif
