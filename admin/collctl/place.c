/* collctl place: nodes for a new job, beside the running ones. */
#include <stdlib.h>

#include "admin/collctl/option.h"
#include "admin/collctl/terminal.h"
#include "admin/collctl/vacancy.h"
#include "daemon/map/metric.h"

static struct error describe_success(const struct place_request *request,
                                     const struct place_answer *answer)
{
    struct error line;

    if (!is_grid(request->fabric)) {
        error_set(&line, "these share no link with the %zu running job%s", request->n_running,
                  plural(request->n_running));
        return line;
    }
    error_set(&line, "these are in an idle box of ");
    for (unsigned d = 0; d < request->fabric->n_dims; d++)
        error_set(&line, "%s%s%u", line.text, d ? "x" : "", answer->sides[d]);
    return line;
}

static struct error describe_failure(const struct place_request *request,
                                     const struct place_answer *answer)
{
    struct error line;

    if (is_grid(request->fabric))
        error_set(&line, "no box of %u nodes is idle", request->count);
    else if (request->fabric->kind == FABRIC_FAT_TREE)
        error_set(
            &line,
            "no %u of the %u idle nodes can keep off the running jobs' uplinks; at most %u can",
            request->count, request->idle.count, answer->room);
    else
        error_set(&line, "found no %u of the %u idle nodes that keep off the running jobs' links",
                  request->count, request->idle.count);
    return line;
}

static json_t *place_json(const struct place_request *request, const struct place_answer *answer,
                          const char *hostlist, const char *verdict)
{
    json_t *hosts = json_array(), *box = json_array();

    for (uint32_t i = 0; i < request->count; i++)
        json_array_append_new(hosts, json_string(request->fabric->vertices[answer->hosts[i]].name));
    for (unsigned d = 0; d < FABRIC_DIMS_MAX && answer->sides[d]; d++)
        json_array_append_new(box, json_integer(answer->sides[d]));
    return json_pack("{s:b, s:s, s:s, s:o, s:o, s:I, s:I}", "apart", answer->apart, "verdict",
                     verdict, "hostlist", hostlist, "hosts", hosts, "box", box, "idle",
                     (json_int_t)request->idle.count, "running_jobs",
                     (json_int_t)request->n_running);
}

/* Standard output has the hostlist alone, for sbatch --nodelist. */
static enum status report(const struct command *command, const struct place_request *request,
                          const struct place_answer *answer)
{
    bool will_do = answer->apart || command_option(command, "anyway");
    struct error verdict = (answer->apart ? describe_success : describe_failure)(request, answer);
    char *hostlist =
        host_set_text(request->fabric, (struct host_set){answer->hosts, request->count});
    enum status status = STATUS_OK;

    if (command->json)
        status = print_json(place_json(request, answer, hostlist, verdict.text));
    else if (will_do)
        puts(hostlist);
    free(hostlist);
    fflush(stdout);
    if (!will_do)
        return complain(STATUS_PROBLEM,
                        "%s; wait, ask for fewer, or take the closest nodes with --anyway",
                        verdict.text);
    if (!command->json)
        print_complaint("%s%s", verdict.text, answer->apart ? "" : "; these are the closest");
    return status;
}

static enum status place(const struct command *command, const struct place_request *request)
{
    if (request->count > request->idle.count)
        return complain(STATUS_PROBLEM,
                        "the job needs %u nodes, but the idle ones are %u; wait, or ask for fewer",
                        request->count, request->idle.count);

    struct place_answer answer = {.hosts = allocate(request->count, sizeof(uint32_t))};
    enum status status = place_job(request, &answer) < 0 ? complain(STATUS_PROBLEM, "out of memory")
                                                         : report(command, request, &answer);
    free(answer.hosts);
    return status;
}

static enum status run_place(const struct command *command, const struct fabric *fabric)
{
    struct vacancy vacancy;
    uint32_t count = 0;

    if (number_option(command, "nodes", 1, UINT32_MAX, &count) != STATUS_OK)
        return STATUS_USAGE;
    if (!count)
        return complain(STATUS_USAGE, "say how many nodes the job needs, as in --nodes 16");

    enum status status = vacancy_read(command, fabric, command->repeated, command->n_repeated,
                                      is_live(command), &vacancy);
    if (status == STATUS_OK)
        status = place(command, &(struct place_request){fabric, vacancy.running, vacancy.n_running,
                                                        vacancy.idle, count});
    vacancy_free(&vacancy);
    return status;
}

const struct verb verb_place = {
    .name = "place",
    .summary = "pick nodes for a new job, apart from the running ones",
    .takes_graph = true,
    .options =
        {
            {"nodes", "N", "how many the job needs"},
            IDLE_OPTION,
            {"running", "HOSTLIST", "the nodes of one running job; once for each", true},
            {"anyway", nullptr, "if none are apart, pick the closest nodes and do not fail"},
        },
    .run_on = run_place,
};
