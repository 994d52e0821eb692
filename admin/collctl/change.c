#include "admin/collctl/change.h"

#include <inttypes.h>
#include <pwd.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/collctl/answer.h"
#include "daemon/serve/ask.h"
#include "libcoll/core/clock.h"

/* How long an epoch may fail to reach any further node: of those that were up, and of new ones. */
#define SPREAD_NS (15 * SECOND)
#define JOIN_NS (3 * SECOND)
#define POLL_US 30000

enum status change_survey(struct change *change, const char *topic)
{
    char request[64];

    snprintf(request, sizeof(request), "%s %" PRIx64, topic, change->token);
    json_decref(change->survey);
    change->survey = command_ask(change->command, request);
    return change->survey ? STATUS_OK : STATUS_PROBLEM;
}

const json_t *change_answer(const struct change *change, const char *node)
{
    EACH_OF (answer, change->survey, "answers")
        if (strcasecmp(string_of(answer, "node"), node) == 0)
            return answer;
    return nullptr;
}

/* ---- What is in force ---- */

static enum status fetch_record(const struct command *command, struct record **record)
{
    struct error err;
    int file = ask_for_file(command->socket, "record", &err);

    if (file < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);

    int rc = record_read(file, record, &err);

    close(file);
    return rc < 0 ? complain(STATUS_PROBLEM, "the daemon's config %s", err.text) : STATUS_OK;
}

static void forget(struct change *change)
{
    record_release(change->record);
    fabric_free(change->fabric);
    json_decref(change->config);
    change->record = nullptr;
    change->fabric = nullptr;
    change->config = nullptr;
}

/* The record goes first. If the rest is of a later epoch, the claim will show that. */
enum status change_learn(struct change *change)
{
    forget(change);
    if (fetch_record(change->command, &change->record) != STATUS_OK ||
        !(change->config = command_ask(change->command, "config")))
        return STATUS_PROBLEM;
    return command_fabric(change->command, &change->fabric);
}

enum status change_open(const struct command *command, struct change *change)
{
    *change = (struct change){.command = command};
    randombytes_buf(&change->token, sizeof(change->token));
    return change_learn(change);
}

void change_unclaim(struct change *change)
{
    if (change->claimed)
        change_survey(change, "unclaim");
    change->claimed = false;
}

void change_close(struct change *change)
{
    change_unclaim(change);
    forget(change);
    json_decref(change->survey);
}

enum status change_lose(const struct change *change)
{
    struct record *winner;

    if (fetch_record(change->command, &winner) != STATUS_OK)
        return STATUS_PROBLEM;
    print_complaint("another change came at the same time and won: %s; see collctl config, and "
                    "repeat yours if it still applies",
                    record_describe(winner).text);
    record_release(winner);
    return STATUS_PROBLEM;
}

/* ---- The commit ---- */

