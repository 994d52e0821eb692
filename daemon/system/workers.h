/* The threads behind a crew, and where the daemon runs. */
#ifndef SYSTEM_WORKERS_H
#define SYSTEM_WORKERS_H

#include <sched.h>

#include "daemon/wire/crew.h"
#include "libcoll/core/error.h"

/* 'size' counts the caller, so 1 gives a NULL crew. The threads inherit the caller's affinity. */
int workers_start(unsigned size, struct crew **crew, struct error *err);
/* Accepts NULL. */
void workers_stop(struct crew *crew);

/* Keeps, of 'cpus', those beside the fastest network interfaces under 'directory', which is laid
 * out as /sys/class/net. False, with no change, if that rules none out or leaves fewer than
 * 'least'. */
bool cpus_near_nic(const char *directory, unsigned least, cpu_set_t *cpus);

#endif
