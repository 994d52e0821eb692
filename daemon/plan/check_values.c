/* Runs the plans on symbols. Each contributor has a random-looking mark, and a value knows the sum
 * of its marks, which shows a contributor that is missing, extra or counted twice. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/fabric/sort.h"
#include "daemon/plan/checker.h"

#define TOKEN_UNIT UINT64_MAX

struct values {
    struct checker *c;
    const struct job *job;
    uint32_t parts, words; /* of a set of members */
    uint64_t all_members;  /* the sum of their marks */
    uint64_t *expressions; /* by unit of a reduction: the first result seen, or 0 */
};

static uint64_t mark(uint32_t contributor)
{
    return hash_mix(UINT64_C(0x243f6a8885a308d3), contributor);
}

static uint32_t member_at_position(const struct view *view, uint64_t position)
{
    return view->member_of[view->rank_at[position]];
}

/* The member that supplies a unit, or NO_MEMBER if all do. */
static uint32_t supplier(const struct values *v, uint64_t unit)
{
    const struct job *job = v->job;
    uint64_t block = unit / v->parts;

    if (job->traits->reduces)
        return NO_MEMBER;
    if (job->kind == CALL_BCAST || job->kind == CALL_SCATTER)
        return job->root;
    return member_at_position(job->view,
                              job->kind == CALL_ALLTOALL ? block / job->view->n_ranks : block);
}

static bool receives(const struct values *v, uint32_t member, uint64_t unit)
{
    const struct job *job = v->job;

    if (job->kind == CALL_REDUCE || job->kind == CALL_GATHER)
        return member == job->root;
    if (job->traits->in_blocks)
        return member == member_at_position(job->view, unit / v->parts % job->view->n_ranks);
    return true;
}

static int compare_units(const void *a, const void *b)
{
    uint64_t x = ((const struct symbol *)a)->unit, y = ((const struct symbol *)b)->unit;

    return (x > y) - (x < y);
}

static void list_units(const struct values *v, struct node *node)
{
    const struct span *spans = node->plan->spans + node->stage->first_span;
    struct symbol *symbol = ARENA_ARRAY(v->job->arena, struct symbol, node->n_units + 1);

    node->symbols = symbol;
    symbol->unit = TOKEN_UNIT;
    for (uint32_t i = 0; i < node->stage->n_spans; i++)
        for (uint64_t unit = spans[i].lo; unit < spans[i].hi; unit++)
            symbol++->unit = unit;
}

static bool owns_run(const struct job *job, const struct node *node)
{
    const struct view *view = job->view;

    return node->stage->tag < view->n_runs &&
           view->member_of[view->run_first[node->stage->tag]] == job->member_at[node->vertex];
}

static const char *run_own(const struct values *v, struct node *node)
{
    uint32_t member = v->job->member_at[node->vertex], run = node->stage->tag;
    bool scans = v->job->kind == CALL_SCAN && !node_is_token(node);
    uint64_t own = mark(scans ? run : member);

    if (scans && !owns_run(v->job, node))
        return "its run is not on this host";
    if (node_is_token(node))
        node->symbols->sources = own;
    for (uint64_t i = 0; i < node->n_units; i++) {
        uint32_t from = supplier(v, node->symbols[i].unit);

        if (from != NO_MEMBER && from != member)
            return "the host does not have these units";
        node->symbols[i] = (struct symbol){node->symbols[i].unit, own, own, run, run + 1};
    }
    return nullptr;
}

static const char *run_reduce(const struct values *v, struct node *node)
{
    for (uint32_t k = 0; k < node->stage->n_inputs; k++) {
        const struct node *input = node_input(v->c, node, k);
        const struct symbol *in = input->symbols;

        if (k && input->stage->partial && !node_input(v->c, node, k - 1)->stage->partial)
            return "a partial result follows a raw input";

        for (struct symbol *out = node->symbols; out < node->symbols + node->n_units; out++, in++) {
            if (in->unit != out->unit || (!input->stage->partial && in->expression != in->sources))
                return "an input is no partial result of its extent";
            if (k && v->job->kind == CALL_SCAN && out->end_run != in->first_run)
                return "it combines runs out of order";
            *out = k ? (struct symbol){out->unit, out->sources + in->sources,
                                       hash_mix(hash_mix(0, out->expression), in->expression),
                                       out->first_run, in->end_run}
                     : *in;
        }
    }
    return nullptr;
}

