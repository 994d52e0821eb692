#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define ROUTER_ASKS_TICKS 16 /* how often a router asks whether the group still exists */

struct flow *group_flow(const struct group *group)
{
    return group->flow;
}

const struct view *group_view(const struct group *group)
{
    return group->view;
}

const char *group_node_name(const struct group *group, uint32_t rank)
{
    return cluster_name(group->cluster, charter_hosts(group->charter)[rank]);
}

uint32_t group_late_ranks(const struct group *group, uint64_t seq, uint32_t *lowest)
{
    *lowest = group->late.lowest;
    return group->late.seq == seq && *lowest < group->charter->size ? group->late.ranks : 0;
}

uint32_t group_party(const struct group *group, uint32_t vertex)
{
    const struct party *found = bsearch(&(struct party){.vertex = vertex}, group->charter->parties,
                                        group->charter->n_parties, sizeof(*found), party_compare);

    return found ? (uint32_t)(found - group->charter->parties) : NO_VERTEX;
}

void group_tell_leader(struct group *group, enum message_kind kind, const void *payload,
                       size_t bytes)
{
    cluster_send(group->cluster, group->leader, kind, group->id, payload, bytes);
}

static const struct host_ops *host_ops(const struct group *group)
{
    return group->cluster->config.host_ops;
}

static struct attendance attendance_of(const struct group *group)
{
    if (group->host)
        return host_ops(group)->attendance(group->host);

    uint64_t oldest = group->flow ? flow_oldest(group->flow, NO_VERTEX) : NO_SEQ;

    return (struct attendance){oldest, oldest, true};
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
              cluster_name(group->cluster, group->cluster->config.self), why);
    group_fail(group, &failure);
}

static void fail_for_loss(struct group *group, uint32_t vertex, uint64_t seq)
{
    const char *name = cluster_name(group->cluster, vertex);
    struct failure failure = {.seq = seq, .code = COLL_EPEER};
    uint32_t rank = 0;

    while (rank < group->charter->size && charter_hosts(group->charter)[rank] != vertex)
        rank++;
    if (rank < group->charter->size)
        error_set(&failure.error,
                  "rank %u is lost: its node %s died, restarted its daemon or cannot be reached",
                  rank, name);
    else
        error_set(&failure.error,
                  "router %s, which was aggregating the call, died, restarted or cannot be reached",
                  name);
    group_fail(group, &failure);
}

static void check_parties(struct group *group)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++) {
        const struct party *party = &group->charter->parties[i];

        if (party->vertex == group->cluster->config.self ||
            !cluster_has_lost(group->cluster, party, group->formed_ns))
            continue;
        group->orphaned |= party->vertex == group->leader;
        if (!group->running)
            continue;
        /* A router matters only to the calls that go through it. */
        if (!group_party_is_host(group, i))
            fail_for_loss(group, party->vertex, flow_oldest(group->flow, party->vertex));
        else if (group->host)
            fail_for_loss(group, party->vertex, attendance_of(group).oldest);
    }
}

/* ---- Installation ---- */

static bool charter_is_sound(const struct cluster *cluster, const struct message *message)
{
    const struct charter *charter = message->payload;
    const struct fabric *fabric = cluster_fabric(cluster);

    if (!charter->size || !charter->n_parties ||
        message->bytes != charter_size(charter->size, charter->n_parties))
        return false;
    for (uint32_t i = 0; i < charter->n_parties; i++)
        if (charter->parties[i].vertex >= fabric->n_daemons)
            return false;
    for (uint32_t rank = 0; rank < charter->size; rank++)
        if (charter_hosts(charter)[rank] >= fabric->n_hosts)
            return false;
    return true;
}

static struct group *new_group(struct cluster *cluster, const struct message *message)
{
    struct group *group = malloc(sizeof(*group));
    struct charter *charter = malloc(message->bytes);

    if (!group || !charter || !table_put(&cluster->groups, message->group, group)) {
        free(group);
        free(charter);
        return NULL;
    }
    memcpy(charter, message->payload, message->bytes);
    *group = (struct group){.cluster = cluster,
                            .id = message->group,
                            .formed_ns = cluster->now_ns,
                            .charter = charter,
                            .leader = charter_hosts(charter)[0],
                            .failure.seq = NO_SEQ,
                            .leader_fails_from = NO_SEQ,
                            .suspected = NO_SEQ,
                            .last_suspected = NO_SEQ,
                            .last_waiting = NO_SEQ};
    list_add(&cluster->all_groups, &group->in_cluster);
    return group;
}

static bool open_flow(struct group *group)
{
    static const struct flow_ops ops = {on_suspect, on_broken};
    const struct charter *charter = group->charter;
    struct view *view =
        view_create(cluster_fabric(group->cluster), charter_hosts(charter), charter->size,
                    !group_party_is_host(group, charter->n_parties - 1));

    group->flow = view ? flow_open(group->cluster->engine, group->id, view, &ops, group) : NULL;
    group->view = group->flow ? view : NULL;
    return group->flow != NULL;
}

