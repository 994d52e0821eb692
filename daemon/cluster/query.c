#include "daemon/cluster/query.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define REPEAT_TICKS 3

struct query {
    struct list in_cluster;
    uint64_t id, ticks;
    const struct query_ops *ops;
    void *context;
    size_t bytes;
    char question[QUESTION_BYTES_MAX];
    uint32_t awaited; /* no daemon below this one is waited for any more */
    bool answered[];  /* by daemon */
};

static bool is_awaited(struct cluster *cluster, const struct query *query, uint32_t vertex)
{
    return !query->answered[vertex] && linkstate_reaches(cluster->linkstate, vertex);
}

static void ask(struct cluster *cluster, const struct query *query)
{
    for (uint32_t vertex = 0; vertex < cluster_fabric(cluster)->n_daemons; vertex++)
        if (is_awaited(cluster, query, vertex))
            cluster_send(cluster, vertex, MESSAGE_QUERY, query->id, query->question, query->bytes);
}

struct query *query_start(struct cluster *cluster, const void *question, size_t bytes,
                          const struct query_ops *ops, void *context)
{
    struct query *query = bytes <= QUESTION_BYTES_MAX
                              ? calloc(1, sizeof(*query) + cluster_fabric(cluster)->n_daemons)
                              : nullptr;

    if (!query)
        return nullptr;
    query->id = hash_mix(cluster->config.incarnation, ++cluster->queries_started);
    query->ops = ops;
    query->context = context;
    query->bytes = bytes;
    memcpy(query->question, question, bytes);
    list_add(&cluster->queries, &query->in_cluster);
    ask(cluster, query);
    return query;
}

void query_cancel(struct query *query)
{
    list_remove(&query->in_cluster);
    free(query);
}

static void end(struct cluster *cluster, struct query *query)
{
    for (uint32_t vertex = 0; vertex < cluster_fabric(cluster)->n_daemons; vertex++)
        if (!query->answered[vertex])
            query->ops->silent(query->context, cluster_name(cluster, vertex));
    query->ops->ended(query->context);
    query_cancel(query);
}

static bool is_complete(struct cluster *cluster, struct query *query)
{
    uint32_t n = cluster_fabric(cluster)->n_daemons;

    while (query->awaited < n && !is_awaited(cluster, query, query->awaited))
        query->awaited++;
    return query->awaited == n;
}

void query_on_question(struct cluster *cluster, const struct message *message)
{
    const struct cluster_config *config = &cluster->config;
    size_t bytes = message->bytes;
    void *answer =
        config->answer ? config->answer(config->context, message->payload, &bytes) : nullptr;

    if (answer)
        cluster_send(cluster, message->from, MESSAGE_ANSWER, message->group, answer, bytes);
    free(answer);
}

void query_on_answer(struct cluster *cluster, const struct message *message)
{
    LIST_EACH (query, &cluster->queries, struct query, in_cluster) {
        if (query->id != message->group || query->answered[message->from])
            continue;
        query->answered[message->from] = true;
        query->ops->answered(query->context, message->payload, message->bytes);
        if (is_complete(cluster, query))
            end(cluster, query);
    }
}

void queries_tick(struct cluster *cluster)
{
    LIST_EACH (query, &cluster->queries, struct query, in_cluster) {
        if (++query->ticks * CLUSTER_TICK_NS > QUERY_DEADLINE_NS || is_complete(cluster, query))
            end(cluster, query);
        else if (query->ticks % REPEAT_TICKS == 0)
            ask(cluster, query);
    }
}

void queries_end(struct cluster *cluster)
{
    LIST_EACH (query, &cluster->queries, struct query, in_cluster)
        end(cluster, query);
}
