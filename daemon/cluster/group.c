#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define ROUTER_ASKS_TICKS 16 /* how often a router asks whether the group still exists */

struct flow *group_flow(const struct group *group)
{
    return group->flow;
}

uint64_t group_id(const struct group *group)
{
    return group->id;
}

uint32_t group_size(const struct group *group)
{
    return group->charter->size;
}

uint32_t group_hosts(const struct group *group)
{
    return group->charter->n_hosts;
}

uint64_t group_window_bytes(const struct group *group)
{
    return group->charter->window_bytes;
}

uint64_t group_value(const struct group *group)
{
    return group->charter->value;
}

const uint32_t *group_origins(const struct group *group)
{
    return charter_origins(group->charter);
}

static uint32_t vertex_of_rank(const struct group *group, uint32_t rank)
{
    return group->parties[charter_party_of(group->charter)[rank]].vertex;
}

const char *group_node_name(const struct group *group, uint32_t rank)
{
    return cluster_name(group->cluster, vertex_of_rank(group, rank));
}

void group_name_partners(const struct group *group, void (*name)(void *context, const char *node),
                         void *context)
{
    bool leads = group->self == group->leader;

    for (uint32_t party = leads ? 0 : group->leader; party < group->charter->n_hosts; party++) {
        if (!group->parties[party].lost)
            name(context, cluster_name(group->cluster, group->parties[party].vertex));
        if (!leads)
            return;
    }
}

uint32_t group_late_ranks(const struct group *group, uint64_t seq, uint32_t *lowest)
{
    *lowest = group->late.lowest;
    return group->late.seq == seq && *lowest < group->charter->size ? group->late.ranks : 0;
}

uint32_t group_party(const struct group *group, uint32_t vertex)
{
    const struct charter *charter = group->charter;
    const struct party *found = charter_find(charter, vertex);

    if (found && group->parties[found - charter->parties].vertex == vertex)
        return (uint32_t)(found - charter->parties);
    /* Vertices have been renumbered since the charter. */
    for (uint32_t party = 0; party < charter->n_parties; party++)
        if (group->parties[party].vertex == vertex)
            return party;
    return NO_PARTY;
}

void group_renumber(struct group *group, const uint32_t *renumbered)
{
    for (struct standing *party = group->parties;
         party < group->parties + group->charter->n_parties; party++)
        if (party->vertex != NO_VERTEX)
            party->vertex = renumbered[party->vertex];
}

void group_tell(struct group *group, uint32_t party, enum message_kind kind, const void *payload,
                size_t bytes)
{
    cluster_send(group->cluster, group->parties[party].vertex, kind, group->id, payload, bytes);
}

void group_tell_leader(struct group *group, enum message_kind kind, const void *payload,
                       size_t bytes)
{
    if (group->leader != NO_PARTY)
        group_tell(group, group->leader, kind, payload, bytes);
}

struct view *group_make_view(const struct group *group, bool use_routers)
{
    const struct fabric *fabric = cluster_fabric(group->cluster);
    uint32_t size = group->charter->size, *hosts = calloc(size + 1, sizeof(*hosts));
    bool sound = hosts;

    for (uint32_t rank = 0; sound && rank < size; rank++)
        sound = (hosts[rank] = vertex_of_rank(group, rank)) < fabric->n_hosts;

    struct view *view = sound ? view_create(fabric, hosts, size, use_routers) : nullptr;

    if (view)
        view->window_bytes = group->charter->window_bytes;
    free(hosts);
    return view;
}

static const struct host_ops *host_ops(const struct group *group)
{
    return group->cluster->config.host_ops;
}

struct attendance group_attendance(const struct group *group)
{
    if (group->host)
        return host_ops(group)->attendance(group->host);

    uint64_t oldest = group->flow ? flow_oldest(group->flow) : NO_SEQ;

    return (struct attendance){oldest, oldest, 0, true};
}

/* ---- Failure ---- */

struct failure failure_read(const struct message *message)
{
    struct failure failure = *(const struct failure *)message->payload;

    error_set(&failure.error, "%.*s", ERROR_TEXT_MAX - 1, failure.error.text);
    return failure;
}

static bool apply_failure(struct group *group, const struct failure *failure)
{
    if (failure->seq >= group->failure.seq)
        return false;
    group->failure = *failure;
    if (group->flow)
        flow_fail(group->flow, failure->seq);
    if (group->host)
        host_ops(group)->failed(group->host, failure);
    return true;
}

void group_fail(struct group *group, const struct failure *failure)
{
    if (!apply_failure(group, failure))
        return;
    if (group->lead)
        leader_pass_verdict(group);
    else
        group_tell_leader(group, MESSAGE_FAIL, failure, sizeof(*failure));
}

const struct failure *group_failure(const struct group *group)
{
    return &group->failure;
}

static void on_suspect(void *context, uint64_t seq)
{
    struct group *group = context;

    group->suspected = min_u64(group->suspected, seq);
}

static void on_broken(void *context, uint64_t seq, const char *why)
{
    struct group *group = context;
    struct failure failure = {.seq = seq, .code = COLL_ENOMEM};

    error_set(&failure.error, "the daemon on node %s cannot run the call: %s",
              cluster_name(group->cluster, cluster_self(group->cluster)), why);
    group_fail(group, &failure);
}

