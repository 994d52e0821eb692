/* Ranks that disagree may run different plans, in which no two frames ever meet. So a stalled call
 * makes the leader ask every node what its ranks called, and compare the answers. */
#include "daemon/cluster/audit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define STANCES_MAX 8 /* naming two ranks takes two */
#define CLAIMS_MAX_BYTES (64 * MIB)
#define SAME_CALLS " of this communicator; all ranks must make the same calls in the same order"

/* Grows without being checked: what does not fit is left out, and then 'lost' is set. */
struct claims {
    struct claim *items;
    size_t n, capacity;
    bool lost;
};

struct testimony {
    struct lateness late, sparse;
    uint64_t proof;
    uint32_t n_stances;
    struct stance stances[STANCES_MAX];
    struct claims claims;
};

struct audit {
    struct question question;
    uint64_t tick;         /* when it was asked */
    uint64_t differs_from; /* a later call whose history differs between ranks, or NO_SEQ */
    struct testimony sum;
    uint32_t unanswered;
    bool answered[]; /* by party */
};

static void add_stance(struct testimony *testimony, const struct stance *stance)
{
    for (struct stance *known = testimony->stances;
         known < testimony->stances + testimony->n_stances; known++)
        if (call_equal(&known->call, &stance->call) && known->signature == stance->signature) {
            known->rank = (uint32_t)min_u64(known->rank, stance->rank);
            known->ranks += stance->ranks;
            return;
        }
    if (testimony->n_stances < STANCES_MAX)
        testimony->stances[testimony->n_stances++] = *stance;
}

static void add_late(struct lateness *late, uint32_t lowest, uint32_t ranks)
{
    if (ranks && (!late->ranks || lowest < late->lowest))
        late->lowest = lowest;
    late->ranks += ranks;
}

static void add_claim(struct claims *claims, const struct claim *claim)
{
    if (claims->n == claims->capacity) {
        size_t capacity = max_u64(64, claims->capacity * 2), bytes = capacity * sizeof(*claim);
        struct claim *items = bytes <= CLAIMS_MAX_BYTES ? realloc(claims->items, bytes) : nullptr;

        if (!items) {
            claims->lost = true;
            return;
        }
        claims->items = items;
        claims->capacity = capacity;
    }
    claims->items[claims->n++] = *claim;
}

/* ---- A node's answer ---- */

void testify_call(struct testimony *testimony, uint32_t rank, const struct call *call,
                  uint32_t signature, uint64_t proof)
{
    add_stance(testimony, &(struct stance){*call, signature, rank, 1, 0});
    testimony->proof += proof;
}

void testify_absent(struct testimony *testimony, uint32_t rank)
{
    add_late(&testimony->late, rank, 1);
}

void testify_sparse(struct testimony *testimony, uint32_t rank)
{
    add_late(&testimony->sparse, rank, 1);
}

void testify_block(struct testimony *testimony, uint32_t from, uint32_t to, uint64_t count,
                   bool by_sender)
{
    add_claim(&testimony->claims, &(struct claim){from, to, count, by_sender, 0});
}

void audit_on_question(struct group *group, const struct question *question)
{
    struct testimony t = {.late.seq = question->seq};

    group->late = question->late;
    group->cluster->config.host_ops->testify(group->host, question->seq, question->with_blocks, &t);

    size_t head = sizeof(struct statement) + t.n_stances * sizeof(struct stance);
    size_t tail = t.claims.n * sizeof(struct claim);
    bool lost = t.claims.lost || head + tail > FRAME_PAYLOAD_MAX;
    struct statement *statement = malloc(head + tail);

    if (statement) {
        *statement =
            (struct statement){t.late, t.sparse, t.proof, question->with_blocks, lost, t.n_stances};
        memcpy(statement->stances, t.stances, t.n_stances * sizeof(struct stance));
        if (tail)
            memcpy((char *)statement + head, t.claims.items, tail);
        group_tell_leader(group, MESSAGE_TESTIMONY, statement, lost ? head : head + tail);
    }
    free(statement);
    free(t.claims.items);
}

