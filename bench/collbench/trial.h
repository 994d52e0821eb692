/* One collective call with its buffers, to be made over and over. */
#ifndef COLLBENCH_TRIAL_H
#define COLLBENCH_TRIAL_H

#include "libcoll/core/call.h"

struct trial {
    /* Set by the caller. */
    enum call_kind kind;
    coll_type type;
    coll_op op;
    int root, rank, size;
    size_t mean_count; /* elements in a block, on average */
    bool in_place;     /* trial_open() clears it on ranks where it has no meaning */
    bool nonblocking;
    bool library_memory;

    /* Set by trial_open(). */
    size_t count;            /* elements in this rank's block */
    size_t *counts, *displs; /* of a buffer that has a block for each rank */
    char *in, *out;          /* NULL where this rank has none; bcast has one or the other */
    void *owned[2];
    uint32_t round;
};

/* Blocks in a rank's largest buffer. */
size_t trial_blocks(const struct trial *trial);

static inline size_t trial_bytes(const struct trial *trial)
{
    return trial->mean_count * trial_blocks(trial) * type_size(trial->type);
}

void trial_open(struct trial *trial);
void trial_close(struct trial *trial);

/* Puts new data in the input, and rubbish in the output. */
void trial_fill(struct trial *trial);

/* Elements of this rank's output that differ from the result for the last fill. */
uint64_t trial_count_wrong(const struct trial *trial);

#endif
