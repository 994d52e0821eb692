/* An all-to-all for any graph. Each member orders its own messages so that it uses every link at an
 * even pace: after a share of its messages, about the same share of its traffic on each link has
 * gone. All members together then load each link evenly from start to end. No member looks at
 * another's order, and none relies on symmetry. */
#include <math.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/pairs.h"

/* The next message is the best of this many, judged by this many arcs of its route. */
#define CANDIDATES 16
#define ARCS_MAX 32

struct message {
    uint32_t to, n_arcs, arcs[ARCS_MAX];
};

struct pace {
    uint32_t total, used; /* messages on one arc */
};

static void trace(const struct builder *b, struct message *message, struct pace *pace)
{
    const struct fabric *fabric = b->job->fabric;
    uint32_t goal = b->job->view->members[message->to];
    unsigned ties = grid_fair_ties(fabric, b->vertex, goal);

    if (!live_affords(b->job->live, b->vertex, goal))
        return;
    for (uint32_t here = b->vertex; here != goal && message->n_arcs < ARCS_MAX;) {
        uint32_t arc = route_arc(fabric, here, goal, ties);

        message->arcs[message->n_arcs++] = arc;
        pace[arc].total++;
        here = fabric->arcs[arc].to;
    }
}

/* Candidates come in a scrambled order, so that any few of them go different ways. */
static struct message *list_messages(const struct builder *b, struct pace *pace)
{
    uint32_t n = b->job->view->n_members;
    uint64_t *keys = ARENA_ARRAY(b->job->arena, uint64_t, n);
    struct message *messages = ARENA_ARRAY(b->job->arena, struct message, n);

    for (uint32_t i = 1; i < n; i++)
        keys[i - 1] = sort_key((uint32_t)hash_mix(b->member, i), (b->member + i) % n);
    sort_distinct(keys, n - 1);
    for (uint32_t i = 0; i < n - 1; i++) {
        messages[i].to = (uint32_t)keys[i];
        trace(b, &messages[i], pace);
    }
    return messages;
}

/* How much sending it now adds to the squared distance from an even pace. */
static double haste(const struct message *message, const struct pace *pace, double progress)
{
    double sum = 0;

    for (uint32_t i = 0; i < message->n_arcs; i++)
        sum += pace[message->arcs[i]].used + 0.5 - progress * pace[message->arcs[i]].total;
    return sum;
}

static void build(const struct job *job, struct builder *b)
{
    uint32_t n = job->view->n_members - 1;
    struct pace *pace = ARENA_ARRAY(job->arena, struct pace, job->fabric->n_arcs);
    struct message *messages = list_messages(b, pace);

    for (uint32_t sent = 0; sent < n; sent++, b->step++) {
        struct message *best = &messages[sent];
        double least = INFINITY;

        for (uint32_t i = sent; i < n && i < sent + CANDIDATES; i++) {
            double cost = haste(&messages[i], pace, (sent + 1.0) / n);

            if (cost < least) {
                least = cost;
                best = &messages[i];
            }
        }
        for (uint32_t i = 0; i < best->n_arcs; i++)
            pace[best->arcs[i]].used++;
        pairs_out(b, best->to);
        *best = messages[sent];
    }
    for (uint32_t from = 0; from <= n; from++)
        if (from != b->member)
            pairs_in(b, from);
}

static bool automatic(const struct job *job)
{
    return !algorithm_shift.automatic(job);
}

const struct algorithm algorithm_balanced = {
    .name = "balanced",
    .kinds = KINDS_ALLTOALL,
    .automatic = automatic,
    .sends_at_once = pairs_sends_at_once,
    .measure = pairs_measure,
    .build = build,
};
