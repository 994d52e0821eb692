#include "daemon/serve/reorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/map/map.h"
#include "daemon/system/errand.h"

#define EFFORT_PER_FLOW 4000
#define EFFORT_MAX (50 * MAP_EFFORT_BRIEF)
#define FLOW_BYTES 128 /* the mapper's memory, roughly */

struct reorder {
    /* The event loop's. */
    struct list in_server;
    struct errand *errand;
    struct client *client; /* NULL once it has gone */
    uint32_t uid;

    /* The thread's. It parses a fabric of its own, since the daemon's may be replaced. */
    struct record *record;
    uint32_t n_ranks, n_flows, *hosts;
    int arena, answer;
    uint64_t offset;
    int code;
};

static int read_flows(const struct reorder *reorder, struct traffic_flow *flows)
{
    size_t bytes = reorder->n_flows * sizeof(struct weighted_edge);
    struct weighted_edge *edges = malloc(bytes + 1);

    if (!edges)
        return COLL_ENOMEM;

    bool sound = pread(reorder->arena, edges, bytes, (off_t)reorder->offset) == (ssize_t)bytes;

    for (uint32_t i = 0; sound && i < reorder->n_flows; i++) {
        sound = edges[i].from < reorder->n_ranks && edges[i].to < reorder->n_ranks;
        flows[i] = (struct traffic_flow){edges[i].from, edges[i].to, (double)edges[i].weight};
    }
    free(edges);
    return sound ? COLL_OK : COLL_EINVAL;
}

static bool write_order(const struct reorder *reorder, const struct traffic_matrix *traffic)
{
    uint64_t effort = min_u64(MAP_EFFORT_BRIEF + traffic->n_flows * EFFORT_PER_FLOW, EFFORT_MAX);
    size_t bytes = reorder->n_ranks * sizeof(uint32_t);
    uint32_t *slot_of = malloc(bytes);
    struct fabric *fabric = nullptr;
    struct error unused;
    bool written = slot_of &&
                   !fabric_parse(reorder->record->config.bytes, reorder->record->config.length, "",
                                 &fabric, &unused) &&
                   !map_reorder(fabric, traffic, reorder->hosts, effort, slot_of) &&
                   write(reorder->answer, slot_of, bytes) == (ssize_t)bytes;

    fabric_free(fabric);
    free(slot_of);
    return written;
}

static void run(void *work)
{
    struct reorder *reorder = work;
    struct traffic_matrix traffic = {reorder->n_ranks, reorder->n_flows,
                                     calloc(reorder->n_flows + 1, sizeof(*traffic.flows))};

    reorder->code = traffic.flows ? read_flows(reorder, traffic.flows) : COLL_ENOMEM;
    if (!reorder->code && !write_order(reorder, &traffic))
        reorder->code = COLL_ENOMEM;
    free(traffic.flows);
}

static void done(void *work)
{
    struct reorder *reorder = work;
    struct error err;

    list_remove(&reorder->in_server);
    if (!reorder->client)
        return;
    error_set(&err, reorder->code == COLL_EINVAL ? "the daemon cannot read a sound list of edges"
                                                 : "the daemon has no memory to reorder the ranks");
    if (reorder->code)
        client_refuse(reorder->client, reorder->code, &err);
    else
        client_reply(reorder->client, &(struct reply){}, reorder->answer);
}

static void release(void *work)
{
    struct reorder *reorder = work;

    if (reorder->arena >= 0)
        close(reorder->arena);
    if (reorder->answer >= 0)
        close(reorder->answer);
    record_release(reorder->record);
    free(reorder->hosts);
    free(reorder);
}

/* The view may be of an earlier config. A host that has left since is about to fail the group, so
 * any other will do in its place. */
static uint32_t host_now(const struct server *server, const struct view *view, uint32_t member)
{
    uint32_t host = fabric_find(server->fabric, view->fabric->vertices[view->members[member]].name);

    return host < server->fabric->n_hosts ? host : 0;
}

static struct reorder *prepare(struct client *client, const struct occupant *occupant,
                               const struct view *view, const struct request *request)
{
    struct reorder *reorder = malloc(sizeof(*reorder));

    if (!reorder)
        return nullptr;
    *reorder = (struct reorder){.client = client,
                                .uid = client->uid,
                                .record = record_hold(client->server->configs->running->record),
                                .n_ranks = view->n_ranks,
                                .n_flows = request->edges.n[0],
                                .hosts = malloc(view->n_ranks * sizeof(uint32_t)),
                                .arena = fcntl(occupant->member->arena.fd, F_DUPFD_CLOEXEC, 0),
                                .answer = memfd_create("coll-order", MFD_CLOEXEC),
                                .offset = request->edges.offset};
    if (!reorder->hosts || reorder->arena < 0 || reorder->answer < 0) {
        release(reorder);
        return nullptr;
    }
    for (uint32_t member = 0; member < view->n_members; member++) {
        uint32_t host = host_now(client->server, view, member);

        for (uint32_t p = view->first[member]; p < view->first[member + 1]; p++)
            reorder->hosts[view->rank_at[p]] = host;
    }
    return reorder;
}

static bool user_is_reordering(const struct client *client)
{
    LIST_EACH (reorder, &client->server->reorders, struct reorder, in_server) {
        if (reorder->uid == client->uid)
            return true;
    }
    return false;
}

int reorder_start(struct client *client, const struct occupant *occupant,
                  const struct request *request, struct error *err)
{
    static const struct errand_ops ops = {run, done, release};
    struct server *server = client->server;
    struct flow *flow = occupant->host->flow;
    const struct view *view = flow ? flow_next_view(flow) : nullptr;

    if (!flow || request->edges.n[0] > REORDER_EDGES_MAX)
        return fail(err, COLL_EINVAL, "the daemon reorders up to %u edges, on two nodes or more",
                    REORDER_EDGES_MAX);
    if (!view || server->configs->running->alone || user_is_reordering(client))
        return fail(err, COLL_ETIMEOUT, "the daemon on node %s is not ready to reorder ranks",
                    server_name(server));
    if (!user_has_memory(client->user, (uint64_t)request->edges.n[0] * FLOW_BYTES, err))
        return COLL_ENOMEM;

    struct reorder *reorder = prepare(client, occupant, view, request);
    struct errand *errand = reorder ? errand_start(server->base, &ops, reorder) : nullptr;

    if (!errand) {
        server_explain_shortage(server, "a thread to reorder ranks", errno, err);
        return COLL_ENOMEM;
    }
    reorder->errand = errand;
    list_add(&server->reorders, &reorder->in_server);
    client->state = CLIENT_ASKING;
    return COLL_OK;
}

void reorder_forsake(struct server *server, const struct client *client)
{
    LIST_EACH (reorder, &server->reorders, struct reorder, in_server) {
        if (reorder->client == client)
            reorder->client = nullptr;
    }
}

void reorders_close(struct server *server)
{
    LIST_EACH (reorder, &server->reorders, struct reorder, in_server) {
        list_remove(&reorder->in_server);
        errand_cancel(reorder->errand);
    }
}
