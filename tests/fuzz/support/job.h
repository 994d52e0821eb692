/* A job whose ranks speak to the world's daemons directly, and leave all the work to them. */
#ifndef FUZZ_JOB_H
#define FUZZ_JOB_H

#include "libcoll/core/local.h"
#include "libcoll/core/protocol.h"
#include "tests/fuzz/support/fuzz.h"

#define JOB_RANKS_MAX 4

/* Where a rank keeps things in its arena. */
#define JOB_TABLE 0
#define JOB_IN (1 * MIB)
#define JOB_OUT (4 * MIB)
#define JOB_PARTIAL (8 * MIB)
#define JOB_PREFIX (12 * MIB)

struct rank {
    uint32_t node, uid;
    int session, joining; /* connections, or -1 */
    uint64_t id, handle;
    struct arena arena;
    struct board *board; /* NULL until the rank is admitted */
    uint32_t n_seats;
    struct seat *seat;
};

struct fuzz_job {
    uint32_t size;
    uint64_t seq;
    struct rank ranks[JOB_RANKS_MAX];
};

/* 'placement' has a digit for each rank, its node; a router's ranks go to node 1. */
void job_open(struct fuzz_job *job, uint32_t uid, const char *placement);
void job_close(struct fuzz_job *job);

/* Asks for a new group, which replaces the job's. A key of 0 asks for the survivors of that. */
void job_join(struct fuzz_job *job, uint8_t key);
/* Takes the answers that have come. Returns whether all ranks have a group. */
bool job_admitted(struct fuzz_job *job);

/* A valid call, small enough for the buffers. */
struct call job_draw_call(const struct fuzz_job *job, struct input *input);
/* Writes the next call into each rank's slot. Nothing starts until job_ring(). */
void job_post(struct fuzz_job *job, const struct call *call);
void job_ring(struct fuzz_job *job);

/* Sends bytes on a new connection, which it returns, or on the session. */
int rank_ask(const struct rank *rank, const void *request, size_t size);
void rank_tell(const struct rank *rank, const void *request, size_t size);
void rank_exit(struct rank *rank);

#endif
