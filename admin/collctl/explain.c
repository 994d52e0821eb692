/* collctl explain: which algorithm runs a call, what its rivals would cost, and what limits it. */
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/scenario.h"
#include "admin/collctl/terminal.h"
#include "daemon/serve/watch/answers.h"

struct explanation {
    const struct scenario *scenario;
    struct choice rivals[CHOICES_MAX];
    int n_rivals;
    const struct arc *busiest;
    double busiest_bytes;
    uint32_t hot_spot;
};

static struct error reason_for(const struct scenario *s)
{
    struct error reason = {"it has the least score"};

    if (command_option(s->command, "algorithm"))
        error_set(&reason, "--algorithm names it");
    else if (s->choice.rule)
        error_set(&reason, "the rule at %s:%u applies", s->fabric->policy->origin,
                  s->choice.rule->line);
    return reason;
}

static json_t *explanation_json(const struct explanation *e)
{
    const struct scenario *s = e->scenario;
    json_t *object = scenario_json(s), *rivals = json_array();
    json_t *link = arc_json(s->fabric, e->busiest);

    for (const struct choice *rival = e->rivals; rival < e->rivals + e->n_rivals; rival++) {
        json_t *row = choice_json(rival);

        json_object_set_new(row, "score", json_real(rival->score));
        json_object_set_new(row, "automatic", json_boolean(rival->automatic));
        json_array_append_new(rivals, row);
    }
    json_object_set_new(link, "bytes", json_real(e->busiest_bytes));
    json_object_set_new(link, "seconds", json_real(e->busiest_bytes / e->busiest->rate));
    json_object_update_new(object,
                           json_pack("{s:o, s:o, s:i, s:o}", "reason",
                                     answer_text(reason_for(s).text), "busiest_link", link,
                                     "hot_spot_degree", (int)e->hot_spot, "algorithms", rivals));
    return object;
}

static void print_rivals(const struct explanation *e)
{
    paint(BOLD, "\n  %-20s %10s %10s %10s\n", "ALGORITHM", "PREDICTED", "SCORE", "CHUNK");
    for (const struct choice *rival = e->rivals; rival < e->rivals + e->n_rivals; rival++) {
        bool chosen = strcmp(rival->algorithm, e->scenario->choice.algorithm) == 0;
        enum colour colour = rival->automatic ? PLAIN : FAINT;

        paint(chosen ? GREEN : colour, "%c %-20s %10s %10s %10s%s\n", chosen ? '*' : ' ',
              rival->algorithm, format_seconds(rival->seconds).text,
              format_seconds(rival->score).text, format_size(rival->chunk_bytes).text,
              rival->automatic ? "" : "  only by name");
    }
    paint(FAINT, "A score adds a charge for CPU work to the predicted time.\n");
}

static enum status print_explanation(const struct explanation *e)
{
    const struct scenario *s = e->scenario;
    const struct vertex *vertices = s->fabric->vertices;

    paint(BOLD, "%s\n", describe_call(s).text);
    printf("%s\n\n", describe_fabric(s->fabric).text);
    printf("  algorithm     %s\n", describe_choice(&s->choice).text);
    printf("  because       %s\n", reason_for(s).text);
    printf("  predicted     %s\n", format_seconds(s->choice.seconds).text);
    printf("  bound         %s\n", format_seconds(plan_bound_seconds(s->view, &s->call)).text);
    printf("  busiest link  %s -> %s carries %s in %s\n", vertices[e->busiest->from].name,
           vertices[e->busiest->to].name, format_load(e->busiest_bytes).text,
           format_seconds(e->busiest_bytes / e->busiest->rate).text);
    printf("  hot spot      %u pair%s of daemons on one link in one step\n", e->hot_spot,
           plural(e->hot_spot));
    print_rivals(e);
    return STATUS_OK;
}

static enum status explain_loads(const struct scenario *s, const double *loads)
{
    const struct arc *arcs = s->fabric->arcs;
    struct explanation e = {.scenario = s, .busiest = arcs, .busiest_bytes = loads[0]};

    for (uint32_t a = 1; a < s->fabric->n_arcs; a++) {
        if (loads[a] / arcs[a].rate > e.busiest_bytes / e.busiest->rate) {
            e.busiest = &arcs[a];
            e.busiest_bytes = loads[a];
        }
    }
    e.n_rivals = choice_list(s->view, &s->call, e.rivals);
    if (e.n_rivals < 0 || choice_hot_spot(s->view, &s->call, &s->choice, &e.hot_spot) < 0)
        return complain(STATUS_PROBLEM, "out of memory");
    return s->command->json ? print_json(explanation_json(&e)) : print_explanation(&e);
}

static enum status explain(const struct scenario *s)
{
    enum draw_format format;
    struct error title;

    if (draw_format_of(s->command, &format) != STATUS_OK)
        return STATUS_USAGE;
    error_set(&title, "%s: %s", describe_call(s).text, describe_choice(&s->choice).text);

    double *loads = scenario_loads(s);
    struct drawing drawing = {s->fabric, title.text, loads, .format_load = format_load};
    enum status status =
        command_option(s->command, "format") ? draw(&drawing, format) : explain_loads(s, loads);

    free(loads);
    return status;
}

static enum status run_explain(const struct command *command)
{
    return scenario_run(command, explain);
}

const struct verb verb_explain = {
    .name = "explain",
    .summary = "show the algorithm for a call, its rivals, the busiest link and the bound",
    .takes_graph = true,
    .options = {SCENARIO_OPTIONS,
                {"format", "KIND", "draw the links' loads instead, as text, dot or svg"}},
    .run = run_explain,
};
