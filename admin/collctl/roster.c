#include "admin/collctl/roster.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/answer.h"
#include "libcoll/core/protocol.h"

#define WAITING_AFTER_SECONDS 1.0

/* In the order in which they are listed. */
enum group_state {
    FORMING,
    RECOVERING,
    FAILED,
    WAITING,
    RUNNING,
    DIED,
    ENDED,
    GROUP_STATES
};

static const char *const state_names[GROUP_STATES] = {"forming", "recovering", "failed", "waiting",
                                                      "running", "died",       "ended"};

static enum group_state state_of(const json_t *group)
{
    unsigned state = 0;

    while (state < ENDED && !says(group, "state", state_names[state]))
        state++;
    return state;
}

bool group_is_live(const json_t *group)
{
    return state_of(group) < DIED;
}

bool job_is_live(const json_t *job)
{
    return group_is_live(json_array_get(json_object_get(job, "groups"), 0));
}

bool has_one_owner(const struct command *command, const json_t *jobs)
{
    const json_t *first = nullptr;

    EACH_ITEM (job, jobs) {
        if (!job_is_live(job))
            continue;
        first = first ? first : job;
        if (number_of(job, "uid") != number_of(first, "uid"))
            return complain(false, "both %s and %s have a job named '%s'; choose with --user",
                            text_of(first, "user").text, text_of(job, "user").text,
                            command->operands[0]);
    }
    return true;
}

void ranges_finish(struct ranges *ranges)
{
    if (ranges->first == ranges->end)
        return;
    fprintf(ranges->out, "%s%lld", ranges->any ? "," : "", ranges->first);
    if (ranges->end > ranges->first + 1)
        fprintf(ranges->out, "-%lld", ranges->end - 1);
    ranges->any = true;
}

void ranges_add(struct ranges *ranges, long long first, long long end)
{
    if (first >= end)
        return;
    if (first != ranges->end) {
        ranges_finish(ranges);
        ranges->first = first;
    }
    ranges->end = end;
}

/* ---- Gathering the nodes' shares of each group ---- */

static bool has_pid(const json_t *pids, long long pid)
{
    for (size_t i = 0; i < json_array_size(pids); i++)
        if (json_integer_value(json_array_get(pids, i)) == pid)
            return true;
    return false;
}

static void add_ranks(json_t *group, const json_t *share, const json_t *answer)
{
    const json_t *ranks = json_object_get(share, "ranks");

    for (size_t i = 0; i < json_array_size(ranks); i++) {
        json_t *told = json_array_get(ranks, i);
        char key[24];

        snprintf(key, sizeof(key), "%lld", number_of(told, "rank"));

        json_t *rank = entry_of(entry_of(group, "ranks"), key);

        json_object_update(rank, told);
        copy_member(rank, answer, "node");
        json_object_set_new(
            rank, "stopped",
            json_boolean(has_pid(json_object_get(answer, "stopped"), number_of(told, "pid"))));
        if (json_object_get(share, "recovering"))
            json_object_set_new(rank, "recovering", json_true());
    }
}

/* Of two nodes' accounts, the one of the earlier call counts, and then that of the longer wait. */
static void keep_earlier(json_t *group, const json_t *share, const char *key)
{
    const json_t *kept = json_object_get(group, key), *told = json_object_get(share, key);

    if (!kept || number_of(told, "call") < number_of(kept, "call") ||
        (number_of(told, "call") == number_of(kept, "call") &&
         real_of(told, "seconds") > real_of(kept, "seconds")))
        copy_member(group, share, key);
}

