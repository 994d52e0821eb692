#include "daemon/plan/job.h"

#include "daemon/fabric/sort.h"
#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"
#include "daemon/plan/tree.h"

static uint32_t *graph_order(const struct job *job)
{
    uint32_t *order = arena_unset(job->arena, job->view->n_members), n = 0;
    const void *mark = arena_mark(job->arena);
    struct tree *tree = tree_create(job);

    tree_follow_routes(tree, job->view->members[0]);
    tree_index(tree);
    for (uint32_t i = 0; i < tree->n; i++)
        if (job->member_at[tree->order[i]] != NO_MEMBER)
            order[n++] = job->member_at[tree->order[i]];
    arena_release(job->arena, mark);
    return order;
}

static uint32_t *order_by(const struct job *job, uint32_t (*key)(const struct job *, uint32_t))
{
    uint32_t n = job->view->n_members, *order = arena_unset(job->arena, n);
    uint64_t *keys = ARENA_ARRAY(job->arena, uint64_t, n);

    for (uint32_t member = 0; member < n; member++)
        keys[member] = sort_key(key(job, member), member);
    sort_distinct(keys, n);
    for (uint32_t i = 0; i < n; i++)
        order[i] = (uint32_t)keys[i];
    return order;
}

static uint32_t network_key(const struct job *job, uint32_t member)
{
    return is_grid(job->fabric) ? grid_snake(job->fabric, job->view->members[member]) : member;
}

static uint32_t rank_key(const struct job *job, uint32_t member)
{
    return job->view->rank_at[job->view->first[member]];
}

void job_init(struct job *job, struct arena *arena, const struct view *view,
              const struct call *call)
{
    *job = (struct job){.arena = arena, .view = view, .fabric = view->fabric, .call = *call};
    if (call_is_empty(call))
        job->call = (struct call){.kind = CALL_BARRIER};
    job->traits = &call_traits[job->call.kind];
    job->kind = job->traits->base;
    /* Lengths that no daemon knows are priced as one window. */
    job->count =
        job->traits->counts == COUNTS_PAIRED ? view_window(view, call) : max_u64(call->count, 1);
    job->call.count = UINT64_C(1) << log2_ceil(job->count);
    job->root = job->traits->rooted ? view->member_of[call->root] : NO_MEMBER;
    job->routers = view->use_routers && job->traits->counts == COUNTS_EQUAL;
    job->raw = call_starts_raw(call, view->n_ranks, view->n_members);
    job->live = live_init(arena_alloc(arena, 1, live_size(view)), view);
    job->member_at = arena_unset(arena, job->fabric->n_vertices);
    for (uint32_t member = 0; member < view->n_members; member++)
        job->member_at[view->members[member]] = member;
    job->order = job->fabric->kind == FABRIC_GRAPH ? graph_order(job) : order_by(job, network_key);
    if (is_grid(job->fabric) && job->traits->rooted && job_has_blocks(job))
        job->fan_out = grid_fan_out(arena, view, job->root, job->kind == CALL_GATHER);
}

struct job job_with(const struct job *job, const struct algorithm *algorithm)
{
    struct job copy = *job;

    copy.algorithm = algorithm;
    copy.choice = (struct choice){.algorithm = algorithm->name, .copies = 1};
    if (algorithm->blind)
        copy.order = order_by(job, rank_key);
    return copy;
}

uint32_t job_place(const struct job *job, uint32_t member)
{
    uint32_t place = 0;

    while (job->order[place] != member)
        place++;
    return place;
}

size_t call_partial_size(const struct call *call, const struct view *view)
{
    const struct kernel *kernel = call_kernel(call, view->n_ranks);

    return kernel ? kernel->partial_size : type_size(call->type);
}
