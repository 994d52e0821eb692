/* docs/monitoring.md lists these metrics. */
#include <event2/buffer.h>
#include <string.h>

#include "daemon/serve/configs.h"
#include "daemon/serve/host.h"
#include "daemon/serve/watch/habits.h"
#include "daemon/serve/watch/health.h"
#include "daemon/serve/watch/metrics.h"

struct family {
    const char *name; /* a counter's ends with _total */
    const char *help;
};

/* 'labels' holds names and values in turn, and ends with NULL. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, nullptr})

static void put_heading(struct evbuffer *out, struct family family)
{
    evbuffer_add_printf(out, "# HELP colld_%s %s\n# TYPE colld_%s %s\n", family.name, family.help,
                        family.name, strstr(family.name, "_total") ? "counter" : "gauge");
}

static void put_label_value(struct evbuffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            evbuffer_add(out, "\\", 1);
        evbuffer_add(out, (unsigned char)*text < ' ' ? "?" : text, 1);
    }
}

static void put_sample(struct evbuffer *out, const char *name, const char *const *labels,
                       double value)
{
    evbuffer_add_printf(out, "colld_%s", name);
    for (const char *const *label = labels; label && *label; label += 2) {
        evbuffer_add_printf(out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        put_label_value(out, label[1] ? label[1] : "");
        evbuffer_add_printf(out, "\"%s", label[2] ? "" : "}");
    }
    evbuffer_add_printf(out, " %.16g\n", value);
}

static void put_metric(struct evbuffer *out, const char *name, const char *help,
                       const char *const *labels, double value)
{
    put_heading(out, (struct family){name, help});
    put_sample(out, name, labels, value);
}

/* ---- The node ---- */

static void put_cluster(struct server *server, struct evbuffer *out)
{
    const struct configs *configs = server->configs;
    uint32_t up = 0, missing = 0;

    for (uint32_t vertex = 0; vertex < server->fabric->n_daemons; vertex++) {
        bool reached = linkstate_reaches(cluster_linkstate(server->cluster), vertex);

        up += reached;
        missing += !reached && !configs_is_drained(configs, vertex);
    }
    put_metric(out, "info", "This daemon's name and version.",
               LABELS("node", server_name(server), "version", COLL_VERSION), 1);
    put_metric(out, "nodes", "Hosts and routers in the config.", nullptr,
               server->fabric->n_daemons);
    put_metric(out, "nodes_up", "Those that this daemon can reach.", nullptr, up);
    put_metric(out, "nodes_missing", "Those that it cannot, and that are not drained.", nullptr,
               missing);
    put_metric(out, "drained", "Whether this node is drained.", nullptr,
               configs_is_drained(configs, server->self));
    put_metric(out, "config_epoch", "The config in force; 0 is this node's own file.", nullptr,
               (double)configs->running->record->stamp.epoch);
    put_metric(out, "config_problem",
               "Whether the newest config could not be read, stored or opened.", nullptr,
               configs_problem(configs) != nullptr);
}

static void put_work(struct server *server, struct evbuffer *out)
{
    uint64_t groups = 0, calls = server->watch.ended_calls, bytes = 0;
    double longest = 0;
    const struct user *user;

    LIST_EACH (host, &server->hosts, struct host, in_server) {
        groups += host->n_present > 0;
        calls += host->next_seq;
        if (host_waited_seconds(host) > longest)
            longest = host_waited_seconds(host);
    }
    for (size_t at = 0; (user = table_next(&server->users, &at));)
        bytes += user->bytes;
    put_metric(out, "ranks", "Processes that use this daemon.", nullptr,
               (double)server->sessions.count);
    put_metric(out, "communicators", "Communicators with ranks here.", nullptr, (double)groups);
    put_metric(out, "failed_communicators_total",
               "Communicators that ended here after a call had failed.", nullptr,
               (double)server->watch.failed_groups);
    put_metric(out, "calls_total", "Collective calls started here that span several nodes.",
               nullptr, (double)calls);
    put_metric(out, "longest_wait_seconds", "How long the oldest unfinished call has lasted.",
               nullptr, longest);
    put_metric(out, "memory_bytes", "Memory that counts against users' limits.", nullptr,
               (double)bytes);
}

/* ---- Links ---- */

enum {
    LINK_STATES = 3
};

static const struct family link_families[] = {
    {"link_up", "Whether the link to a neighbour is up."},
    {"link_rdma", "Whether it runs over RDMA."},
    {"link_degraded", "Whether it runs over TCP although both ends have RDMA."},
    [LINK_STATES] = {"link_sent_bytes_total", "Bytes sent to a peer, with headers."},
    {"link_received_bytes_total", "Bytes received from a peer, with headers."},
    {"link_sent_frames_total", "Frames sent to a peer."},
    {"link_received_frames_total", "Frames received from a peer."},
    {"link_reconnects_total", "Connections to a peer after the first."},
};

static double link_figure(const struct peer_status *s, size_t family)
{
    const uint64_t figures[ARRAY_LEN(link_families)] = {s->up,
                                                        server_link_flags(s) & LINK_RDMA ? 1 : 0,
                                                        s->degraded,
                                                        s->bytes_sent,
                                                        s->bytes_received,
                                                        s->frames_sent,
                                                        s->frames_received,
                                                        s->reconnects};

    return (double)figures[family];
}

/* Peers other than neighbours may be thousands on each node, so they share one series. */
static void put_links(struct server *server, struct evbuffer *out, size_t family)
{
    const char *name = link_families[family].name;
    struct watched_link link;
    double others = 0;

    put_heading(out, link_families[family]);
    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);) {
        double figure = link_figure(&link.status, family);

        if (health_is_neighbour(server, link.peer))
            put_sample(out, name, LABELS("peer", server->fabric->vertices[link.peer].name), figure);
        else
            others += figure;
    }
    if (family >= LINK_STATES)
        put_sample(out, name, LABELS("peer", "all others"), others);
}

/* ---- Jobs ---- */

static void put_jobs(struct server *server, struct evbuffer *out)
{
    static const struct {
        const char *key;
        struct family family;
    } figures[] = {
        {"ranks", {"job_ranks", "A job's processes here."}},
        {"inside", {"job_ranks_in_calls", "How many of them are in a call, on recent average."}},
        {"seconds", {"job_wait_seconds", "How long its oldest unfinished call has lasted."}},
    };
    json_t *jobs = habits_jobs(server, &(struct inquiry){.is_admin = true}), *job;
    const char *id;

    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        put_heading(out, figures[i].family);
        json_object_foreach(jobs, id, job)
        {
            char uid[24];

            snprintf(uid, sizeof(uid), "%lld", json_integer_value(json_object_get(job, "uid")));
            put_sample(out, figures[i].family.name,
                       LABELS("id", id, "name", json_string_value(json_object_get(job, "label")),
                              "uid", uid),
                       json_number_value(json_object_get(job, figures[i].key)));
        }
    }
    json_decref(jobs);
}

void metrics_write(struct server *server, struct evbuffer *out)
{
    put_cluster(server, out);
    put_work(server, out);
    for (size_t family = 0; family < ARRAY_LEN(link_families); family++)
        put_links(server, out, family);
    if (server->options->metrics_jobs)
        put_jobs(server, out);
}
