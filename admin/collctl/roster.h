/* The cluster's jobs, put together from what each daemon knows of them. docs/collctl.md describes
 * the members. */
#ifndef COLLCTL_ROSTER_H
#define COLLCTL_ROSTER_H

#include "admin/collctl/command.h"

/* The jobs that the first operand, if any, and --user choose. The caller owns the result.
 * Complains and returns NULL on failure. */
json_t *roster_ask(const struct command *command);

/* Whether any rank is left, in a group or in any group of a job. */
bool group_is_live(const json_t *group);
bool job_is_live(const json_t *job);

/* Complains unless all the live jobs, which the operand names, are one user's. */
bool has_one_owner(const struct command *command, const json_t *jobs);

#define NO_SUCH_JOB "no job that you may see is named '%s'; see collctl jobs"

/* A JSON string, which is the number if the user has no name here. */
json_t *user_name(long long uid);

/* Continues a line with what a group's "view" says. */
void print_view(const json_t *view);

/* Writes numbers that are added in ascending order as "0-3,7". Starts zeroed but for 'out'. */
struct ranges {
    FILE *out;
    long long first, end; /* the range that is not yet written */
    bool any;
};

void ranges_add(struct ranges *ranges, long long first, long long end);
void ranges_finish(struct ranges *ranges);

#endif
