/* Proves a call's plans right, by running all daemons' plans together on symbols. */
#ifndef PLAN_CHECK_H
#define PLAN_CHECK_H

#include "daemon/plan/plan.h"

/* 'plans' has one plan for each daemon of the fabric. It checks that:
 *
 *  - each plan keeps the rules of plan.h, and has no stage that nothing uses;
 *  - streams pair up, with equal extents and forms;
 *  - one slice runs to its end on its own, under sends_at_once too;
 *  - each host gets just the units that it should, each from exactly the right hosts, combined in
 *    the same order everywhere;
 *  - no rank can get data before all hosts have made the call, whatever the count.
 *
 * Time and memory grow with the units of all stages, and with stages times members. Returns 0,
 * -ENOMEM, or -EINVAL with the first fault. */
int plan_check(const struct view *view, const struct call *call, struct plan *const *plans,
               struct error *err);

#endif
