/* Every member sends straight to every other that wants its data: in step s, to the one s places
 * on. Such a shift puts at most one pair on each link of a switch, or of a fat tree of full
 * bisection. In a fat tree the places are host slots, so that absent hosts disturb no route. */
#include "daemon/plan/grid.h"
#include "daemon/plan/pairs.h"

/* Where members drift apart, their messages collide at random, and only many at once even out. */
#define DRIFTING_SENDS 32
#define SHORT_STREAM_BYTES (32 * KIB)

/* Whether members get through a shift's steps together, with no barrier between them. That takes
 * equal messages, and no partner to skip. */
static bool keeps_step(const struct job *job)
{
    const struct view *view = job->view;

    for (uint32_t member = 1; member < view->n_members; member++)
        if (job_ranks(job, member) != job_ranks(job, 0))
            return false;
    return job->fabric->kind == FABRIC_SWITCHED ||
           (job->fabric->kind == FABRIC_FAT_TREE && view->n_members == job->fabric->n_hosts);
}

static uint32_t shift_sends_at_once(const struct job *job)
{
    uint32_t sends = pairs_sends_at_once(job);

    return !sends || keeps_step(job) ? sends : max_u64(sends, DRIFTING_SENDS);
}

static bool are_coprime(uint32_t a, uint32_t b)
{
    return b ? are_coprime(b, a % b) : a == 1;
}

/* Near shifts collide on the same links, so members that drift take the shifts in long strides. */
static uint32_t stride_of(const struct job *job)
{
    uint32_t n = job->view->n_members, stride = (uint32_t)(GOLDEN_SECTION * n);

    if (job->algorithm != &algorithm_shift || keeps_step(job))
        return 1;
    while (!are_coprime(n, stride))
        stride++;
    return stride;
}

static uint32_t step_between(const struct job *job, uint32_t from, uint32_t to, uint32_t places)
{
    const uint32_t *slot = job->view->members, n = job->fabric->n_hosts;

    if (job->fabric->kind != FABRIC_FAT_TREE || job->algorithm->blind)
        return places;
    return (slot[to] + n - slot[from]) % n;
}

static void build(const struct job *job, struct builder *b)
{
    uint32_t n = job->view->n_members, me = job_place(job, b->member), stride = stride_of(job);

    for (uint64_t i = 1; i < n; i++) {
        uint32_t shift = (uint32_t)(i * stride % n);
        uint32_t to = job_member(job, me + shift), from = job_member(job, me + n - shift);

        b->step = step_between(job, b->member, to, shift);
        if (job->root == NO_MEMBER || job->root == b->member)
            pairs_out(b, to);
        b->step = step_between(job, from, b->member, shift);
        if (job->root == NO_MEMBER || job->root == from)
            pairs_in(b, from);
    }
}

static uint32_t count_parts(const struct job *job)
{
    return job->kind == CALL_ALLREDUCE ? job->view->n_members : 1;
}

/* Long streams from all to all contend for each link, where those of a ring do not. That is worth
 * it if they stay raw. */
static bool direct_is_automatic(const struct job *job)
{
    uint64_t bytes = job->call.count / count_parts(job) * type_size(job->call.type);

    return job->traits->rooted ||
           (job->traits->counts == COUNTS_EQUAL && (bytes <= SHORT_STREAM_BYTES || job->raw) &&
            automatic_unless_relayed(job));
}

static bool shift_is_automatic(const struct job *job)
{
    return has_one_link(job->fabric, job->view->members[0]) && !is_grid(job->fabric);
}

const struct algorithm algorithm_direct = {
    .name = "direct",
    .kinds = KIND(ALLREDUCE) | KINDS_SHARED_BLOCKS | KINDS_ROOTED_BLOCKS | KIND(GATHERV) |
             KIND(SCATTERV),
    .automatic = direct_is_automatic,
    .parts = count_parts,
    .measure = pairs_measure,
    .build = build,
};

const struct algorithm algorithm_shift = {
    .name = "shift",
    .kinds = KINDS_ALLTOALL,
    .automatic = shift_is_automatic,
    .sends_at_once = shift_sends_at_once,
    .measure = pairs_measure,
    .build = build,
};

const struct algorithm algorithm_blind_shift = {
    .name = "blind-shift",
    .kinds = KINDS_ALLTOALL,
    .blind = true,
    .sends_at_once = pairs_sends_at_once,
    .measure = pairs_measure,
    .build = build,
};
