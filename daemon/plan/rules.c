/* Checks the algorithms that a fabric's rules name. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/plan/algorithm.h"

#define RULE_FAULT "%s:%u: "

struct trial {
    const struct view *view;
    const struct algorithm *algorithm;
};

static void list_names(char *text, size_t size)
{
    size_t length = 0;

    for (const struct algorithm *const *row = algorithms; *row && length < size; row++)
        if (*row != &algorithm_drawn)
            length +=
                snprintf(text + length, size - length, "%s%s", length ? ", " : "", (*row)->name);
}

/* Whether an algorithm fits a fabric does not depend on the collective. */
static int try_on_fabric(struct arena *arena, void *context)
{
    const struct trial *trial = context;
    struct call call = {.count = 1, .kind = CALL_ALLGATHER};
    struct job base, job;

    job_init(&base, arena, trial->view, &call);
    job = job_with(&base, trial->algorithm);
    job.choice.variant = trial->algorithm->variants[0];
    return !trial->algorithm->parts || trial->algorithm->parts(&job) ? 0 : -EDOM;
}

static int check_rule(const struct view *view, const struct policy_rule *rule, struct error *err)
{
    const char *origin = view->fabric->policy->origin;
    const struct algorithm *algorithm =
        rule->tree ? &algorithm_drawn : algorithm_find(rule->algorithm);
    char names[ERROR_TEXT_MAX];

    if (!algorithm) {
        list_names(names, sizeof(names));
        return fail(err, -EINVAL, RULE_FAULT "there is no algorithm '%.40s'; choose from %s",
                    origin, rule->line, rule->algorithm, names);
    }

    uint32_t lacking = rule->every_kind ? 0 : rule->kinds & ~algorithm->kinds;
    if (lacking)
        return fail(err, -EINVAL,
                    RULE_FAULT "%s cannot run %s; take it out of this rule, or choose from what "
                               "'collctl explain' lists",
                    origin, rule->line, rule->tree ? "a tree" : algorithm->name,
                    call_traits[__builtin_ctz(lacking)].name);
    if (rule->tree || view->n_members < 2)
        return 0;
    if (algorithm == &algorithm_drawn)
        return fail(err, -EINVAL, RULE_FAULT "'drawn' needs a tree; name one with 'tree' instead",
                    origin, rule->line);

    int rc = arena_run(try_on_fabric, &(struct trial){view, algorithm});
    if (rc != -EDOM)
        return rc;
    return fail(err, -EINVAL,
                RULE_FAULT
                "%s does not fit this %s fabric; choose from what 'collctl explain' lists",
                origin, rule->line, algorithm->name, fabric_kind_names[view->fabric->kind]);
}

static struct view *view_of_all(const struct fabric *fabric)
{
    uint32_t *hosts = calloc(fabric->n_hosts, sizeof(*hosts));

    if (!hosts)
        return nullptr;
    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        hosts[host] = host;

    struct view *view = view_create(fabric, hosts, fabric->n_hosts, true);
    free(hosts);
    return view;
}

int plan_check_policy(const struct fabric *fabric, struct error *err)
{
    const struct policy *policy = fabric->policy;
    struct view *view = view_of_all(fabric);
    int rc = view ? 0 : -ENOMEM;

    for (unsigned i = 0; i < policy->n_rules && !rc; i++)
        if (policy->rules[i].algorithm || policy->rules[i].tree)
            rc = check_rule(view, &policy->rules[i], err);
    view_free(view);
    return rc == -ENOMEM ? fail(err, rc, "%s: out of memory", policy->origin) : rc;
}

int plan_parse_fabric(const char *text, size_t length, const char *origin, struct fabric **fabric,
                      struct error *err)
{
    int rc = fabric_parse(text, length, origin, fabric, err);

    if (rc == 0 && (rc = plan_check_policy(*fabric, err)) < 0) {
        fabric_free(*fabric);
        *fabric = nullptr;
    }
    return rc;
}
