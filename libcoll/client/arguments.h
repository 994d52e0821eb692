/* Checks a collective's arguments, and turns them into a request. */
#ifndef CLIENT_ARGUMENTS_H
#define CLIENT_ARGUMENTS_H

#include "libcoll/client/comm.h"

struct buffer_arguments {
    const void *start;
    /* With variable counts: the arrays of a buffer with a block for each rank, or else its count.
     */
    const size_t *counts, *displs;
    size_t count;
    /* In a sparse call: the arrays matter; or all neighbours get the same block. */
    bool varies, repeats;
};

struct arguments {
    enum call_kind kind;
    size_t count;
    coll_type type;
    coll_op op;
    int root;
    struct buffer_arguments in, out;
};

/* Fills in all of 'request'. On an error it owns nothing. */
int arguments_read(coll_request *request, coll_comm *comm, const struct arguments *arguments);

/* ---- quick.c ---- */

/* Offers a blocking request, fresh from arguments_read(), as a model for later calls. */
void quick_learn(const coll_request *request, const struct arguments *arguments);

/* Runs a blocking call that repeats a model. False, with nothing done, for any other. */
bool quick_run(coll_comm *comm, const struct arguments *arguments, int *code);

#endif
