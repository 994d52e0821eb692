#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"
#include "tests/unit/chaos_world.h"

/* Daemons that have no path for this long may give each other up. A daemon looks once a tick, so it
 * may miss a shorter spell with a path. */
#define ESTRANGING_NS (2700 * MILLISECOND)
#define UNNOTICED_NS (400 * MILLISECOND)
/* After this much calm, all have noticed every fault and every repair. */
#define NOTICED_NS (5 * SECOND)

/* ---- Who can reach whom ---- */

static uint32_t reached_from(const struct node *start)
{
    uint32_t reached = node_bit(start);

    for (uint32_t visited = 0; reached != visited;) {
        const struct node *node = next_node(reached & ~visited, nullptr);

        visited |= node_bit(node);
        EACH_NODE (peer, node->connected & ~reached)
            if ((node->config->neighbours[node->index] & node_bit(peer)) &&
                link_works(&node->ends[peer->index]))
                reached |= node_bit(peer);
    }
    return reached;
}

static bool is_estranged(const struct end *end)
{
    const struct node *a = end->node, *b = end->far->node;
    uint64_t since = max_u64(end->apart_ns, max_u64(a->started_ns, b->started_ns));

    return a->cluster && b->cluster && !(a->reached & node_bit(b)) &&
           world.now_ns - since >= ESTRANGING_NS;
}

static void note_path(struct end *end, bool exists)
{
    if (is_estranged(end))
        end->estranged_ns = world.now_ns;
    if (exists)
        end->together_ns = world.now_ns;
    else if (world.now_ns - end->together_ns > UNNOTICED_NS)
        end->apart_ns = world.now_ns;
}

void judge_links(void)
{
    world.links_changed = false;
    for (uint32_t left = ALL_NODES, part; left; left &= ~part) {
        part = reached_from(next_node(left, nullptr));
        EACH_NODE (node, part) {
            EACH_NODE (peer, node->reached ^ part)
                note_path(&node->ends[peer->index], part & node_bit(peer));
            node->reached = part;
        }
    }
}

void judge_death(struct node *node)
{
    for (struct end *end = node->ends; end < node->ends + NODES; end++)
        if (is_estranged(end))
            end->estranged_ns = end->far->estranged_ns = world.now_ns;
    node->died_ns = world.now_ns;
}

static bool any_died(uint32_t nodes, uint64_t since_ns)
{
    EACH_NODE (node, nodes)
        if (!node->cluster || node->died_ns >= since_ns)
            return true;
    return false;
}

/* Whether two of these daemons may have given each other up while both were alive. */
static bool were_split(uint32_t nodes, uint64_t since_ns)
{
    if (nodes & world.retired)
        return true;
    EACH_NODE (node, nodes)
        EACH_NODE (peer, nodes)
            if (node->ends[peer->index].estranged_ns >= since_ns ||
                is_estranged(&node->ends[peer->index]))
                return true;
    return false;
}

static bool may_have_lost(uint32_t nodes, uint32_t culprits, uint64_t since_ns)
{
    return any_died(culprits, since_ns) || were_split(nodes | culprits, since_ns);
}

/* Whether these daemons have lost none of their number, and are in touch. */
static bool are_whole(uint32_t nodes, uint64_t since_ns)
{
    return !(nodes & ~next_node(nodes, nullptr)->reached) && !may_have_lost(nodes, nodes, since_ns);
}

/* ---- No error without a fault that explains it ---- */

/* As a set; empty if the sentence has no such words. */
static uint32_t node_after(const char *words, const struct error *error)
{
    const char *at = strstr(error->text, words);

    return at ? 1u << strtoul(at + strlen(words), nullptr, 10) : 0;
}

static bool is_explained(const struct comm *comm, const struct failure *failure)
{
    uint32_t culprit = node_after("its node n", &failure->error);
    uint32_t router = node_after("router n", &failure->error);

    if (failure->code == COLL_EMISMATCH)
        return failure->seq == comm->odd_seq;
    if (failure->code != COLL_EPEER)
        return failure->code == COLL_ENOMEM && comm->job->lacked_memory;
    if (strstr(failure->error.text, "(removed)"))
        return world.config != world.configs;
    if (culprit)
        return any_died(culprit, comm->job->started_ns) || were_split(comm->nodes, comm->asked_ns);
    if (router)
        return may_have_lost(comm->nodes, router, comm->asked_ns - SECOND);
    return failure->seq >= comm->left_at;
}

void judge_failure(const struct model_host *host, const struct failure *failure)
{
    if (!is_explained(host->comm, failure))
        broken("no fault explains this on n%u: %s", host->node->index, failure->error.text);
}

void judge_refusal(const struct rank *rank, int code, const struct error *error)
{
    const struct model_job *job = rank->job;
    uint32_t nodes = 0;
    bool excused = world.disturbed_ns > job->started_ns + SECOND && code == COLL_ETIMEOUT;

    TRACE("n%u refuses a rank: %s", rank->node->index, error->text);
    for (const struct rank *other = job->ranks; other < job->ranks + job->size; other++) {
        excused |= !other->alive || other->delays;
        nodes |= node_bit(other->node);
    }
    if (code == COLL_ENOMEM && job->lacked_memory)
        return;
    if (rank->seat || (code != COLL_ETIMEOUT && code != COLL_EPEER) ||
        (!excused && !were_split(nodes, job->started_ns)))
        broken("no fault explains this on n%u: %s", rank->node->index, error->text);
}

