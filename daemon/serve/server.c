#include "daemon/serve/server.h"

#include <event2/event.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/serve/clients.h"
#include "daemon/serve/host.h"
#include "daemon/serve/planner.h"
#include "daemon/serve/watch/survey.h"
#include "daemon/system/log.h"
#include "daemon/system/notify.h"
#include "daemon/system/timer.h"
#include "daemon/system/workers.h"
#include "libcoll/core/patience.h"

/* Passes without work before the daemon sleeps. It yields between them, so on a shared processor
 * they cost little, and on its own they span the gap between two calls or chunks. */
#define IDLE_PASSES 512

/* ---- Editions ---- */

void server_enter(struct server *server, const struct edition *edition)
{
    server->fabric = edition->epoch.fabric;
    server->self = edition->epoch.self;
    log_open(server_name(server));
}

struct move {
    struct server *server;
    const struct edition *edition;
};

static bool enter_epoch(void *context)
{
    const struct move *move = context;

    if (!cluster_reconfigure(move->server->cluster, &move->edition->epoch))
        return false;
    server_enter(move->server, move->edition);
    return true;
}

bool server_switch(struct server *server, const struct edition *edition)
{
    const struct epoch *epoch = &edition->epoch;

    return peers_move(server->peers, epoch->fabric, epoch->self, epoch->digest, enter_epoch,
                      &(struct move){server, edition});
}

static void on_learned(void *server, struct record *record)
{
    configs_take(((struct server *)server)->configs, record);
}

/* ---- Between the links and the cluster ---- */

static struct landing place(void *context, uint32_t peer, const struct frame *frame)
{
    struct server *server = context;

    return server->receiver.place(server->receiver.context, peer, frame);
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    struct server *server = context;

    server->stirred |= frame->kind != FRAME_CONTROL;
    if (frame->kind == FRAME_DATA || frame->kind == FRAME_CREDIT)
        server->streams = !(frame->flags & FRAME_STANDING);
    server->receiver.landed(server->receiver.context, peer, frame, landing, whole);
}

uint32_t server_link_flags(const struct peer_status *status)
{
    if (!status->up)
        return 0;
    return LINK_UP | (strcmp(status->transport, "rdma") == 0 ? LINK_RDMA : 0) |
           (status->degraded ? LINK_DEGRADED : 0);
}

static void peer_changed(void *context, uint32_t peer, bool up)
{
    struct server *server = context;
    struct peer_status status = {};

    if (!server->peers)
        return;
    if (up)
        peers_status(server->peers, peer, &status);
    cluster_link_changed(server->cluster, peer, server_link_flags(&status));
}

static void send_packet(void *context, uint32_t peer, struct packet *packet)
{
    struct server *server = context;

    if (server->peers)
        peers_send(server->peers, peer, packet);
    else
        packet_push(&server->unsent, packet);
}

void server_pin(struct server *server, void *start, size_t bytes)
{
    struct error err;

    if (!server->peers)
        return;
    if (!bytes) {
        peers_unpin(server->peers, start);
    } else if (peers_pin(server->peers, start, bytes, &err) < 0 && !server->pin_failed) {
        server->pin_failed = true;
        log_line("some transfers will take an extra copy: %s", err.text);
    }
}

void server_explain_shortage(const struct server *server, const char *what, int cause,
                             struct error *err)
{
    error_set(err, "the daemon on node %s cannot create %s", server_name(server), what);
    if (cause == EMFILE || cause == ETOOMANYREFS)
        error_set(
            err,
            "%s: it has reached its limit of %ld open files; raise LimitNOFILE or ulimit -n for it",
            err->text, sysconf(_SC_OPEN_MAX));
    else
        error_set(err,
                  "%s: %s; check the node's memory, vm.max_map_count, fs.file-max, and the "
                  "daemon's ulimit -v and -f",
                  err->text, strerror(cause));
}

static void pin_pool(void *context, void *start, size_t bytes)
{
    server_pin(context, start, bytes);
}

static bool order_plan(void *context, struct order *order)
{
    struct server *server = context;

    return server->planner && planner_take(server->planner, order);
}

/* Many daemons on one machine, as under collrun, have one worker each and had better spread out. */
static int start_workers(struct server *server, struct error *err)
{
    unsigned workers = server->options->workers;
    cpu_set_t cpus;

    if (workers > 1 && sched_getaffinity(0, sizeof(cpus), &cpus) == 0 &&
        cpus_near_nic("/sys/class/net", workers, &cpus) &&
        sched_setaffinity(0, sizeof(cpus), &cpus) == 0)
        log_line("%u workers keep to the %d processors beside the fastest network interface",
                 workers, CPU_COUNT(&cpus));
    return workers_start(workers, &server->crew, err);
}

