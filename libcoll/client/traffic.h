/* What the library tells the profile: the calls on communicators that descend from coll_init(). */
#ifndef CLIENT_TRAFFIC_H
#define CLIENT_TRAFFIC_H

#include "libcoll/client/comm.h"
#include "libcoll/core/profile.h"

/* Gives a new communicator room for its job_ranks, if its parent has them. False if out of memory.
 */
bool traffic_inherit(coll_comm *comm, const coll_comm *parent);

/* Makes 'world' a communicator whose calls are counted. */
int traffic_watch(coll_comm *world);

/* Counts a request that is fresh from arguments_read(). Its communicator has job_ranks. */
void traffic_count(const coll_request *request);

#endif
