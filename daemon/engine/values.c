#include "daemon/engine/run.h"
#include "daemon/engine/shares.h"

static struct crew *crew_of(const struct slice *slice)
{
    return slice->run->flow->engine->crew;
}

static const struct span *spans_of(const struct plan *plan, const struct stage *stage)
{
    return plan->spans + stage->first_span;
}

static uint32_t input_of(const struct plan *plan, const struct stage *stage, uint32_t i)
{
    return plan->inputs[stage->first_input + i];
}

static size_t element_size(const struct run *run, const struct stage *stage)
{
    return stage->partial && run->kernel ? run->kernel->partial_size : type_size(run->call.type);
}

static uint64_t in_slice(const struct run *run, uint32_t number, uint64_t length)
{
    uint64_t from = number * run->plan->slice;

    return from < length ? min_u64(length - from, run->plan->slice) : 0;
}

static uint64_t block_length(const struct run *run, uint64_t block)
{
    return run->varying ? run->site->ops->block_length(run->site, block) : run->length;
}

/* The part of one block that a span covers in a slice. */
struct cut {
    uint64_t from, count;
};

static struct cut cut_block(const struct run *run, uint32_t number, struct span span,
                            uint64_t block)
{
    uint64_t parts = run->plan->parts, base = block * parts;
    uint64_t elements = in_slice(run, number, block_length(run, block));
    uint64_t from = span.lo > base ? plan_part_start(elements, span.lo - base, parts) : 0;
    uint64_t to =
        span.hi < base + parts ? plan_part_start(elements, span.hi - base, parts) : elements;

    return (struct cut){number * run->plan->slice + from, to - from};
}

static uint64_t span_elements(const struct run *run, uint32_t number, struct span span)
{
    uint64_t parts = run->plan->parts, total = 0;

    if (!run->varying) {
        uint64_t each = in_slice(run, number, run->length);

        if (parts == 1)
            return (span.hi - span.lo) * each;
        return (span.hi / parts - span.lo / parts) * each +
               plan_part_start(each, span.hi % parts, parts) -
               plan_part_start(each, span.lo % parts, parts);
    }
    for (uint64_t block = span.lo / parts; block * parts < span.hi; block++)
        total += cut_block(run, number, span, block).count;
    return total;
}

uint64_t value_bytes(const struct run *run, uint32_t number, uint32_t s)
{
    const struct stage *stage = &run->plan->stages[s];
    uint64_t elements = 0;

    for (uint32_t i = 0; i < stage->n_spans; i++)
        elements += span_elements(run, number, spans_of(run->plan, stage)[i]);
    return elements * element_size(run, stage);
}

uint32_t value_slices(const struct run *run, uint32_t s)
{
    const struct stage *stage = &run->plan->stages[s];
    const struct span *spans = spans_of(run->plan, stage);
    uint64_t parts = run->plan->parts, longest = 0;

    if (stage_is_token(stage))
        return 1;
    if (!run->varying)
        return run->n_slices;
    for (const struct span *span = spans; span < spans + stage->n_spans; span++)
        for (uint64_t block = span->lo / parts; block * parts < span->hi; block++)
            longest = max_u64(longest, block_length(run, block));
    return (uint32_t)div_ceil(longest, run->plan->slice);
}

/* Walks the site's memory for an OWN or RESULT stage, block by block. */
struct site_walk {
    struct slice *slice;
    const struct stage *stage;
    uint32_t span;
    uint64_t block;
    char *at; /* NULL if the site refused */
    size_t bytes;
};

static struct site_walk walk_site(struct slice *slice, uint32_t stage)
{
    return (struct site_walk){.slice = slice, .stage = &slice->run->plan->stages[stage]};
}

static bool site_next(struct site_walk *walk)
{
    struct run *run = walk->slice->run;
    const struct stage *stage = walk->stage;
    uint64_t parts = run->plan->parts;

    while (walk->span < stage->n_spans) {
        struct span span = spans_of(run->plan, stage)[walk->span];
        uint64_t block = max_u64(walk->block, parts == 1 ? span.lo : span.lo / parts);
        struct cut cut = cut_block(run, walk->slice->number, span, block);
        bool more = (block + 1) * parts < span.hi;

        walk->span += !more;
        walk->block = more ? block + 1 : 0;
        if (!cut.count)
            continue;
        if (call_traits[run->call.kind].base == CALL_SCAN)
            block = stage->tag;
        walk->at = run->site->ops->locate(run->site, stage->kind == STAGE_RESULT, block, cut.from,
                                          cut.count);
        walk->bytes = cut.count * element_size(run, stage);
        return true;
    }
    return false;
}