/* ---- Installation ---- */

static bool charter_is_sound(const struct cluster *cluster, const struct message *message)
{
    const struct charter *charter = message->payload;
    const struct fabric *fabric = cluster_fabric(cluster);

    if (!charter->size || charter->n_hosts > charter->n_parties ||
        !window_is_valid(charter->window_bytes) || message->bytes != charter_size(charter))
        return false;
    for (uint32_t i = 0; i < charter->n_parties; i++)
        if (charter->parties[i].vertex >= fabric->n_daemons ||
            (charter->parties[i].vertex < fabric->n_hosts) != (i < charter->n_hosts) ||
            (i && charter->parties[i].vertex <= charter->parties[i - 1].vertex))
            return false;
    for (uint32_t rank = 0; rank < charter->size; rank++)
        if (charter_party_of(charter)[rank] >= charter->n_hosts)
            return false;
    return true;
}

static struct group *new_group(struct cluster *cluster, const struct message *message)
{
    struct group *group = malloc(sizeof(*group));
    struct charter *charter = malloc(message->bytes);
    struct standing *parties =
        calloc(((const struct charter *)message->payload)->n_parties, sizeof(*parties));

    if (!group || !charter || !parties || !table_put(&cluster->groups, message->group, group)) {
        free(group);
        free(charter);
        free(parties);
        return nullptr;
    }
    memcpy(charter, message->payload, message->bytes);
    for (uint32_t i = 0; i < charter->n_parties; i++)
        parties[i].vertex = charter->parties[i].vertex;
    *group = (struct group){.cluster = cluster,
                            .id = message->group,
                            .formed_ns = cluster->now_ns,
                            .charter = charter,
                            .parties = parties,
                            .failure.seq = NO_SEQ,
                            .leader_fails_from = NO_SEQ,
                            .suspected = NO_SEQ,
                            .last_suspected = NO_SEQ,
                            .last_waiting = NO_SEQ};
    group->self = group_party(group, cluster_self(cluster));
    list_add(&cluster->all_groups, &group->in_cluster);
    return group;
}

static void on_planned(void *context)
{
    struct group *group = context;

    if (group->host)
        group->cluster->config.host_ops->resume(group->host);
}

static bool open_flow(struct group *group)
{
    static const struct flow_ops ops = {on_suspect, on_broken, on_planned};
    struct view *view = group_make_view(group, group->charter->n_parties > group->charter->n_hosts);

    group->flow = view ? flow_open(group->cluster->engine, group->id, view, &ops, group) : nullptr;
    return group->flow != nullptr;
}

/* Returns 0, or a COLL_E* code; COLL_EPEER asks for another attempt. */
static int install(struct group *group, struct error *err)
{
    struct cluster *cluster = group->cluster;
    const char *name = cluster_name(cluster, cluster_self(cluster));
    uint32_t n = 0;

    for (uint32_t rank = 0; rank < group->charter->size; rank++)
        n += charter_party_of(group->charter)[rank] == group->self;

    struct join **joins = calloc(n + 1, sizeof(*joins));
    int code = 0;

    if (joins && n && !meeting_claim(group, joins, n))
        code = fail(err, COLL_EPEER, "a rank on node %s no longer waits", name);
    else if (!joins || (group->charter->n_hosts > 1 && !open_flow(group)))
        code = fail(err, COLL_ENOMEM, "the daemon on node %s is out of memory", name);
    else if (n &&
             !(group->host = host_ops(group)->open(cluster->config.context, group, joins, n, err)))
        code = fail(err, COLL_ENOMEM, "node %s: %s", name, err->text);
    free(joins);
    return code;
}

static void report_installation(struct group *group)
{
    struct installation answer = {group->installation, group->running, 0};

    group_tell_leader(group, MESSAGE_INSTALLED, &answer, sizeof(answer));
}

/* All parties must plan on the same fabric, and a daemon that has restarted may have ranks that
 * nobody has vouched for. A successor only completes what the first leader began, since a daemon
 * that lacks the group may have closed it. In each case the job meets anew. */
static bool is_welcome(const struct cluster *cluster, const struct message *message)
{
    const struct charter *charter = message->payload;

    if (charter->epoch != cluster->config.epoch.digest || !charter_is_sound(cluster, message))
        return false;

    const struct party *self = charter_find(charter, cluster_self(cluster));

    if (!self || self->incarnation != cluster_incarnation(cluster))
        return false;
    if (message->kind == MESSAGE_FORM)
        return self == charter->parties;
    return self != charter->parties && message->from == charter->parties[0].vertex;
}

void group_on_charter(struct cluster *cluster, const struct message *message)
{
    bool leads = message->kind == MESSAGE_FORM;

    if (!is_welcome(cluster, message)) {
        if (!leads)
            cluster_send(cluster, message->from, MESSAGE_INSTALLED, message->group,
                         &(struct installation){.failure.code = COLL_EPEER},
                         sizeof(struct installation));
        return;
    }

    struct group *group = new_group(cluster, message);

    if (!group)
        return;
    if (leads && !leader_start(group, false)) {
        group_close(group);
        return;
    }
    group->installation.code = install(group, &group->installation.error);
    report_installation(group);
}