static void add_share(json_t *jobs, json_t *groups, json_t *share, const json_t *answer)
{
    static const char *const times[] = {"forming", "recovering", "ended"};
    struct error id = text_of(share, "id");
    bool is_new = !json_object_get(groups, id.text);
    json_t *group = entry_of(groups, id.text);

    if (is_new) {
        json_t *job = entry_of(jobs, text_of(share, "job").text);

        json_object_set(job, "id", json_object_get(share, "job"));
        copy_member(job, share, "label");
        copy_member(job, share, "uid");
        json_object_set(entry_of(job, "groups"), id.text, group);
        copy_member(group, share, "id");
        copy_member(group, share, "size");
    }
    /* One node's ranks may know more of their allocation than another's. */
    json_t *job = json_object_get(jobs, string_of(share, "job"));

    if (strlen(string_of(share, "label")) > strlen(string_of(job, "label")))
        copy_member(job, share, "label");
    copy_member(group, share, "view");
    keep_earlier(group, share, "waiting");
    keep_earlier(group, share, "failure");
    for (size_t i = 0; i < ARRAY_LEN(times); i++)
        if (real_of(share, times[i]) > real_of(group, times[i]))
            copy_member(group, share, times[i]);
    add_ranks(group, share, answer);
}

/* ---- Judging a group ---- */

static int by_rank(const json_t *a, const json_t *b)
{
    return (number_of(a, "rank") > number_of(b, "rank")) -
           (number_of(a, "rank") < number_of(b, "rank"));
}

static json_t *missing_ranks(const json_t *ranks, long long size)
{
    char *text = nullptr;
    size_t length;
    struct ranges ranges = {open_memstream(&text, &length), 0, 0, false};
    long long next = 0;

    if (!ranges.out)
        return nullptr;
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        ranges_add(&ranges, next, number_of(json_array_get(ranks, i), "rank"));
        next = number_of(json_array_get(ranks, i), "rank") + 1;
    }
    ranges_add(&ranges, next, size);
    ranges_finish(&ranges);
    fclose(ranges.out);

    json_t *missing = json_string(text);

    free(text);
    return missing;
}

static bool has_left(const json_t *rank)
{
    return json_is_string(json_object_get(rank, "left"));
}

/* The first rank to leave fails the calls that it did not make, which matters only if others make
 * them. */
static enum group_state judge(const json_t *group, const json_t *ranks)
{
    const json_t *failure = json_object_get(group, "failure");
    bool failed = failure && number_of(failure, "code") != COLL_EPEER, live = false;

    if (json_object_get(group, "forming"))
        return FORMING;
    if (json_object_get(group, "recovering"))
        return RECOVERING;
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        failed |= flag_of(json_array_get(ranks, i), "failed");
        live |= !has_left(json_array_get(ranks, i));
    }
    if (!live)
        return failed ? DIED : ENDED;
    if (real_of(json_object_get(group, "waiting"), "seconds") >= WAITING_AFTER_SECONDS)
        return WAITING;
    return failed ? FAILED : RUNNING;
}

static void mark_late(const json_t *ranks, enum group_state state, long long call)
{
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        json_t *rank = json_array_get(ranks, i);
        bool late = state == WAITING ? number_of(rank, "made") < call
                                     : state == RECOVERING && !flag_of(rank, "recovering");

        json_object_set_new(rank, "late", json_boolean(late && !has_left(rank)));
    }
}

static void finish_group(json_t *group)
{
    json_t *ranks = sorted_values(json_object_get(group, "ranks"), by_rank);
    const json_t *waiting = json_object_get(group, "waiting");
    enum group_state state = judge(group, ranks);
    const char *time = state >= DIED ? "ended" : state_names[state];

    mark_late(ranks, state, number_of(waiting, "call"));
    json_object_set_new(group, "state", json_string(state_names[state]));
    if (state == WAITING)
        json_object_update(group, json_object_get(group, "waiting"));
    else if (json_object_get(group, time))
        json_object_set(group, "seconds", json_object_get(group, time));
    if (state == RUNNING || state == ENDED)
        json_object_del(group, "failure");
    for (unsigned i = 0; i < GROUP_STATES; i++)
        json_object_del(group, state_names[i]);
    json_object_set_new(group, "missing", missing_ranks(ranks, number_of(group, "size")));
    json_object_set_new(group, "ranks", ranks);
}

/* ---- Jobs ---- */

