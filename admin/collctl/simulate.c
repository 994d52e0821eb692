/* collctl simulate: how long a call takes on modelled links, and how topology-blind ones compare.
 */
#include "admin/simulate/simulate.h"

#include <errno.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/option.h"
#include "admin/collctl/scenario.h"
#include "admin/collctl/terminal.h"
#include "daemon/plan/algorithm.h"

#define CALLS_MAX 10000

static const char *const level_names[] = {"auto", "chunk", "flow", nullptr};

struct baseline {
    const char *algorithm;
    struct outcome outcome;
    bool too_large;
};

struct report {
    const struct scenario *scenario;
    struct outcome outcome;
    struct baseline baselines[CHOICES_MAX];
    int n_baselines;
};

static int run_one(struct simulation simulation, struct outcome *outcome, struct error *err)
{
    struct progress progress = progress_start();

    simulation.progress = &progress;

    int rc = simulate(&simulation, outcome, err);

    progress_end(&progress);
    return rc;
}

static int run_baselines(struct simulation simulation, struct report *report, struct error *err)
{
    struct choice choices[CHOICES_MAX];
    int n = choice_list(simulation.view, &simulation.call, choices);

    for (int i = 0; i < n; i++) {
        if (!algorithm_find(choices[i].algorithm)->blind)
            continue;

        struct baseline *baseline = &report->baselines[report->n_baselines++];
        struct wish wish = {choices[i].algorithm,
                            .sends_at_once = report->scenario->wish.sends_at_once};

        simulation.wish = &wish;
        baseline->algorithm = wish.algorithm;

        int rc = run_one(simulation, &baseline->outcome, err);

        baseline->too_large = rc == -E2BIG;
        if (rc < 0 && !baseline->too_large)
            return rc;
    }
    return n < 0 ? fail(err, n, "out of memory") : 0;
}

static json_t *outcome_json(const struct outcome *outcome)
{
    return json_pack("{s:f, s:s, s:b}", "seconds", outcome->seconds, "level",
                     level_names[outcome->level], "checked", outcome->checked);
}

static json_t *report_json(const struct report *report)
{
    json_t *object = scenario_json(report->scenario), *baselines = json_object();

    json_object_update_new(object, outcome_json(&report->outcome));
    if (report->outcome.level == LEVEL_FLOW)
        json_object_set_new(object, "link_seconds", json_real(report->outcome.link_seconds));
    for (const struct baseline *b = report->baselines; b < report->baselines + report->n_baselines;
         b++)
        json_object_set_new(baselines, b->algorithm,
                            b->too_large ? json_null() : outcome_json(&b->outcome));
    json_object_set_new(object, "baselines", baselines);
    return object;
}

static enum status print_report(const struct report *report)
{
    const struct scenario *s = report->scenario;
    double seconds = report->outcome.seconds, bound = plan_bound_seconds(s->view, &s->call);

    paint(BOLD, "%s\n", describe_call(s).text);
    printf("%s\n\n", describe_fabric(s->fabric).text);
    printf("  algorithm  %s\n", describe_choice(&s->choice).text);
    printf("  simulated  %s, at %s level%s\n", format_seconds(seconds).text,
           level_names[report->outcome.level], report->outcome.checked ? ", results checked" : "");
    if (report->outcome.level == LEVEL_FLOW && report->outcome.link_seconds < seconds)
        paint(YELLOW, "             set by the daemons' work for each frame; the links need %s\n",
              format_seconds(report->outcome.link_seconds).text);
    printf("  predicted  %s\n", format_seconds(s->choice.seconds).text);
    if (bound > 0)
        printf("  bound      %s, so the call takes %.3f times that\n", format_seconds(bound).text,
               seconds / bound);
    if (report->n_baselines)
        paint(BOLD, "\n  %-16s %10s %8s\n", "BASELINE", "SIMULATED", "GAIN");
    for (const struct baseline *b = report->baselines; b < report->baselines + report->n_baselines;
         b++) {
        if (b->too_large)
            printf("  %-16s too large to simulate\n", b->algorithm);
        else
            printf("  %-16s %10s %7.2fx\n", b->algorithm, format_seconds(b->outcome.seconds).text,
                   b->outcome.seconds / seconds);
    }
    return STATUS_OK;
}

static enum status simulate_scenario(const struct scenario *s)
{
    struct simulation simulation = {s->view, s->call, s->wished ? &s->wish : nullptr, .calls = 1};
    struct report report = {.scenario = s};
    unsigned level = LEVEL_AUTO;
    struct error err;

    if (word_option(s->command, "level", level_names, &level) ||
        number_option(s->command, "calls", 1, CALLS_MAX, &simulation.calls) ||
        time_option(s->command, "skew", &simulation.skew_seconds) ||
        size_option(s->command, "burst", &simulation.burst_bytes))
        return STATUS_USAGE;
    simulation.level = level;
    if (run_one(simulation, &report.outcome, &err) < 0 ||
        (command_option(s->command, "baselines") && run_baselines(simulation, &report, &err) < 0))
        return complain(STATUS_PROBLEM, "%s", err.text);
    return s->command->json ? print_json(report_json(&report)) : print_report(&report);
}

static enum status run_simulate(const struct command *command)
{
    return scenario_run(command, simulate_scenario);
}

const struct verb verb_simulate = {
    .name = "simulate",
    .summary = "run a call through the planner and engine on modelled links",
    .takes_graph = true,
    .options = {SCENARIO_OPTIONS,
                {"level", "LEVEL", "chunk or flow; by default chunk, unless that would take long"},
                {"calls", "N", "make this many calls back to back, and give the time of each"},
                {"skew", "TIME", "hosts start up to this late"},
                {"burst", "SIZE", "an idle link saves up for this much, as one shaped by tc does"},
                {"baselines", nullptr, "also run the algorithms that know no topology"}},
    .run = run_simulate,
};
