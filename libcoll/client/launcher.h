/* Finds out, from the launcher, who this process is and which daemon serves it. */
#ifndef CLIENT_LAUNCHER_H
#define CLIENT_LAUNCHER_H

#include <sys/un.h>

#include "libcoll/core/error.h"
#include "libcoll/include/coll.h"

struct launch {
    uint32_t rank, size;
    coll_id job;    /* the same on all ranks of this job, and on no other job of the user */
    char label[64]; /* the job's name for people, such as "slurm 4711.0" */
};

/* With no launcher: rank 0 of 1 in a job of its own. Returns COLL_OK or COLL_EINVAL. */
int launcher_detect(struct launch *launch, struct error *err);

/* The daemon's socket: COLL_SOCKET or the default. Under a collrun without -n, the socket of the
 * host that this process's rank is dealt to. Returns COLL_OK or COLL_EINVAL. */
int launcher_socket(struct sockaddr_un *address, struct error *err);

/* COLL_TIMEOUT, or 0 for no limit. */
int launcher_timeout(uint64_t *timeout_ns, struct error *err);

#endif
