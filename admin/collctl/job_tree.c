#include "admin/collctl/job_tree.h"

#include <stdlib.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/option.h"
#include "admin/collctl/roster.h"
#include "daemon/engine/engine.h"

/* ---- Which communicator ---- */

static long long calls_of(const json_t *group)
{
    return number_of(json_array_get(json_object_get(group, "ranks"), 0), "made");
}

/* The one that was named, or else the busiest. Only those that span nodes have a view. */
static const json_t *pick_group(const json_t *roster, const char *id, const json_t **its_job)
{
    const json_t *best = nullptr;

    EACH_OF (job, roster, "jobs")
        EACH_OF (group, job, "groups")
            if (json_object_get(group, "view") && (!id || says(group, "id", id)) &&
                (!best || calls_of(group) > calls_of(best))) {
                best = group;
                *its_job = job;
            }
    return best;
}

static json_t *ask_view(const struct command *command, const json_t *job, const json_t *group)
{
    char request[64];

    snprintf(request, sizeof(request), "view %.32s", string_of(group, "id"));

    json_t *survey = command_ask(command, request), *told = nullptr;

    EACH_OF (answer, survey, "answers")
        if (!told && json_object_get(answer, "hosts"))
            told = json_incref(answer);
    if (survey && !told)
        print_complaint("the job has just ended, or is changing its view; try again");
    copy_member(told, job, "label");
    json_object_set(told, "group", json_object_get(group, "id"));
    json_decref(survey);
    return told;
}

static json_t *ask_job(const struct command *command)
{
    const char *name = command->operands[0], *id = command_option(command, "group");
    json_t *roster = roster_ask(command), *told = nullptr;
    const json_t *job, *group = pick_group(roster, id, &job);

    warn_of_silence(roster);
    if (group)
        told = has_one_owner(command, json_object_get(roster, "jobs"))
                   ? ask_view(command, job, group)
                   : nullptr;
    else if (roster && !count_of(roster, "jobs"))
        print_complaint(NO_SUCH_JOB, name);
    else if (roster)
        print_complaint("'%s' has no running communicator%s%s that spans several nodes, and so no "
                        "tree; see collctl jobs",
                        name, id ? " " : "", id ? id : "");
    json_decref(roster);
    return told;
}

/* ---- Its view ---- */

static struct view *make_view(const json_t *told, const struct fabric *fabric)
{
    uint32_t size = (uint32_t)min_u64((uint64_t)number_of(told, "size"), RANKS_MAX), rank = 0;
    uint32_t *host_of = allocate(size, sizeof(*host_of));

    EACH_OF (run, told, "hosts") {
        uint32_t host = fabric_find(fabric, string_of(run, "node"));

        for (long long n = number_of(run, "ranks"); n > 0 && rank < size && host < fabric->n_hosts;
             n--)
            host_of[rank++] = host;
    }

    struct view *view =
        rank == size ? view_create(fabric, host_of, size, flag_of(told, "routers")) : nullptr;

    free(host_of);
    if (view && count_of(told, "arcs"))
        view->avoided = allocate(fabric->n_arcs, sizeof(*view->avoided));
    EACH_OF (arc, told, "arcs")
        if (view && (uint64_t)json_integer_value(arc) < fabric->n_arcs)
            view->avoided[json_integer_value(arc)] = true;
    return view;
}

static enum status read_view(const json_t *told, struct scenario *s)
{
    if (!says(told, "version", COLL_VERSION))
        return complain(STATUS_PROBLEM,
                        "the job runs on colld %s, which may plan otherwise; use the collctl of "
                        "that version",
                        string_of(told, "version"));
    if ((uint64_t)number_of(told, "fabric") != s->fabric->digest ||
        !(s->view = make_view(told, s->fabric)))
        return complain(STATUS_PROBLEM, "the job is moving to another config; try again");
    return STATUS_OK;
}

/* ---- Its calls ---- */

static struct call call_of(const json_t *told)
{
    return (struct call){(uint64_t)number_of(told, "count"), (uint32_t)number_of(told, "root"),
                         (uint8_t)number_of(told, "kind"),   (uint8_t)number_of(told, "type"),
                         (uint8_t)number_of(told, "op"),     0};
}

static enum status plan_call(struct scenario *s, const json_t *told)
{
    struct call call = call_of(told);

    if (!call_valid(&call, s->view->n_ranks))
        return complain(STATUS_PROBLEM, "the daemon told of a call that cannot be; see its log");