/* ---- Running, and the end ---- */

void group_close(struct group *group)
{
    if (!group->running)
        meeting_settle(group);
    flow_close(group->flow);
    if (group->host)
        host_ops(group)->close(group->host);
    table_remove(&group->cluster->groups, group->id);
    list_remove(&group->in_cluster);
    leader_free(group->lead);
    free(group->parties);
    free(group->charter);
    free(group);
}

void group_review(struct group *group)
{
    if (group->running && group_attendance(group).left)
        group_tell_leader(group, MESSAGE_LEFT, nullptr, 0);
    /* The survivors here may all be waiting now. */
    if (group->failure.seq != NO_SEQ)
        meetings_renew(group->cluster);
}

/* Until the group runs here, any host may lead it without this daemon's knowing. */
static bool may_lead(const struct group *group, uint32_t party)
{
    return party == group->leader ||
           (!group->running && !group->lead && group_party_is_host(group, party));
}

/* The sender is done with this daemon: the group is over, or the sender has given it up. A leader
 * that has restarted knows nothing of the group, which others may be running. */
static void on_close(struct group *group, uint32_t party, const uint64_t *incarnation)
{
    bool knows = party == group->self || *incarnation == group->charter->parties[party].incarnation;

    if (may_lead(group, party) && knows && (!group->running || group_attendance(group).left))
        group_close(group);
    else
        losses_add(group, party);
}

void group_start(struct group *group)
{
    if (group->running || group->installation.code)
        return;
    group->running = true;
    meeting_settle(group);
}

void group_on_holds(struct group *group, const struct holds *holds)
{
    struct cluster *cluster = group->cluster;
    struct notice notice = {.job = holds->job, .code = COLL_EINVAL};

    if (!group->host || !group->running || holds->claimant >= cluster_fabric(cluster)->n_hosts ||
        !host_ops(group)->holds_rank(group->host, holds->rank))
        return;
    error_set(&notice.error, CLAIMED_TWICE, holds->rank,
              cluster_name(cluster, cluster_self(cluster)), cluster_name(cluster, holds->claimant));
    cluster_send(cluster, holds->claimant, MESSAGE_REFUSAL, 0, &notice, sizeof(notice));
}

static void on_verdict(struct group *group, uint32_t party, const struct message *message)
{
    struct failure failure = failure_read(message);

    if (party == group->leader)
        group->leader_fails_from = min_u64(group->leader_fails_from, failure.seq);
    if (apply_failure(group, &failure) && group->host)
        group_review(group);
}

void group_on_message(struct group *group, uint32_t party, const struct message *message)
{
    if (message->kind == MESSAGE_INSTALL)
        report_installation(group);
    else if (message->kind == MESSAGE_GO)
        group_start(group);
    else if (message->kind == MESSAGE_VERDICT)
        on_verdict(group, party, message);
    else if (message->kind == MESSAGE_CLOSE)
        on_close(group, party, message->payload);
    else if (message->kind == MESSAGE_LOSSES && party == group->leader)
        losses_on_list(group, message);
    else if (message->kind == MESSAGE_QUESTION && group->host)
        audit_on_question(group, message->payload);
    else if (message->kind == MESSAGE_VIEW && group->flow && party == 0)
        views_on_proposal(group, message);
}

/* A call that has not moved for a whole tick may be one that the ranks disagree about. */
static void report_stall(struct group *group)
{
    uint64_t waiting = group_attendance(group).waiting, seq = group->suspected;
    uint64_t steps = group->flow ? flow_steps(group->flow) : 0;

    if (waiting == group->last_waiting && steps == group->last_steps)
        seq = min_u64(seq, waiting);
    /* A suspicion waits a tick too, so that the majority has arrived when the odd rank is named. */
    if (seq < group->failure.seq && (seq != group->suspected || seq == group->last_suspected))
        group_tell_leader(group, MESSAGE_STALLED, &seq, sizeof(seq));
    group->last_waiting = waiting;
    group->last_steps = steps;
    group->last_suspected = group->suspected;
}

void group_tick(struct group *group)
{
    losses_tick(group);
    if (group->leader == NO_PARTY) {
        group_close(group);
        return;
    }
    if (group->lead)
        leader_tick(group);
    if (!group->running) {
        report_installation(group);
        return;
    }
    report_stall(group);
    if (!group->lead && group->failure.seq < group->leader_fails_from)
        group_tell_leader(group, MESSAGE_FAIL, &group->failure, sizeof(group->failure));
    if (group->holding)
        group_tell_leader(group, MESSAGE_VIEW_READY, &group->ready, sizeof(group->ready));
    if (group->flow)
        flow_retire_views(group->flow, group->host ? UINT32_MAX : group->retired_views);
    if ((group->host || group->cluster->ticks % ROUTER_ASKS_TICKS == 0) &&
        group_attendance(group).left)
        group_tell_leader(group, MESSAGE_LEFT, nullptr, 0);
}
