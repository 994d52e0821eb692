#include "daemon/serve/edition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/plan/choose.h"

struct node_name {
    char text[PATH_MAX];
};

const char *edition_file(const struct options *options)
{
    return *options->fabric ? options->fabric : DEFAULT_FABRIC;
}

int edition_read_file(const struct options *options, struct record **record, struct error *err)
{
    struct record fields = {};
    char *text = nullptr;
    int rc = settings_read_file(edition_file(options), &text, &fields.config.length, err);

    if (rc == 0 && !fields.config.length)
        rc = fail(err, -EINVAL, "%s is empty; list the cluster's 'nodes' in it",
                  edition_file(options));
    fields.config.bytes = text;
    if (rc == 0 || (rc == -ENOENT && !*options->fabric))
        rc = record_create(&fields, record, err);
    free(text);
    return rc;
}

static struct node_name own_name(const struct options *options)
{
    struct node_name name = {""};

    if (*options->node)
        memcpy(name.text, options->node, sizeof(name.text));
    else
        gethostname(name.text, sizeof(name.text) - 1);
    return name;
}

static uint32_t find_self(const struct fabric *fabric, const struct options *options)
{
    struct node_name name = own_name(options);
    uint32_t self = fabric_find(fabric, name.text);

    if (self == NO_VERTEX && !*options->node) {
        name.text[strcspn(name.text, ".")] = '\0';
        self = fabric_find(fabric, name.text);
    }
    return self < fabric->n_daemons ? self : NO_VERTEX;
}

static int parse(struct edition *edition, const struct options *options, struct error *err)
{
    struct fabric *fabric = nullptr;
    size_t length = edition->alone ? strlen(edition->text) : edition->record->config.length;
    int rc = plan_parse_fabric(edition->alone ? edition->text : edition->record->config.bytes,
                               length, edition->origin.text, &fabric, err);

    fabric_free((struct fabric *)edition->epoch.fabric);
    edition->epoch.fabric = fabric;
    edition->epoch.self = rc < 0 ? NO_VERTEX : edition->alone ? 0 : find_self(fabric, options);
    return rc;
}

/* ---- Standing alone ---- */

static void write_setting(FILE *out, const char *key, const char *value)
{
    fprintf(out, " %s = \"", key);
    for (const char *c = value; *c; c++)
        fprintf(out, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    fputs("\";", out);
}

/* Writes this node's entry as an earlier config had it, if that has one. */
static bool write_former_place(FILE *out, struct text config, const struct options *options)
{
    struct fabric *fabric = nullptr;
    struct error ignored;
    uint32_t self =
        config.length && !fabric_parse(config.bytes, config.length, "", &fabric, &ignored)
            ? find_self(fabric, options)
            : NO_VERTEX;

    if (self != NO_VERTEX) {
        write_setting(out, "name", fabric->vertices[self].name);
        write_setting(out, "address", fabric->vertices[self].address);
        fprintf(out, " port = %u;", fabric->vertices[self].port);
    }
    fabric_free(fabric);
    return self != NO_VERTEX;
}

/* A node that was removed goes on listening where it did, so that a push can bring it back. */
static void write_place(FILE *out, const struct record *record, const struct options *options)
{
    struct record *file = nullptr;
    struct error ignored;

    if (!write_former_place(out, record->previous, options) &&
        (edition_read_file(options, &file, &ignored) != 0 ||
         !write_former_place(out, file->config, options)))
        write_setting(out, "name", own_name(options).text);
    record_release(file);
}

static int stand_alone(struct edition *edition, const struct options *options, struct error *err)
{
    size_t length;
    FILE *out = open_memstream(&edition->text, &length);

    if (out) {
        fputs("nodes = ({", out);
        write_place(out, edition->record, options);
        fputs(" });\n", out);
    }
    if (!out || fclose(out) != 0)
        return fail(err, -ENOMEM, "out of memory");
    edition->alone = true;
    error_set(&edition->origin, "this node alone");
    return parse(edition, options, err);
}

/* ---- As a member ---- */

static int mark_drained(struct edition *edition, struct error *err)
{
    const struct fabric *fabric = edition->epoch.fabric;
    const struct names *names = &edition->record->drained;

    if (!names->count)
        return 0;

    bool *drained = calloc(fabric->n_daemons, sizeof(*drained));

    for (uint32_t v = 0; drained && v < fabric->n_daemons; v++)
        drained[v] = names_find(names, fabric->vertices[v].name) != NO_NAME;
    edition->epoch.drained = drained;
    return drained ? 0 : fail(err, -ENOMEM, "out of memory");
}

static int read_record(struct edition *edition, const struct options *options, struct error *err)
{
    const struct record *record = edition->record;

    if (!record->config.length)
        return stand_alone(edition, options, err);
    if (record->stamp.epoch)
        error_set(&edition->origin, "epoch %" PRIu64, record->stamp.epoch);
    else
        error_set(&edition->origin, "%s", edition_file(options));

    int rc = parse(edition, options, err);

    if (rc < 0)
        return rc;
    if (edition->epoch.self == NO_VERTEX && record->stamp.epoch)
        return stand_alone(edition, options, err);
    if (edition->epoch.self == NO_VERTEX)
        return fail(err, -EINVAL,
                    "%s: there is no node \"%.64s\"; add it to 'nodes', or give this node's name "
                    "in that file with --node",
                    edition->origin.text, own_name(options).text);
    edition->text = strndup(record->config.bytes, record->config.length);
    return edition->text ? mark_drained(edition, err) : fail(err, -ENOMEM, "out of memory");
}

int edition_create(struct record *record, const struct options *options, struct edition **created,
                   struct error *err)
{
    struct edition *edition = calloc(1, sizeof(*edition));

    if (!edition)
        return fail(err, -ENOMEM, "out of memory");
    list_init(&edition->in_configs);
    edition->record = record_hold(record);

    int rc = read_record(edition, options, err);

    if (rc < 0) {
        edition_free(edition);
        return rc;
    }
    /* Files need only mean the same. */
    edition->epoch.digest = edition->epoch.fabric->digest;
    if (record->stamp.epoch)
        edition->epoch.digest = hash_mix(edition->epoch.digest, record->stamp.digest);
    *created = edition;
    return 0;
}

void edition_free(struct edition *edition)
{
    if (!edition)
        return;
    list_remove(&edition->in_configs);
    fabric_free((struct fabric *)edition->epoch.fabric);
    free((bool *)edition->epoch.drained);
    free(edition->text);
    record_release(edition->record);
    free(edition);
}