static const char *pick_from(struct node *node, const struct node *input)
{
    bool is_smaller = input->n_units < node->n_units;
    const struct node *few = is_smaller ? input : node, *many = is_smaller ? node : input;

    for (struct symbol *s = few->symbols; s < few->symbols + few->n_units; s++) {
        struct symbol *match = bsearch(s, many->symbols, many->n_units, sizeof(*s), compare_units);
        struct symbol *in = is_smaller ? s : match, *out = is_smaller ? match : s;

        if (!match)
            continue;
        if (input->stage->partial != node->stage->partial ||
            (out->expression && out->expression != in->expression))
            return "its inputs disagree in form or data";
        *out = *in;
    }
    return nullptr;
}

static const char *run_pick(const struct values *v, struct node *node)
{
    for (uint32_t k = 0; k < node->stage->n_inputs; k++) {
        const struct node *input = node_input(v->c, node, k);
        const char *fault = pick_from(node, input);

        if (fault)
            return fault;
        if (node_is_token(node) && node_is_token(input))
            node->symbols->sources += input->symbols->sources;
    }
    for (uint64_t i = 0; i < node->n_units; i++)
        if (!node->symbols[i].expression)
            return "its inputs lack some of its units";
    return nullptr;
}

/* With a count of 1, only the last part of each block has an element. */
static bool is_never_empty(const struct values *v, const struct node *node)
{
    for (uint64_t i = 0; i < node->n_units; i++)
        if (node->symbols[i].unit % v->parts == v->parts - 1)
            return true;
    return node_is_token(node);
}

static void add_shown(const struct values *v, uint64_t *shows, const struct node *node)
{
    for (uint32_t w = 0; w < v->words; w++)
        shows[w] |= node->shows[w];
}

static void find_shown(const struct values *v, struct node *node)
{
    uint32_t member = v->job->member_at[node->vertex];

    node->shows = ARENA_ARRAY(v->job->arena, uint64_t, v->words);
    if (!is_never_empty(v, node))
        return;
    if (node->stage->kind == STAGE_OWN)
        node->shows[member / 64] = UINT64_C(1) << member % 64;
    if (node->stage->kind == STAGE_RECV)
        add_shown(v, node->shows, &v->c->nodes[node->sender]);
    for (uint32_t k = 0; k < node->stage->n_inputs; k++)
        add_shown(v, node->shows, node_input(v->c, node, k));
}

static const char *run_node(const struct values *v, struct node *node)
{
    switch (node->stage->kind) {
    case STAGE_OWN:
        list_units(v, node);
        return run_own(v, node);
    case STAGE_REDUCE:
        list_units(v, node);
        return run_reduce(v, node);
    case STAGE_PICK:
        list_units(v, node);
        return run_pick(v, node);
    case STAGE_RECV:
        node->symbols = v->c->nodes[node->sender].symbols;
        return nullptr;
    default:
        node->symbols = node_input(v->c, node, 0)->symbols;
        return nullptr;
    }
}

static const char *result_fault(const struct values *v, const struct node *node,
                                const struct symbol *symbol)
{
    const struct job *job = v->job;

    if (job->kind == CALL_SCAN)
        return owns_run(job, node) && !symbol->first_run && symbol->end_run == node->stage->tag
                   ? nullptr
                   : "it is not the total of the runs before one of this host's";
    if (!receives(v, job->member_at[node->vertex], symbol->unit))
        return "the host's ranks do not receive these units";
    if (!job->traits->reduces)
        return nullptr;
    if (symbol->sources != v->all_members)
        return "it lacks a host's contribution, or has one twice";

    uint64_t *first = &v->expressions[symbol->unit];
    if (*first && *first != symbol->expression)
        return "another host combines in another order";
    *first = symbol->expression;
    return nullptr;
}

/* The units that a member must get from other hosts. */
static uint64_t units_due(const struct values *v, uint32_t member)
{
    const struct job *job = v->job;
    uint64_t own = job_ranks(job, member), others = job->view->n_ranks - own, runs = 0;
    bool is_root = member == job->root;

    for (uint32_t run = 1; run < job->view->n_runs; run++)
        runs += job->view->member_of[job->view->run_first[run]] == member;

    const uint64_t blocks[CALL_KINDS] = {
        [CALL_BCAST] = !is_root,
        [CALL_REDUCE] = is_root,
        [CALL_ALLREDUCE] = 1,
        [CALL_SCAN] = runs,
        [CALL_GATHER] = is_root ? others : 0,
        [CALL_SCATTER] = is_root ? 0 : own,
        [CALL_ALLGATHER] = others,
        [CALL_ALLTOALL] = own * others,
        [CALL_REDUCE_SCATTER] = own,
    };
    return blocks[job->kind] * v->parts;
}