static enum status install(const struct change *change, const char *verb,
                           const struct record *given, struct record **record)
{
    const struct passwd *user = getpwuid(getuid());
    struct record fields = {.stamp = {change->record->stamp.epoch + 1, (uint64_t)time(nullptr)},
                            .config = given->config,
                            .previous = given->previous,
                            .drained = given->drained};
    json_t *name = user ? json_string(user->pw_name) : nullptr;
    struct error err;

    snprintf(fields.change, sizeof(fields.change), "%s", verb);
    if (name)
        snprintf(fields.by, sizeof(fields.by), "%s on %s", user->pw_name,
                 string_of(change->config, "node"));
    else
        snprintf(fields.by, sizeof(fields.by), "uid %u on %s", getuid(),
                 string_of(change->config, "node"));
    json_decref(name);
    if (record_create(&fields, record, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);

    int file = record_as_file(*record);
    int rc = file < 0 ? fail(&err, -1, "out of memory for the config")
                      : ask_to_install(change->command->socket, file, &err);

    if (file >= 0)
        close(file);
    return rc < 0 ? complain(STATUS_PROBLEM, "%s", err.text) : STATUS_OK;
}

/* Whether any node may yet take or store the epoch. Those in 'absent' were down before. */
static bool is_spreading(const struct change *change, const json_t *absent, uint64_t waited)
{
    EACH_OF (silent, change->survey, "silent") {
        const char *name = json_string_value(silent);
        bool is_new = fabric_find(change->fabric, name) >= change->fabric->n_daemons;

        if (json_object_get(absent, name) ? number_of(change->config, "unlike") && waited < JOIN_NS
                                          : waited < (is_new ? JOIN_NS : SPREAD_NS))
            return true;
    }
    EACH_OF (answer, change->survey, "answers")
        if (!flag_of(answer, "stored") && !*string_of(answer, "problem"))
            return waited < SPREAD_NS;
    return false;
}

static enum status await_spread(struct change *change, uint64_t epoch, const json_t *absent)
{
    size_t most = 0;

    for (uint64_t since = clock_ns();; usleep(POLL_US)) {
        if (change_survey(change, "standing") != STATUS_OK)
            return STATUS_PROBLEM;

        const json_t *own = change_answer(change, string_of(change->survey, "node"));
        struct error problem = text_of(own, "problem");
        bool taken = (uint64_t)number_of(own, "epoch") >= epoch;

        if (taken && count_of(change->survey, "answers") > most) {
            most = count_of(change->survey, "answers");
            since = clock_ns();
        }

        uint64_t waited = clock_ns() - since;

        if (taken && !is_spreading(change, absent, waited))
            return STATUS_OK;
        if (!taken && waited > (*problem.text ? JOIN_NS : SPREAD_NS))
            return complain(STATUS_PROBLEM, "this node's daemon has not taken the config; %s",
                            *problem.text ? problem.text : "see its log");
    }
}

/* A later epoch may have followed ours, or may come from nodes that this one has only now met. */
static bool builds_on(const struct record *now, const struct record *ours)
{
    if (now->stamp.epoch == ours->stamp.epoch)
        return now->stamp.digest == ours->stamp.digest;
    return text_equal(now->config, ours->config) ||
           (now->stamp.time >= ours->stamp.time && text_equal(now->previous, ours->config));
}

enum status change_commit(struct change *change, const char *verb, const struct record *fields)
{
    json_t *absent = silent_set(change->survey);
    struct record *record = nullptr;
    enum status status = install(change, verb, fields, &record);

    if (status == STATUS_OK) {
        change->claimed = false;
        status = await_spread(change, record->stamp.epoch, absent);
    }
    if (status == STATUS_OK)
        status = change_learn(change);
    if (status == STATUS_OK && !builds_on(change->record, record))
        status = change_lose(change);
    json_decref(absent);
    record_release(record);
    return status;
}

enum status change_report(const struct change *change, json_t *more)
{
    json_t *missed = json_object_get(change->survey, "silent");
    size_t n_missed = json_array_size(missed);
    size_t n_nodes = n_missed + count_of(change->survey, "answers");
    enum status status = STATUS_OK;

    EACH_OF (answer, change->survey, "answers")
        if (*text_of(answer, "problem").text)
            status = complain(STATUS_PROBLEM, "%s: %s", text_of(answer, "node").text,
                              text_of(answer, "problem").text);
    if (change->command->json) {
        json_t *result = json_pack("{s:I,s:O}", "epoch", (json_int_t)change->record->stamp.epoch,
                                   "missed", missed);

        json_object_update_new(result, more);
        return print_json(result) == STATUS_OK ? status : STATUS_PROBLEM;
    }
    json_decref(more);
    if (flag_of(change->config, "alone")) {
        printf("%s; run collctl status on another node\n", text_of(change->config, "summary").text);
        return status;
    }
    paint(n_missed ? YELLOW : GREEN, "epoch %" PRIu64 " is in force", change->record->stamp.epoch);
    printf(" on %zu of %zu node%s\n", n_nodes - n_missed, n_nodes, plural(n_nodes));
    if (n_missed) {
        char *names = hostlist_of(missed);

        printf("missed %s, which will catch up once in reach\n", names);
        free(names);
    }
    return status;
}
