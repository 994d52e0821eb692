/* collctl jobs: what each job does, and whom it waits for. */
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/roster.h"

#define GROUPS_SHOWN 4 /* of each job, unless the user named it */
#define KINDS_SHOWN 8  /* of rank, in each group */
#define PIDS_SHOWN 4   /* of each kind */
#define AVOIDED_SHOWN 6

static bool is_in_state(const json_t *group, const char *state)
{
    return says(group, "state", state);
}

static void print_duration(const json_t *group)
{
    long long seconds = (long long)json_number_value(json_object_get(group, "seconds"));

    if (seconds < 120)
        printf("%lld s", seconds);
    else if (seconds < 7200)
        printf("%lld min", seconds / 60);
    else
        printf("%lld h %lld min", seconds / 3600, seconds / 60 % 60);
}

static struct name_list nodes_of(const json_t *ranks)
{
    json_t *names = json_array();

    EACH_ITEM (rank, ranks)
        json_array_append(names, json_object_get(rank, "node"));

    struct name_list list = names_in(names);

    json_decref(names);
    return list;
}

/* Such as "ranks 0-3,7", cut short where that is too long for a line. */
static void print_rank_list(const char *ranges)
{
    const int room = 40;

    printf("rank%s %.*s%s", strpbrk(ranges, ",-") ? "s" : "", room, ranges,
           strlen(ranges) > (size_t)room ? "..." : "");
}

static void print_ranks(const json_t *ranks)
{
    char text[64] = "";
    struct ranges ranges = {fmemopen(text, sizeof(text) - 1, "w"), 0, 0, false};

    if (!ranges.out)
        return;
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        long long rank = number_of(json_array_get(ranks, i), "rank");

        ranges_add(&ranges, rank, rank + 1);
    }
    ranges_finish(&ranges);
    fclose(ranges.out);
    print_rank_list(text);
}

static struct error doing(const json_t *rank)
{
    long long made = number_of(rank, "made"), completed = number_of(rank, "completed");
    struct error text;

    if (!json_object_get(rank, "made"))
        error_set(&text, "waiting for the others");
    else if (flag_of(rank, "recovering"))
        error_set(&text, "in coll_shrink or coll_agree");
    else if (made > completed)
        error_set(&text, "in call %lld, %s", completed + 1, text_of(rank, "call").text);
    else if (made)
        error_set(&text, "after call %lld, %s", made, text_of(rank, "call").text);
    else
        error_set(&text, "before the first call");
    error_set(&text, "%s%s%s%s%s", flag_of(rank, "late") ? "late, " : "",
              flag_of(rank, "stopped") ? "stopped, " : "", text_of(rank, "left").text,
              *text_of(rank, "left").text ? " " : "", text.text);
    return text;
}

static bool is_culprit(const json_t *rank)
{
    return flag_of(rank, "late") || flag_of(rank, "stopped");
}

/* The ranks by what they do, with those that hold up the others first. */
static json_t *sort_into_kinds(const json_t *ranks)
{
    json_t *kinds = json_object();

    for (int culprits = 1; culprits >= 0; culprits--)
        for (size_t i = 0; i < json_array_size(ranks); i++) {
            json_t *rank = json_array_get(ranks, i);

            if (is_culprit(rank) != culprits)
                continue;

            struct error kind = doing(rank);

            if (!json_object_get(kinds, kind.text))
                json_object_set_new(kinds, kind.text, json_array());
            json_array_append(json_object_get(kinds, kind.text), rank);
        }
    return kinds;
}

static void print_pids(const json_t *ranks)
{
    printf("      ");
    for (size_t i = 0; i < json_array_size(ranks) && i < PIDS_SHOWN; i++) {
        const json_t *rank = json_array_get(ranks, i);

        printf("%srank %lld is pid %lld on %s", i ? ", " : "", number_of(rank, "rank"),
               number_of(rank, "pid"), text_of(rank, "node").text);
    }
    puts(json_array_size(ranks) > PIDS_SHOWN ? ", ..." : "");
}

static void print_kind(const char *kind, const json_t *ranks)
{
    const json_t *first = json_array_get(ranks, 0);

    printf("    ");
    print_ranks(ranks);
    printf(" on %s", nodes_of(ranks).text);
    if (json_array_size(ranks) == 1)
        printf(" (pid %lld)", number_of(first, "pid"));
    paint(is_culprit(first) ? YELLOW : PLAIN, ": %s\n", kind);
    if (json_array_size(ranks) > 1 && is_culprit(first))
        print_pids(ranks);
}