/* The stage's place in the site's memory, if that is one stretch. */
static char *site_address(struct slice *slice, uint32_t stage)
{
    struct site_walk walk = walk_site(slice, stage);
    char *start = nullptr;

    for (size_t offset = 0; site_next(&walk); offset += walk.bytes) {
        if (!walk.at || (start && walk.at != start + offset))
            return nullptr;
        if (!start)
            start = walk.at;
    }
    return start;
}

static bool copy_site(struct slice *slice, uint32_t stage, char *value)
{
    struct site_walk walk = walk_site(slice, stage);

    for (; site_next(&walk); value += walk.bytes) {
        if (!walk.at) {
            run_break(slice->run,
                      "a rank described a buffer that is not in its shared memory, or the daemon "
                      "cannot map it; check the daemon's ulimit -v and vm.max_map_count");
            return false;
        }
        if (walk.stage->kind == STAGE_OWN)
            shared_copy(crew_of(slice), value, walk.at, walk.bytes);
        else if (walk.at != value)
            shared_copy(crew_of(slice), walk.at, value, walk.bytes);
    }
    return true;
}

static bool take_buffer(struct slice *slice, struct cell *cell)
{
    if (!cell->owned)
        cell->owned = pool_take(slice->run->flow->engine->pool, cell->bytes);
    cell->at = cell->owned;
    if (!cell->at)
        run_break(slice->run, OUT_OF_MEMORY);
    return cell->at != nullptr;
}

bool value_make_room(struct slice *slice, uint32_t stage)
{
    struct run *run = slice->run;
    struct cell *cell = &slice->cells[stage];
    uint32_t home = run->program->steps[stage].home;

    if (home != NO_STAGE && run->site->takes_result && (run->agreed || !run->site->exposed) &&
        (cell->at = site_address(slice, home)))
        return true;
    return take_buffer(slice, cell);
}

static bool compute_own(struct slice *slice, uint32_t stage)
{
    struct run *run = slice->run;
    struct cell *cell = &slice->cells[stage];
    /* In an exchange, the result could otherwise land on input that has yet to leave. */
    bool endangered =
        run->site->in_place && run->kernel && run->program->steps[stage].n_consumers > 1;

    if (!endangered && (cell->at = site_address(slice, stage)))
        return true;
    return take_buffer(slice, cell) && copy_site(slice, stage, cell->at);
}

static bool compute_reduce(struct slice *slice, uint32_t s)
{
    struct run *run = slice->run;
    const struct stage *stage = &run->plan->stages[s];
    struct cell *cell = &slice->cells[s];
    const void *inputs[stage->n_inputs + 1];
    unsigned n_partial = 0;

    if (!value_make_room(slice, s))
        return false;
    for (uint32_t i = 0; i < stage->n_inputs; i++) {
        inputs[i] = slice->cells[input_of(run->plan, stage, i)].at;
        n_partial += run->plan->stages[input_of(run->plan, stage, i)].partial;
    }
    shared_fold(crew_of(slice), run->kernel,
                &(struct fold){cell->at, inputs, stage->n_inputs, n_partial,
                               cell->bytes / element_size(run, stage),
                               stage->partial ? 0 : run->era->view->n_ranks},
                type_size(run->call.type));
    return true;
}

/* Walks the stretches that a PICK shares with one of its inputs. */
struct overlap_walk {
    const struct slice *slice;
    const struct span *mine, *mine_end, *theirs, *theirs_end;
    uint64_t mine_before, theirs_before; /* elements in the spans passed */
    uint64_t to, from, count;            /* the stretch, in elements */
};

static struct overlap_walk walk_overlaps(const struct slice *slice, const struct stage *stage,
                                         uint32_t input)
{
    const struct plan *plan = slice->run->plan;
    const struct span *mine = spans_of(plan, stage), *theirs = spans_of(plan, &plan->stages[input]);

    return (struct overlap_walk){.slice = slice,
                                 .mine = mine,
                                 .mine_end = mine + stage->n_spans,
                                 .theirs = theirs,
                                 .theirs_end = theirs + plan->stages[input].n_spans};
}

