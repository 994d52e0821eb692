#include "daemon/cluster/linkstate.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_BYTES (64 * KIB) /* a batch ends with the report that passes this */

struct linkstate {
    uint32_t n_daemons, self;
    struct link_report **reports; /* by vertex */
    const bool *drained;
    uint32_t *next_hops, *queue;
    size_t words;     /* in each neighbour's row of 'unsent' */
    uint64_t *unsent; /* a bit for each report that a neighbour has yet to get */
    bool changed, routes_stale, has_unsent;
    char *batch;
    size_t report_max;
};

static size_t report_size(uint64_t n_links)
{
    return sizeof(struct link_report) + n_links * sizeof(struct link_entry);
}

static struct link_report *own_report(const struct linkstate *state)
{
    return state->reports[state->self];
}

static int compare_peer(const void *key, const void *entry)
{
    uint32_t a = *(const uint32_t *)key, b = ((const struct link_entry *)entry)->peer;

    return (a > b) - (a < b);
}

static struct link_entry *entry_for(const struct link_report *report, uint32_t peer)
{
    return report ? bsearch(&peer, report->links, report->n_links, sizeof(*report->links),
                            compare_peer)
                  : nullptr;
}

static struct link_report *first_report(const struct fabric *fabric, uint32_t self,
                                        uint32_t *scratch)
{
    uint32_t n = fabric_neighbours(fabric, self, scratch, fabric->n_daemons);
    struct link_report *report = calloc(1, report_size(n));

    if (!report)
        return nullptr;
    report->origin = self;
    report->n_links = n;
    for (uint32_t i = 0; i < n; i++)
        report->links[i].peer = scratch[i];
    return report;
}

struct linkstate *linkstate_create(const struct fabric *fabric, uint32_t self, uint64_t incarnation,
                                   const bool *drained)
{
    struct linkstate *state = calloc(1, sizeof(*state));

    if (!state)
        return nullptr;
    state->self = self;
    state->drained = drained;
    state->words = div_ceil(fabric->n_daemons, 64);
    state->routes_stale = true;
    state->report_max = report_size(fabric->n_daemons);
    state->reports = calloc(fabric->n_daemons, sizeof(*state->reports));
    state->next_hops = calloc(fabric->n_daemons, sizeof(*state->next_hops));
    state->queue = calloc(fabric->n_daemons, sizeof(*state->queue));
    state->batch = malloc(BATCH_BYTES + state->report_max);
    if (state->reports && state->next_hops && state->queue && state->batch) {
        state->n_daemons = fabric->n_daemons;
        state->reports[self] = first_report(fabric, self, state->queue);
    }
    if (state->n_daemons && own_report(state)) {
        own_report(state)->incarnation = incarnation;
        state->unsent = calloc(own_report(state)->n_links * state->words + 1, sizeof(uint64_t));
    }
    if (!state->unsent) {
        linkstate_free(state);
        return nullptr;
    }
    return state;
}

void linkstate_free(struct linkstate *state)
{
    if (!state)
        return;
    for (uint32_t vertex = 0; vertex < state->n_daemons; vertex++)
        free(state->reports[vertex]);
    free(state->reports);
    free(state->next_hops);
    free(state->queue);
    free(state->unsent);
    free(state->batch);
    free(state);
}

static void spread(struct linkstate *state, uint32_t origin, uint32_t except)
{
    const struct link_report *own = own_report(state);
    uint64_t bit = UINT64_C(1) << origin % 64;

    for (uint32_t i = 0; i < own->n_links; i++) {
        uint64_t *word = &state->unsent[i * state->words + origin / 64];

        *word = own->links[i].peer == except ? *word & ~bit : *word | bit;
    }
    state->changed = state->routes_stale = state->has_unsent = true;
}

void linkstate_touch(struct linkstate *state)
{
    own_report(state)->version++;
    spread(state, state->self, NO_VERTEX);
}

bool linkstate_set(struct linkstate *state, uint32_t peer, uint32_t flags)
{
    struct link_report *own = own_report(state);
    struct link_entry *entry = entry_for(own, peer);

    if (!entry || entry->flags == flags)
        return entry != nullptr;
    /* The peer may have missed anything while the link was down. */
    if (flags & LINK_UP)
        memset(&state->unsent[(size_t)(entry - own->links) * state->words], 0xff,
               state->words * sizeof(uint64_t));
    entry->flags = flags;
    linkstate_touch(state);
    return true;
}

