/* The library under test. A program links one backend, and all else is the same for every library.
 * On a failure, these functions print the reason and exit. */
#ifndef COLLBENCH_BACKEND_H
#define COLLBENCH_BACKEND_H

#include "bench/collbench/trial.h"

/* Joins the job, and returns the library's name and version. */
const char *backend_open(int *rank, int *size);
void backend_close(void);

/* Trials run in this rank's part of the job, until it is dropped. Both are collective. */
void backend_split(int color, int key);
void backend_unsplit(void);

bool backend_has_type(coll_type type);
/* Asked only about pairs that libcoll defines. */
bool backend_has_op(coll_op op);

void *backend_allocate(size_t bytes);
void backend_free(void *buffer);

/* Comes before a trial's first fill. Moves trial->out if the library puts the result elsewhere. */
void backend_prepare(struct trial *trial);
/* Makes the call; or starts it, if the trial is non-blocking, for backend_wait() to finish. */
void backend_call(const struct trial *trial);
void backend_wait(void);

/* These two span the whole job. */
void backend_barrier(void);
/* COLL_SUM or COLL_MAX over all ranks. */
int64_t backend_combine(int64_t value, coll_op op);

#endif
