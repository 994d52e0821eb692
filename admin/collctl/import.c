/* collctl import: a fabric.conf from Slurm's topology or an ibnetdiscover dump. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/option.h"
#include "admin/import/import.h"
#include "daemon/fabric/hostlist.h"

#define NOTE_COLUMNS 96
#define NOTE_LINES 4

static enum status read_request(const struct command *command, struct import_request *request)
{
    const char *format = command->operands[0], *hosts = command_option(command, "hosts");
    const char *ratio = command_option(command, "oversubscription");
    struct error err;
    char *end = "";

    if (strcasecmp(format, "ibnetdiscover") == 0)
        request->format = IMPORT_IBNETDISCOVER;
    else if (strcasecmp(format, "slurm") != 0)
        return complain(STATUS_USAGE, "unknown format '%s'; write slurm or ibnetdiscover", format);
    if (hosts && hostlist_expand(hosts, FABRIC_HOSTS_MAX, &request->hosts, &err) < 0)
        return complain(STATUS_USAGE, "--hosts: %s", err.text);
    if (rate_option(command, "link-rate", &request->link_rate) != STATUS_OK)
        return STATUS_USAGE;
    if (ratio && request->format != IMPORT_SLURM)
        return complain(STATUS_USAGE, "a dump has the real cables; leave out --oversubscription");

    unsigned long number = ratio ? strtoul(ratio, &end, 10) : 1;
    if (number < 1 || number > FABRIC_HOSTS_MAX || (*end && strcmp(end, ":1") != 0))
        return complain(STATUS_USAGE,
                        "--oversubscription is '%s'; write a whole ratio like 2 or 2:1", ratio);
    request->oversubscription = number;
    return STATUS_OK;
}

static void print_note(const char *sentence, const json_t *items)
{
    size_t count = json_array_size(items), shown = 0;

    print_complaint("%s (%zu):", sentence, count);
    for (unsigned line = 0; line < NOTE_LINES && shown < count; line++) {
        size_t used = fprintf(stderr, "    %s", json_string_value(json_array_get(items, shown++)));

        while (shown < count &&
               used + json_string_length(json_array_get(items, shown)) < NOTE_COLUMNS)
            used += fprintf(stderr, ", %s", json_string_value(json_array_get(items, shown++)));
        fputc('\n', stderr);
    }
    if (shown < count)
        fprintf(stderr, "    and %zu more, which --json lists\n", count - shown);
}

static enum status report(const struct command *command, const struct import_result *result)
{
    const struct fabric *fabric = result->fabric;
    json_t *notes = json_array(), *items;
    const char *sentence;

    json_object_foreach(result->notes, sentence, items)
    {
        json_array_append_new(notes, json_pack("{s:s, s:O}", "text", sentence, "items", items));
        if (!command->json)
            print_note(sentence, items);
    }
    if (command->json)
        return print_json(json_pack("{s:s, s:i, s:s, s:o}", "kind", fabric_kind_names[fabric->kind],
                                    "hosts", fabric->n_hosts, "config", result->text, "notes",
                                    notes));
    json_decref(notes);
    print_complaint("imported %s", describe_fabric(fabric).text);
    fputs(result->text, stdout);
    return STATUS_OK;
}

static enum status import_file(const struct command *command, struct import_request *request)
{
    const char *path = command->operands[1];
    bool piped = strcmp(path, "-") == 0;
    struct import_result result;
    struct error err;

    request->origin = piped ? "standard input" : path;
    request->file = piped ? stdin : fopen(path, "re");
    if (!request->file)
        return complain(STATUS_PROBLEM, "cannot read %s: %s", path, strerror(errno));

    enum status status = import_fabric(request, &result, &err) < 0
                             ? complain(STATUS_PROBLEM, "%s", err.text)
                             : report(command, &result);
    import_result_clear(&result);
    fclose(request->file);
    return status;
}

static enum status run_import(const struct command *command)
{
    struct import_request request = {.format = IMPORT_SLURM};
    enum status status = read_request(command, &request);

    if (status == STATUS_OK)
        status = import_file(command, &request);
    names_clear(&request.hosts);
    return status;
}

const struct verb verb_import = {
    .name = "import",
    .operands = "slurm|ibnetdiscover FILE",
    .summary = "print a fabric.conf for a topology.conf or a dump; - is standard input",
    .min_operands = 2,
    .max_operands = 2,
    .options = {{"hosts", "HOSTLIST", "keep only these hosts"},
                {"link-rate", "RATE", "the rate of cables for which the file gives none"},
                {"oversubscription", "N", "for slurm: a leaf's hosts for each uplink; else 1"}},
    .run = run_import,
};
