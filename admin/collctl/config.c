/* collctl config: the fabric.conf in force, and where it came from. */
#include <stdlib.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "daemon/serve/watch/answers.h"

/* NULL if the file on disk means the same as the running fabric, or if there is none to compare. */
static const char *compare_file(const struct change *change)
{
    struct fabric *file = nullptr;
    struct error err;
    int rc = fabric_load(json_string_value(json_object_get(change->config, "file")), &file, &err);
    bool differs = rc == -EINVAL || (rc == 0 && file->digest != change->fabric->digest);

    fabric_free(file);
    return differs ? "differs from what is in force; push it to apply it" : nullptr;
}

static enum status print_as_json(const struct change *change, struct text text, bool differs)
{
    const struct record *record = change->record;
    json_t *result = json_copy(change->config);
    char *copy = strndup(text.bytes, text.length);

    json_object_del(result, "neighbours");
    json_object_del(result, "answered");
    json_object_del(result, "unlike");
    json_object_update_new(
        result, json_pack("{s:b,s:o}", "file_differs", differs, "text", answer_text(copy)));
    if (record->stamp.epoch)
        json_object_update_new(result,
                               json_pack("{s:s,s:s,s:I}", "change", record->change, "by",
                                         record->by, "time", (json_int_t)record->stamp.time));
    free(copy);
    return print_json(result);
}

/* The remarks go to standard error, so that the output is the file as it was pushed. */
static enum status show(const struct change *change)
{
    const json_t *drained = json_object_get(change->config, "drained");
    bool previous = command_option(change->command, "previous") != nullptr;
    struct text text = previous ? change->record->previous : change->record->config;
    const char *remark = compare_file(change);

    if (previous && !text.length)
        return complain(STATUS_PROBLEM,
                        "no push has replaced a config, so there is no previous one");
    if (change->command->json)
        return print_as_json(change, text, remark != nullptr);
    fprintf(stderr, "# %s\n", text_of(change->config, "summary").text);
    if (remark)
        fprintf(stderr, "# %s %s\n", text_of(change->config, "file").text, remark);
    if (json_array_size(drained)) {
        char *names = hostlist_of(drained);

        fprintf(stderr, "# drained: %s\n", names);
        free(names);
    }
    fwrite(text.bytes, 1, text.length, stdout);
    return STATUS_OK;
}

static enum status run_config(const struct command *command)
{
    struct change change;
    enum status status = change_open(command, &change);

    if (status == STATUS_OK)
        status = show(&change);
    change_close(&change);
    return status;
}

const struct verb verb_config = {
    .name = "config",
    .summary = "print the fabric.conf in force, and say where it came from",
    .options = {{"previous", nullptr, "print the one that rollback would restore"}},
    .run = run_config,
};
