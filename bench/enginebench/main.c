/* enginebench [--workers N] SHAPE allreduce|bcast BYTES CALLS: prints, as JSON, how long a call
 * keeps the busiest daemon at work when links cost nothing.
 *
 * Every daemon is a real engine with a real plan, and all take turns on one thread. A payload is
 * copied to its landing while no daemon's clock runs, as a NIC would do it. Results are checked. */
#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/collbench/values.h"
#include "daemon/engine/engine.h"
#include "daemon/system/workers.h"
#include "libcoll/core/clock.h"

#define GROUP 1

struct daemon {
    struct pool pool;
    struct transit transit;
    struct engine *engine;
    struct flow *flow;
    struct packet_queue *outbox; /* by peer */

    struct site site;
    float *in, *out;
    bool running;
    uint64_t busy_ns, bytes_sent, bytes_received;
};

struct bench {
    struct fabric *fabric;
    struct daemon *daemons;
    struct crew *crew;
    struct call call;
};

static void *need(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

static char *locate(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count)
{
    struct daemon *daemon = CONTAINER_OF(site, struct daemon, site);

    (void)block, (void)count;
    return (char *)((result ? daemon->out : daemon->in) + from);
}

static void progress(struct site *site, uint64_t delivered, uint64_t consumed)
{
    (void)site, (void)delivered, (void)consumed;
}

static void release(struct site *site)
{
    CONTAINER_OF(site, struct daemon, site)->running = false;
}

static void queue(void *context, uint32_t peer, struct packet *packet)
{
    packet_push(&((struct daemon *)context)->outbox[peer], packet);
}

static bool is_usable(void *context, uint32_t peer)
{
    (void)context, (void)peer;
    return true;
}

static void broken(void *context, uint64_t seq, const char *why)
{
    (void)context, (void)seq;
    errx(EXIT_FAILURE, "the call failed: %s", why);
}

static void suspect(void *context, uint64_t seq)
{
    broken(context, seq, "a frame does not fit it");
}

static struct pattern pattern_of(const struct bench *bench, uint32_t first, uint32_t last)
{
    return (struct pattern){COLL_F32, COLL_SUM, bench->fabric->n_hosts, first, last, 0, 0};
}

static void open_daemon(struct bench *bench, uint32_t vertex, const uint32_t *host_of)
{
    static const struct transit_ops transit_ops = {.send = queue, .usable = is_usable};
    static const struct flow_ops flow_ops = {.suspect = suspect, .broken = broken};
    const struct fabric *fabric = bench->fabric;
    struct daemon *daemon = &bench->daemons[vertex];
    struct pattern own = pattern_of(bench, vertex, vertex);
    struct view *view = need(view_create(fabric, host_of, fabric->n_hosts, true));

    daemon->transit =
        (struct transit){fabric, vertex, &daemon->pool, &transit_ops, .context = daemon};
    daemon->engine = need(engine_create(&daemon->transit));
    engine_set_crew(daemon->engine, bench->crew);
    daemon->flow = need(flow_open(daemon->engine, GROUP, view, &flow_ops, nullptr));
    daemon->outbox = need(calloc(fabric->n_daemons, sizeof(*daemon->outbox)));
    if (vertex >= fabric->n_hosts)
        return;
    daemon->in = need(malloc(bench->call.count * sizeof(float)));
    daemon->out = need(malloc(bench->call.count * sizeof(float)));
    pattern_fill(&own, daemon->in, bench->call.count);
}

static void close_daemon(struct daemon *daemon)
{
    flow_close(daemon->flow);
    transit_clear(&daemon->transit);
    engine_free(daemon->engine);
    pool_trim(&daemon->pool);
    free(daemon->outbox);
    free(daemon->in);
    free(daemon->out);
}

/* Charges the time since '*mark' to a daemon. */
static void charge(struct daemon *daemon, uint64_t *mark)
{
    uint64_t now = clock_ns();

    daemon->busy_ns += now - *mark;
    *mark = now;
}

static void carry(struct daemon *from, struct daemon *to, struct packet *packet)
{
    struct receiver receiver = transit_receiver(&to->transit);
    struct frame frame = packet->frame;
    uint64_t mark = clock_ns();
    struct landing landing = receiver.place(receiver.context, from->transit.self, &frame);

    charge(to, &mark);
    if (landing.at && frame.length)
        memcpy(landing.at, packet->payload, frame.length);
    mark = clock_ns();
    packet->done(packet);
    charge(from, &mark);
    receiver.landed(receiver.context, from->transit.self, &frame, landing, true);
    charge(to, &mark);
    from->bytes_sent += frame.length;
    to->bytes_received += frame.length;
}

/* Returns whether there was work. */
static bool take_turn(struct bench *bench, struct daemon *daemon)
{
    uint64_t mark = clock_ns();
    bool worked = engine_poll(daemon->engine);

    charge(daemon, &mark);
    for (uint32_t peer = 0; peer < bench->fabric->n_daemons; peer++)
        for (struct packet *packet; (packet = packet_pop(&daemon->outbox[peer])); worked = true)
            carry(daemon, &bench->daemons[peer], packet);
    return worked;
}

static bool takes_result(const struct bench *bench, uint32_t host)
{
    return bench->call.kind != CALL_BCAST || host != bench->call.root;
}

static void start_call(struct bench *bench, uint32_t host)
{
    static const struct site_ops ops = {.locate = locate, .progress = progress, .release = release};
    struct daemon *daemon = &bench->daemons[host];
    uint64_t mark = clock_ns();

    daemon->site = (struct site){
        .ops = &ops, .length = bench->call.count, .takes_result = takes_result(bench, host)};
    daemon->running = true;
    run_feed(need(flow_start(daemon->flow, &bench->call, 0, &daemon->site)), UINT64_MAX);
    charge(daemon, &mark);
}

/* Returns the busiest daemon. */
static const struct daemon *run_call(struct bench *bench)
{
    struct daemon *daemons = bench->daemons, *end = daemons + bench->fabric->n_daemons;
    const struct daemon *busiest = daemons;

    for (struct daemon *daemon = daemons; daemon < end; daemon++)
        daemon->busy_ns = daemon->bytes_sent = daemon->bytes_received = 0;
    for (uint32_t host = 0; host < bench->fabric->n_hosts; host++)
        start_call(bench, host);
    for (bool worked = true; worked;) {
        worked = false;
        for (struct daemon *daemon = daemons; daemon < end; daemon++)
            worked |= take_turn(bench, daemon);
    }
    for (const struct daemon *daemon = daemons; daemon < end; daemon++) {
        if (daemon->running)
            broken(nullptr, 0, "it waits for a frame that never comes");
        busiest = daemon->busy_ns > busiest->busy_ns ? daemon : busiest;
    }
    return busiest;
}

static void check(const struct bench *bench)
{
    uint32_t hosts = bench->fabric->n_hosts;
    struct pattern result = pattern_of(bench, 0, bench->call.kind == CALL_BCAST ? 0 : hosts - 1);

    for (uint32_t host = 0; host < hosts; host++)
        if (takes_result(bench, host) &&
            pattern_count_wrong(&result, bench->daemons[host].out, bench->call.count))
            broken(nullptr, 0, "its result is wrong");
}

/* Over all hosts' buffers, so that caches help it no more than they do the call. */
static double memcpy_bytes_per_second(const struct bench *bench)
{
    size_t bytes = bench->call.count * sizeof(float);
    uint64_t least_ns = UINT64_MAX;

    for (uint32_t host = 0; host < bench->fabric->n_hosts; host++) {
        uint64_t start = clock_ns();

        memcpy(bench->daemons[host].out, bench->daemons[host].in, bytes);
        least_ns = min_u64(least_ns, clock_ns() - start);
    }
    return (double)bytes * SECOND / (double)max_u64(least_ns, 1);
}

/* Reports the quickest of the calls. */
static void measure(struct bench *bench, uint64_t calls)
{
    struct daemon best = {.busy_ns = UINT64_MAX};

    for (uint64_t i = 0; i < calls; i++) {
        const struct daemon *busiest = run_call(bench);

        if (busiest->busy_ns < best.busy_ns)
            best = *busiest;
    }
    check(bench);

    json_t *report =
        json_pack("{sf sI sI sf}", "seconds", (double)best.busy_ns / SECOND, "bytes_sent",
                  (json_int_t)best.bytes_sent, "bytes_received", (json_int_t)best.bytes_received,
                  "memcpy_bytes_per_second", memcpy_bytes_per_second(bench));

    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    putchar('\n');
    json_decref(report);
}

static uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);

    if (*end || value < least || value > most)
        errx(2, "'%s' is not a number from %ju to %ju", text, (uintmax_t)least, (uintmax_t)most);
    return value;
}

