/* The private fabric's daemons. */
#ifndef COLLRUN_DAEMONS_H
#define COLLRUN_DAEMONS_H

#include "admin/collrun/site.h"

struct daemons {
    const struct site *site;
    pid_t pids[LOCAL_DAEMONS_MAX]; /* 0 once reaped */
    uint32_t n_healthy;            /* this many leading daemons have reported a healthy fabric */
};

int daemons_start(struct daemons *daemons, const char *colld, struct error *err);

/* Whether every daemon has by now reported a healthy fabric. If not, 'why' says what one lacks. */
bool daemons_healthy(struct daemons *daemons, struct error *why);

/* Notes that process 'pid' was reaped. Returns its vertex, or NO_VERTEX if it was no daemon. */
uint32_t daemons_forget(struct daemons *daemons, pid_t pid);

/* Copies the end of a daemon's log to standard error. */
void daemons_show_log(const struct daemons *daemons, uint32_t daemon);

#endif
