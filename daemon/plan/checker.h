/* What the parts of plan_check() share. Each part returns 0 or -EINVAL. */
#ifndef PLAN_CHECKER_H
#define PLAN_CHECKER_H

#include "daemon/plan/job.h"

#define NO_NODE UINT32_MAX

/* What a stage holds of one unit. */
struct symbol {
    uint64_t unit;
    uint64_t sources;    /* the sum of its contributors' marks */
    uint64_t expression; /* a hash of the order in which they were combined */
    uint32_t first_run, end_run;
};

/* One stage of one daemon. */
struct node {
    uint32_t vertex;
    const struct plan *plan;
    const struct stage *stage;
    uint32_t sender; /* RECV: its SEND */
    uint32_t after;  /* SEND: the one that sends_at_once puts before it, or NO_NODE */
    uint32_t uses;

    uint64_t n_units;
    struct symbol *symbols; /* a token has one, for its proof */
    /* The members whose calls it shows, as bits; none if it is empty when the count is 1. */
    uint64_t *shows;
    bool waits_for_data;
};

struct checker {
    struct job job;
    struct plan *const *plans;
    struct error *err;
    uint32_t n_nodes, *first_node; /* by daemon, and one more */
    struct node *nodes;
    uint32_t *order; /* of the nodes, each after all that it waits for */
};

/* Fails with a sentence about a node. */
int checker_fault(const struct checker *c, const struct node *node, const char *fault);

static inline struct node *node_input(const struct checker *c, const struct node *node, uint32_t i)
{
    return &c->nodes[c->first_node[node->vertex] +
                     node->plan->inputs[node->stage->first_input + i]];
}

static inline bool node_is_token(const struct node *node)
{
    return !node->stage->n_spans;
}

/* Blocks in the call; see plan.h. */
static inline uint64_t checker_blocks(const struct checker *c)
{
    uint64_t n = call_blocks(&c->job.call, c->job.view->n_ranks);

    return c->job.kind == CALL_ALLTOALL ? n * n : n;
}

/* Pairs the streams, and finds an order. */
int check_progress(struct checker *c);
/* Runs the nodes in that order, and checks the results and gates. */
int check_values(struct checker *c);

bool same_form(const struct node *a, const struct node *b);

#endif
