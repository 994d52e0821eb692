/* Threads that share the daemon's work on bytes: folds, copies and sockets. The caller works too,
 * and returns when all is done. So every other structure stays with one thread, and needs no lock.
 */
#ifndef WIRE_CREW_H
#define WIRE_CREW_H

#include "libcoll/core/util.h"

#define CREW_MAX 64
/* Less than this is done sooner than another thread could start on it. */
#define CREW_SHARE_BYTES (32 * KIB)

typedef void crew_task(void *context, unsigned index);

struct crew {
    unsigned size; /* with the caller */
    void (*run)(struct crew *crew, unsigned n, crew_task *task, void *context);
};

/* Runs tasks 0 to n - 1, of at most CREW_MAX, in any order and perhaps at once. 'crew' may be NULL.
 */
static inline void crew_run(struct crew *crew, unsigned n, crew_task *task, void *context)
{
    if (crew && n > 1)
        crew->run(crew, n, task, context);
    else
        for (unsigned i = 0; i < n; i++)
            task(context, i);
}

/* Into how many tasks to cut this much work. */
static inline unsigned crew_shares(const struct crew *crew, size_t bytes)
{
    return crew ? (unsigned)max_u64(min_u64(bytes / CREW_SHARE_BYTES, crew->size), 1) : 1;
}

#endif
