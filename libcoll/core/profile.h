/* The traffic matrix that COLL_PROFILE asks for. The library and the MPI adapter each build this
 * in. Every process counts its own traffic and appends it to the job's one file, so nothing is
 * exchanged, and a rank that dies takes only its own lines along. Ranks are those of the whole job.
 * Thread-safe. */
#ifndef CORE_PROFILE_H
#define CORE_PROFILE_H

#include <stdint.h>

#include "libcoll/core/error.h"

enum profile_kind {
    PROFILE_P2P,
    PROFILE_COLLECTIVE,
};

/* Set by profile_start(). Nothing may be added without it. */
extern bool profile_on __attribute__((visibility("hidden")));

/* The file that COLL_PROFILE names, or NULL. */
const char *profile_wanted(void);

/* Rank 0 calls this first, and so empties the file. The others then find it there. */
bool profile_start(const char *path, uint32_t rank, uint32_t ranks, struct error *err);

/* The file's absolute path, once started. */
const char *profile_path(void);

/* Counts one message. */
void profile_add(enum profile_kind kind, uint32_t source, uint32_t destination, uint64_t bytes);

/* Counts a collective in which the fabric chooses who sends to whom. 'next' follows this rank in
 * the communicator, which has 'size' ranks. */
void profile_add_dense(uint32_t size, uint32_t next, uint64_t bytes);

/* Appends what was counted, and forgets it. This also happens when the process exits. */
bool profile_flush(struct error *err);

#endif
