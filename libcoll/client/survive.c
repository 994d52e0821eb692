/* Going on after a failure. Both collectives here form a group of the survivors, since the daemons
 * agree on a group whatever fails while they do. */
#include <stdlib.h>

#include "libcoll/client/comm.h"

static int meet_survivors(coll_comm *comm, uint64_t value, coll_comm **alive)
{
    struct request request = {.kind = REQUEST_JOIN,
                              .handle = comm->handle,
                              .join = {comm_derive_key(comm->key, comm->rounds, UINT64_MAX),
                                       comm->rank, comm->local.size, .value = value}};

    if (!session_alive(comm->session))
        return refuse(COLL_EPEER, "the daemon of rank %u is gone, so the others go on without it",
                      comm->rank);

    int code = comm_join(&request, comm, alive);

    if (code)
        return code;
    comm->rounds++;
    for (uint32_t rank = 0; comm->job_ranks && rank < (*alive)->local.size; rank++)
        (*alive)->job_ranks[rank] = comm->job_ranks[(*alive)->origins[rank]];
    free(comm->survivors);
    comm->survivors = (*alive)->origins;
    comm->n_survivors = (*alive)->local.size;
    (*alive)->origins = nullptr;
    return COLL_OK;
}

int coll_shrink(coll_comm *comm, coll_comm **alive)
{
    if (!alive)
        return refuse(COLL_EINVAL, "coll_shrink: alive is NULL; pass where to store it");
    *alive = nullptr;

    int code = comm_check(comm);

    return code ? code : meet_survivors(comm, UINT64_MAX, alive);
}

int coll_agree(coll_comm *comm, uint64_t *flags)
{
    if (!flags)
        return refuse(COLL_EINVAL, "coll_agree: flags is NULL; pass this rank's flags");

    coll_comm *alive;
    int code = comm_check(comm);

    if (code || (code = meet_survivors(comm, *flags, &alive)))
        return code;
    *flags = alive->value;
    return coll_comm_free(alive);
}

int coll_failed_ranks(const coll_comm *comm, int *ranks, int max)
{
    int code = comm_check(comm), n = 0;

    if (code)
        return code;
    if (max > 0 && !ranks)
        return refuse(COLL_EINVAL, "coll_failed_ranks: ranks is NULL, but max is not 0");
    for (uint32_t rank = 0, next = 0; comm->survivors && rank < comm->local.size; rank++) {
        if (next < comm->n_survivors && comm->survivors[next] == rank)
            next++;
        else if (n++ < max)
            ranks[n - 1] = (int)rank;
    }
    return n;
}
