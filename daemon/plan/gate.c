#include "daemon/plan/gate.h"

#include "daemon/plan/algorithm.h"

/* Tokens are no part of a schedule, so they keep out of its steps. */
#define STEP_UP (UINT32_MAX - 1)
#define STEP_DOWN UINT32_MAX

/* Whether a daemon only sends, as the root of a bcast does when it has its host to itself. */
static bool is_lone_source(const struct job *job, uint32_t vertex)
{
    return job->call.kind == CALL_BCAST && job->member_at[vertex] == job->root &&
           job_ranks(job, job->root) == 1;
}

/* Sums the tokens of this daemon's subtree, and passes the sum on unless the daemon is 'top'. */
static uint32_t collect(struct builder *b, const struct tree *tree, uint32_t top)
{
    uint32_t *tokens = tree->scratch[0], n = 0;

    for (uint32_t c = tree->child[b->vertex]; c != NO_VERTEX; c = tree->sibling[c])
        tokens[n++] = builder_recv(b, c, TOKEN, false);
    if (b->member != NO_MEMBER)
        tokens[n++] = builder_own(b, TOKEN);

    uint32_t sum = builder_reduce(b, tokens, n, false);
    b->step = STEP_UP;
    if (b->vertex != top)
        builder_send(b, tree->parent[b->vertex], sum, route_back(tree->ties));
    return sum;
}

static bool awaits_gate(const struct job *job, const struct tree *tree, uint32_t vertex)
{
    return tree->child[vertex] != NO_VERTEX || !is_lone_source(job, vertex);
}

/* The root's only child, if the two had better swap tokens than take turns; or NO_VERTEX. */
static uint32_t twin_of_root(const struct job *job, const struct tree *tree)
{
    uint32_t child = tree->child[tree->root];

    return child != NO_VERTEX && tree->sibling[child] == NO_VERTEX &&
                   job->member_at[tree->root] != NO_MEMBER && awaits_gate(job, tree, child)
               ? child
               : NO_VERTEX;
}

/* The total, at the root or at its twin, each of which brings the sum of its own side. */
static uint32_t swap_tokens(struct builder *b, const struct tree *tree, uint32_t twin)
{
    uint32_t tokens[2];

    if (b->vertex == twin) {
        tokens[0] = collect(b, tree, tree->root);
    } else {
        tokens[0] = builder_own(b, TOKEN);
        b->step = STEP_UP;
        builder_send(b, twin, tokens[0], tree->ties);
    }
    tokens[1] = builder_recv(b, b->vertex == twin ? tree->root : twin, TOKEN, false);
    return builder_reduce(b, tokens, 2, false);
}

void gate_barrier(struct builder *b, const struct tree *tree)
{
    uint32_t me = b->vertex, twin = twin_of_root(b->job, tree);
    bool swaps = twin != NO_VERTEX && (me == twin || me == tree->root);
    uint32_t sum = swaps ? swap_tokens(b, tree, twin) : collect(b, tree, tree->root);

    if (me != tree->root && !awaits_gate(b->job, tree, me))
        return;
    if (me != tree->root && !swaps)
        sum = builder_recv(b, tree->parent[me], TOKEN, false);
    b->step = STEP_DOWN;
    for (uint32_t c = tree->child[me]; c != NO_VERTEX; c = tree->sibling[c])
        if (c != twin && awaits_gate(b->job, tree, c))
            builder_send(b, c, sum, tree->ties);
    if (b->member != NO_MEMBER)
        b->plan.gate = sum;
}

/* The data waits at the root for all tokens, and so stands in for a gate everywhere else. If the
 * root only hands it to one daemon, it waits there, and the root receives nothing. */
static void hold_data(struct builder *b, const struct tree *tree, bool carries_data)
{
    uint32_t top = tree->root, first = tree->child[top];

    if (carries_data && is_lone_source(b->job, top) && tree->sibling[first] == NO_VERTEX) {
        if (b->vertex == top || tree->child[first] == NO_VERTEX)
            return;
        top = first;
    }

    uint32_t sum = collect(b, tree, top);
    if (b->vertex == top)
        b->hold = sum;
    if (b->vertex == tree->root)
        b->plan.gate = sum;
}

static bool data_is_proof(const struct job *job)
{
    switch (job->call.kind) {
    case CALL_BARRIER:
    case CALL_REDUCE:
    case CALL_ALLREDUCE:
    case CALL_REDUCE_SCATTER:
        return true;
    case CALL_GATHER:
    case CALL_ALLGATHER:
    case CALL_ALLTOALL:
        return job_is_staged(job);
    default:
        return false;
    }
}

/* Tokens take a shallow tree, rooted at the call's root only if no other host waits for a result.
 */
static struct job token_job(const struct job *job, bool at_root)
{
    struct job tokens = job_with(job, &algorithm_fitted);

    tokens.choice.parts = 1;
    tokens.routers = job->view->use_routers;
    if (at_root)
        return tokens;
    tokens.root = NO_MEMBER;
    if (job->view->n_members == 2 && job->root != NO_MEMBER)
        tokens.root = !job->root;
    return tokens;
}

/* Holding small data back saves the tokens' way down. Two hosts are quicker swapping tokens. */
static bool holds_data(const struct job *job)
{
    return job_is_staged(job) && job->traits->rooted &&
           (job->view->n_members > 2 || is_lone_source(job, job->view->members[job->root]));
}

void gate_add(struct builder *b)
{
    const struct job *job = b->job;

    if (data_is_proof(job))
        return;

    bool held = holds_data(job), gathers = job->call.kind == CALL_GATHER;
    bool carries_data = held && job->choice.n_trees == 1;
    struct job tokens = carries_data ? *job : token_job(job, held || job->kind == CALL_GATHER);
    struct tree *tree = tree_create(&tokens);

    tree_grow(tree, 0);
    if (!tree_has(tree, b->vertex))
        return;
    if (held) {
        hold_data(b, tree, carries_data);
    } else if (gathers) {
        uint32_t sum = collect(b, tree, tree->root);

        b->plan.gate = b->vertex == tree->root ? sum : NO_STAGE;
    } else {
        gate_barrier(b, tree);
    }
    b->step = 0;
}