static uint64_t elements_between(const struct overlap_walk *walk, uint64_t lo, uint64_t hi)
{
    return lo < hi ? span_elements(walk->slice->run, walk->slice->number, (struct span){lo, hi})
                   : 0;
}

static bool overlap_next(struct overlap_walk *w)
{
    while (w->mine < w->mine_end && w->theirs < w->theirs_end) {
        struct span mine = *w->mine, theirs = *w->theirs;
        uint64_t lo = max_u64(mine.lo, theirs.lo);

        w->count = elements_between(w, lo, min_u64(mine.hi, theirs.hi));
        if (w->count) {
            w->to = w->mine_before + elements_between(w, mine.lo, lo);
            w->from = w->theirs_before + elements_between(w, theirs.lo, lo);
        }
        if (mine.hi <= theirs.hi) {
            w->mine_before += elements_between(w, mine.lo, mine.hi);
            w->mine++;
        } else {
            w->theirs_before += elements_between(w, theirs.lo, theirs.hi);
            w->theirs++;
        }
        if (w->count)
            return true;
    }
    return false;
}

/* Where the whole value already lies in one input, if it does. */
static char *find_in_inputs(const struct slice *slice, uint32_t s, size_t size)
{
    const struct plan *plan = slice->run->plan;
    const struct stage *stage = &plan->stages[s];

    for (uint32_t i = 0; i < stage->n_inputs; i++) {
        const struct cell *input = &slice->cells[input_of(plan, stage, i)];
        struct overlap_walk walk = walk_overlaps(slice, stage, input_of(plan, stage, i));
        uint64_t start = 0, covered = 0;

        if (input->bytes < slice->cells[s].bytes)
            continue;
        while (overlap_next(&walk) && walk.to == covered &&
               (!covered || walk.from == start + covered)) {
            start = walk.from - covered;
            covered += walk.count;
        }
        if (covered * size == slice->cells[s].bytes)
            return input->at + start * size;
    }
    return nullptr;
}

static bool compute_pick(struct slice *slice, uint32_t s)
{
    const struct plan *plan = slice->run->plan;
    const struct stage *stage = &plan->stages[s];
    struct cell *cell = &slice->cells[s];
    size_t size = element_size(slice->run, stage);

    if ((cell->at = find_in_inputs(slice, s, size)))
        return true;
    if (!value_make_room(slice, s))
        return false;
    for (uint32_t i = 0; i < stage->n_inputs; i++) {
        const char *input = slice->cells[input_of(plan, stage, i)].at;
        struct overlap_walk walk = walk_overlaps(slice, stage, input_of(plan, stage, i));

        while (overlap_next(&walk))
            if (cell->at + walk.to * size != input + walk.from * size)
                shared_copy(crew_of(slice), cell->at + walk.to * size, input + walk.from * size,
                            walk.count * size);
    }
    return true;
}

static void compute_token(struct slice *slice, uint32_t s)
{
    const struct run *run = slice->run;
    const struct stage *stage = &run->plan->stages[s];
    uint64_t proof = 0;

    if (stage->kind == STAGE_OWN && run->site)
        proof = run->site->proofs ? run->site->proofs[stage->tag] : run->site->proof;
    for (uint32_t i = 0; i < stage->n_inputs; i++)
        if (stage_is_token(&run->plan->stages[input_of(run->plan, stage, i)]))
            proof += slice->cells[input_of(run->plan, stage, i)].proof;
    slice->cells[s].proof = proof;
}

bool value_compute(struct slice *slice, uint32_t s)
{
    const struct run *run = slice->run;
    const struct stage *stage = &run->plan->stages[s];

    if (stage_is_token(stage))
        compute_token(slice, s);
    if (!slice->cells[s].bytes)
        return true;
    switch (stage->kind) {
    case STAGE_OWN:
        return compute_own(slice, s);
    case STAGE_REDUCE:
        return compute_reduce(slice, s);
    case STAGE_PICK:
        return compute_pick(slice, s);
    default:
        return !run->site->takes_result ||
               copy_site(slice, s, slice->cells[input_of(run->plan, stage, 0)].at);
    }
}
