/* collctl rekey: ends a change of the cluster key, once every node has the new file. */
#include <stdlib.h>
#include <unistd.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "libcoll/core/clock.h"

#define RETIRE_NS (10 * SECOND)
#define POLL_US 200000

static enum status refuse(json_t *names, const char *why)
{
    char *list = hostlist_of(names);

    print_complaint("%.200s: %s", list, why);
    free(list);
    return STATUS_PROBLEM;
}

/* Finds the fingerprint of the asked node's key, which all that answered must have. */
static enum status find_common_key(const json_t *survey, struct error *key)
{
    EACH_OF (answer, survey, "answers") {
        if (json_object_get(answer, "problem"))
            return complain(STATUS_PROBLEM, "%s: %s", text_of(answer, "node").text,
                            text_of(answer, "problem").text);

        if (json_equal(json_object_get(answer, "node"), json_object_get(survey, "node")))
            *key = text_of(answer, "key");
    }

    json_t *odd = json_array();

    EACH_OF (answer, survey, "answers")
        if (strcmp(text_of(answer, "key").text, key->text) != 0)
            json_array_append(odd, json_object_get(answer, "node"));

    enum status status =
        json_array_size(odd)
            ? refuse(odd,
                     "the key file differs from this node's; copy the new key to every node first")
            : STATUS_OK;

    json_decref(odd);
    return status;
}

/* Asks until as many nodes as before answer, and none accepts an older key. */
static enum status retire(const struct command *command, const char *key, size_t n_nodes)
{
    char request[64];

    snprintf(request, sizeof(request), "keys %.16s", key);
    for (uint64_t start = clock_ns(); clock_ns() - start < RETIRE_NS; usleep(POLL_US)) {
        json_t *survey = command_ask(command, request);
        size_t done = 0;

        if (!survey)
            return STATUS_PROBLEM;
        EACH_OF (answer, survey, "answers")
            done += json_is_false(json_object_get(answer, "older"));
        json_decref(survey);
        if (done >= n_nodes)
            return STATUS_OK;
    }
    return complain(STATUS_PROBLEM, "not all nodes have confirmed; see collctl status, and repeat");
}

static enum status rekey(const struct command *command, const json_t *survey)
{
    json_t *silent = json_object_get(survey, "silent");
    size_t n_nodes = json_array_size(json_object_get(survey, "answers"));
    struct error key = {""};

    if (find_common_key(survey, &key) != STATUS_OK)
        return STATUS_PROBLEM;
    if (json_array_size(silent) && !command_option(command, "force"))
        return refuse(silent, "out of reach; repeat this once all nodes are up, or use --force and "
                              "copy the new key there later");
    if (retire(command, key.text, n_nodes) != STATUS_OK)
        return STATUS_PROBLEM;
    if (command->json)
        return print_json(json_pack("{s:s,s:I,s:O}", "fingerprint", key.text, "nodes",
                                    (json_int_t)n_nodes, "missed", silent));
    printf("%zu node%s now accept%s only the key with fingerprint %s\n", n_nodes, plural(n_nodes),
           n_nodes == 1 ? "s" : "", key.text);
    return STATUS_OK;
}

static enum status run_rekey(const struct command *command)
{
    json_t *survey = command_ask(command, "keys");
    enum status status = survey ? rekey(command, survey) : STATUS_PROBLEM;

    json_decref(survey);
    return status;
}

const struct verb verb_rekey = {
    .name = "rekey",
    .summary = "retire the old cluster key, once every node's key file is replaced",
    .options = {{"force", nullptr, "go ahead although some nodes are out of reach"}},
    .run = run_rekey,
};
