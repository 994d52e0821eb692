#include "admin/simulate/currents.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/link/sim.h"

/* Shares that differ only by rounding count as one. */
#define SHARE_TOLERANCE (1 + 1e-9)

/* One wire while rates are shared out. */
struct basin {
    double spare;
    uint32_t open; /* currents that have no rate yet */
    uint32_t first_rider, n_riders;
};

bool currents_init(struct currents *c, const struct fabric *fabric)
{
    size_t n = sim_wires(fabric) + 1;

    *c = (struct currents){.fabric = fabric,
                           .basins = calloc(n, sizeof(*c->basins)),
                           .used = calloc(n, sizeof(*c->used))};
    return c->basins && c->used && agenda_reserve(&c->by_share, n);
}

void currents_clear(struct currents *c)
{
    free(c->items);
    free(c->wires);
    free(c->basins);
    free(c->used);
    free(c->riders);
    agenda_clear(&c->by_share);
}

bool currents_add(struct currents *c, uint32_t owner, double bytes, double since)
{
    if (c->count == c->room) {
        struct current *items = reallocarray(c->items, 2 * c->room + 1, sizeof(*items));

        if (!items)
            return false;
        c->items = items;
        c->room = 2 * c->room + 1;
    }
    c->items[c->count++] = (struct current){owner, (uint32_t)c->n_wires, 0, bytes, since, 0};
    return true;
}

static bool resize(uint32_t **items, size_t count)
{
    uint32_t *grown = count <= UINT32_MAX ? reallocarray(*items, count, sizeof(*grown)) : NULL;

    if (grown)
        *items = grown;
    return grown != NULL;
}

bool currents_extend(struct currents *c, uint32_t wire)
{
    if (c->n_wires == c->wire_room) {
        if (!resize(&c->wires, 2 * c->wire_room + 1) || !resize(&c->riders, 2 * c->wire_room + 1))
            return false;
        c->wire_room = 2 * c->wire_room + 1;
    }
    c->wires[c->n_wires++] = wire;
    c->items[c->count - 1].n_wires++;
    return true;
}

/* Lists the currents of each wire, and puts the wires in order of their fair shares. */
static void gather_riders(struct currents *c)
{
    uint32_t n_used = 0, n_riders = 0;

    for (size_t i = 0; i < c->n_wires; i++)
        if (c->basins[c->wires[i]].open++ == 0)
            c->used[n_used++] = c->wires[i];
    for (uint32_t i = 0; i < n_used; i++) {
        struct basin *basin = &c->basins[c->used[i]];

        *basin = (struct basin){sim_wire_rate(c->fabric, c->used[i]), basin->open, n_riders, 0};
        n_riders += basin->open;
        agenda_add(&c->by_share, basin->spare / basin->open, NULL, basin);
    }
    for (uint32_t i = 0; i < c->count; i++) {
        struct current *current = &c->items[i];

        current->rate = 0;
        for (uint32_t w = 0; w < current->n_wires; w++) {
            struct basin *basin = &c->basins[c->wires[current->first_wire + w]];

            c->riders[basin->first_rider + basin->n_riders++] = i;
        }
    }
}

/* Gives the wire's open currents its fair share, and returns how many they were. */
static size_t fill(struct currents *c, const struct basin *full)
{
    double share = full->spare / full->open;
    size_t settled = 0;

    for (uint32_t i = 0; full->open; i++) {
        struct current *current = &c->items[c->riders[full->first_rider + i]];

        if (current->rate > 0)
            continue;
        current->rate = share;
        settled++;
        for (uint32_t w = 0; w < current->n_wires; w++) {
            struct basin *basin = &c->basins[c->wires[current->first_wire + w]];

            basin->spare -= share;
            basin->open--;
        }
    }
    return settled;
}

/* Progressive filling. A wire's share only grows, so one that is out of date just goes back in. */
void currents_share(struct currents *c)
{
    gather_riders(c);
    for (size_t open = c->count; open;) {
        struct appointment least = agenda_take(&c->by_share);
        struct basin *basin = least.context;

        if (basin->open && basin->spare / basin->open > least.time * SHARE_TOLERANCE)
            agenda_add(&c->by_share, basin->spare / basin->open, NULL, basin);
        else if (basin->open)
            open -= fill(c, basin);
    }
    c->by_share.count = 0;
}

void currents_advance(struct currents *c, double time)
{
    size_t kept = 0;

    c->n_wires = 0;
    for (size_t i = 0; i < c->count; i++) {
        struct current current = c->items[i];

        if (current_end(&current) <= time)
            continue;
        current.bytes -= (time - current.since) * current.rate;
        current.since = time;
        memmove(c->wires + c->n_wires, c->wires + current.first_wire,
                current.n_wires * sizeof(*c->wires));
        current.first_wire = (uint32_t)c->n_wires;
        c->n_wires += current.n_wires;
        c->items[kept++] = current;
    }
    c->count = kept;
}
