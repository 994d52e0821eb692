#include "admin/collctl/command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/fabric/names.h"
#include "daemon/serve/ask.h"

const char *command_option(const struct command *command, const char *name)
{
    for (unsigned i = 0; i < VERB_OPTIONS_MAX && command->verb->options[i].name; i++)
        if (strcmp(command->verb->options[i].name, name) == 0)
            return command->values[i];
    return nullptr;
}

json_t *command_ask(const struct command *command, const char *request)
{
    struct error err;
    json_t *answer;

    if (ask_daemon(command->socket, request, &answer, &err) == 0)
        return answer;
    print_complaint("%s", err.text);
    return nullptr;
}

static enum status fabric_of_daemon(const struct command *command, struct fabric **fabric)
{
    struct error err;
    int file = ask_for_file(command->socket, "fabric", &err);

    if (file < 0) {
        print_complaint("%s", err.text);
        return complain(STATUS_PROBLEM, "with no daemon, give --fabric FILE or --topology SHAPE");
    }

    size_t length = (size_t)max_u64(lseek(file, 0, SEEK_END), 0);
    char *origin = allocate(length + 1, 1);
    char *newline = pread(file, origin, length, 0) > 0 ? strchr(origin, '\n') : nullptr;

    if (newline)
        *newline = '\0';

    int rc = newline ? fabric_parse(newline + 1, strlen(newline + 1), origin, fabric, &err)
                     : fail(&err, -1, "the daemon sent no fabric; use the collctl of its version");

    close(file);
    free(origin);
    return rc < 0 ? complain(STATUS_PROBLEM, "%s", err.text) : STATUS_OK;
}

enum status command_fabric(const struct command *command, struct fabric **fabric)
{
    struct error err;

    *fabric = nullptr;
    if (command->shape && fabric_from_shape(command->shape, fabric, &err) < 0)
        return complain(STATUS_USAGE, "%s", err.text);
    if (command->fabric_path && fabric_load(command->fabric_path, fabric, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);
    return *fabric ? STATUS_OK : fabric_of_daemon(command, fabric);
}

enum status find_daemon(const struct fabric *fabric, const char *name, uint32_t *daemon)
{
    *daemon = fabric_find(fabric, name);
    if (*daemon < fabric->n_daemons)
        return STATUS_OK;
    return complain(
        STATUS_PROBLEM, "'%s' is not a host or router; did you mean '%s'?", name,
        nearest_name(name, (const char *const *)fabric->names->items, fabric->n_daemons));
}

enum status find_host(const struct fabric *fabric, const char *name, uint32_t *host)
{
    enum status status = find_daemon(fabric, name, host);

    if (status == STATUS_OK && *host >= fabric->n_hosts)
        return complain(STATUS_PROBLEM, "%s is a router, and has no ranks; leave it out",
                        fabric->vertices[*host].name);
    return status;
}

void print_complaint(const char *format, ...)
{
    struct error err;
    va_list args;

    va_start(args, format);
    vsnprintf(err.text, sizeof(err.text), format, args);
    va_end(args);
    error_set(&err, "%s", err.text);
    fprintf(stderr, "collctl: %s\n", err.text);
}

enum status print_json(json_t *value)
{
    if (!value)
        return complain(STATUS_PROBLEM, "cannot write this as JSON; keep names and paths UTF-8");
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(value);
    return STATUS_OK;
}

json_t *arc_json(const struct fabric *fabric, const struct arc *arc)
{
    return json_pack("{s:s, s:s, s:f}", "from", fabric->vertices[arc->from].name, "to",
                     fabric->vertices[arc->to].name, "bytes_per_second", arc->rate);
}

json_t *parents_json(const struct fabric *fabric, const uint32_t *parent, uint32_t root)
{
    json_t *parents = json_object();

    for (uint32_t v = 0; v < fabric->n_daemons; v++)
        if (parent[v] != NO_VERTEX)
            json_object_set_new(parents, fabric->vertices[v].name,
                                json_string(fabric->vertices[parent[v]].name));
    return json_pack("{s:s, s:o}", "root", fabric->vertices[root].name, "parents", parents);
}

void *allocated(void *memory)
{
    if (!memory)
        exit(complain(STATUS_PROBLEM, "out of memory"));
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}
