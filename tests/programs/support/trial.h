/* One rank's part in one collective call: makes its buffers, calls, and checks every byte. */
#ifndef SUPPORT_TRIAL_H
#define SUPPORT_TRIAL_H

#include <stdio.h>

#include "tests/programs/support/fenced.h"
#include "tests/programs/support/reference.h"

enum collective {
    BARRIER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    SCAN,
    EXSCAN,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE_SCATTER,
    GATHERV,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    REDUCE_SCATTERV,
    COLLECTIVES,
};

/* Zero is a sensible value for every field. */
struct recipe {
    /* The same on all ranks. */
    enum collective collective;
    struct reduction how;
    int root;
    uint64_t seed;
    size_t count;   /* of a block; with variable counts, the most that one has */
    int sparse;     /* the percentage of variable blocks that are empty */
    bool symmetric; /* alltoallv sends what it receives, and so can be in place */
    bool ring;      /* alltoallv sends 'count' to the next rank, and nothing else */

    /* Each rank's own choice. */
    bool in_place;
    bool displaced;  /* variable blocks lie in another order, with gaps */
    bool nulls;      /* buffers and arrays that may be NULL are */
    bool bad_input;  /* so is the input */
    bool odd_counts; /* every variable block has one element more */
    enum memory in_memory, out_memory;
    size_t in_offset, out_offset;
};

struct trial;

/* Whether either buffer of the collective has a block for each rank. */
bool collective_has_blocks(enum collective collective);
void recipe_print(const struct recipe *recipe, FILE *to);

struct trial *trial_prepare(coll_comm *comm, const struct recipe *recipe);

/* Makes the call; the blocking one if 'request' is NULL. */
int trial_call(struct trial *trial, coll_request **request);

/* A hash of the output. */
uint64_t trial_digest(const struct trial *trial);

/* Frees the trial, after a call that returned 'code'. Returns NULL, or what is wrong: a result, a
 * changed input, a byte outside the blocks, or any output after COLL_EMISMATCH or COLL_EINVAL. */
const char *trial_finish(struct trial *trial, int code);

/* Runs a blocking call with nothing wrong, or else ends the process. */
void trial_expect(coll_comm *comm, const struct recipe *recipe);

#endif
