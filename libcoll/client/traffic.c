#include "libcoll/client/traffic.h"

#include <stdlib.h>

bool traffic_inherit(coll_comm *comm, const coll_comm *parent)
{
    return !parent || !parent->job_ranks ||
           (comm->job_ranks = calloc(comm->local.size, sizeof(*comm->job_ranks)));
}

int traffic_watch(coll_comm *world)
{
    world->job_ranks = calloc(world->local.size, sizeof(*world->job_ranks));
    if (!world->job_ranks)
        return refuse(COLL_ENOMEM, "out of memory for a communicator");
    for (uint32_t rank = 0; rank < world->local.size; rank++)
        world->job_ranks[rank] = rank;
    world->ends_profile = true;
    return COLL_OK;
}

static uint64_t buffer_bytes(const coll_request *request, enum side side)
{
    const struct user_block *blocks = request->user[side].blocks;
    uint64_t elements = 0;

    for (uint32_t i = 0; blocks && i < request->blocks[side]; i++)
        elements += blocks[i].count;
    return blocks ? elements * request->c.size : request->spans[side];
}

void traffic_count(const coll_request *request)
{
    const struct local_call *c = &request->c;
    const uint32_t *job_ranks = request->comm->job_ranks;
    uint32_t me = request->comm->rank, size = c->local->size;

    if (c->traits.counts != COUNTS_PAIRED) {
        if (size > 1)
            profile_add_dense(
                size, job_ranks[(me + 1) % size],
                max_u64(buffer_bytes(request, SIDE_IN), buffer_bytes(request, SIDE_OUT)));
        return;
    }
    for (uint32_t i = 0; i < request->blocks[SIDE_IN]; i++) {
        uint64_t count = request->user[SIDE_IN].blocks[i].count;
        uint32_t to = local_block_partner(c, request->comm->seat, SIDE_IN, i);

        if (count && to != me)
            profile_add(c->traits.sparse ? PROFILE_P2P : PROFILE_COLLECTIVE, job_ranks[me],
                        job_ranks[to], count * c->size);
    }
}