    s->call = engine_plan_key(&call);
    s->bytes = s->call.count * type_size(call.type) * call_blocks(&call, s->view->n_ranks);
    if (choice_make(s->view, &s->call, nullptr, &s->choice) < 0)
        return complain(STATUS_PROBLEM, "out of memory");
    return STATUS_OK;
}

static int by_times(const json_t *a, const json_t *b)
{
    return ascending(real_of(b, "times"), real_of(a, "times"));
}

static json_t *describe_call_made(const struct scenario *s, const json_t *told)
{
    struct call call = call_of(told);
    char text[128];

    call_describe(&call, text, sizeof(text));
    return json_pack("{s:s,s:I,s:s,s:I}", "call", text, "times", number_of(told, "times"),
                     "algorithm", s->choice.tree ? s->choice.tree->name : s->choice.algorithm,
                     "trees", (json_int_t)s->choice.n_trees);
}

/* Lists the calls in 'job', and leaves the scenario at the one that --call names; or else at the
 * commonest that has a tree, or at the commonest. */
static enum status read_calls(const json_t *calls, struct scenario *s, json_t *job)
{
    json_t *listed = json_object_get(job, "calls");
    uint32_t number = 0;

    if (!json_array_size(calls))
        return complain(STATUS_PROBLEM, "the job has made no call yet; try again later");
    if (number_option(s->command, "call", 1, (uint32_t)json_array_size(calls), &number))
        return STATUS_USAGE;
    EACH_ITEM (call, calls) {
        if (plan_call(s, call) != STATUS_OK)
            return STATUS_PROBLEM;
        json_array_append_new(listed, describe_call_made(s, call));
        if (!number && s->choice.n_trees)
            number = (uint32_t)json_array_size(listed);
    }
    number = number ? number : 1;
    json_object_set_new(job, "shown", json_integer(number));
    return plan_call(s, json_array_get(calls, number - 1));
}

static enum status refuse_wishes(const struct command *command)
{
    static const struct verb wishes = {.options = {SCENARIO_OPTIONS}};

    for (const struct verb_option *wish = wishes.options; wish->name; wish++)
        if (command_option(command, wish->name))
            return complain(STATUS_USAGE,
                            "a job's calls are its own; leave out --%s, and pick one with --call",
                            wish->name);
    if (command->fabric_path || command->shape)
        return complain(STATUS_USAGE,
                        "a job runs on its daemons' graph; leave out --fabric and --topology");
    return STATUS_OK;
}

enum status job_scenario_run(const struct command *command,
                             enum status (*use)(const struct scenario *scenario, json_t *job))
{
    if (refuse_wishes(command) != STATUS_OK)
        return STATUS_USAGE;

    struct scenario s = {.command = command};
    json_t *told = ask_job(command), *job = json_pack("{s:[]}", "calls");
    json_t *calls = sorted_values(json_object_get(told, "calls"), by_times);
    enum status status = told ? command_fabric(command, &s.fabric) : STATUS_PROBLEM;

    copy_member(job, told, "label");
    copy_member(job, told, "group");
    copy_member(job, told, "view");
    if (status == STATUS_OK)
        status = read_view(told, &s);
    if (status == STATUS_OK)
        status = read_calls(calls, &s, job);
    if (status == STATUS_OK)
        status = use(&s, job);
    view_free(s.view);
    fabric_free(s.fabric);
    json_decref(calls);
    json_decref(job);
    json_decref(told);
    return status;
}

void print_job_calls(const json_t *job)
{
    long long number = 0;

    paint(BOLD, "%s", text_of(job, "label").text);
    printf(", communicator %s", text_of(job, "group").text);
    print_view(json_object_get(job, "view"));
    paint(FAINT, "\n\n  %4s %5s  %-44s %s\n", "CALL", "TIMES", "RECENTLY MADE", "ALGORITHM");
    EACH_OF (call, job, "calls") {
        bool shown = ++number == number_of(job, "shown");

        if (number > ROWS_MAX && !shown)
            continue;
        printf("%c %4lld %5lld  %-44s %s", shown ? '>' : ' ', number, number_of(call, "times"),
               string_of(call, "call"), text_of(call, "algorithm").text);
        if (number_of(call, "trees"))
            printf(", %lld tree%s", number_of(call, "trees"), plural(number_of(call, "trees")));
        putchar('\n');
    }
    print_hidden_rows(count_of(job, "calls"));
    putchar('\n');
}
