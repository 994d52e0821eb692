/* Each rank makes the calls that the story releases, several at a time. When one fails, or when the
 * story says so, it meets the survivors. They go on with the old communicator if all are there and
 * none saw a failure, as after coll_agree(), and otherwise with the new one. */
#include <string.h>

#include "tests/unit/chaos_world.h"

#define JOIN_TIMEOUT_NS (10 * SECOND)
#define FLOOD 100 /* small calls at a time, which use up standing credit */
#define SAW_NO_FAILURE (UINT64_C(1) << 63)

static uint64_t flags_of(const struct rank *rank)
{
    return ~(UINT64_C(1) << (rank - rank->job->ranks));
}

static void join(struct rank *rank, uint64_t key, uint64_t round)
{
    memcpy(&rank->join.key, (uint64_t[]){key, round}, 2 * sizeof(uint64_t));
    rank->joining = true;
    if (!cluster_join(rank->node->cluster, &rank->join))
        broken("the simulation ran out of memory");
}

static void join_job(struct rank *rank)
{
    struct model_job *job = rank->job;

    rank->join = (struct join){.rank = (uint32_t)(rank - job->ranks),
                               .size = job->size,
                               .launched = true,
                               .deadline_ns = world.now_ns + JOIN_TIMEOUT_NS,
                               .value = UINT64_MAX};
    join(rank, world.latency_ns + job->size, (uint64_t)(job - world.jobs));
}

static void meet_survivors(struct rank *rank, bool failed)
{
    struct seat *seat = rank->seat;
    const struct comm *comm = seat->host->comm;

    TRACE("n%u: rank %u of group %04x meets the survivors", rank->node->index, seat->number,
          (uint16_t)comm->id);
    rank->join = (struct join){.rank = seat->number,
                               .size = comm->size,
                               .deadline_ns = UINT64_MAX,
                               .base = comm->id,
                               .value = flags_of(rank) & ~(failed ? SAW_NO_FAILURE : 0)};
    join(rank, comm->id, seat->rounds++);
}

/* ---- Communicators ---- */

static struct comm *find_comm(uint64_t id)
{
    LIST_EACH (comm, &world.comms, struct comm, in_world) {
        if (comm->id == id)
            return comm;
    }
    return nullptr;
}

struct comm *comm_of(struct group *group, const struct join *join)
{
    struct comm *comm = find_comm(group_id(group));
    const struct comm *base = find_comm(join->base);

    if (comm)
        return comm;
    comm = allocate(sizeof(*comm));
    *comm = (struct comm){.job = CONTAINER_OF(join, struct rank, join)->job,
                          .base = base,
                          .id = group_id(group),
                          .value = group_value(group),
                          .asked_ns = world.now_ns,
                          .size = group_size(group),
                          .limit = 1 + chaos_draw(2),
                          .agree_at = NO_SEQ,
                          .odd_seq = NO_SEQ,
                          .left_at = NO_SEQ};
    list_add(&world.comms, &comm->in_world);
    for (uint32_t i = 0; i < comm->size; i++) {
        comm->ranks[i] = base ? base->ranks[group_origins(group)[i]] : &comm->job->ranks[i];
        comm->nodes |= node_bit(comm->ranks[i]->node);
    }
    return comm;
}

/* The first rank to get a group binds all its other ranks to it. */
static void promise(struct comm *comm)
{
    uint64_t value = UINT64_MAX;

    comm->admitted = true;
    for (uint32_t i = 0; i < comm->size; i++) {
        struct rank *rank = comm->ranks[i];

        if (rank->joining && !rank->promised && comm_in_use(rank) == comm->base)
            rank->promised = comm;
        else if (rank->alive)
            judge_dissent(rank, comm);
        value &= comm->base ? flags_of(rank) : UINT64_MAX;
    }
    if (value != (comm->value | SAW_NO_FAILURE))
        broken("the survivors agree on a value that is not the AND of theirs");
    if (comm->base)
        judge_survivors(comm);
}

void rank_admit(struct rank *rank, struct seat *seat)
{
    struct comm *comm = seat->host->comm;
    const struct comm *base = comm->base;

    TRACE("n%u: rank %u of %u gets group %04x", rank->node->index, seat->number, comm->size,
          (uint16_t)comm->id);
    if (!comm->admitted)
        promise(comm);
    if (rank->promised && rank->promised != comm)
        judge_dissent(rank, rank->promised);
    if (comm->value & ~rank->join.value)
        broken("the survivors agree on a flag that one of them lacks");
    rank->promised = nullptr;
    rank->joining = false;
    rank->spare = rank->seat;
    rank->seat = seat;
    if (base && base->size == comm->size && (comm->value & SAW_NO_FAILURE)) {
        rank->seat = rank->spare;
        rank->spare = seat;
    }
    node_stir(rank->node);
}

