/* Which algorithm runs a call, and why. plan_create() is choice_make() and then choice_plan(); the
 * rest is for tools that explain and simulate.
 *
 * Views have two members or more, and calls pass call_valid(). Functions return 0 or -ENOMEM unless
 * they say otherwise. A choice belongs to the view and call that it was made for. */
#ifndef PLAN_CHOOSE_H
#define PLAN_CHOOSE_H

#include "daemon/fabric/policy.h"
#include "daemon/plan/plan.h"

#define CHOICES_MAX 32

struct choice {
    const char *algorithm;
    unsigned variant;               /* a radix, or the directions of rings or trees; otherwise 0 */
    const struct policy_tree *tree; /* for "drawn" */
    const struct policy_rule *rule; /* the rule that applied, or NULL */
    bool automatic;                 /* whether the planner weighs this algorithm unasked */
    bool by_block;                  /* each block has its own stream, which saves copies */
    uint32_t parts, sends_at_once, slices_at_once; /* as in struct plan */
    uint32_t n_trees;                              /* 0 unless the algorithm is made of trees */
    uint32_t copies; /* of each tree, where links are down; see mend.h */
    uint64_t slice;
    uint64_t chunk_bytes; /* the largest chunk */
    double seconds;       /* predicted, without the gate */
    double score;         /* those plus charges for CPU work and stalls; the least wins */
};

/* What the caller insists on. A zero leaves that to the planner. */
struct wish {
    const char *algorithm;
    const struct policy_tree *tree; /* in place of an algorithm */
    uint64_t slice;                 /* rounded down to a power of two that the call allows */
    uint64_t chunk_bytes;           /* in place of a slice: the most that a chunk may hold */
    uint32_t sends_at_once;         /* for the all-to-all schedules; others ignore it */
};

/* With no wish, chooses as a daemon does: by the fabric's rules, and then by cost. A wish takes the
 * place of the rules. -ENOENT: no such algorithm. -EDOM: it does not fit this call or view. */
int choice_make(const struct view *view, const struct call *call, const struct wish *wish,
                struct choice *choice);

/* Every algorithm that fits, each at its best, by ascending score. Returns how many, or -ENOMEM. */
int choice_list(const struct view *view, const struct call *call,
                struct choice choices[CHOICES_MAX]);

/* As plan_create(), for a given choice. */
int choice_plan(const struct view *view, const struct call *call, const struct choice *choice,
                uint32_t vertex, struct plan **plan);

/* Tree 'index' of choice->n_trees. 'parent' has an entry for each daemon: NO_VERTEX for the root
 * and for daemons outside the tree. An edge may span several hops. */
int choice_tree(const struct view *view, const struct call *call, const struct choice *choice,
                uint32_t index, uint32_t *parent, uint32_t *root);

/* The next two derive every daemon's plan, which takes seconds on thousands of nodes. */

/* The payload that the call puts on each of the fabric's arcs, if every block has call->count. */
int choice_loads(const struct view *view, const struct call *call, const struct choice *choice,
                 double *bytes);

/* The hot-spot degree: the most pairs of daemons that share one arc in one step of a schedule. */
int choice_hot_spot(const struct view *view, const struct call *call, const struct choice *choice,
                    uint32_t *degree);

/* No algorithm is faster than this on the view's live links, if every block has call->count. */
double plan_bound_seconds(const struct view *view, const struct call *call);

/* The algorithms' names, for index 0 and up; then NULL. */
const char *plan_algorithm_name(unsigned index);

/* -EINVAL if a rule names an algorithm that is unknown, or fits neither this fabric nor the rule's
 * collectives. The error gives the rule's line. */
int plan_check_policy(const struct fabric *fabric, struct error *err);

/* fabric_parse(), and then plan_check_policy(): how a config that daemons will run is read. */
int plan_parse_fabric(const char *text, size_t length, const char *origin, struct fabric **fabric,
                      struct error *err);

#endif
