/* Finds the hosts and switches in an ibnetdiscover dump. Only by convention does an adapter's
 * description start with its host's name. */
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "admin/import/dump.h"
#include "daemon/fabric/units.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

#define SKIPPED_SHARP "skipped SHARP aggregation nodes, which are parts of switches"
#define SKIPPED_NAMELESS                                                                           \
    "skipped adapters that name no host; run rdma-ndd on their nodes, or give ibnetdiscover a "    \
    "--node-name-map"
#define SKIPPED_ROUTER "skipped InfiniBand routers"
#define SKIPPED_UNCABLED "skipped devices without a cable"
#define SKIPPED_LOOP "skipped cables from a node to itself"
#define NO_RECORD "the dump may be cut short: these devices have no record of their own"
#define TWINS "several adapters have these descriptions, and were taken for one host's"
#define UNKNOWN_RATE "cables of unknown speed were given the topology's link_rate"
#define SLOW "these cables are slower than most, and keep their rate"

struct entry {
    uint32_t device;
    bool is_switch, shares_name;
    char name[DESCRIPTION_MAX + 1]; /* "" if it has none */
    const char *id, *description;
};

struct census {
    struct wiring *wiring;
    const struct dump *dump;
    struct entry *entries; /* in the order of their names */
    uint32_t *end_of;      /* by device; NO_VERTEX if it is skipped */
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static bool matches_any(const char *const *patterns, const char *text)
{
    while (*patterns && !matches(*patterns, text))
        patterns++;
    return *patterns;
}

static void name_host(struct entry *entry)
{
    static const char *const from_factory[] = {"*Mellanox Technologies*",
                                               "*Aggregation Node*",
                                               "MT[0-9]* *ConnectX*",
                                               "MT[0-9]* *InfiniHost*",
                                               "MT[0-9]* *BlueField*",
                                               "QLogic *",
                                               "Intel *",
                                               nullptr};
    static const char *const no_hosts[] = {"localhost", "localhost.*", "ubuntu", "debian", "HCA-?",
                                           "mlx[45]_*", "hfi1_?",      "[._-]*", nullptr};
    const char *text = entry->description;
    size_t length = strspn(text, NAME_LETTERS);

    if ((text[length] && text[length] != ' ') || matches_any(from_factory, text))
        return;
    snprintf(entry->name, sizeof(entry->name), "%.*s", (int)length, text);
    if (matches_any(no_hosts, entry->name))
        *entry->name = '\0';
}

/* A managed switch says "MF0;NAME:MODEL/U1". */
static void name_switch(struct entry *entry)
{
    const char *text = entry->description;
    bool managed = matches("MF?;*:*", text);
    size_t length = 0;

    for (text += managed ? 4 : 0; *text && !(managed && *text == ':'); text++)
        if (strchr(NAME_LETTERS, *text))
            entry->name[length++] = *text;
        else if (length && entry->name[length - 1] != '-')
            entry->name[length++] = '-';
    while (length && entry->name[length - 1] == '-')
        length--;
    entry->name[length] = '\0';
}

/* Numbers in their natural order, and no regard for letter case. */
static int compare_names(const char *a, const char *b)
{
    char lower[2][DESCRIPTION_MAX + 1];

    for (int side = 0; side < 2; side++) {
        const char *text = side ? b : a;

        for (size_t i = 0; (lower[side][i] = (char)tolower((unsigned char)text[i])); i++)
            continue;
    }
    return strverscmp(lower[0], lower[1]);
}

/* So that the result does not depend on the node where the dump was taken. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *x = left, *y = right;
    int order = x->is_switch - y->is_switch;

    if (order == 0)
        order = compare_names(x->name, y->name);
    if (order == 0)
        order = strcasecmp(x->description, y->description);
    return order ? order : strcmp(x->id, y->id);
}

static void list_entries(const struct census *census)
{
    const struct dump *dump = census->dump;
    struct entry *entries = census->entries;

    for (uint32_t i = 0; i < dump->ids.count; i++) {
        const struct device *device = &dump->devices[i];

        entries[i] = (struct entry){.device = i,
                                    .is_switch = device->kind == DEVICE_SWITCH,
                                    .id = dump->ids.items[i],
                                    .description = device->description};
        if (device->kind == DEVICE_SWITCH)
            name_switch(&entries[i]);
        else if (device->kind == DEVICE_ADAPTER)
            name_host(&entries[i]);
    }
    qsort(entries, dump->ids.count, sizeof(*entries), compare_entries);
    for (uint32_t i = 1; i < dump->ids.count; i++) {
        struct entry *entry = &entries[i], *last = entry - 1;

        if (!*entry->name || entry->is_switch != last->is_switch ||
            strcasecmp(entry->name, last->name) != 0)
            continue;
        entry->shares_name = last->shares_name = true;
        if (!entry->is_switch && strcasecmp(entry->description, last->description) == 0)
            wiring_note(census->wiring, TWINS, "%s", entry->description);
    }
}

/* Unmanaged switches all have their model for a description, so they go by their ids. */
static int add_device(const struct census *census, const struct entry *entry)
{
    const struct device *device = &census->dump->devices[entry->device];
    uint32_t *end = &census->end_of[entry->device];

    *end = NO_VERTEX;
    if (!device->has_record)
        wiring_note(census->wiring, NO_RECORD, "%s", entry->id);
    if (device->first_end == NO_ARC) {
        wiring_note(census->wiring, SKIPPED_UNCABLED, "%s", entry->id);
        return 0;
    }
    if (entry->is_switch)
        return wiring_new_switch(
            census->wiring, *entry->name && !entry->shares_name ? entry->name : entry->id, end);
    return *entry->name ? wiring_host(census->wiring, entry->name, end) : 0;
}

static const char *name_of(const struct census *census, uint32_t device)
{
    uint32_t end = census->end_of[device];

    return end == NO_VERTEX ? census->dump->ids.items[device] : wiring_name(census->wiring, end);
}

static void note_nameless(const struct census *census, const struct entry *entry)
{
    const struct device *device = &census->dump->devices[entry->device];

    if (entry->is_switch || *entry->name || device->first_end == NO_ARC)
        return;

    const struct cable_end *end = &census->dump->ends[device->first_end];
    wiring_note(census->wiring,
                device->kind == DEVICE_ROUTER                       ? SKIPPED_ROUTER
                : matches("*Aggregation Node*", entry->description) ? SKIPPED_SHARP
                                                                    : SKIPPED_NAMELESS,
                "%s port %u (%s, \"%s\")", name_of(census, end->peer), end->peer_port, entry->id,
                entry->description);
}

static void note_cable(const struct census *census, const char *sentence,
                       const struct cable_end *end)
{
    wiring_note(census->wiring, sentence, "%s port %u to %s port %u%s%s",
                name_of(census, end->device), end->port, name_of(census, end->peer), end->peer_port,
                end->rate > 0 ? " at " : "", end->rate > 0 ? format_rate(end->rate).text : "");
}

/* True for one end of each cable between two devices that are kept. */
static bool stands_for_cable(const struct census *census, const struct cable_end *end)
{
    return census->end_of[end->device] != NO_VERTEX && census->end_of[end->peer] != NO_VERTEX &&
           (end->device != end->peer ? end->device < end->peer : end->port < end->peer_port);
}

static int add_cables(const struct census *census)
{
    const struct cable_end *ends = census->dump->ends;

    for (uint32_t i = 0; i < census->dump->n_ends; i++) {
        uint32_t a = census->end_of[ends[i].device], b = census->end_of[ends[i].peer];

        if (!stands_for_cable(census, &ends[i]))
            continue;
        if (a == b)
            note_cable(census, SKIPPED_LOOP, &ends[i]);
        else if (wiring_join(census->wiring, a, b, ends[i].rate, 1) < 0)
            return -E2BIG;
    }

    double usual = wiring_usual_rate(census->wiring);
    for (uint32_t i = 0; i < census->dump->n_ends; i++)
        if (stands_for_cable(census, &ends[i]) && (ends[i].rate < usual || ends[i].rate == 0))
            note_cable(census, ends[i].rate > 0 ? SLOW : UNKNOWN_RATE, &ends[i]);
    return 0;
}

static int take_census(struct wiring *wiring, const struct dump *dump)
{
    uint32_t n = dump->ids.count;
    struct census census = {wiring, dump, calloc(n + 1, sizeof(struct entry)),
                            calloc(n + 1, sizeof(uint32_t))};
    int rc = census.entries && census.end_of ? 0 : out_of_memory(wiring->err);

    if (rc == 0)
        list_entries(&census);
    for (uint32_t i = 0; rc == 0 && i < n; i++)
        rc = add_device(&census, &census.entries[i]);
    for (uint32_t i = 0; rc == 0 && i < n; i++)
        note_nameless(&census, &census.entries[i]);
    if (rc == 0)
        rc = add_cables(&census);
    free(census.entries);
    free(census.end_of);
    return rc;
}

int ibnetdiscover_read(struct lines *lines, struct wiring *wiring)
{
    struct dump dump;
    int rc = dump_read(lines, wiring, &dump);

    if (rc == 0 && dump.ids.count == 0)
        rc = fail(wiring->err, -EINVAL,
                  "%s has no Switch or Ca line; import what ibnetdiscover prints", lines->origin);
    else if (rc == 0 && take_census(wiring, &dump) < 0)
        rc = fail(wiring->err, -EINVAL, "%s: %s", lines->origin, wiring->err->text);
    dump_clear(&dump);
    return rc;
}
