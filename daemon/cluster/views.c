/* A group changes its view in two steps. The leader proposes one; each host builds it, holds its
 * new calls, and tells how many it has started. The leader then commits the view from the highest
 * of these on. Calls before that finish on their old view, so none is disturbed.
 *
 * Only the first leader does this. Its loss fails the group, which then needs no new view. */
#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

/* The leader's record of views. */
struct change {
    uint64_t digest; /* of what the newest view was made from */
    uint64_t committed_from, highest_seq;
    uint32_t committed, proposed, retired, oldest_view;
    bool use_routers;
    uint32_t unanswered;
    bool answered[]; /* by party */
};

/* ---- What to avoid ---- */

static bool is_down(struct cluster *cluster, uint32_t from, uint32_t to)
{
    const struct link_entry *link = linkstate_link(cluster->linkstate, from, to);

    return !linkstate_reaches(cluster->linkstate, from) || (link && !(link->flags & LINK_UP));
}

const struct outlook *cluster_outlook(struct cluster *cluster)
{
    const struct fabric *fabric = cluster_fabric(cluster);
    struct outlook *outlook = &cluster->outlook;

    if (!outlook->stale)
        return outlook;
    outlook->stale = false;
    outlook->digest = 0;
    outlook->n_arcs = 0;
    outlook->routers_fit = true;
    for (uint32_t vertex = fabric->n_hosts; vertex < fabric->n_daemons; vertex++)
        if (!linkstate_reaches(cluster->linkstate, vertex) || cluster_is_drained(cluster, vertex))
            outlook->routers_fit = false;
    for (uint32_t i = 0; i < fabric->n_arcs && outlook->n_arcs < AVOIDED_MAX; i++) {
        const struct arc *arc = &fabric->arcs[i];

        if (arc->from < fabric->n_daemons && arc->to < fabric->n_daemons &&
            (is_down(cluster, arc->from, arc->to) || is_down(cluster, arc->to, arc->from) ||
             cluster_is_drained(cluster, arc->from) || cluster_is_drained(cluster, arc->to))) {
            outlook->arcs[outlook->n_arcs++] = i;
            outlook->digest = hash_mix(outlook->digest, i);
        }
    }
    return outlook;
}

/* Routers serve a group only if today's are exactly those that know it. */
static bool can_use_routers(struct group *group)
{
    const struct fabric *fabric = cluster_fabric(group->cluster);
    uint32_t known = 0;

    for (uint32_t party = group->charter->n_hosts; party < group->charter->n_parties; party++)
        known += !group->parties[party].lost && group->parties[party].vertex - fabric->n_hosts <
                                                    fabric->n_daemons - fabric->n_hosts;
    return known && known == fabric->n_daemons - fabric->n_hosts &&
           cluster_outlook(group->cluster)->routers_fit;
}

static uint64_t view_digest(uint64_t epoch, uint64_t avoided, bool use_routers)
{
    return hash_mix(hash_mix(epoch, avoided), use_routers);
}

/* ---- The leader ---- */

/* To one party, or with NO_PARTY to all that have yet to answer. */
static void send_proposal(struct group *group, uint32_t only)
{
    const struct change *change = group->lead->change;
    const struct outlook *outlook = cluster_outlook(group->cluster);
    size_t tail = change->proposed > change->committed ? outlook->n_arcs * sizeof(uint32_t) : 0;
    struct proposal *proposal = malloc(sizeof(*proposal) + tail);

    if (!proposal)
        return;
    *proposal = (struct proposal){change->committed_from, change->committed, change->proposed,
                                  change->retired, change->use_routers};
    memcpy(proposal->avoided, outlook->arcs, tail);
    for (uint32_t party = 0; party < group->charter->n_parties; party++)
        if (only == NO_PARTY ? !change->answered[party] : party == only)
            group_tell(group, party, MESSAGE_VIEW, proposal, sizeof(*proposal) + tail);
    free(proposal);
}