/* Trouble first, and the longest of it; of what has ended, the latest first. */
static int by_urgency(const json_t *a, const json_t *b)
{
    double longer = real_of(b, "seconds") - real_of(a, "seconds");

    if (state_of(a) != state_of(b))
        return (int)state_of(a) - (int)state_of(b);
    if (longer != 0)
        return (longer > 0) == group_is_live(a) ? 1 : -1;
    return (int)(number_of(b, "size") - number_of(a, "size"));
}

static int by_first_group(const json_t *a, const json_t *b)
{
    int order = by_urgency(json_array_get(json_object_get(a, "groups"), 0),
                           json_array_get(json_object_get(b, "groups"), 0));

    return order ? order : strverscmp(text_of(a, "label").text, text_of(b, "label").text);
}

/* "4711" is also the start of a step "4711.0", and of an array's task "4711_3". */
static bool has_slurm_id(const char *ids, const char *name)
{
    size_t length = strlen(name);

    for (const char *id = ids; *id && length; id += strcspn(id, " "), id += strspn(id, " "))
        if (strncmp(id, name, length) == 0 && strchr(" ._)", id[length]))
            return true;
    return false;
}

static bool has_name(const json_t *job, const char *name)
{
    struct error label = text_of(job, "label");
    char *note = strstr(label.text, LABEL_ALLOCATION);

    if (strcmp(name, label.text) == 0 || says(job, "id", name) ||
        (note && has_slurm_id(note + strlen(LABEL_ALLOCATION), name)))
        return true;
    if (note)
        *note = '\0';

    const char *space = strchr(label.text, ' '), *rest = space ? space + 1 : label.text;

    return strcmp(name, label.text) == 0 || strcmp(name, rest) == 0 ||
           (strncmp(label.text, "slurm ", strlen("slurm ")) == 0 && has_slurm_id(rest, name));
}

json_t *user_name(long long uid)
{
    const struct passwd *user = getpwuid((uid_t)uid);
    json_t *name = user ? json_string(user->pw_name) : nullptr;

    return name ? name : json_sprintf("%lld", uid);
}

static bool is_chosen(const struct command *command, const json_t *job)
{
    const char *name = command->operands[0], *user = command_option(command, "user");
    char uid[24];

    snprintf(uid, sizeof(uid), "%lld", number_of(job, "uid"));
    return (!name || has_name(job, name)) &&
           (!user || strcmp(user, uid) == 0 || strcmp(user, text_of(job, "user").text) == 0);
}

static void finish_jobs(const struct command *command, json_t *jobs)
{
    const char *id;
    json_t *job;
    void *next;

    json_object_foreach_safe(jobs, next, id, job)
    {
        json_t *groups = json_object_get(job, "groups");

        json_object_set_new(job, "user", user_name(number_of(job, "uid")));
        if (!is_chosen(command, job)) {
            json_object_del(jobs, id);
            continue;
        }
        for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at))
            finish_group(json_object_iter_value(at));
        json_object_set_new(job, "groups", sorted_values(groups, by_urgency));
    }
}

json_t *roster_ask(const struct command *command)
{
    json_t *survey = command_ask(command, "jobs");

    if (!survey)
        return nullptr;

    const json_t *answers = json_object_get(survey, "answers");
    json_t *jobs = json_object(), *groups = json_object();
    json_int_t omitted = 0;

    for (size_t i = 0; i < json_array_size(answers); i++) {
        const json_t *answer = json_array_get(answers, i);
        const json_t *shares = json_object_get(answer, "groups");

        for (size_t k = 0; k < json_array_size(shares); k++)
            add_share(jobs, groups, json_array_get(shares, k), answer);
        omitted += number_of(answer, "omitted");
    }
    finish_jobs(command, jobs);
    json_object_del(survey, "answers");
    json_object_set_new(survey, "omitted", json_integer(omitted));
    json_object_set_new(survey, "jobs", sorted_values(jobs, by_first_group));
    json_decref(groups);
    json_decref(jobs);
    return survey;
}
