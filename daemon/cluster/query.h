/* One question to every daemon of the cluster, this one included. Each answers through the 'answer'
 * of its struct cluster_config, and may be asked more than once. */
#ifndef CLUSTER_QUERY_H
#define CLUSTER_QUERY_H

#include "daemon/cluster/cluster.h"

#define QUERY_DEADLINE_NS (3 * SECOND)
#define QUESTION_BYTES_MAX 256

struct query;

/* None is called from inside query_start(), and none may cancel the query. */
struct query_ops {
    void (*answered)(void *context, const void *answer, size_t bytes);
    /* After all answers, for each daemon that is out of reach or has missed the deadline. */
    void (*silent)(void *context, const char *name);
    /* The query no longer exists. */
    void (*ended)(void *context);
};

/* NULL when out of memory, or if the question is too long. */
struct query *query_start(struct cluster *cluster, const void *question, size_t bytes,
                          const struct query_ops *ops, void *context);

/* Ends a query without a callback. All must have ended before cluster_free(). */
void query_cancel(struct query *query);

#endif
