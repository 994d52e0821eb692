#include <inttypes.h>
#include <stdlib.h>

#include "daemon/cluster/audit.h"
#include "tests/unit/chaos_world.h"

static struct rank *rank_of(struct join *join)
{
    return CONTAINER_OF(join, struct rank, join);
}

static bool all_have_made(const struct model_host *host, uint64_t seq)
{
    for (const struct seat *seat = host->seats; seat < host->seats + host->n_seats; seat++)
        if (seat->posted <= seq || call_signature(host->comm, seat->number, seq) !=
                                       call_signature(host->comm, host->seats[0].number, seq))
            return false;
    return seq < host->failure.seq;
}

static void start_calls(struct model_host *host)
{
    struct flow *flow = group_flow(host->group);

    for (; all_have_made(host, host->next_seq); host->next_seq++) {
        struct call call = call_made(host->comm, host->seats[0].number, host->next_seq);

        if (flow && !flow_may_start(flow, &call))
            break;
        if (flow) {
            call_start(host);
        } else {
            host->delivered[host->next_seq] = true;
            node_stir(host->node);
        }
    }
    calls_feed(host);
}

void hosts_start_calls(struct node *node)
{
    LIST_EACH (host, &node->hosts, struct model_host, in_node) {
        if (host->group)
            start_calls(host);
    }
}

void host_review(struct model_host *host)
{
    if (host->group && !host->n_present) {
        group_review(host->group);
    } else if (!host->group && list_empty(&host->transfers)) {
        list_remove(&host->in_node);
        free(host);
    }
}

void seat_leave(struct seat *seat)
{
    struct model_host *host = seat->host;
    struct failure failure = {.seq = seat->completed, .code = COLL_EPEER};

    error_set(&failure.error, "rank %u left", seat->number);
    host->comm->left_at = min_u64(host->comm->left_at, failure.seq);
    seat->rank = nullptr;
    host->n_present--;
    group_fail(host->group, &failure);
    group_review(host->group);
    node_stir(host->node);
}

/* ---- What the cluster layer asks ---- */

static void *open_host(void *node, struct group *group, struct join *const *joins, uint32_t n,
                       struct error *err)
{
    if (((struct node *)node)->is_short_of_memory) {
        rank_of(joins[0])->job->lacked_memory = true;
        return fail(err, nullptr, "out of memory");
    }

    struct model_host *host = allocate(sizeof(*host));

    host->node = node;
    host->comm = comm_of(group, joins[0]);
    host->group = group;
    host->failure.seq = NO_SEQ;
    host->n_seats = host->n_present = n;
    list_add(&host->node->hosts, &host->in_node);
    list_init(&host->transfers);
    for (uint32_t i = 0; i < n; i++) {
        host->seats[i] = (struct seat){
            .host = host, .rank = rank_of(joins[i]), .number = joins[i]->granted_rank};
        if (host->comm->ranks[joins[i]->granted_rank] != rank_of(joins[i]))
            broken("n%u has its own idea of who is rank %u", host->node->index,
                   joins[i]->granted_rank);
    }
    TRACE("n%u opens group %04x", host->node->index, (uint16_t)host->comm->id);
    return host;
}

static void admit(void *context, struct join *join)
{
    struct seat *seat = ((struct model_host *)context)->seats;

    while (seat->rank != rank_of(join))
        seat++;
    rank_admit(seat->rank, seat);
}

static void refuse(void *, struct join *join, int code, const struct error *error)
{
    judge_refusal(rank_of(join), code, error);
    rank_of(join)->joining = false;
    rank_exit(rank_of(join));
}

static void failed(void *context, const struct failure *failure)
{
    struct model_host *host = context;

    TRACE("n%u fails group %04x from call %" PRIu64 ": %s", host->node->index,
          (uint16_t)host->comm->id, failure->seq, failure->error.text);
    judge_failure(host, failure);
    host->failure = *failure;
    node_stir(host->node);
}

static struct attendance attendance(void *context)
{
    const struct model_host *host = context;
    uint64_t oldest = calls_oldest(host);
    bool waiting = false;

    for (uint32_t i = 0; i < host->n_seats && oldest < host->failure.seq; i++)
        waiting |= host->seats[i].posted > oldest;
    return (struct attendance){oldest, waiting ? oldest : NO_SEQ, host->n_present,
                               !host->n_present && !waiting};
}

static void testify(void *context, uint64_t seq, [[maybe_unused]] bool with_blocks,
                    struct testimony *testimony)
{
    const struct model_host *host = context;

    for (const struct seat *seat = host->seats; seat < host->seats + host->n_seats; seat++) {
        struct call call = call_made(host->comm, seat->number, seq);

        if (seat->posted > seq)
            testify_call(testimony, seat->number, &call,
                         call_signature(host->comm, seat->number, seq), 0);
        else
            testify_absent(testimony, seat->number);
    }
}

static void resume(void *context)
{
    node_stir(((struct model_host *)context)->node);
}

static bool holds_rank(void *context, uint32_t rank)
{
    const struct model_host *host = context;

    for (const struct seat *seat = host->seats; seat < host->seats + host->n_seats; seat++)
        if (seat->number == rank)
            return seat->rank;
    return false;
}

static void close_host(void *context)
{
    struct model_host *host = context;

    TRACE("n%u closes group %04x", host->node->index, (uint16_t)host->comm->id);
    for (const struct seat *seat = host->seats; seat < host->seats + host->n_seats; seat++)
        if (seat->rank && seat->rank->seat == seat)
            broken("n%u closes a group under rank %u", host->node->index, seat->number);
    host->group = nullptr;
    host_review(host);
}

const struct host_ops model_host_ops = {.open = open_host,
                                        .admit = admit,
                                        .refuse = refuse,
                                        .failed = failed,
                                        .attendance = attendance,
                                        .testify = testify,
                                        .resume = resume,
                                        .holds_rank = holds_rank,
                                        .close = close_host};