int main(int argc, char **argv)
{
    struct error error = {"the shape needs two hosts or more"};
    uint64_t workers = 1;

    if (argc > 2 && strcmp(argv[1], "--workers") == 0) {
        workers = parse_number(argv[2], 1, CREW_MAX);
        argc -= 2;
        argv += 2;
    }

    int kind = argc == 5 ? call_kind_by_name(argv[2]) : -1;
    struct bench bench = {.call = {.kind = kind, .type = COLL_F32}};

    if (kind != CALL_ALLREDUCE && kind != CALL_BCAST)
        errx(2, "usage: enginebench [--workers N] SHAPE allreduce|bcast BYTES CALLS");
    bench.call.count = parse_number(argv[3], sizeof(float), GIB) / sizeof(float);

    uint64_t calls = parse_number(argv[4], 1, GIB);

    if (fabric_from_shape(argv[1], &bench.fabric, &error) < 0 || bench.fabric->n_hosts < 2)
        errx(2, "%s", error.text);
    if (bench.call.count * sizeof(float) * bench.fabric->n_hosts > 4 * GIB ||
        bench.fabric->n_daemons > 1024)
        errx(2, "the limits are 1024 daemons, and 4 GiB of input on all hosts together");
    if (workers_start(workers, &bench.crew, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.text);

    uint32_t *host_of = need(calloc(bench.fabric->n_hosts, sizeof(*host_of)));

    bench.daemons = need(calloc(bench.fabric->n_daemons, sizeof(*bench.daemons)));
    for (uint32_t rank = 0; rank < bench.fabric->n_hosts; rank++)
        host_of[rank] = rank;
    for (uint32_t vertex = 0; vertex < bench.fabric->n_daemons; vertex++)
        open_daemon(&bench, vertex, host_of);
    measure(&bench, calls);
    for (uint32_t vertex = 0; vertex < bench.fabric->n_daemons; vertex++)
        close_daemon(&bench.daemons[vertex]);
    workers_stop(bench.crew);
    free(bench.daemons);
    free(host_of);
    fabric_free(bench.fabric);
    return EXIT_SUCCESS;
}
