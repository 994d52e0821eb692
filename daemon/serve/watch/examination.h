/* This node's part of collctl doctor. The daemon only collects; collctl compares the nodes. */
#ifndef WATCH_EXAMINATION_H
#define WATCH_EXAMINATION_H

#include "daemon/serve/watch/survey.h"

/* Starts to look at the machine, the cables and the links, unless that is under way. With an
 * operand, it only measures again the links that were slower than so many bytes per second. */
json_t *examination_start(struct server *server, const struct inquiry *inquiry);

/* Like the above, answers whether it is "done". */
json_t *examination_progress(struct server *server, const struct inquiry *inquiry);

/* The members of facts.h and beacons.h; colld.conf's "timing" in words; and the neighbours'
 * "links", with "to", "transport", "interface", "mtu", "local", "outcome", "round_trip" and "rate".
 */
json_t *examination_results(struct server *server, const struct inquiry *inquiry);

#endif