static void print_details(const json_t *group)
{
    json_t *kinds = sort_into_kinds(json_object_get(group, "ranks"));
    const json_t *failure = json_object_get(group, "failure");
    size_t shown = 0;

    if (failure)
        printf("    %s\n", text_of(failure, "text").text);
    if (*text_of(group, "missing").text) {
        printf("    ");
        print_rank_list(text_of(group, "missing").text);
        paint(YELLOW, ": %s\n",
              is_in_state(group, "forming") ? "not arrived" : "no node knows more");
    }
    for (void *at = json_object_iter(kinds); at && shown < KINDS_SHOWN;
         at = json_object_iter_next(kinds, at), shown++)
        print_kind(json_object_iter_key(at), json_object_iter_value(at));
    if (shown < json_object_size(kinds))
        paint(FAINT, "    ... and others; --json lists every rank\n");
    json_decref(kinds);
}

void print_view(const json_t *view)
{
    const json_t *avoided = json_object_get(view, "avoided");

    printf("; view %lld%s", number_of(view, "number"),
           flag_of(view, "routers") ? ", with routers" : "");
    for (size_t i = 0; i < json_array_size(avoided) && i < AVOIDED_SHOWN; i++) {
        const json_t *link = json_array_get(avoided, i);

        printf("%s%s to %s", i ? ", " : ", avoids ",
               printable(json_string_value(json_array_get(link, 0))).text,
               printable(json_string_value(json_array_get(link, 1))).text);
    }
    if (json_array_size(avoided) > AVOIDED_SHOWN)
        printf(" and %zu more links", json_array_size(avoided) - AVOIDED_SHOWN);
}

static void print_group(const json_t *group, bool in_full)
{
    const json_t *ranks = json_object_get(group, "ranks");
    long long size = number_of(group, "size");
    bool well = is_in_state(group, "running") || is_in_state(group, "ended");

    printf("  %lld rank%s on %s: ", size, plural(size), nodes_of(ranks).text);
    paint(well                                                         ? PLAIN
          : is_in_state(group, "failed") || is_in_state(group, "died") ? RED
                                                                       : YELLOW,
          "%s", text_of(group, "state").text);
    if (json_object_get(group, "seconds")) {
        printf(group_is_live(group) ? " for " : " ");
        print_duration(group);
        printf("%s", group_is_live(group) ? "" : " ago");
    }
    if (json_object_get(group, "call"))
        printf(" in call %lld", number_of(group, "call"));
    if (json_object_get(group, "view"))
        print_view(json_object_get(group, "view"));
    if (in_full)
        paint(FAINT, "; communicator %s", text_of(group, "id").text);
    putchar('\n');
    if (in_full || (!well && group_is_live(group)))
        print_details(group);
    else if (!well)
        printf("    %s\n", text_of(json_object_get(group, "failure"), "text").text);
}

static void print_job(const json_t *job, bool named)
{
    const json_t *groups = json_object_get(job, "groups");
    size_t n = json_array_size(groups), shown = min_u64(n, named ? ROWS_MAX : GROUPS_SHOWN);

    paint(BOLD, "%s", text_of(job, "label").text);
    printf(", user %s, id %s\n", text_of(job, "user").text, text_of(job, "id").text);
    for (size_t i = 0; i < shown; i++)
        print_group(json_array_get(groups, i), named);
    if (shown < n)
        paint(FAINT, "  ... and %zu more communicators; --json lists them all\n", n - shown);
}

/* A job that ended with no failed call is shown only by name. */
static void print_jobs(const json_t *jobs, bool named)
{
    size_t n = 0;

    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);

        if ((named || !is_in_state(json_array_get(json_object_get(job, "groups"), 0), "ended")) &&
            n++ < ROWS_MAX)
            print_job(job, named);
    }
    print_hidden_rows(n);
    if (!n)
        puts("no jobs");
}

static enum status run_jobs(const struct command *command)
{
    json_t *roster = roster_ask(command);
    const json_t *jobs = json_object_get(roster, "jobs");
    const char *name = command->operands[0];
    enum status status = roster ? STATUS_OK : STATUS_PROBLEM;

    if (roster && name && !json_array_size(jobs))
        status = complain(STATUS_PROBLEM, NO_SUCH_JOB, name);
    else if (roster && command->json)
        print_json(json_incref(roster));
    else if (roster)
        print_jobs(jobs, name);
    fflush(stdout);
    warn_of_silence(roster);
    if (number_of(roster, "omitted"))
        print_complaint("some nodes have too many communicators to list, and left out %lld",
                        number_of(roster, "omitted"));
    json_decref(roster);
    return status;
}

const struct verb verb_jobs = {
    .name = "jobs",
    .operands = "[JOB]",
    .summary = "show what jobs are doing, and whom they wait for",
    .max_operands = 1,
    .options = {{"user", "USER", "only the jobs of this user, by name or number"}},
    .run = run_jobs,
};