/* Returns 0, or a COLL_E* code; COLL_EPEER asks for another attempt. */
static int install(struct group *group, struct error *err)
{
    struct cluster *cluster = group->cluster;
    const char *name = cluster_name(cluster, cluster->config.self);
    uint32_t n = 0;

    for (uint32_t rank = 0; rank < group->charter->size; rank++)
        n += charter_hosts(group->charter)[rank] == cluster->config.self;

    struct join **joins = calloc(n + 1, sizeof(*joins));
    int code = 0;

    if (joins && n && !meeting_claim(group, joins, n))
        code = fail(err, COLL_EPEER, "a rank on node %s no longer waits", name);
    else if (!joins || (group->charter->n_parties > 1 && !open_flow(group)))
        code = fail(err, COLL_ENOMEM, "the daemon on node %s is out of memory", name);
    else if (n &&
             !(group->host = host_ops(group)->open(cluster->config.context, group, joins, n, err)))
        code = fail(err, COLL_ENOMEM, "node %s: %s", name, err->text);
    free(joins);
    return code;
}

void group_on_charter(struct cluster *cluster, struct group *group, const struct message *message)
{
    bool leads = message->kind == MESSAGE_FORM;

    if (group || !charter_is_sound(cluster, message) || !(group = new_group(cluster, message)))
        return;
    group->installation.code = install(group, &group->installation.error);
    if (leads != (group->leader == cluster->config.self) || (leads && !leader_start(group)))
        group_close(group);
    else
        group_tell_leader(group, MESSAGE_INSTALLED, &group->installation, sizeof(struct failure));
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
    if (group->lead)
        audit_free(group->lead->audit);
    free(group->lead);
    free(group->charter);
    free(group);
}

void group_review(struct group *group)
{
    if (!group->running || !attendance_of(group).left)
        return;
    if (group->orphaned)
        cluster_send(group->cluster, group->cluster->config.self, MESSAGE_CLOSE, group->id, NULL,
                     0);
    else
        group_tell_leader(group, MESSAGE_LEFT, NULL, 0);
}

static void on_close(struct group *group)
{
    struct attendance attendance = attendance_of(group);

    if (!group->running || attendance.left) {
        group_close(group);
        return;
    }
    /* The leader took this node for lost. */
    group->orphaned = true;
    fail_for_loss(group, group->leader, attendance.oldest);
}

static void on_holds(struct group *group, const struct holds *holds)
{
    struct cluster *cluster = group->cluster;
    struct notice notice = {.job = holds->job, .code = COLL_EINVAL};

    if (!group->host || holds->claimant >= cluster_fabric(cluster)->n_hosts ||
        !host_ops(group)->holds_rank(group->host, holds->rank))
        return;
    error_set(&notice.error, CLAIMED_TWICE, holds->rank,
              cluster_name(cluster, cluster->config.self), cluster_name(cluster, holds->claimant));
    cluster_send(cluster, holds->claimant, MESSAGE_REFUSAL, 0, &notice, sizeof(notice));
}

static void on_verdict(struct group *group, const struct message *message)
{
    struct failure failure = failure_read(message);

    group->leader_fails_from = min_u64(group->leader_fails_from, failure.seq);
    if (apply_failure(group, &failure) && group->host)
        group_review(group);
}

void group_on_message(struct group *group, const struct message *message)
{
    if (message->kind == MESSAGE_GO && !group->running && !group->installation.code) {
        group->running = true;
        meeting_settle(group);
    } else if (message->kind == MESSAGE_VERDICT) {
        on_verdict(group, message);
    } else if (message->kind == MESSAGE_CLOSE) {
        on_close(group);
    } else if (message->kind == MESSAGE_HOLDS) {
        on_holds(group, message->payload);
    } else if (message->kind == MESSAGE_QUESTION && group->host) {
        audit_on_question(group, message->payload);
    }
}

/* A call that has not moved for a whole tick may be one that the ranks disagree about. */
static void report_stall(struct group *group)
{
    uint64_t waiting = attendance_of(group).waiting, seq = group->suspected;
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
    check_parties(group);
    if (group->lead)
        leader_tick(group);
    if (!group->running) {
        if (group->orphaned)
            group_close(group);
        else
            group_tell_leader(group, MESSAGE_INSTALLED, &group->installation,
                              sizeof(struct failure));
        return;
    }
    report_stall(group);
    if (!group->lead && !group->orphaned && group->failure.seq < group->leader_fails_from)
        group_tell_leader(group, MESSAGE_FAIL, &group->failure, sizeof(group->failure));
    if (group->host || group->orphaned || group->cluster->ticks % ROUTER_ASKS_TICKS == 0)
        group_review(group);
}
