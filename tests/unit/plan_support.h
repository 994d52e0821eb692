/* Views and checked plans for the planner's tests. Anything unexpected fails the test. */
#ifndef TESTS_PLAN_SUPPORT_H
#define TESTS_PLAN_SUPPORT_H

#include "daemon/plan/check.h"
#include "daemon/plan/choose.h"

/* cmocka has a macro of the same name. */
#undef fail

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* From a shape, or from the text of a fabric.conf if it has a '='. */
struct fabric *plan_test_fabric(const char *text);

/* A number below 'limit'. */
uint32_t plan_test_random(uint64_t *seed, uint32_t limit);

/* Every host has 'ranks' ranks, in order. */
struct view *plan_test_full_view(const struct fabric *fabric, uint32_t ranks);

/* Each host is a member with a chance of 'percent', and has 1 to 'most_ranks' ranks, shuffled. */
struct view *plan_test_random_view(const struct fabric *fabric, uint64_t *seed, unsigned percent,
                                   uint32_t most_ranks);

/* Marks the cables between two daemons as the cluster layer would; or with NO_VERTEX, all of one.
 */
void plan_test_cut(struct view *view, uint32_t from, uint32_t to);
/* Cuts cables and now and then whole hosts, at random. That may split the group. */
void plan_test_random_cuts(struct view *view, uint64_t *seed, unsigned count);

/* A call on floats, with 'bytes' in each block. */
struct call plan_test_call(enum call_kind kind, uint64_t bytes, uint32_t root);

/* By name, or as a daemon would choose if that is NULL. */
struct choice plan_test_choice(const struct view *view, const struct call *call, const char *name);

/* One plan for each daemon. */
struct plan **plan_test_plans(const struct view *view, const struct call *call,
                              const struct choice *choice);
void plan_test_free(const struct view *view, struct plan **plans);

/* Fails the test unless the choice's plans pass the checker. */
void plan_test_check(const char *label, const struct view *view, const struct call *call,
                     const struct choice *choice);

#endif
