#include "admin/import/wiring.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/hostlist.h"

#define ITEM_MAX 300

static int intern(struct wiring *wiring, struct names *names, uint32_t limit, const char *what,
                  const char *name, uint32_t *index)
{
    *index = names_find(names, name);
    if (*index != NO_NAME)
        return 0;
    if (names->count == limit)
        return fail(wiring->err, -E2BIG, "'%.100s' goes past the limit of %u %s; import fewer",
                    name, limit, what);
    *index = names->count;
    return names_add(names, name) < 0 ? out_of_memory(wiring->err) : 0;
}

/* The name under which the request keeps a host, which may lack its domain; or NULL. */
static const char *wanted_name(const struct names *wanted, const char *name)
{
    char bare[HOSTLIST_NAME_MAX + 1];
    uint32_t index = names_find(wanted, name);

    if (wanted->count == 0)
        return name;
    snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name, "."), name);
    if (index == NO_NAME)
        index = names_find(wanted, bare);
    return index == NO_NAME ? nullptr : wanted->items[index];
}

int wiring_host(struct wiring *wiring, const char *name, uint32_t *end)
{
    const char *kept = wanted_name(&wiring->request->hosts, name);
    uint32_t index;

    *end = NO_VERTEX;
    return kept ? intern(wiring, &wiring->hosts, FABRIC_HOSTS_MAX, "hosts", kept, end)
                : intern(wiring, &wiring->unwanted, FABRIC_HOSTS_MAX, "hosts", name, &index);
}

int wiring_switch(struct wiring *wiring, const char *name, uint32_t *end)
{
    int rc = intern(wiring, &wiring->switches, SWITCHES_MAX, "switches", name, end);

    *end += FIRST_SWITCH;
    return rc;
}

int wiring_new_switch(struct wiring *wiring, const char *stem, uint32_t *end)
{
    char name[HOSTLIST_NAME_MAX + 1];

    snprintf(name, sizeof(name), "%s", stem);
    for (uint32_t number = wiring->switches.count; names_find(&wiring->switches, name) != NO_NAME ||
                                                   names_find(&wiring->hosts, name) != NO_NAME;
         number++)
        snprintf(name, sizeof(name), "%.200s-%u", stem, number);
    return wiring_switch(wiring, name, end);
}

int wiring_join(struct wiring *wiring, uint32_t a, uint32_t b, double rate, uint32_t copies)
{
    if ((uint64_t)wiring->cables.count + copies > FABRIC_CABLES_MAX)
        return fail(wiring->err, -E2BIG, "this goes past the limit of %u cables; import less",
                    FABRIC_CABLES_MAX);
    while (copies--)
        if (cables_add(&wiring->cables, a, b, rate) < 0)
            return out_of_memory(wiring->err);
    return 0;
}

const char *wiring_name(const struct wiring *wiring, uint32_t end)
{
    return end < FIRST_SWITCH ? wiring->hosts.items[end]
                              : wiring->switches.items[end - FIRST_SWITCH];
}

static int compare_rates(const void *left, const void *right)
{
    const struct cable *x = left, *y = right;

    return (x->rate < y->rate) - (x->rate > y->rate);
}

double wiring_usual_rate(struct wiring *wiring)
{
    struct cable *items = wiring->cables.items;
    uint32_t count = wiring->cables.count, most = 0;
    double usual = 0;

    if (count)
        qsort(items, count, sizeof(*items), compare_rates);
    for (uint32_t i = 0, run = 0; i < count && items[i].rate > 0; i++) {
        run = i && items[i].rate == items[i - 1].rate ? run + 1 : 1;
        if (run > most) {
            most = run;
            usual = items[i].rate;
        }
    }
    return usual;
}

void wiring_note(struct wiring *wiring, const char *sentence, const char *format, ...)
{
    char item[ITEM_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(item, sizeof(item), format, args);
    va_end(args);
    for (char *at = item; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = *at == '\t' ? ' ' : '?';
    if (!json_object_get(wiring->notes, sentence))
        json_object_set_new(wiring->notes, sentence, json_array());
    json_array_append_new(json_object_get(wiring->notes, sentence), json_string(item));
}

void wiring_clear(struct wiring *wiring)
{
    names_clear(&wiring->hosts);
    names_clear(&wiring->switches);
    names_clear(&wiring->unwanted);
    free(wiring->cables.items);
}