/* ---- The leader's inquiry ---- */

void audit_free(struct audit *audit)
{
    if (audit)
        free(audit->sum.claims.items);
    free(audit);
}

static void ask(struct group *group)
{
    struct audit *audit = group->lead->audit;

    for (uint32_t i = 0; i < group->charter->n_hosts; i++)
        if (!audit->answered[i])
            group_tell(group, i, MESSAGE_QUESTION, &audit->question, sizeof(audit->question));
}

static void begin(struct group *group, uint64_t seq, bool with_blocks, uint64_t differs_from)
{
    struct audit *audit = calloc(1, sizeof(*audit) + group->charter->n_parties * sizeof(bool));

    if (!audit)
        return;
    audit_free(group->lead->audit);
    group->lead->audit = audit;
    audit->question = (struct question){seq, with_blocks, 0, group->late};
    audit->tick = group->cluster->ticks;
    audit->differs_from = differs_from;
    for (uint32_t i = 0; i < group->charter->n_parties; i++)
        audit->unanswered +=
            !(audit->answered[i] = !group_party_is_host(group, i) || group->parties[i].lost);
    ask(group);
}

/* However many nodes report a stall, the leader asks once a tick. */
void audit_on_stalled(struct group *group, uint64_t seq)
{
    const struct audit *audit = group->lead->audit;

    if (!audit || seq < audit->question.seq ||
        (!audit->unanswered && audit->tick != group->cluster->ticks))
        begin(group, seq, false, NO_SEQ);
}

void audit_tick(struct group *group)
{
    const struct audit *audit = group->lead->audit;

    if (audit && audit->unanswered && audit->question.seq < group->failure.seq)
        ask(group);
}

static uint32_t ranks_calling(const struct testimony *sum, const struct call *call)
{
    uint32_t ranks = 0;

    for (uint32_t i = 0; i < sum->n_stances; i++)
        ranks += call_equal(&sum->stances[i].call, call) ? sum->stances[i].ranks : 0;
    return ranks;
}

/* Orders stances from the rarest call to the commonest. In a tie, the lower rank counts as right.
 */
static int compare_stances(const void *left, const void *right, void *context)
{
    const struct stance *a = left, *b = right;
    uint32_t with_a = ranks_calling(context, &a->call), with_b = ranks_calling(context, &b->call);

    if (with_a != with_b)
        return with_a < with_b ? -1 : 1;
    return (a->rank < b->rank) - (a->rank > b->rank);
}

static bool blame_calls(struct testimony *sum, uint64_t seq, struct error *error)
{
    struct stance sorted[STANCES_MAX];
    char odd_call[128], usual_call[128];
    uint32_t odd = 0;

    memcpy(sorted, sum->stances, sizeof(sorted));
    qsort_r(sorted, sum->n_stances, sizeof(*sorted), compare_stances, sum);

    const struct stance *usual = &sorted[sum->n_stances - 1];

    while (odd < sum->n_stances && call_equal(&sorted[odd].call, &usual->call))
        odd++;
    if (odd == sum->n_stances)
        return false;
    call_describe(&sorted[odd].call, odd_call, sizeof(odd_call));
    call_describe(&usual->call, usual_call, sizeof(usual_call));
    error_set(error, "rank %u called %s, but rank %u called %s, as call %" PRIu64 SAME_CALLS,
              sorted[odd].rank, odd_call, usual->rank, usual_call, seq + 1);
    return true;
}