static void propose(struct group *group, uint64_t digest, bool use_routers)
{
    struct change *change = group->lead->change;

    change->digest = digest;
    change->use_routers = use_routers;
    change->proposed++;
    change->highest_seq = 0;
    change->oldest_view = UINT32_MAX;
    change->unanswered = 0;
    for (uint32_t party = 0; party < group->charter->n_parties; party++) {
        change->answered[party] =
            group->parties[party].lost || !(use_routers || group_party_is_host(group, party));
        change->unanswered += !change->answered[party];
    }
    send_proposal(group, NO_PARTY);
}

static bool has_lost_a_host(const struct group *group)
{
    for (uint32_t party = 0; party < group->charter->n_hosts; party++)
        if (group->parties[party].lost)
            return true;
    return false;
}

void views_review(struct group *group, bool repeat)
{
    const struct charter *charter = group->charter;
    struct lead *lead = group->lead;

    if (!lead || !group->flow || !group->running || has_lost_a_host(group))
        return;

    bool use_routers = can_use_routers(group);
    uint64_t first = view_digest(charter->epoch, 0, charter->n_parties > charter->n_hosts);
    uint64_t digest = view_digest(group->cluster->config.epoch.digest,
                                  cluster_outlook(group->cluster)->digest, use_routers);

    if (digest == (lead->change ? lead->change->digest : first)) {
        if (repeat && lead->change && lead->change->unanswered)
            send_proposal(group, NO_PARTY);
    } else if (lead->change ||
               (lead->change = calloc(1, sizeof(struct change) + charter->n_parties))) {
        propose(group, digest, use_routers);
    }
}

void views_on_readiness(struct group *group, uint32_t party, const struct readiness *readiness)
{
    struct change *change = group->lead->change;

    if (!change || readiness->proposed != change->proposed)
        return;
    if (!change->unanswered)
        send_proposal(group, party);
    if (change->answered[party])
        return;
    change->answered[party] = true;
    if (group_party_is_host(group, party)) {
        change->highest_seq = max_u64(change->highest_seq, readiness->next_seq);
        change->oldest_view = (uint32_t)min_u64(change->oldest_view, readiness->oldest_view);
    }
    if (--change->unanswered)
        return;
    change->committed = change->proposed;
    change->committed_from = change->highest_seq;
    change->retired = change->oldest_view;
    for (uint32_t host = 0; host < group->charter->n_hosts; host++)
        send_proposal(group, host);
}

/* ---- A party ---- */

static struct view *build_view(struct group *group, const struct proposal *proposal,
                               size_t n_avoided)
{
    struct view *view = group_make_view(group, proposal->use_routers);
    uint32_t n_arcs = cluster_fabric(group->cluster)->n_arcs;

    if (!view || (n_avoided && !(view->avoided = calloc(n_arcs + 1, sizeof(bool))))) {
        view_free(view);
        return nullptr;
    }
    view->number = proposal->proposed;
    for (size_t i = 0; i < n_avoided; i++)
        view->avoided[min_u64(proposal->avoided[i], n_arcs)] = true;
    return view;
}

/* A party that cannot build the view stays silent, and tries again when the leader repeats it. */
void views_on_proposal(struct group *group, const struct message *message)
{
    const struct proposal *proposal = message->payload;

    flow_commit(group->flow, proposal->committed, proposal->committed_from);
    group->retired_views = (uint32_t)max_u64(group->retired_views, proposal->retired);
    if (proposal->proposed > group->ready.proposed && proposal->proposed > proposal->committed) {
        struct view *view =
            build_view(group, proposal, (message->bytes - sizeof(*proposal)) / sizeof(uint32_t));

        if (view && flow_propose(group->flow, view))
            group->ready = (struct readiness){flow_next_seq(group->flow), proposal->proposed,
                                              flow_oldest_view(group->flow)};
    }
    if (proposal->proposed > proposal->committed && proposal->proposed == group->ready.proposed)
        group_tell_leader(group, MESSAGE_VIEW_READY, &group->ready, sizeof(group->ready));
    group->holding = group->host && !flow_next_view(group->flow);
    if (group->host && !group->holding)
        group->cluster->config.host_ops->resume(group->host);
}
