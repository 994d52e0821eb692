/* The ranks in MPI_COMM_WORLD of those that a communicator or a window addresses. Each keeps its
 * roster as an attribute, from its first use on. */
#ifndef MPI_ROSTER_H
#define MPI_ROSTER_H

#include "libcoll/mpi/bind.h"

struct roster {
    int size;
    bool inter;
    int degree; /* of a topology: its destinations follow the ranks, in MPI's order */
    int ranks[];
};

/* Once, after MPI_Init. */
void rosters_start(void);

/* For free(). Frees 'group', and leaves room for 'spare' numbers after the ranks. */
struct roster *roster_create(MPI_Group group, int spare);

const struct roster *roster_of_comm(MPI_Comm comm);
const struct roster *roster_of_window(MPI_Win window);

/* Negative for MPI_PROC_NULL, and for a process from outside the world. */
static inline int roster_world_rank(const struct roster *roster, int rank)
{
    return rank >= 0 && rank < roster->size ? roster->ranks[rank] : -1;
}

#endif
