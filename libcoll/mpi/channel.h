/* The fabric's side of an MPI communicator, kept as one of its attributes. */
#ifndef MPI_CHANNEL_H
#define MPI_CHANNEL_H

#include <coll.h>

#include "libcoll/mpi/call.h"

struct channel {
    enum reason reason; /* unless OFFLOADED, nothing else here is set */
    atomic_int holders; /* the communicator, and each request */
    coll_comm *coll;
    MPI_Comm comm; /* MPI_COMM_SELF, once the program has freed its own */
    int rank, size;
    struct channel *next, **link;
};

/* Collective: sets up MPI_COMM_WORLD, or a communicator made from a session, after its roll call.
 * If the fabric cannot serve it, rank 0 says so. Returns an MPI code, already raised. */
int channel_admit(MPI_Comm comm, bool is_world);

/* The channel of 'comm'. If 'may_wait', this is collective the first time, and sets it up. That
 * fails only under COLL_REQUIRE, and *error is then an MPI code, already raised. */
struct channel *channel_find(MPI_Comm comm, bool may_wait, int *error);

/* Reading an attribute costs more than the rest of a call, so each thread remembers its last.
 * Handles are reused, so freeing any communicator ends the era in which that holds. */
struct channel_memo {
    uint64_t era;
    MPI_Comm comm;
    struct channel *channel;
};

extern _Atomic uint64_t channel_era;
extern THREAD_LOCAL struct channel_memo channel_memo;

/* The channel of 'comm' if this thread found it last, and otherwise NULL. */
static inline struct channel *channel_recall(MPI_Comm comm)
{
    return channel_memo.comm == comm && channel_memo.era == channel_era ? channel_memo.channel
                                                                        : nullptr;
}

void channel_hold(struct channel *channel);
void channel_release(struct channel *channel);

/* Bracket each session's life, and the world's. When the last has ended, MPI has forgotten its
 * communicators, so the groups of any that the program did not free are left, and this is true. */
void channel_session_begins(void);
bool channel_session_ended(bool is_world);

#endif
