#include "daemon/serve/watch/health.h"

#include <string.h>

#include "daemon/link/rdma.h"
#include "daemon/serve/configs.h"
#include "daemon/serve/watch/answers.h"

#define FAULTS_TOLD 32
#define BUSIEST_TOLD 2
#define IDLE_BYTES_PER_SECOND (16 * KIB) /* heartbeats and questions come to less */

bool health_is_neighbour(const struct server *server, uint32_t peer)
{
    return linkstate_link(cluster_linkstate(server->cluster), server->self, peer) != nullptr;
}

static json_t *describe_link(const struct server *server, const struct watched_link *link)
{
    const struct peer_status *s = &link->status;

    return json_pack(
        "{s:s,s:s,s:b,s:s?,s:b,s:b,s:b,s:o,s:o,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:i}", "from",
        server_name(server), "to", server->fabric->vertices[link->peer].name, "up", s->up,
        "transport", s->up ? s->transport : nullptr, "degraded", s->degraded, "other_config",
        s->other_config, "neighbour", health_is_neighbour(server, link->peer), "address",
        answer_text(s->address), "why", answer_text(s->why), "bytes_sent",
        (json_int_t)s->bytes_sent, "bytes_received", (json_int_t)s->bytes_received, "frames_sent",
        (json_int_t)s->frames_sent, "frames_received", (json_int_t)s->frames_received, "reconnects",
        (json_int_t)s->reconnects, "sending", (json_int_t)link->load.sending, "receiving",
        (json_int_t)link->load.receiving, "rails", (int)s->rails);
}

static json_t *describe_rdma(const struct rdma_counters *counters)
{
#define COUNT(name) #name, (json_int_t)counters->name
    return counters
               ? json_pack("{sI sI sI sI sI sI sI sI sI sI}", COUNT(chunks), COUNT(chunk_bytes),
                           COUNT(send_requests), COUNT(doorbells), COUNT(receive_requests),
                           COUNT(receive_doorbells), COUNT(completions), COUNT(registrations),
                           COUNT(copies), COUNT(bytes_bounced))
               : nullptr;
#undef COUNT
}

json_t *health_links(struct server *server, const struct inquiry *inquiry)
{
    json_t *links = json_array();
    struct watched_link link;
    const char *start = inquiry ? inquiry_operand(inquiry) : "";
    bool is_asked = strncasecmp(server_name(server), start, strlen(start)) == 0;

    for (const void *at = nullptr; is_asked && peers_next_link(server->peers, &at, &link);)
        json_array_append_new(links, describe_link(server, &link));
    return json_pack("{s:o,s:o*}", "links", links, "rdma",
                     describe_rdma(peers_rdma_counters(server->peers)));
}

/* Keeps 'busiest' in descending order. */
static void rank_link(struct watched_link *busiest, struct watched_link link)
{
    for (struct watched_link *at = busiest; at < busiest + BUSIEST_TOLD; at++)
        if (link.load.sending > at->load.sending) {
            struct watched_link lower = *at;

            *at = link;
            link = lower;
        }
}

static void count_link(json_t *counts, const struct peer_status *status)
{
    const char *state = !status->up ? "down" : status->degraded ? "degraded" : status->transport;

    json_object_set_new(counts, state,
                        json_integer(json_integer_value(json_object_get(counts, state)) + 1));
}

json_t *health_describe(struct server *server, [[maybe_unused]] const struct inquiry *inquiry)
{
    json_t *counts = json_object(), *links = json_array();
    struct watched_link link, busiest[BUSIEST_TOLD] = {};
    struct link_load load = {};

    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);) {
        count_link(counts, &link.status);
        load.sending += link.load.sending;
        load.receiving += link.load.receiving;
        if (link.status.up && !link.status.degraded)
            rank_link(busiest, link);
        else if (json_array_size(links) < FAULTS_TOLD || health_is_neighbour(server, link.peer))
            json_array_append_new(links, describe_link(server, &link));
    }
    for (size_t i = 0; i < BUSIEST_TOLD && busiest[i].load.sending > IDLE_BYTES_PER_SECOND; i++)
        json_array_append_new(links, describe_link(server, &busiest[i]));

    const char *problem = configs_problem(server->configs);

    return json_pack("{s:s,s:o*,s:I,s:o,s:I,s:I,s:o}", "version", COLL_VERSION, "problem",
                     problem ? answer_text(problem) : nullptr, "ranks",
                     (json_int_t)server->sessions.count, "counts", counts, "sending",
                     (json_int_t)load.sending, "receiving", (json_int_t)load.receiving, "links",
                     links);
}
