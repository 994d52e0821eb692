/* A progress bar on standard error. It shows only on a terminal, and only once a run is long. */
#ifndef SIMULATE_PROGRESS_H
#define SIMULATE_PROGRESS_H

#include "libcoll/core/util.h"

struct progress {
    uint64_t due_ns;
    bool shown;
};

struct progress progress_start(void);
/* Cheap enough to call many times a second. Accepts NULL. */
void progress_show(struct progress *progress, const char *phase, double share);
void progress_end(struct progress *progress);

#endif
