/* collctl tree JOB: the view and the recent calls of a running job, as its daemon holds them. Plans
 * are a pure function of those, so collctl derives the very trees that the daemons run. */
#ifndef COLLCTL_JOB_TREE_H
#define COLLCTL_JOB_TREE_H

#include "admin/collctl/scenario.h"

/* As scenario_run(), for the job that the first operand names. 'job' has the members that
 * docs/collctl.md lists for it. */
enum status job_scenario_run(const struct command *command,
                             enum status (*use)(const struct scenario *scenario, json_t *job));

/* Lists the job's recent calls and their algorithms. */
void print_job_calls(const json_t *job);

#endif