static bool is_newer(const struct link_report *a, const struct link_report *b)
{
    return !b || a->incarnation > b->incarnation ||
           (a->incarnation == b->incarnation && a->version > b->version);
}

static void take_report(struct linkstate *state, uint32_t peer, const struct link_report *report)
{
    struct link_report **known = &state->reports[report->origin];

    if (!is_newer(report, *known))
        return;
    if (report->origin == state->self) {
        /* From an earlier life, in which this node's clock was ahead. */
        (*known)->incarnation = report->incarnation + 1;
        spread(state, state->self, NO_VERTEX);
        return;
    }

    struct link_report *copy = realloc(*known, report_size(report->n_links));

    if (copy) {
        *known = memcpy(copy, report, report_size(report->n_links));
        spread(state, report->origin, peer);
    }
}

void linkstate_receive(struct linkstate *state, uint32_t peer, const void *batch, size_t bytes)
{
    for (const char *at = batch; bytes >= report_size(0);) {
        const struct link_report *report = (const struct link_report *)at;
        size_t size = report_size(report->n_links);

        if (size > bytes || size > state->report_max || report->origin >= state->n_daemons)
            return;
        take_report(state, peer, report);
        at += size;
        bytes -= size;
    }
}

/* Moves unsent reports from a row into the batch, and returns its size. */
static size_t fill_batch(struct linkstate *state, uint64_t *row)
{
    size_t bytes = 0;

    for (size_t word = 0; word < state->words; word++)
        for (; row[word] && bytes < BATCH_BYTES; row[word] &= row[word] - 1) {
            size_t origin = word * 64 + (size_t)__builtin_ctzll(row[word]);
            const struct link_report *report =
                origin < state->n_daemons ? state->reports[origin] : nullptr;

            if (report) {
                memcpy(state->batch + bytes, report, report_size(report->n_links));
                bytes += report_size(report->n_links);
            }
        }
    return bytes;
}

bool linkstate_flush(struct linkstate *state, void (*send)(void *, uint32_t, const void *, size_t),
                     void *context)
{
    const struct link_report *own = own_report(state);
    bool changed = state->changed;

    for (uint32_t i = 0; state->has_unsent && i < own->n_links; i++)
        for (size_t bytes; (own->links[i].flags & LINK_UP) &&
                           (bytes = fill_batch(state, &state->unsent[i * state->words]));)
            send(context, own->links[i].peer, state->batch, bytes);
    state->changed = state->has_unsent = false;
    return changed;
}

const struct link_report *linkstate_report(const struct linkstate *state, uint32_t vertex)
{
    return state->reports[vertex];
}

uint64_t linkstate_incarnation(const struct linkstate *state, uint32_t vertex)
{
    return state->reports[vertex] ? state->reports[vertex]->incarnation : 0;
}

/* Queues the daemons that are first reached through 'here'. Returns the queue's new end. */
static uint32_t reach_from(struct linkstate *state, uint32_t here, uint32_t end)
{
    const struct link_report *report = state->reports[here];

    for (const struct link_entry *link = report->links; link < report->links + report->n_links;
         link++) {
        if (!(link->flags & LINK_UP) || link->peer >= state->n_daemons ||
            state->next_hops[link->peer] != NO_VERTEX)
            continue;

        const struct link_entry *back = linkstate_link(state, link->peer, here);

        if (back && (back->flags & LINK_UP)) {
            state->next_hops[link->peer] =
                here == state->self ? link->peer : state->next_hops[here];
            state->queue[end++] = link->peer;
        }
    }
    return end;
}

static void find_routes(struct linkstate *state)
{
    uint32_t end = 0;

    memset(state->next_hops, 0xff, state->n_daemons * sizeof(*state->next_hops));
    state->next_hops[state->self] = state->queue[end++] = state->self;
    for (uint32_t at = 0; state->drained && at < end; at++)
        if (at == 0 || !state->drained[state->queue[at]])
            end = reach_from(state, state->queue[at], end);
    for (uint32_t at = 0; at < end; at++)
        end = reach_from(state, state->queue[at], end);
    state->routes_stale = false;
}

uint32_t linkstate_next_hop(struct linkstate *state, uint32_t to)
{
    if (state->routes_stale)
        find_routes(state);
    return state->next_hops[to];
}

const struct link_entry *linkstate_link(const struct linkstate *state, uint32_t origin,
                                        uint32_t peer)
{
    return entry_for(state->reports[origin], peer);
}
