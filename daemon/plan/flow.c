#include "daemon/plan/flow.h"

#include "daemon/fabric/sort.h"

#define NO_TERM 0
#define TERMS_SENT UINT32_MAX

struct transfer {
    uint32_t peer, step;
    struct extent extent;
    uint8_t ties;
    bool out, raw;
};

/* Lists of partial results share their tails, so units with the same list have the same term. */
struct term {
    uint32_t stage, earlier;
    uint32_t later; /* the newest term that extends this one */
};

/* An atom is a range of units that no transfer divides. Atom i is [cuts[i], cuts[i + 1]). */
struct flow {
    struct builder *b;
    uint64_t *cuts;
    size_t n_cuts;
    uint32_t *holder;  /* by atom: the stage that has it */
    uint32_t *term_of; /* by atom: the partial results that it has collected */
    struct term *terms;
    uint32_t n_terms;

    uint64_t *atoms; /* the atoms at hand, in the low halves */
    size_t n_atoms;
    uint32_t *inputs, *pieces; /* scratch lists of stages */
};

static void append(struct builder *b, struct transfer transfer)
{
    b->transfers = arena_grow(b->job->arena, b->transfers, b->n_transfers, sizeof(transfer));
    b->transfers[b->n_transfers++] = transfer;
}

static void add(struct builder *b, uint32_t peer, struct extent extent, unsigned ties, bool out)
{
    struct transfer transfer = {peer,          b->step, extent,
                                (uint8_t)ties, out,     b->last_hop && b->job->raw};
    uint64_t parts = b->plan.parts;

    if (extent.n && !b->job->choice.by_block) {
        append(b, transfer);
        return;
    }
    for (uint32_t i = 0; i < extent.n; i++) {
        struct span span = b->plan.spans[extent.first + i];

        for (uint64_t lo = span.lo, hi; lo < span.hi; lo = hi) {
            hi = min_u64(span.hi, (lo / parts + 1) * parts);
            transfer.extent = extent_range(b, lo, hi);
            append(b, transfer);
        }
    }
}

void flow_in(struct builder *b, uint32_t peer, struct extent extent, unsigned ties)
{
    add(b, peer, extent, ties, false);
}

void flow_out(struct builder *b, uint32_t peer, struct extent extent, unsigned ties)
{
    add(b, peer, extent, ties, true);
}

static void flow_init(struct flow *flow, struct builder *b)
{
    struct arena *arena = b->job->arena;
    size_t n = 0;

    for (uint32_t t = 0; t < b->n_transfers; t++)
        n += 2 * b->transfers[t].extent.n;
    *flow = (struct flow){.b = b, .cuts = ARENA_ARRAY(arena, uint64_t, n), .n_terms = 1};
    for (uint32_t t = 0; t < b->n_transfers; t++) {
        const struct span *spans = b->plan.spans + b->transfers[t].extent.first;

        for (uint32_t i = 0; i < b->transfers[t].extent.n; i++) {
            flow->cuts[flow->n_cuts++] = spans[i].lo;
            flow->cuts[flow->n_cuts++] = spans[i].hi;
        }
    }
    n = flow->n_cuts = sort_distinct(flow->cuts, n);
    flow->holder = arena_unset(arena, n);
    flow->term_of = ARENA_ARRAY(arena, uint32_t, n);
    flow->terms = arena_grow(arena, nullptr, 0, sizeof(struct term));
    flow->terms[NO_TERM] = (struct term){NO_STAGE, NO_TERM, NO_TERM};
    flow->atoms = ARENA_ARRAY(arena, uint64_t, n);
    flow->inputs = arena_unset(arena, b->n_transfers + 1);
    flow->pieces = arena_unset(arena, n);
}

static void list_atoms(struct flow *flow, struct extent extent)
{
    flow->n_atoms = 0;
    for (uint32_t i = 0; i < extent.n; i++) {
        struct span span = flow->b->plan.spans[extent.first + i];

        for (size_t a = sort_rank(flow->cuts, flow->n_cuts, span.lo); flow->cuts[a] < span.hi; a++)
            flow->atoms[flow->n_atoms++] = a;
    }
}

static void extent_add_atom(struct flow *flow, uint32_t atom)
{
    extent_add(flow->b, flow->cuts[atom], flow->cuts[atom + 1]);
}

/* Adds the units of 'span' that this host's ranks receive. */
static void extent_add_wanted(struct builder *b, struct span span)
{
    const struct view *view = b->job->view;
    uint64_t lo = (uint64_t)view->first[b->member] * b->plan.parts;
    uint64_t hi = (uint64_t)view->first[b->member + 1] * b->plan.parts;
    uint64_t row = (uint64_t)view->n_ranks * b->plan.parts;

    if (b->job->kind == CALL_SCATTER || b->job->kind == CALL_ALLTOALL)
        for (uint64_t start = span.lo / row * row; start < span.hi; start += row)
            extent_add(b, max_u64(span.lo, start + lo), min_u64(span.hi, start + hi));
    else if (b->job->kind != CALL_GATHER || b->member == b->job->root)
        extent_add(b, span.lo, span.hi);
}

static void deliver(struct builder *b, uint32_t value)
{
    struct extent extent = extent_of(b, value);

    if (b->member == NO_MEMBER)
        return;
    for (uint32_t i = 0; i < extent.n; i++)
        extent_add_wanted(b, b->plan.spans[extent.first + i]);
    extent = extent_close(b);
    if (extent.n)
        builder_result(b, builder_pick(b, extent, &value, 1));
}

