#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

/* The joins of one job on this node. */
struct meeting {
    struct list in_cluster, joins;
    struct job job;
    uint64_t base;
    uint32_t place; /* where the job was last said to meet, or NO_VERTEX */
    bool changed;
    struct error missing;
};

static struct meeting *find_meeting(struct cluster *cluster, const struct job *job)
{
    return table_get(&cluster->meeting_by_job, cluster_job_key(cluster, job));
}

static void mark_changed(struct cluster *cluster, struct meeting *meeting)
{
    meeting->changed = cluster->meetings_changed = true;
}

/* Survivors meet at their group's leader. Others meet at the first live daemon from the one that
 * their job hashes to, on which daemons that see the same nodes agree. */
static uint32_t meeting_place(struct cluster *cluster, const struct meeting *meeting)
{
    const struct job *job = &meeting->job;
    uint32_t n = cluster_fabric(cluster)->n_daemons;
    uint64_t words[2];

    if (meeting->base) {
        const struct group *base = table_get(&cluster->groups, meeting->base);

        return base && base->leader != NO_PARTY ? base->parties[base->leader].vertex : NO_VERTEX;
    }
    memcpy(words, &job->key, sizeof(words));

    uint32_t vertex = (uint32_t)(hash_mix(hash_mix(job->uid, words[0]), words[1]) % n);

    while (!linkstate_reaches(cluster->linkstate, vertex))
        vertex = (vertex + 1) % n;
    return vertex;
}

static void object(struct cluster *cluster, const struct meeting *meeting, struct notice *notice)
{
    notice->job = meeting->job;
    cluster_send(cluster, meeting_place(cluster, meeting), MESSAGE_OBJECTION, 0, notice,
                 sizeof(*notice));
}

/* How many ranks to announce. Survivors are announced all at once, so that the leader knows when
 * it has everyone. */
static uint32_t count_waiting(struct cluster *cluster, const struct meeting *meeting)
{
    const struct group *base = table_get(&cluster->groups, meeting->base);
    uint32_t n = 0;

    LIST_EACH (join, &meeting->joins, struct join, in_meeting)
        n += !join->group;
    if (!meeting->base)
        return n;
    return base && base->host && n >= cluster->config.host_ops->attendance(base->host).present ? n
                                                                                               : 0;
}

static void announce(struct cluster *cluster, struct meeting *meeting)
{
    uint32_t total = count_waiting(cluster, meeting), n = 0,
             place = meeting_place(cluster, meeting);
    size_t bytes = sizeof(struct waiting) + total * sizeof(uint32_t);
    struct waiting *waiting = calloc(1, bytes);
    struct notice objection = {};

    if (!waiting)
        return;
    waiting->job = meeting->job;
    waiting->base = meeting->base;
    waiting->value = UINT64_MAX;
    waiting->incarnation = cluster_incarnation(cluster);
    if (meeting->place != NO_VERTEX && (meeting->place != place || total == 0))
        cluster_send(cluster, meeting->place, MESSAGE_WAITING, 0, waiting, sizeof(*waiting));
    LIST_EACH (join, &meeting->joins, struct join, in_meeting) {
        if (join->group || total == 0)
            continue;
        if (n == 0)
            waiting->size = join->size;
        if (join->size == waiting->size)
            waiting->ranks[n++] = join->rank;
        else
            objection.code = fail(&objection.error, COLL_EINVAL, SIZES_DIFFER, join->rank,
                                  join->size, waiting->ranks[0], waiting->size);
        waiting->launched = join->launched;
        waiting->value &= join->value;
    }
    if (n)
        cluster_send(cluster, place, MESSAGE_WAITING, 0, waiting,
                     sizeof(*waiting) + n * sizeof(uint32_t));
    if (objection.code)
        object(cluster, meeting, &objection);
    meeting->place = n ? place : NO_VERTEX;
    meeting->changed = false;
    free(waiting);
}

void meetings_flush(struct cluster *cluster)
{
    cluster->meetings_changed = false;
    LIST_EACH (meeting, &cluster->meetings, struct meeting, in_cluster) {
        if (meeting->changed)
            announce(cluster, meeting);
        if (list_empty(&meeting->joins)) {
            table_remove(&cluster->meeting_by_job, cluster_job_key(cluster, &meeting->job));
            list_remove(&meeting->in_cluster);
            free(meeting);
        }
    }
}

void meetings_renew(struct cluster *cluster)
{
    LIST_EACH (meeting, &cluster->meetings, struct meeting, in_cluster)
        mark_changed(cluster, meeting);
}

void meetings_forget_places(struct cluster *cluster)
{
    LIST_EACH (meeting, &cluster->meetings, struct meeting, in_cluster)
        meeting->place = NO_VERTEX;
    meetings_renew(cluster);
}