void judge_survivors(const struct comm *comm)
{
    const struct comm *base = comm->base;

    for (uint32_t i = 0, kept = 0; i < base->size; i++) {
        const struct rank *rank = base->ranks[i];

        if (kept < comm->size && comm->ranks[kept] == rank)
            kept++;
        else if (comm_in_use(rank) == base && !were_split(base->nodes, base->asked_ns))
            broken("the survivors leave out a rank on n%u for no reason", rank->node->index);
    }
}

void judge_dissent(const struct rank *rank, const struct comm *comm)
{
    const struct comm *meeting = comm->base ? comm->base : comm;

    if (!were_split(meeting->nodes, meeting->asked_ns))
        broken("others get group %04x, but its rank on n%u does not", (uint16_t)comm->id,
               rank->node->index);
}

/* ---- Views ---- */

static bool should_avoid(const struct node *node, const struct arc *arc)
{
    const struct config *config = node->config;

    if (max_u64(arc->from, arc->to) >= config->fabric->n_daemons)
        return false;

    const struct node *from = config->node_at[arc->from], *to = config->node_at[arc->to];

    return !(node->reached & node_bit(from)) || !link_works(&from->ends[to->index]) ||
           config->drained[arc->from] || config->drained[arc->to];
}

void judge_view(const struct model_host *host, const struct view *view)
{
    const struct node *node = host->node;
    const struct config *config = node->config;
    struct comm *comm = host->comm;

    /* A call that one host has started keeps its view. And a new group sets out on the plain one.
     */
    if (!comm->started_ns[host->next_seq])
        comm->started_ns[host->next_seq] = world.now_ns;
    if (comm->started_ns[host->next_seq] <
            max_u64(world.disturbed_ns, comm->asked_ns) + NOTICED_NS ||
        !are_whole(comm->nodes, comm->asked_ns))
        return;
    if (view->fabric != config->fabric)
        broken("n%u starts a call on an old fabric", node->index);
    if (view->use_routers && (config->members & ~config->hosts & ~node->reached))
        broken("n%u starts a call with routers, though one is gone", node->index);
    for (uint32_t i = 0; i < config->fabric->n_arcs; i++)
        if ((view->avoided && view->avoided[i]) != should_avoid(node, &config->fabric->arcs[i]))
            broken("n%u starts a call on a view that is wrong about a link", node->index);
}

/* ---- Deadlines ---- */

static void judge_hosts(uint64_t calm_ns, void (*judge)(const struct model_host *host))
{
    if (world.now_ns - world.disturbed_ns != calm_ns)
        return;
    EACH_NODE (node, world.ranked)
        if (node_runs(node))
            LIST_EACH (host, &node->hosts, struct model_host, in_node) {
                if (host->group && host->n_present && host->comm->admitted)
                    judge(host);
            }
}

static void demand_news_of_rank(const struct model_host *host)
{
    const struct comm *comm = host->comm;

    if (host->failure.seq > comm->left_at && are_whole(comm->nodes, comm->asked_ns))
        broken("n%u has not heard within 1 s that a rank is dead", host->node->index);
}

static void demand_progress(const struct model_host *host)
{
    const struct comm *comm = host->comm;
    uint64_t seq = calls_oldest(host);
    uint32_t routers = 0;

    for (const struct config *config = world.configs; config <= world.config; config++)
        routers |= config->members & ~config->hosts;
    if (seq < min_u64(host->failure.seq, min_u64(comm->odd_seq, comm->left_at)) &&
        comm->n_posted[seq] == comm->size &&
        comm->posted_ns[seq] <= world.disturbed_ns + SECOND / 2 &&
        are_whole(comm->nodes | routers, comm->asked_ns))
        broken("call %" PRIu64 " of group %04x on n%u pauses for 3 s, although there is a path",
               seq, (uint16_t)comm->id, host->node->index);
}

static void demand_news_of_node(const struct model_host *host)
{
    const struct comm *comm = host->comm;

    if (host->failure.seq == NO_SEQ &&
        ((comm->nodes & ~host->node->reached) || any_died(comm->nodes, comm->asked_ns)))
        broken("n%u has not heard within 5 s that a node is gone", host->node->index);
}

static void after_one_second(void *)
{
    judge_hosts(SECOND, demand_news_of_rank);
}

static void after_three_seconds(void *)
{
    judge_hosts(3 * SECOND, demand_progress);
}

static void after_five_seconds(void *)
{
    judge_hosts(5 * SECOND, demand_news_of_node);
}

void judge_disturbance(bool of_ranks_only)
{
    if (of_ranks_only && world.now_ns - world.disturbed_ns >= NOTICED_NS)
        after(SECOND, after_one_second, nullptr);
    world.disturbed_ns = world.now_ns;
    after(3 * SECOND, after_three_seconds, nullptr);
    after(5 * SECOND, after_five_seconds, nullptr);
}

/* ---- Nothing left behind ---- */

const char *judge_leftovers(void)
{
    EACH_NODE (node, world.config->members) {
        const struct cluster *cluster = node->cluster;

        if (!list_empty(&cluster->all_groups) || !list_empty(&node->hosts))
            return "a daemon keeps a group";
        if (!list_empty(&cluster->meetings))
            return "a daemon keeps a meeting";
        if (cluster->pool.n_taken)
            return "a daemon keeps buffers";
        for (const struct config *config = world.configs; config < world.config; config++)
            if (cluster_uses(cluster, config->fabric))
                return "a daemon keeps an old fabric";
        for (uint32_t vertex = 0; vertex < world.config->fabric->n_daemons; vertex++)
            if (!linkstate_reaches(cluster->linkstate, vertex))
                return "a daemon has not rejoined";
    }
    return nullptr;
}
