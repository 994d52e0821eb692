/* The judgements of collctl doctor. Each adds to 'findings'. */
#ifndef COLLCTL_DOCTOR_H
#define COLLCTL_DOCTOR_H

#include "admin/collctl/findings.h"

/* Of the members of daemon/serve/watch/facts.h, with the "node", in each item of 'nodes'. */
void judge_machines(const json_t *nodes, const struct fabric *fabric, json_t *findings);

/* The next ones take the answers of daemon/serve/watch/examination.h. */

/* The ports that cables lead to, and their MTUs. */
void judge_cables(const json_t *nodes, const struct fabric *fabric, json_t *findings);

/* All their links, each with its "from", its configured "capacity" and the rate "expected" of it;
 * those that fall furthest short first. The caller owns the result. */
json_t *rate_links(const json_t *nodes, const struct fabric *fabric);
/* A rate above that of every link which is slow or stalled; 0 if none is. */
double slow_limit(const json_t *links);
void judge_links(const json_t *links, json_t *findings);

/* With no daemon: checks what it would start from. Returns an array with this machine's facts. */
json_t *judge_start(const struct command *command, json_t *findings);

#endif