bool cluster_join(struct cluster *cluster, struct join *join)
{
    struct job job = {join->key, join->uid, 0};
    struct meeting *meeting = find_meeting(cluster, &job);

    if (!meeting) {
        meeting = malloc(sizeof(*meeting));
        if (!meeting ||
            !table_put(&cluster->meeting_by_job, cluster_job_key(cluster, &job), meeting)) {
            free(meeting);
            return false;
        }
        *meeting = (struct meeting){.job = job, .base = join->base, .place = NO_VERTEX};
        error_set(&meeting->missing, "not all ranks have arrived");
        list_init(&meeting->joins);
        list_add(&cluster->meetings, &meeting->in_cluster);
    }
    join->meeting = meeting;
    join->group = nullptr;
    list_add(&meeting->joins, &join->in_meeting);
    mark_changed(cluster, meeting);
    return true;
}

void cluster_cancel(struct cluster *cluster, struct join *join, bool died)
{
    if (died && !join->group && !join->base) {
        struct notice notice = {.code = COLL_EPEER};

        error_set(&notice.error, "rank %u on node %s exited while the communicator was forming",
                  join->rank, cluster_name(cluster, cluster_self(cluster)));
        object(cluster, join->meeting, &notice);
    }
    list_remove(&join->in_meeting);
    mark_changed(cluster, join->meeting);
}

void cluster_turn_away(struct cluster *cluster, const struct join *join, const struct error *why)
{
    struct notice notice = {.code = COLL_ENOMEM, .absentee = join->rank + 1};

    error_set(&notice.error, "rank %u was refused: %s", join->rank, why->text);
    object(cluster, &(struct meeting){.job = {join->key, join->uid, 0}}, &notice);
}

static void refuse(struct cluster *cluster, struct join *join, int code, const struct error *error)
{
    cluster_cancel(cluster, join, false);
    cluster->config.host_ops->refuse(cluster->config.context, join, code, error);
}

void meetings_tick(struct cluster *cluster)
{
    LIST_EACH (meeting, &cluster->meetings, struct meeting, in_cluster) {
        LIST_EACH (join, &meeting->joins, struct join, in_meeting) {
            struct error error;

            if (join->group || join->deadline_ns > cluster->now_ns)
                continue;
            if (join->base)
                error_set(&error,
                          "rank %u waited longer than COLL_TIMEOUT for the other survivors; "
                          "collctl jobs shows which are late",
                          join->rank);
            else
                error_set(
                    &error,
                    "rank %u gave up waiting for the communicator to form: %s; check that they "
                    "started and that collctl status shows their nodes, or raise COLL_TIMEOUT",
                    join->rank, meeting->missing.text);
            refuse(cluster, join, COLL_ETIMEOUT, &error);
        }
        mark_changed(cluster, meeting);
    }
}

void meeting_on_notice(struct cluster *cluster, const struct message *message)
{
    const struct notice *notice = message->payload;
    struct meeting *meeting = find_meeting(cluster, &notice->job);
    struct error error;

    if (!meeting)
        return;
    error_set(&error, "%.*s", ERROR_TEXT_MAX - 1, notice->error.text);
    if (message->kind == MESSAGE_MISSING) {
        meeting->missing = error;
        return;
    }
    LIST_EACH (join, &meeting->joins, struct join, in_meeting) {
        if (!join->group)
            refuse(cluster, join, notice->code < 0 ? notice->code : COLL_EINVAL, &error);
    }
}

static struct join *find_join(struct meeting *meeting, const struct charter *charter, uint32_t rank)
{
    const uint32_t *origins = charter_origins(charter);

    LIST_EACH (join, &meeting->joins, struct join, in_meeting) {
        if (!join->group && (origins ? join->base && join->rank == origins[rank]
                                     : join->rank == rank && join->size == charter->size)) {
            join->granted_rank = rank;
            return join;
        }
    }
    return nullptr;
}

bool meeting_claim(struct group *group, struct join **joins, uint32_t n)
{
    const struct charter *charter = group->charter;
    struct meeting *meeting = find_meeting(group->cluster, &charter->job);

    if (!meeting)
        return false;
    for (uint32_t rank = 0, found = 0; found < n; rank++)
        if (charter_party_of(charter)[rank] == group->self &&
            !(joins[found++] = find_join(meeting, charter, rank)))
            return false;
    for (uint32_t i = 0; i < n; i++)
        joins[i]->group = group;
    mark_changed(group->cluster, meeting);
    return true;
}

void meeting_settle(struct group *group)
{
    struct cluster *cluster = group->cluster;
    struct meeting *meeting = find_meeting(cluster, &group->charter->job);

    if (!meeting)
        return;
    LIST_EACH (join, &meeting->joins, struct join, in_meeting) {
        if (join->group != group)
            continue;
        if (group->running) {
            cluster_cancel(cluster, join, false);
            cluster->config.host_ops->admit(group->host, join);
        } else if (group->failure.seq != NO_SEQ && group->failure.code != COLL_EPEER) {
            refuse(cluster, join, group->failure.code, &group->failure.error);
        } else {
            /* The next tick announces it, so that a group that cannot form is not retried in a
             * loop. */
            join->group = nullptr;
        }
    }
}