/* Nodes that no edge joins to the rest can run any number of neighbour calls ahead. */
static bool blame_sparse(const struct testimony *sum, uint64_t seq, struct error *error)
{
    const struct stance *stance = sum->stances;
    char call[128];

    if (!sum->sparse.ranks || !sum->n_stances ||
        (stance->call.kind < CALL_KINDS && call_traits[stance->call.kind].sparse))
        return false;
    call_describe(&stance->call, call, sizeof(call));
    error_set(
        error,
        "rank %u called %s, but rank %u called a neighbour collective, as call %" PRIu64 SAME_CALLS,
        stance->rank, call, sum->sparse.lowest, seq + 1);
    return true;
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    uint64_t x = (uint64_t)a->from << 32 | a->to, y = (uint64_t)b->from << 32 | b->to;

    return (x > y) - (x < y);
}

static void blame_blocks(struct testimony *sum, uint64_t seq, struct error *error)
{
    struct claims *claims = &sum->claims;
    char call[128];

    call_describe(&sum->stances[0].call, call, sizeof(call));
    error_set(error, "the ranks' counts do not match in %s, call %" PRIu64 " of this communicator",
              call, seq + 1);
    if (claims->lost || !claims->n)
        return;
    qsort(claims->items, claims->n, sizeof(*claims->items), compare_claims);
    for (size_t i = 0, end = 0; i < claims->n; i = end) {
        const struct claim *block = &claims->items[i];
        uint64_t counts[2] = {0, 0};

        for (; end < claims->n && compare_claims(block, &claims->items[end]) == 0; end++)
            counts[claims->items[end].by_sender != 0] += claims->items[end].count;
        if (counts[0] != counts[1]) {
            error_set(error,
                      "rank %u sends count %" PRIu64 ", but rank %u expects count %" PRIu64
                      " from it: %s",
                      block->from, counts[1], block->to, counts[0], error->text);
            return;
        }
    }
}

static void judge(struct group *group, struct audit *audit)
{
    struct testimony *sum = &audit->sum;
    uint64_t seq = audit->question.seq;
    struct failure failure = {.seq = seq, .code = COLL_EMISMATCH};

    group->late = (struct lateness){seq, sum->late.ranks, sum->late.lowest};
    if ((sum->n_stances > 1 && blame_calls(sum, seq, &failure.error)) ||
        blame_sparse(sum, seq, &failure.error)) {
        group_fail(group, &failure);
    } else if (sum->n_stances > 1 && seq > 0) {
        begin(group, seq - 1, false, seq);
    } else if (audit->question.with_blocks) {
        blame_blocks(sum, seq, &failure.error);
        group_fail(group, &failure);
    } else if (audit->differs_from != NO_SEQ) {
        failure.seq = audit->differs_from;
        error_set(&failure.error,
                  "ranks made different calls at some point before call %" PRIu64
                  " of this communicator",
                  failure.seq + 1);
        group_fail(group, &failure);
    } else if (!sum->late.ranks && !sum->sparse.ranks && sum->proof) {
        begin(group, seq, true, NO_SEQ);
    }
}

void audit_on_statement(struct group *group, uint32_t party, const struct message *message)
{
    const struct statement *statement = message->payload;
    struct audit *audit = group->lead->audit;
    size_t head = sizeof(*statement) + statement->n_stances * sizeof(struct stance);

    if (!audit || audit->answered[party] || head > message->bytes ||
        statement->late.seq != audit->question.seq ||
        statement->with_blocks != audit->question.with_blocks)
        return;

    const struct claim *claims = (const struct claim *)(statement->stances + statement->n_stances);

    for (uint32_t i = 0; i < statement->n_stances; i++)
        add_stance(&audit->sum, &statement->stances[i]);
    for (size_t i = 0; i < (message->bytes - head) / sizeof(*claims); i++)
        add_claim(&audit->sum.claims, &claims[i]);
    add_late(&audit->sum.late, statement->late.lowest, statement->late.ranks);
    add_late(&audit->sum.sparse, statement->sparse.lowest, statement->sparse.ranks);
    audit->sum.claims.lost |= statement->blocks_lost;
    audit->sum.proof += statement->proof;
    audit->answered[party] = true;
    if (--audit->unanswered == 0)
        judge(group, audit);
}
