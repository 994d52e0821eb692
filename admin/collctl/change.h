/* What the verbs that make a new epoch share: claiming the cluster, installing the epoch, and
 * seeing who got it. See daemon/serve/changes.h. Each function complains itself when it fails. */
#ifndef COLLCTL_CHANGE_H
#define COLLCTL_CHANGE_H

#include "admin/collctl/command.h"
#include "daemon/peers/record.h"

/* Links that have just changed epoch are back after this. */
#define SETTLE_NS SECOND

/* The row that such a verb puts among its options. */
#define FORCE_OPTION {"force", nullptr, "go ahead although most nodes are out of reach"}

struct change {
    const struct command *command;
    struct record *record; /* in force, on the asked daemon */
    struct fabric *fabric; /* likewise */
    json_t *config;        /* that daemon's account of them */
    json_t *survey;        /* the latest of "claim" or "standing" */
    uint64_t token;
    bool claimed;
};

/* Learns what is in force. Close the change even after a failure. */
enum status change_open(const struct command *command, struct change *change);
void change_close(struct change *change);
/* Learns it again. After a failure, the change can only be closed. */
enum status change_learn(struct change *change);

/* Replaces the survey with one on that topic. */
enum status change_survey(struct change *change, const char *topic);
/* NULL if the node gave none. */
const json_t *change_answer(const struct change *change, const char *node);

/* Says which change has won, and fails. */
enum status change_lose(const struct change *change);

/* Fills in the survey, and keeps other changes out. Fails if most nodes are out of reach, or if
 * another change comes first. With 'look_only', nobody is kept out. */
enum status change_claim(struct change *change, bool look_only);
void change_unclaim(struct change *change);

/* Makes the next epoch of the 'config', 'previous' and 'drained' in 'fields', waits until it has
 * spread, and opens the change on it. */
enum status change_commit(struct change *change, const char *verb, const struct record *fields);

/* Claims and commits an epoch that differs only in that 'nodes' are drained, or are not. Only
 * surveys if that is so already. */
enum status change_drain(struct change *change, const struct names *nodes, bool drained);

/* What jobs need of a node, as in "has 2 ranks"; or empty. 'answer' is NULL if it is silent. */
struct error change_work_of(const struct change *change, const char *node, const json_t *answer);

/* Waits until the drained nodes have no ranks, and no call needs those that are routers. 'seconds'
 * may be infinite. */
enum status change_await_idle(struct change *change, const struct names *nodes, double seconds);

/* Prints the outcome by the survey, with the members of 'more' (taken over; may be NULL) if that is
 * JSON. */
enum status change_report(const struct change *change, json_t *more);

#endif
