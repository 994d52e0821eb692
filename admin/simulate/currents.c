#include "admin/simulate/currents.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/sim.h"

/* Wires wait on shelves, by the leading bits of their fair share as a float. Shares on one shelf
 * differ by 0.1% at most, and count as one. That is several times faster than a heap. */
#define SHELF_SHIFT 13
#define SHELVES (1u << (31 - SHELF_SHIFT))

/* One wire while rates are shared out. */
struct basin {
    double spare;
    struct basin *next; /* on its shelf */
    uint32_t open;      /* currents that have no rate yet */
    uint32_t first_rider, n_riders, shelf;
};

bool currents_init(struct currents *c, const struct fabric *fabric)
{
    size_t n = sim_wires(fabric) + 1;

    *c = (struct currents){.fabric = fabric,
                           .basins = calloc(n, sizeof(*c->basins)),
                           .shelves = calloc(SHELVES, sizeof(*c->shelves)),
                           .used = calloc(n, sizeof(*c->used))};
    return c->basins && c->shelves && c->used;
}

void currents_clear(struct currents *c)
{
    free(c->items);
    free(c->wires);
    free(c->basins);
    free(c->shelves);
    free(c->used);
    free(c->riders);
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
    uint32_t *grown = count <= UINT32_MAX ? reallocarray(*items, count, sizeof(*grown)) : nullptr;

    if (grown)
        *items = grown;
    return grown != nullptr;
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

/* Lists the currents of each wire, and returns how many wires have any. */
static uint32_t gather_riders(struct currents *c)
{
    uint32_t n_used = 0, n_riders = 0;

    for (size_t i = 0; i < c->n_wires; i++)
        if (c->basins[c->wires[i]].open++ == 0)
            c->used[n_used++] = c->wires[i];
    for (uint32_t i = 0; i < n_used; i++) {
        struct basin *basin = &c->basins[c->used[i]];

        *basin = (struct basin){sim_wire_rate(c->fabric, c->used[i]), .open = basin->open,
                                .first_rider = n_riders};
        n_riders += basin->open;
    }
    for (uint32_t i = 0; i < c->count; i++) {
        struct current *current = &c->items[i];
        const uint32_t *wires = c->wires + current->first_wire, *end = wires + current->n_wires;

        current->rate = 0;
        for (; wires < end; wires++) {
            struct basin *basin = &c->basins[*wires];

            c->riders[basin->first_rider + basin->n_riders++] = i;
        }
    }
    return n_used;
}

static double share_of(const struct basin *basin)
{
    return basin->spare / basin->open;
}

static uint32_t shelf_of(const struct basin *basin)
{
    float share = (float)share_of(basin);
    uint32_t bits;

    memcpy(&bits, &share, sizeof(bits));
    return bits >> SHELF_SHIFT & (SHELVES - 1);
}

static void shelve(struct currents *c, struct basin *basin)
{
    basin->shelf = shelf_of(basin);
    basin->next = c->shelves[basin->shelf];
    c->shelves[basin->shelf] = basin;
}

/* Gives the wire's open currents this rate, and returns how many they were. */
static size_t fill(struct currents *c, const struct basin *full, double rate)
{
    size_t settled = full->open;

    for (const uint32_t *rider = c->riders + full->first_rider; full->open; rider++) {
        struct current *current = &c->items[*rider];
        const uint32_t *wires = c->wires + current->first_wire, *end = wires + current->n_wires;

        if (current->rate > 0)
            continue;
        current->rate = rate;
        for (; wires < end; wires++) {
            c->basins[*wires].spare -= rate;
            c->basins[*wires].open--;
        }
    }
    return settled;
}

/* A wire's share only grows, so one that has outgrown this shelf just moves to a later one. */
static size_t fill_shelf(struct currents *c, uint32_t shelf)
{
    double least = INFINITY;
    size_t settled = 0;

    for (const struct basin *basin = c->shelves[shelf]; basin; basin = basin->next)
        if (basin->open && share_of(basin) < least)
            least = share_of(basin);
    for (struct basin *basin = c->shelves[shelf], *next; basin; basin = next) {
        next = basin->next;
        if (basin->open && shelf_of(basin) > shelf)
            shelve(c, basin);
        else
            settled += fill(c, basin, least);
    }
    c->shelves[shelf] = nullptr;
    return settled;
}

/* Progressive filling: the wire with the least fair share settles its currents first. */
void currents_share(struct currents *c)
{
    uint32_t n_used = gather_riders(c), shelf = SHELVES;

    for (uint32_t i = 0; i < n_used; i++) {
        shelve(c, &c->basins[c->used[i]]);
        shelf = (uint32_t)min_u64(shelf, c->basins[c->used[i]].shelf);
    }
    for (size_t open = c->count; open; shelf++)
        if (c->shelves[shelf])
            open -= fill_shelf(c, shelf);
    for (uint32_t i = 0; i < n_used; i++)
        c->shelves[c->basins[c->used[i]].shelf] = nullptr;
}

void currents_advance(struct currents *c, double time)
{
    size_t kept = 0;

    c->n_wires = 0;
    for (size_t i = 0; i < c->count; i++) {
        struct current current = c->items[i];

        if (current_ends_by(&current, time))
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