static int host_fault(const struct values *v, uint32_t member, const char *fault)
{
    return fail(v->c->err, -EINVAL, "%s: %s",
                v->job->fabric->vertices[v->job->view->members[member]].name, fault);
}

/* Whether any unit, of any one run, is in two of a host's stages of this kind. */
static bool has_repeats(const struct values *v, uint32_t vertex, enum stage_kind kind)
{
    const struct node *first = v->c->nodes + v->c->first_node[vertex];
    const struct node *end = v->c->nodes + v->c->first_node[vertex + 1];
    uint64_t *keys = nullptr;
    size_t n = 0;

    for (const struct node *node = first; node < end; node++) {
        uint64_t base = v->job->kind == CALL_SCAN ? (uint64_t)node->stage->tag * v->parts : 0;

        for (uint64_t i = 0; node->stage->kind == kind && i < node->n_units; i++) {
            keys = arena_grow(v->job->arena, keys, n, sizeof(*keys));
            keys[n++] = base + node->symbols[i].unit;
        }
    }
    return sort_distinct(keys, n) < n;
}

/* Whether the host's ranks get anything, or must hear that variable counts agree. */
static bool needs_proof(const struct job *job, uint32_t member)
{
    if (job->call.kind == CALL_REDUCE || job->call.kind == CALL_GATHER)
        return member == job->root;
    return job->call.kind != CALL_BCAST || member != job->root || job_ranks(job, member) > 1;
}

static int check_gate(const struct values *v, uint32_t member, uint64_t *shows)
{
    const struct job *job = v->job;
    uint32_t vertex = job->view->members[member], gate = v->c->plans[vertex]->gate, shown = 0;
    bool reduces_all = job->traits->reduces && job->traits->counts == COUNTS_EQUAL;

    if (gate != NO_STAGE)
        return v->c->nodes[v->c->first_node[vertex] + gate].symbols->sources == v->all_members
                   ? 0
                   : host_fault(v, member, "its gate does not count each host's proof once");
    if (!needs_proof(job, member))
        return 0;
    shows[member / 64] |= UINT64_C(1) << member % 64;
    for (uint32_t w = 0; w < v->words; w++)
        shown += __builtin_popcountll(shows[w]);
    if (shown < job->view->n_members ||
        !(job_is_staged(job) || (reduces_all && job->kind != CALL_SCAN)))
        return host_fault(v, member, "it needs a gate");
    return 0;
}

static int check_host(const struct values *v, uint32_t member)
{
    const struct checker *c = v->c;
    uint32_t vertex = v->job->view->members[member];
    uint64_t *shows = ARENA_ARRAY(v->job->arena, uint64_t, v->words), got = 0;

    for (uint32_t n = c->first_node[vertex]; n < c->first_node[vertex + 1]; n++) {
        const struct node *node = &c->nodes[n];

        if (node->stage->kind != STAGE_RESULT)
            continue;
        add_shown(v, shows, node);
        for (uint64_t i = 0; i < node->n_units; i++) {
            const char *fault = result_fault(v, node, &node->symbols[i]);

            if (fault)
                return checker_fault(c, node, fault);
            got += supplier(v, node->symbols[i].unit) != member;
        }
    }
    if (has_repeats(v, vertex, STAGE_OWN) || has_repeats(v, vertex, STAGE_RESULT))
        return host_fault(v, member, "a unit is in two OWN stages, or in two RESULT stages");
    if (got != units_due(v, member))
        return host_fault(v, member, "its results lack some units");
    return check_gate(v, member, shows);
}

int check_values(struct checker *c)
{
    const struct view *view = c->job.view;
    struct values v = {c, &c->job, c->plans[0]->parts, div_ceil(view->n_members, 64), 0, nullptr};
    int rc = 0;

    v.expressions = ARENA_ARRAY(c->job.arena, uint64_t,
                                c->job.traits->reduces ? checker_blocks(c) * v.parts : 0);
    for (uint32_t member = 0; member < view->n_members; member++)
        v.all_members += mark(member);
    for (uint32_t i = 0; i < c->n_nodes; i++) {
        struct node *node = &c->nodes[c->order[i]];
        const char *fault = run_node(&v, node);

        if (fault)
            return checker_fault(c, node, fault);
        find_shown(&v, node);
    }
    for (uint32_t member = 0; member < view->n_members && !rc; member++)
        rc = check_host(&v, member);
    return rc;
}
