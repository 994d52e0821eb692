/* Finds out that every rank has the adapter, with no message that a program could receive. */
#ifndef MPI_ROLL_CALL_H
#define MPI_ROLL_CALL_H

#include "libcoll/mpi/bind.h"

/* Collective on a communicator that the program has not seen yet. Ends the process, saying why, if
 * some rank does not answer in time. */
void roll_call(MPI_Comm comm);

#endif
