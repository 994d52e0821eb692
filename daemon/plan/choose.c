#include "daemon/plan/choose.h"

#include <errno.h>
#include <math.h>
#include <stdckdint.h>
#include <string.h>

#include "daemon/plan/cost.h"
#include "daemon/plan/flow.h"
#include "daemon/plan/forest.h"
#include "daemon/plan/gate.h"
#include "daemon/plan/mend.h"

/* The arguments and results of a public function, on their way through arena_run(). */
struct request {
    const struct view *view;
    const struct call *call;
    const struct wish *wish;
    const struct choice *given;
    uint32_t index; /* of a vertex or a tree */

    struct choice *choices;
    struct plan **plan;
    uint32_t *parent, *root;
};

static bool is_automatic(const struct job *job, const struct algorithm *algorithm)
{
    return !algorithm->blind && (!algorithm->automatic || algorithm->automatic(job));
}

static bool runs_kind(const struct job *job, const struct algorithm *algorithm)
{
    return (algorithm->kinds >> job->call.kind & 1) && (!algorithm->grow || forest_fits(job));
}

static void try_variant(const struct job *base, const struct algorithm *algorithm, unsigned variant,
                        const struct wish *wish, struct choice *best)
{
    struct job job = job_with(base, algorithm);
    struct choice *choice = &job.choice;

    choice->variant = variant;
    choice->tree = wish->tree;
    choice->parts = algorithm->parts ? algorithm->parts(&job) : 1;
    if (!choice->parts)
        return;
    choice->automatic = is_automatic(&job, algorithm);
    if (algorithm->sends_at_once)
        choice->sends_at_once =
            wish->sends_at_once ? wish->sends_at_once : algorithm->sends_at_once(&job);

    uint32_t parts = choice->parts, most = algorithm->grow ? mend_copies(&job, parts) : 1;
    for (uint32_t copies = min_u64(most, COPIES_WORTH_TRYING); copies <= most; copies++) {
        choice->copies = copies;
        choice->parts = parts * copies;
        choice->n_trees = algorithm->grow ? choice->parts : 0;
        cost_settle(&job, wish);
        if (cost_is_less(choice->score, best->score))
            *best = *choice;
    }
}

/* Replaces 'best' if the algorithm fits and beats it. */
static void try_algorithm(const struct job *job, const struct algorithm *algorithm,
                          const struct wish *wish, struct choice *best)
{
    if (!runs_kind(job, algorithm))
        return;
    for (unsigned i = 0; i < VARIANTS_MAX && (!i || algorithm->variants[i]); i++) {
        const void *mark = arena_mark(job->arena);

        try_variant(job, algorithm, algorithm->variants[i], wish, best);
        arena_release(job->arena, mark);
    }
}

static int grant(const struct job *job, const struct wish *wish, struct choice *best)
{
    *best = (struct choice){.score = INFINITY};
    if (wish->tree || wish->algorithm) {
        const struct algorithm *named =
            wish->tree ? &algorithm_drawn : algorithm_find(wish->algorithm);

        if (!named)
            return -ENOENT;
        try_algorithm(job, named, wish, best);
    } else {
        for (const struct algorithm *const *row = algorithms; *row; row++)
            if (is_automatic(job, *row))
                try_algorithm(job, *row, wish, best);
    }
    return best->algorithm ? 0 : -EDOM;
}

/* A rank's largest buffer, or 0 where no daemon can know it. */
static uint64_t rule_bytes(const struct job *job)
{
    uint64_t bytes;

    if (job->kind == CALL_BARRIER || job->traits->counts == COUNTS_PAIRED)
        return 0;
    if (ckd_mul(&bytes, job->call.count * type_size(job->call.type),
                call_blocks(&job->call, job->view->n_ranks)))
        return UINT64_MAX;
    return bytes;
}

/* A rule gives way to the next if its algorithm does not fit this group. */
static int follow_rules(const struct job *job, struct choice *choice)
{
    const struct policy *policy = job->fabric->policy;

    for (unsigned i = 0; i < policy->n_rules; i++) {
        const struct policy_rule *rule = &policy->rules[i];
        struct wish wish = {rule->algorithm, rule->tree, 0, rule->chunk_bytes,
                            rule->concurrent_sends};

        if (policy_rule_fits(rule, job->call.kind, rule_bytes(job)) && !grant(job, &wish, choice)) {
            choice->rule = rule;
            return 0;
        }
    }
    return grant(job, &(struct wish){}, choice);
}

static struct job job_for(const struct job *base, const struct choice *choice)
{
    struct job job = job_with(base, algorithm_find(choice->algorithm));

    job.choice = *choice;
    return job;
}

static int run_make(struct arena *arena, void *context)
{
    const struct request *request = context;
    struct job job;

    job_init(&job, arena, request->view, request->call);
    return request->wish ? grant(&job, request->wish, request->choices)
                         : follow_rules(&job, request->choices);
}

int choice_make(const struct view *view, const struct call *call, const struct wish *wish,
                struct choice *choice)
{
    return arena_run(run_make, &(struct request){view, call, wish, .choices = choice});
}

static int run_list(struct arena *arena, void *context)
{
    const struct request *request = context;
    struct choice *choices = request->choices;
    struct job job;
    int n = 0;

    job_init(&job, arena, request->view, request->call);
    for (const struct algorithm *const *row = algorithms; *row; row++) {
        struct choice choice;

        if (grant(&job, &(struct wish){.algorithm = (*row)->name}, &choice))
            continue;

        int at = n++;
        for (; at > 0 && cost_is_less(choice.score, choices[at - 1].score); at--)
            choices[at] = choices[at - 1];
        choices[at] = choice;
    }
    return n;
}

int choice_list(const struct view *view, const struct call *call,
                struct choice choices[CHOICES_MAX])
{
    return arena_run(run_list, &(struct request){view, call, .choices = choices});
}

static int run_plan(struct arena *arena, void *context)
{
    const struct request *request = context;
    struct job base, job;
    struct builder b;

    job_init(&base, arena, request->view, request->call);
    job = job_for(&base, request->given);
    builder_init(&b, &job, request->index);
    gate_add(&b);
    if (job.algorithm->grow)
        forest_build(&job, &b);
    else if (b.member != NO_MEMBER)
        job.algorithm->build(&job, &b);
    flow_emit(&b);
    *request->plan = builder_finish(&b);
    return *request->plan ? 0 : -ENOMEM;
}

int choice_plan(const struct view *view, const struct call *call, const struct choice *choice,
                uint32_t vertex, struct plan **plan)
{
    return arena_run(run_plan,
                     &(struct request){view, call, .given = choice, .index = vertex, .plan = plan});
}

int plan_create(const struct view *view, const struct call *call, uint32_t vertex,
                struct plan **plan)
{
    struct choice choice;
    int rc = choice_make(view, call, nullptr, &choice);

    return rc ? rc : choice_plan(view, call, &choice, vertex, plan);
}

static int run_tree(struct arena *arena, void *context)
{
    const struct request *request = context;
    struct job base, job;

    job_init(&base, arena, request->view, request->call);
    job = job_for(&base, request->given);

    struct tree *tree = tree_create(&job);
    tree_grow(tree, request->index);
    memcpy(request->parent, tree->parent, job.fabric->n_daemons * sizeof(*tree->parent));
    *request->root = tree->root;
    return 0;
}

int choice_tree(const struct view *view, const struct call *call, const struct choice *choice,
                uint32_t index, uint32_t *parent, uint32_t *root)
{
    return arena_run(run_tree, &(struct request){view, call, .given = choice, .index = index,
                                                 .parent = parent, .root = root});
}
