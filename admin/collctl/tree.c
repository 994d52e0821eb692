/* collctl tree: the trees that carry a call. */
#include <stdlib.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/job_tree.h"
#include "admin/collctl/option.h"
#include "admin/collctl/terminal.h"
#include "daemon/fabric/route.h"

/* Loads come from every daemon's plan, which takes seconds beyond this. */
#define COLOURED_HOSTS_MAX 1024

struct grown {
    uint32_t *parent;
    uint32_t root;
};

static struct grown grow(const struct scenario *s, uint32_t index)
{
    struct grown tree = {.parent = allocate(s->fabric->n_daemons, sizeof(*tree.parent))};

    if (choice_tree(s->view, &s->call, &s->choice, index, tree.parent, &tree.root) < 0)
        exit(complain(STATUS_PROBLEM, "out of memory"));
    return tree;
}

static enum status print_trees_json(const struct scenario *s, const struct choice *chosen,
                                    json_t *job)
{
    json_t *object = scenario_json(s), *trees = json_array();

    for (uint32_t i = 0; i < s->choice.n_trees; i++) {
        struct grown tree = grow(s, i);

        json_array_append_new(trees, parents_json(s->fabric, tree.parent, tree.root));
        free(tree.parent);
    }
    json_object_set_new(object, "chosen", json_string(chosen->algorithm));
    json_object_set_new(object, "trees", trees);
    if (job)
        json_object_set(object, "job", job);
    return print_json(object);
}

static enum status draw_tree(const struct scenario *s, uint32_t index, enum draw_format format)
{
    struct grown tree = grow(s, index);
    bool on_links = command_option(s->command, "links");
    double *loads = on_links ? allocate(s->fabric->n_arcs, sizeof(*loads))
                    : s->view->n_members <= COLOURED_HOSTS_MAX ? scenario_loads(s)
                                                               : nullptr;
    struct error title;

    error_set(&title, "%s: %s", describe_call(s).text,
              s->choice.tree ? s->choice.tree->name : s->choice.algorithm);
    if (s->choice.n_trees > 1)
        error_set(&title, "%s, tree %u of %u", title.text, index + 1, s->choice.n_trees);

    struct drawing drawing = {s->fabric, title.text, loads, .parent = tree.parent, tree.root};

    if (on_links) {
        drawing = (struct drawing){.fabric = s->fabric, .title = title.text, .load = loads};

        for (uint32_t v = 0; v < s->fabric->n_daemons; v++)
            if (tree.parent[v] != NO_VERTEX)
                route_add_load(s->fabric, loads, tree.parent[v], v, 1);
    }

    enum status status = draw(&drawing, format);

    free(loads);
    free(tree.parent);
    return status;
}

/* Where the planner prefers a schedule, the best of the trees is still worth seeing. */
static enum status find_trees(struct scenario *s)
{
    struct choice choices[CHOICES_MAX];
    int n = command_option(s->command, "algorithm") ? 0 : choice_list(s->view, &s->call, choices);

    for (int i = 0; i < n; i++) {
        if (choices[i].n_trees && choices[i].automatic) {
            if (!s->command->json)
                print_complaint("%s runs this call, and has no tree; this is the best that has",
                                s->choice.algorithm);
            s->choice = choices[i];
            return STATUS_OK;
        }
    }
    return complain(STATUS_PROBLEM, "%s has no tree; collctl explain --format draws its links",
                    s->choice.algorithm);
}

static enum status show_trees(const struct scenario *asked)
{
    struct scenario s = *asked;
    enum draw_format format;
    uint32_t number = 1;

    if (draw_format_of(s.command, &format) != STATUS_OK)
        return STATUS_USAGE;
    if (!s.choice.n_trees && find_trees(&s) != STATUS_OK)
        return STATUS_PROBLEM;
    if (number_option(s.command, "number", 1, s.choice.n_trees, &number) != STATUS_OK)
        return STATUS_USAGE;
    return s.command->json ? print_trees_json(&s, &asked->choice, nullptr)
                           : draw_tree(&s, number - 1, format);
}

/* No other tree stands in here, as the job would not be using it. */
static enum status draw_links_used(const struct scenario *s, enum draw_format format)
{
    double *loads = scenario_loads(s);
    struct error title;

    error_set(&title, "%s: %s, which has no tree; its load on the links", describe_call(s).text,
              s->choice.algorithm);

    enum status status =
        draw(&(struct drawing){s->fabric, title.text, loads, .format_load = format_load}, format);

    free(loads);
    return status;
}

static enum status show_job_trees(const struct scenario *s, json_t *job)
{
    enum draw_format format;
    uint32_t number = 1;

    if (draw_format_of(s->command, &format) != STATUS_OK ||
        number_option(s->command, "number", 1, max_u64(s->choice.n_trees, 1), &number) != STATUS_OK)
        return STATUS_USAGE;
    if (s->command->json)
        return print_trees_json(s, &s->choice, job);
    if (format == DRAW_TEXT)
        print_job_calls(job);
    return s->choice.n_trees ? draw_tree(s, number - 1, format) : draw_links_used(s, format);
}

static enum status run_tree(const struct command *command)
{
    static const char *const of_jobs[] = {"user", "group", "call"};

    if (command->operands[0])
        return job_scenario_run(command, show_job_trees);
    for (size_t i = 0; i < ARRAY_LEN(of_jobs); i++)
        if (command_option(command, of_jobs[i]))
            return complain(STATUS_USAGE, "--%s is for a running job; write collctl tree JOB",
                            of_jobs[i]);
    return scenario_run(command, show_trees);
}

const struct verb verb_tree = {
    .name = "tree",
    .operands = "[JOB]",
    .summary = "draw the tree that carries a call, or those that a running job uses",
    .max_operands = 1,
    .takes_graph = true,
    .options = {SCENARIO_OPTIONS,
                DRAW_OPTION,
                {"number", "N", "which tree, if the algorithm has several; 1 by default"},
                {"links", nullptr, "draw the tree on the fabric's links"},
                {"call", "N",
                 "which of the job's recent calls; by default the commonest with a tree"},
                {"group", "ID",
                 "which of the job's communicators; by default that with the most calls"},
                {"user", "USER", "whose job it is, if several users have one of that name"}},
    .run = run_tree,
};
