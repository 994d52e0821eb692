/* Every stream has two matching ends, and no stage waits for itself. */
#include <stdlib.h>

#include "daemon/fabric/sort.h"
#include "daemon/plan/checker.h"

struct stream_end {
    uint64_t daemons, tag; /* (sender, receiver) and (tag, whether it receives) */
    uint32_t node;
};

static int compare_ends(const void *a, const void *b)
{
    const struct stream_end *x = a, *y = b;

    if (x->daemons != y->daemons)
        return x->daemons < y->daemons ? -1 : 1;
    return (x->tag > y->tag) - (x->tag < y->tag);
}

static int pair_streams(struct checker *c)
{
    struct stream_end *ends = ARENA_ARRAY(c->job.arena, struct stream_end, c->n_nodes + 1);
    uint32_t n = 0;

    for (uint32_t i = 0; i < c->n_nodes; i++) {
        const struct stage *stage = c->nodes[i].stage;
        uint32_t here = c->nodes[i].vertex;

        if (stage->kind == STAGE_SEND)
            ends[n++] =
                (struct stream_end){sort_key(here, stage->peer), sort_key(stage->tag, 0), i};
        if (stage->kind == STAGE_RECV)
            ends[n++] =
                (struct stream_end){sort_key(stage->peer, here), sort_key(stage->tag, 1), i};
    }
    qsort(ends, n, sizeof(*ends), compare_ends);
    for (uint32_t i = 0; i < n; i += 2) {
        const struct node *node = &c->nodes[ends[i].node];

        if (ends[i + 1].daemons != ends[i].daemons || ends[i + 1].tag != ends[i].tag + 1)
            return checker_fault(c, node, "its stream lacks an end, or its tag is not unique");
        if (!same_form(node, &c->nodes[ends[i + 1].node]))
            return checker_fault(c, node, "the ends of its stream differ in extent or form");
        c->nodes[ends[i + 1].node].sender = ends[i].node;
    }
    return 0;
}

static void queue_sends(struct checker *c, uint32_t vertex)
{
    uint32_t previous = NO_NODE;

    for (uint32_t i = c->first_node[vertex]; i < c->first_node[vertex + 1]; i++) {
        if (c->nodes[i].stage->kind == STAGE_SEND && !node_is_token(&c->nodes[i])) {
            c->nodes[i].after = previous;
            previous = i;
        }
    }
}

/* The k-th node that a node waits for, or NO_NODE after the last. */
static uint32_t awaited(const struct checker *c, const struct node *node, uint32_t k)
{
    if (k < node->stage->n_inputs)
        return (uint32_t)(node_input(c, node, k) - c->nodes);
    if (k > node->stage->n_inputs)
        return NO_NODE;
    return node->stage->kind == STAGE_RECV ? node->sender : node->after;
}

/* A depth-first search, with its own stack since chains of stages are long. */
static int find_order(struct checker *c)
{
    uint32_t *stack = arena_unset(c->job.arena, c->n_nodes), depth = 0, n = 0;
    uint32_t *tried = ARENA_ARRAY(c->job.arena, uint32_t, c->n_nodes);
    bool *done = ARENA_ARRAY(c->job.arena, bool, c->n_nodes);

    c->order = arena_unset(c->job.arena, c->n_nodes);
    for (uint32_t start = 0; start < c->n_nodes; start++) {
        if (!done[start])
            stack[depth++] = start;
        while (depth) {
            uint32_t top = stack[depth - 1], next = awaited(c, &c->nodes[top], tried[top]++);

            if (next == NO_NODE) {
                done[top] = true;
                c->order[n++] = stack[--depth];
            } else if (!tried[next]) {
                stack[depth++] = next;
            } else if (!done[next]) {
                return checker_fault(c, &c->nodes[top], "it waits for itself");
            }
        }
    }
    return 0;
}

/* Neither an ordered send nor data of paired counts may depend on data from elsewhere. */
static int check_relays(struct checker *c)
{
    for (uint32_t i = 0; i < c->n_nodes; i++) {
        struct node *node = &c->nodes[i];

        node->waits_for_data = node->stage->kind == STAGE_RECV && !node_is_token(node);
        for (uint32_t k = 0; k < node->stage->n_inputs; k++)
            node->waits_for_data |= node_input(c, node, k)->waits_for_data;
        if (node->stage->kind == STAGE_SEND && node->waits_for_data &&
            (node->plan->sends_at_once || c->job.traits->counts == COUNTS_PAIRED))
            return checker_fault(c, node, "this send may not wait for data");
    }
    return 0;
}

int check_progress(struct checker *c)
{
    int rc = pair_streams(c);

    for (uint32_t d = 0; d < c->job.fabric->n_daemons; d++)
        if (c->plans[d]->sends_at_once)
            queue_sends(c, d);
    rc = rc ? rc : find_order(c);
    return rc ? rc : check_relays(c);
}
