/* collctl abort: ends every wait of a job. */
#include "admin/collctl/answer.h"
#include "admin/collctl/roster.h"

static json_t *live_jobs(const json_t *roster)
{
    const json_t *jobs = json_object_get(roster, "jobs");
    json_t *live = json_array();

    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (job_is_live(json_array_get(jobs, i)))
            json_array_append(live, json_array_get(jobs, i));
    return live;
}

static enum status check_choice(const struct command *command, const json_t *jobs)
{
    if (!json_array_size(jobs))
        return complain(STATUS_PROBLEM,
                        "no running job that you may abort is named '%s'; see collctl jobs",
                        command->operands[0]);
    return has_one_owner(command, jobs) ? STATUS_OK : STATUS_PROBLEM;
}

/* Cuts 'job' down to its names, and puts the nodes that did not hear in 'result'. */
static enum status abort_job(const struct command *command, json_t *job, json_t *result)
{
    char request[64];

    snprintf(request, sizeof(request), "abort %.32s", text_of(job, "id").text);

    json_t *survey = command_ask(command, request);

    if (!survey)
        return STATUS_PROBLEM;
    json_object_del(job, "groups");
    json_object_set(result, "silent", json_object_get(survey, "silent"));
    json_decref(survey);
    if (!command->json)
        printf("aborted %s of %s\n", text_of(job, "label").text, text_of(job, "user").text);
    return STATUS_OK;
}

static enum status run_abort(const struct command *command)
{
    json_t *roster = roster_ask(command);

    if (!roster)
        return STATUS_PROBLEM;

    json_t *jobs = live_jobs(roster);
    json_t *result =
        json_pack("{s:o,s:O}", "aborted", jobs, "silent", json_object_get(roster, "silent"));
    enum status status = result ? check_choice(command, jobs) : STATUS_PROBLEM;

    for (size_t i = 0; status == STATUS_OK && i < json_array_size(jobs); i++)
        status = abort_job(command, json_array_get(jobs, i), result);
    warn_of_silence(result);
    if (status == STATUS_OK && command->json)
        print_json(json_incref(result));
    json_decref(result);
    json_decref(roster);
    return status;
}

const struct verb verb_abort = {
    .name = "abort",
    .operands = "JOB",
    .summary = "fail every call of a job with COLL_EABORTED",
    .min_operands = 1,
    .max_operands = 1,
    .options = {{"user", "USER", "whose job it is, if several users have one of that name"}},
    .run = run_abort,
};