static int connect_layers(struct server *server, struct error *err)
{
    const struct options *options = server->options;
    const struct edition *edition = server->configs->running;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    uint64_t incarnation = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    struct cluster_config cluster = {
        .epoch = edition->epoch,
        .incarnation = incarnation,
        .grace_ns = (uint64_t)((options->dead_after - options->detour_after) * SECOND),
        .host_ops = &host_ops,
        .send = send_packet,
        .pin = pin_pool,
        .crew = server->crew,
        .answer = survey_answer,
        .delegate = order_plan,
        .context = server};
    struct peers_config peers = {.base = server->base,
                                 .fabric = server->fabric,
                                 .self = server->self,
                                 .digest = edition->epoch.digest,
                                 .record = edition->record,
                                 .crew = server->crew,
                                 .key_path = options->key,
                                 .incarnation = incarnation,
                                 .silence_ns = (uint64_t)(options->detour_after * SECOND),
                                 .receiver = {place, landed, server},
                                 .changed = peer_changed,
                                 .learned = on_learned};

    server->planner = planner_create(server->base);
    if (!server->planner)
        return fail(err, -ENOMEM, "cannot set up the event loop; check ulimit -n");
    server->cluster = cluster_create(&cluster, clock_ns());
    if (!server->cluster)
        return fail(err, -ENOMEM, "out of memory");
    server->receiver = cluster_receiver(server->cluster);
    return peers_create(&peers, &server->peers, err);
}

/* ---- The loop ---- */

void server_tick(struct server *server, uint64_t now_ns)
{
    cluster_tick(server->cluster, now_ns);
    configs_tick(server->configs);
    clients_tick(server);
    hosts_meter(server);
    watch_tick(server);
}

static void on_tick([[maybe_unused]] evutil_socket_t fd, [[maybe_unused]] short what, void *context)
{
    struct server *server = context;

    server_tick(server, clock_ns());
    timer_start_on_beat(event_base_get_running_event(server->base), CLUSTER_TICK_NS);
}

static void on_signal([[maybe_unused]] evutil_socket_t signal, [[maybe_unused]] short what,
                      void *context)
{
    ((struct server *)context)->stopping = true;
}

/* Frames leave before ranks are woken, since a woken rank may take this processor. */
bool server_pass(struct server *server)
{
    bool busy = peers_poll(server->peers);

    busy |= hosts_poll(server);
    do {
        cluster_poll(server->cluster);
        peers_flush(server->peers);
    } while (cluster_poll(server->cluster));
    busy |= hosts_wake(server) || server->stirred;
    server->stirred = false;
    server->requests_end_ns = 0;
    return busy;
}

static void loop(struct server *server)
{
    struct patience patiences[2] = {};

    for (unsigned idle = IDLE_PASSES; !server->stopping;) {
        bool busy = server_pass(server), sleep = false;

        idle = busy ? 0 : idle + (idle < IDLE_PASSES);
        /* Also straight after work: those who got it can run before this daemon looks for more. */
        if (!server->has_backlog &&
            (idle >= IDLE_PASSES || !patience_yield(&patiences[server->streams], idle)))
            sleep = hosts_rest(server) && peers_arm(server->peers);

        event_base_loop(server->base, EVLOOP_ONCE | (sleep ? 0 : EVLOOP_NONBLOCK));
    }
}

static int serve(struct server *server, struct error *err)
{
    const struct timeval period = {0, CLUSTER_TICK_NS / 1000};
    struct event *events[] = {
        evtimer_new(server->base, on_tick, server),
        evsignal_new(server->base, SIGTERM, on_signal, server),
        evsignal_new(server->base, SIGINT, on_signal, server),
    };
    int rc = 0;

    for (size_t i = 0; i < ARRAY_LEN(events); i++)
        if (!events[i] || event_add(events[i], i == 0 ? &period : nullptr) < 0)
            rc = fail(err, -ENOMEM, "cannot set up the event loop");

    if (rc == 0 && (rc = clients_listen(server, err)) == 0) {
        log_line("serving at %s, as one of %u daemons in a %s fabric", server->options->socket,
                 server->fabric->n_daemons, fabric_kind_names[server->fabric->kind]);

        struct notifier *notifier = notify_ready(server->base);
        loop(server);
        notify_stopping(notifier);
    }
    for (size_t i = 0; i < ARRAY_LEN(events); i++)
        if (events[i])
            event_free(events[i]);
    return rc;
}

void server_close(struct server *server)
{
    struct peers *peers = server->peers;

    planner_free(server->planner);
    server->planner = nullptr;
    watch_close(server);
    server->peers = nullptr;
    if (peers)
        peers_free(peers);
    clients_close(server);
    packets_finish(&server->unsent);
    cluster_free(server->cluster);
    workers_stop(server->crew);
    table_clear(&server->occupants);
    table_clear(&server->users);
    json_decref(server->ended);
    log_open("");
    configs_close(server->configs);
    if (server->base)
        event_base_free(server->base);
}

int server_open(struct server *server, const struct options *options, struct error *err)
{
    *server = (struct server){.options = options, .listener = -1};
    list_init(&server->clients);
    list_init(&server->reorders);
    list_init(&server->hosts);
    list_init(&server->hot_hosts);

    server->base = event_base_new();
    if (!server->base)
        return fail(err, -ENOMEM, "cannot create the event loop; check ulimit -n");

    int rc = configs_open(server, err);

    if (rc == 0)
        rc = start_workers(server, err);
    if (rc == 0)
        rc = connect_layers(server, err);
    return rc < 0 ? rc : watch_open(server, err);
}

int server_run(const struct options *options, struct error *err)
{
    struct server server;
    int rc = server_open(&server, options, err);

    if (rc == 0)
        rc = serve(&server, err);
    server_close(&server);
    return rc;
}
