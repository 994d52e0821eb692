/* The supervisor: starts the daemons and then the ranks, and decides when the job is over. */
#ifndef COLLRUN_JOB_H
#define COLLRUN_JOB_H

#include "admin/collrun/site.h"

/* Ranks join process group 'group', which is the one that may hold the terminal. A signal whose
 * value is nonzero came from the terminal, so the ranks have it already. Returns collrun's exit
 * status, and leaves it to the caller to kill what still runs. */
int job_run(const struct options *options, const struct site *site, const char *colld, pid_t group);

#endif