static void receive_copy(struct flow *flow, const struct transfer *transfer)
{
    uint32_t value = builder_recv(flow->b, transfer->peer, transfer->extent, false);

    list_atoms(flow, transfer->extent);
    for (size_t i = 0; i < flow->n_atoms; i++)
        flow->holder[flow->atoms[i]] = value;
    deliver(flow->b, value);
}

/* What never came in is the host's own. */
static void send_copy(struct flow *flow, const struct transfer *transfer)
{
    struct builder *b = flow->b;

    list_atoms(flow, transfer->extent);
    for (size_t i = 0; i < flow->n_atoms; i++)
        if (flow->holder[flow->atoms[i]] == NO_STAGE)
            extent_add_atom(flow, flow->atoms[i]);

    struct extent missing = extent_close(b);
    uint32_t own = missing.n ? builder_own(b, missing) : NO_STAGE;
    for (size_t i = 0; i < flow->n_atoms; i++) {
        uint32_t *holder = &flow->holder[flow->atoms[i]];

        if (*holder == NO_STAGE)
            *holder = own;
        flow->atoms[i] = *holder;
    }

    size_t n = sort_distinct(flow->atoms, flow->n_atoms);
    for (size_t i = 0; i < n; i++)
        flow->pieces[i] = (uint32_t)flow->atoms[i];
    builder_send(b, transfer->peer, builder_pick(b, transfer->extent, flow->pieces, n),
                 transfer->ties);
}

static void receive_partial(struct flow *flow, const struct transfer *transfer)
{
    uint32_t value = builder_recv(flow->b, transfer->peer, transfer->extent, !transfer->raw);

    list_atoms(flow, transfer->extent);
    for (size_t i = 0; i < flow->n_atoms; i++) {
        uint32_t *term = &flow->term_of[flow->atoms[i]];

        if (flow->terms[flow->terms[*term].later].stage != value) {
            flow->terms =
                arena_grow(flow->b->job->arena, flow->terms, flow->n_terms, sizeof(struct term));
            flow->terms[flow->n_terms] = (struct term){value, *term, NO_TERM};
            flow->terms[*term].later = flow->n_terms++;
        }
        *term = flow->terms[*term].later;
    }
}

static uint32_t reduce_terms(struct flow *flow, struct extent extent, uint32_t term, bool final)
{
    struct builder *b = flow->b;
    uint32_t n = 0;

    for (; term != NO_TERM; term = flow->terms[term].earlier)
        flow->inputs[n++] = builder_pick(b, extent, &flow->terms[term].stage, 1);
    if (b->member != NO_MEMBER)
        flow->inputs[n++] = builder_own(b, extent);
    return builder_reduce(b, flow->inputs, n, final);
}

/* Reduces the atoms at hand into flow->pieces, one for each list of terms. Returns how many. */
static uint32_t reduce_atoms(struct flow *flow, bool final)
{
    uint32_t n = 0;

    for (size_t i = 0; i < flow->n_atoms; i++)
        flow->atoms[i] = sort_key(flow->term_of[flow->atoms[i]], flow->atoms[i]);
    sort_distinct(flow->atoms, flow->n_atoms);
    for (size_t start = 0, end = 0; start < flow->n_atoms; n++) {
        uint32_t term = flow->atoms[start] >> 32;

        while (end < flow->n_atoms && flow->atoms[end] >> 32 == term)
            extent_add_atom(flow, (uint32_t)flow->atoms[end++]);
        flow->pieces[n] = reduce_terms(flow, extent_close(flow->b), term, final);
        for (; start < end; start++) {
            flow->term_of[(uint32_t)flow->atoms[start]] = TERMS_SENT;
            flow->holder[(uint32_t)flow->atoms[start]] = flow->pieces[n];
        }
    }
    return n;
}

static void send_partial(struct flow *flow, const struct transfer *transfer)
{
    if (transfer->raw) {
        builder_send(flow->b, transfer->peer, builder_own(flow->b, transfer->extent),
                     transfer->ties);
        return;
    }
    list_atoms(flow, transfer->extent);

    uint32_t n = reduce_atoms(flow, false);
    builder_send(flow->b, transfer->peer, builder_pick(flow->b, transfer->extent, flow->pieces, n),
                 transfer->ties);
}

/* A reduction ends where its units' spread starts. */
static void end_reductions(struct flow *flow)
{
    flow->n_atoms = 0;
    for (size_t atom = 0; atom < flow->n_cuts; atom++)
        if (flow->term_of[atom] != NO_TERM && flow->term_of[atom] != TERMS_SENT)
            flow->atoms[flow->n_atoms++] = atom;

    uint32_t n = reduce_atoms(flow, true);
    for (uint32_t i = 0; i < n; i++)
        deliver(flow->b, flow->pieces[i]);
}

static void run(struct flow *flow, bool backward, bool reduces)
{
    struct builder *b = flow->b;

    for (uint32_t i = 0; i < b->n_transfers; i++) {
        struct transfer transfer = b->transfers[backward ? b->n_transfers - 1 - i : i];

        if (backward)
            transfer.ties = route_back(transfer.ties);
        b->step = 2 * transfer.step + backward;
        if (transfer.out != backward)
            (reduces ? send_partial : send_copy)(flow, &transfer);
        else
            (reduces ? receive_partial : receive_copy)(flow, &transfer);
    }
}

void flow_emit(struct builder *b)
{
    const struct job *job = b->job;
    struct flow flow;

    if (!b->n_transfers)
        return;
    flow_init(&flow, b);
    run(&flow, job->traits->reduces || job->kind == CALL_GATHER, job->traits->reduces);
    if (job->traits->reduces)
        end_reductions(&flow);
    if (job->kind == CALL_ALLREDUCE)
        run(&flow, false, false);
}
