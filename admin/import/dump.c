#include "admin/import/dump.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES_MAX (1u << 20)
#define ENDS_MAX (4 * FABRIC_CABLES_MAX) /* each cable is listed twice, and kept both ways */

#define SKIPPED_LINE "skipped lines that are no part of a dump"

struct parser {
    struct lines *lines;
    struct wiring *wiring;
    struct dump *dump;
    uint32_t device; /* whose record this is, or NO_VERTEX */
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncasecmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* From "4xHDR" and the like, in bytes of data per second; 0 if it is not there. */
static double find_rate(const char *text)
{
    static const struct {
        const char *name;
        double bits; /* per second and lane, without the line code */
    } speeds[] = {{"SDR", 2e9},  {"DDR", 4e9},  {"QDR", 8e9},   {"FDR10", 10e9}, {"FDR", 13.625e9},
                  {"EDR", 25e9}, {"HDR", 50e9}, {"NDR", 100e9}, {"XDR", 200e9}};

    while (*(text += strspn(text, BLANKS))) {
        const char *end = text + strcspn(text, BLANKS);
        char *x;
        unsigned long lanes = strtoul(text, &x, 10);

        for (size_t i = 0;
             lanes <= 12 && tolower((unsigned char)*x) == 'x' && i < ARRAY_LEN(speeds); i++)
            if (x + 1 + strlen(speeds[i].name) == end &&
                strncasecmp(x + 1, speeds[i].name, strlen(speeds[i].name)) == 0)
                return (double)lanes * speeds[i].bits / 8;
        text = end;
    }
    return 0;
}

/* Copies what stands between the outermost quotes, and returns what follows them. */
static const char *take_description(const char *text, char description[DESCRIPTION_MAX + 1])
{
    const char *open = strchr(text, '"'), *close = strrchr(text, '"');

    if (open == close)
        return text;
    open += 1 + strspn(open + 1, BLANKS);
    snprintf(description, DESCRIPTION_MAX + 1, "%.*s", (int)(close - open), open);
    return close + 1;
}

/* Reads the next id, such as "S-0002c90200400000" with its quotes, and moves past it. */
static int take_device(struct parser *parser, const char **text, uint32_t *index)
{
    static const char kinds[] = {[DEVICE_SWITCH] = 'S', [DEVICE_ADAPTER] = 'H', 'R', '\0'};
    struct dump *dump = parser->dump;
    char id[19] = "?-";
    int used = 0;

    *text += strcspn(*text, "\"");
    if (sscanf(*text, "\"%c-%16[0-9a-fA-F]\"%n", id, id + 2, &used) != 2 || !used ||
        !strchr(kinds, toupper((unsigned char)*id)))
        return lines_fail(parser->lines, "this line lacks an id like \"S-0002c90200400000\"; "
                                         "import what ibnetdiscover prints, whole and unchanged");
    *text += used;
    for (char *at = id; *at; at++)
        *at = (char)(at == id ? toupper(*at) : tolower(*at));
    *index = names_find(&dump->ids, id);
    if (*index != NO_NAME)
        return 0;
    *index = dump->ids.count;
    if (*index == DEVICES_MAX)
        return lines_fail(parser->lines, "the dump goes past the limit of %u devices; import less",
                          DEVICES_MAX);

    struct device *devices = room_for_one(dump->devices, *index, sizeof(*devices));
    if (!devices)
        return out_of_memory(parser->lines->err);
    dump->devices = devices;
    devices[*index] = (struct device){.kind = strchr(kinds, *id) - kinds, .first_end = NO_ARC};
    return names_add(&dump->ids, id) < 0 ? out_of_memory(parser->lines->err) : 0;
}

/* Switch 36 "S-..." # "description" ... */
static int read_header(struct parser *parser, const char *text)
{
    int rc = take_device(parser, &text, &parser->device);

    if (rc == 0) {
        parser->dump->devices[parser->device].has_record = true;
        take_description(text, parser->dump->devices[parser->device].description);
    }
    return rc;
}

static int take_port(const struct parser *parser, const char *text, uint32_t *port)
{
    char digits[4], close;

    if (sscanf(text, " [%3[0-9]%c", digits, &close) != 2 || close != ']')
        return lines_fail(parser->lines, "this line lacks a port like [7]; import what "
                                         "ibnetdiscover prints, whole and unchanged");
    *port = strtoul(digits, nullptr, 10);
    return 0;
}

static int add_end(const struct parser *parser, struct cable_end end)
{
    struct dump *dump = parser->dump;

    if (dump->n_ends == ENDS_MAX)
        return lines_fail(parser->lines, "the dump goes past the limit of %u cables; import less",
                          FABRIC_CABLES_MAX);

    struct cable_end *ends = room_for_one(dump->ends, dump->n_ends, sizeof(*ends));
    if (!ends)
        return out_of_memory(parser->lines->err);
    dump->ends = ends;
    ends[dump->n_ends++] = end;
    return 0;
}

/* [1] "H-..."[2] # "the peer's description" lid 7 4xEDR */
static int read_port(struct parser *parser, const char *text)
{
    struct cable_end end = {.device = parser->device, .line = parser->lines->number};
    char spare[DESCRIPTION_MAX + 1];

    if (end.device == NO_VERTEX)
        return lines_fail(parser->lines, "this port follows no Switch or Ca line; import the dump "
                                         "from its first line");
    if (take_port(parser, text, &end.port) < 0 || take_device(parser, &text, &end.peer) < 0 ||
        take_port(parser, text, &end.peer_port) < 0)
        return -EINVAL;

    struct device *peer = &parser->dump->devices[end.peer];
    end.rate = find_rate(take_description(text, peer->has_record ? spare : peer->description));

    int rc = add_end(parser, end);
    return rc < 0 ? rc
                  : add_end(parser, (struct cable_end){end.peer, end.peer_port, end.device,
                                                       end.port, end.line, end.rate});
}

static int read_line(struct parser *parser)
{
    static const char *const headers[] = {"Switch ", "Ca ", "Hca ", "Rt ", nullptr};
    static const char *const of_no_use[] = {"#",           "vendid=",     "devid=",
                                            "sysimgguid=", "switchguid=", "caguid=",
                                            "rtguid=",     "Chassis ",    "Non-Chassis Nodes",
                                            "Hostname:",   nullptr};
    char *text = parser->lines->text;

    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    text += strspn(text, BLANKS);
    if (!*text || starts_with_any(text, of_no_use))
        return 0;
    if (*text == '[')
        return read_port(parser, text);
    if (strstr(text, " 0x") && strstr(text, "'") && !strchr(text, '"'))
        return lines_fail(parser->lines, "this looks like a list of ports; run ibnetdiscover "
                                         "without -p");
    if (starts_with_any(text, headers))
        return read_header(parser, text);
    wiring_note(parser->wiring, SKIPPED_LINE, "line %u", parser->lines->number);
    return 0;
}

static int compare_ends(const void *left, const void *right)
{
    const struct cable_end *x = left, *y = right;

    if (x->device != y->device)
        return x->device < y->device ? -1 : 1;
    if (x->port != y->port)
        return x->port < y->port ? -1 : 1;
    return (x->line > y->line) - (x->line < y->line);
}

/* Keeps one entry for each port. */
static int merge_ends(struct lines *lines, struct dump *dump)
{
    uint32_t count = 0;

    if (dump->n_ends)
        qsort(dump->ends, dump->n_ends, sizeof(*dump->ends), compare_ends);
    for (uint32_t i = 0; i < dump->n_ends; i++) {
        struct cable_end end = dump->ends[i], *last = &dump->ends[count ? count - 1 : 0];

        if (count == 0 || last->device != end.device)
            dump->devices[end.device].first_end = count;
        if (count == 0 || last->device != end.device || last->port != end.port) {
            dump->ends[count++] = end;
        } else if (last->peer != end.peer || last->peer_port != end.peer_port) {
            lines->number = end.line;
            return lines_fail(lines,
                              "port %u of %s has another cable on line %u; take a fresh dump while "
                              "nobody moves cables",
                              end.port, dump->ids.items[end.device], last->line);
        } else if (last->rate == 0) {
            last->rate = end.rate;
        }
    }
    dump->n_ends = count;
    return 0;
}

int dump_read(struct lines *lines, struct wiring *wiring, struct dump *dump)
{
    struct parser parser = {lines, wiring, dump, NO_VERTEX};
    int rc;

    *dump = (struct dump){};
    while ((rc = lines_next(lines, 0)) > 0 && (rc = read_line(&parser)) == 0)
        continue;
    return rc < 0 ? rc : merge_ends(lines, dump);
}

void dump_clear(struct dump *dump)
{
    names_clear(&dump->ids);
    free(dump->devices);
    free(dump->ends);
}