void comms_release(enum activity activity)
{
    LIST_EACH (comm, &world.comms, struct comm, in_world) {
        if (activity == ACTIVITY_AGREE && comm->agree_at == NO_SEQ)
            comm->agree_at = comm->limit;
        comm->limit =
            min_u64(comm->limit + 1 + chaos_draw(max_u64(comm->job->depth, 3)), COMM_CALLS);
    }
    EACH_NODE (node, world.ranked | world.retired)
        node_stir(node);
}

/* ---- Ranks ---- */

void job_start(void)
{
    struct model_job *job = &world.jobs[world.n_jobs++];
    uint32_t nodes = 0;

    job->started_ns = world.now_ns;
    EACH_NODE (node, world.ranked)
        if (node->cluster && (job == world.jobs || world.ending || chaos_draw(2)))
            nodes |= node_bit(node);
    for (uint32_t left = nodes; left; job->size++) {
        bool extra = job->size + __builtin_popcount(left) < JOB_RANKS && !chaos_draw(5);
        struct node *node = draw_node(extra ? nodes : left);

        job->ranks[job->size] = (struct rank){.job = job, .node = node, .alive = true};
        left &= ~node_bit(node);
        node_stir(node);
    }
    job->depth = job->size <= 5 && !chaos_draw(8) ? FLOOD : 1 + chaos_draw(4);
    for (size_t i = 0; job->size && i < ARRAY_LEN(job->calls); i++)
        job->calls[i] = world.ending && i
                            ? job->calls[0]
                            : call_draw(job->size, job->depth == FLOOD || chaos_draw(2));
    TRACE("a job of %u ranks starts", job->size);
}

void rank_exit(struct rank *rank)
{
    if (!rank->alive)
        return;
    TRACE("a rank on n%u exits", rank->node->index);
    if (rank->joining)
        cluster_cancel(rank->node->cluster, &rank->join, true);
    rank->alive = rank->joining = false;
    rank->seat = rank->spare = nullptr;
    LIST_EACH (host, &rank->node->hosts, struct model_host, in_node) {
        for (uint32_t i = 0; host->group && i < host->n_seats; i++)
            if (host->seats[i].rank == rank)
                seat_leave(&host->seats[i]);
    }
    node_wake(rank->node);
}

static void advance(struct rank *rank)
{
    struct seat *seat = rank->seat;
    const struct model_host *host = seat->host;
    struct comm *comm = host->comm;

    while (seat->completed < min_u64(seat->posted, host->failure.seq) &&
           host->delivered[seat->completed])
        seat->completed++;
    for (; seat->posted < min_u64(comm->limit, seat->completed + rank->job->depth) &&
           (seat->agreed || seat->posted < comm->agree_at);
         seat->posted++) {
        comm->n_posted[seat->posted]++;
        comm->posted_ns[seat->posted] = world.now_ns;
    }
    if (seat->completed < seat->posted && seat->completed >= host->failure.seq) {
        meet_survivors(rank, true);
    } else if (seat->completed == comm->agree_at && !seat->agreed) {
        seat->agreed = true;
        meet_survivors(rank, false);
    } else if (seat->completed == comm->limit && world.ending) {
        rank_exit(rank);
    }
}

void ranks_advance(struct node *node)
{
    for (struct model_job *job = world.jobs; job < world.jobs + world.n_jobs; job++)
        for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
            if (rank->node != node || !rank->alive || rank->joining || rank->delays)
                continue;
            if (rank->spare)
                seat_leave(rank->spare);
            rank->spare = nullptr;
            if (rank->seat)
                advance(rank);
            else
                join_job(rank);
        }
}

struct rank *rank_draw(const struct node *node)
{
    struct rank *live[JOBS * JOB_RANKS];
    unsigned n = 0;

    for (struct model_job *job = world.jobs; job < world.jobs + world.n_jobs; job++)
        for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
            if (rank->alive && (!node || rank->node == node))
                live[n++] = rank;
    return n ? live[chaos_draw(n)] : node ? rank_draw(nullptr) : nullptr;
}
