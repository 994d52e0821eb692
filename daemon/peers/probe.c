/* Measures links for collctl doctor. All daemons start together and first time small round trips.
 * Then each claims one neighbour at a time, and sends it bursts that double until they last long
 * enough to time. So the most that a job can meet is the rest of one burst. */
#include <sodium.h>
#include <stdlib.h>

#include "daemon/peers/parts.h"
#include "libcoll/core/clock.h"

#define PING_ROUNDS 3
#define PING_ROUND_NS (150 * MILLISECOND)
#define PINGS_PER_ROUND 8
#define BURST_NS (25 * MILLISECOND)
#define SECOND_BURST_NS (4 * BURST_NS) /* so that a busy processor matters less */
#define BURST_FIRST_BYTES (32 * KIB)
#define BURST_MAX_BYTES (256 * MIB)
#define BURST_FRAMES 4 /* or more, to stay within the ballast */
#define LONG_BURSTS 3
#define ANSWER_NS (2 * SECOND)
#define RETRY_MAX_NS (20 * MILLISECOND)
#define PROBE_MAX_NS (60 * SECOND)

/* In frame.control.message. An answer repeats the question's 'group', which is when it was sent. */
enum probe_message {
    PLAIN_HEARTBEAT,
    PING, /* 'hops' counts those still to follow */
    PONG,
    BALLAST,
    CLAIM, /* also the last frame of a burst; one of the next three answers it */
    GRANTED,
    TAKEN,
    IN_USE,
    RELEASE,
};

static char ballast[MIB];

/* Without memory or a connection, the answer's deadline passes. */
static void say(struct connection *connection, enum probe_message message, uint64_t stamp,
                uint16_t count, uint32_t length)
{
    struct packet *packet = connection ? calloc(1, sizeof(*packet)) : nullptr;

    if (!packet)
        return;
    packet->frame = (struct frame){.kind = FRAME_HEARTBEAT,
                                   .hops = count,
                                   .length = length,
                                   .group = stamp,
                                   .control.message = message};
    packet->payload = ballast;
    packet->done = free_packet;
    connection_send(connection, packet);
}

static bool has_guest(const struct probe *probe)
{
    return probe->guest && clock_ns() < probe->guest_until_ns;
}

/* ---- The measuring end ---- */

/* At a random time, so that two daemons do not claim each other for ever. */
static void go_on_soon(struct probe *probe)
{
    probe->target = nullptr;
    timer_start(probe->timer, randombytes_uniform(RETRY_MAX_NS));
}

static void conclude(struct probe *probe, enum probe_outcome outcome)
{
    struct link_measure *measure = &probe->target->watch.measure;

    measure->outcome = outcome;
    if (outcome != PROBE_MEASURED)
        measure->rate = 0;
    say(probe->target->current, RELEASE, 0, 0, 0);
    go_on_soon(probe);
}

/* A link keeps the order of long frames only within one 'group'. */
static void load_rail(struct probe *probe, struct connection *connection)
{
    uint32_t length = (uint32_t)min_u64(probe->burst_bytes / BURST_FRAMES, sizeof(ballast));

    for (uint64_t sent = length; sent < probe->burst_bytes; sent += length)
        say(connection, BALLAST, probe->asked_ns, 0, length);
    say(connection, CLAIM, probe->asked_ns, 0, length);
    probe->unanswered++;
}

/* Each rail gets as many bytes, so that one bad rail shows as a slow link. */
static void send_burst(struct probe *probe, uint64_t bytes)
{
    struct rails *rails = &probe->target->rails;

    probe->burst_bytes = bytes;
    probe->asked_ns = clock_ns();
    probe->unanswered = 0;
    load_rail(probe, probe->target->current);
    for (size_t i = 0; bytes && i < ARRAY_LEN(rails->connections); i++)
        if (rails->connections[i] && rails->connections[i]->carries)
            load_rail(probe, rails->connections[i]);
    probe->burst_rails = probe->unanswered;
    timer_start(probe->timer, ANSWER_NS);
}

/* Delays only ever lower a rate, so the best counts. A short burst does not, unless it is the
 * largest: it may have fitted a buffer on its way. */
static void on_granted(struct peers *peers)
{
    struct probe *probe = &peers->probe;
    struct link_measure *measure = &probe->target->watch.measure;
    uint64_t bytes = probe->burst_bytes, took = clock_ns() - probe->asked_ns;
    bool counts = bytes && (took >= probe->burst_ns || bytes == BURST_MAX_BYTES);
    double seconds = (double)took / SECOND, rate = (double)(bytes * probe->burst_rails) / seconds;

    probe->long_bursts = counts ? probe->long_bursts + 1 : 0;
    if (counts && rate > measure->rate)
        measure->rate = rate;
    if (peers_carry_jobs(peers))
        conclude(probe, PROBE_BUSY);
    else if (probe->long_bursts == LONG_BURSTS)
        conclude(probe, PROBE_MEASURED);
    else
        send_burst(probe, counts ? bytes : max_u64(2 * bytes, BURST_FIRST_BYTES));
}

static void on_pong(struct peer *peer, const struct frame *frame)
{
    struct link_measure *measure = &peer->watch.measure;
    double seconds = (double)(clock_ns() - frame->group) / SECOND;

    if (measure->round_trip == 0 || seconds < measure->round_trip)
        measure->round_trip = seconds;
    if (frame->hops)
        say(peer->current, PING, clock_ns(), frame->hops - 1, 0);
}

/* Any of those that are still to be measured, or NULL. */
static struct peer *pick_pending(struct peers *peers)
{
    struct peer *picked = nullptr;
    uint32_t n = 0;

    LIST_EACH (peer, &peers->wanted, struct peer, node)
        if (peer->watch.measure.outcome == PROBE_PENDING && randombytes_uniform(++n) == 0)
            picked = peer;
    return picked;
}

static void ping_all(struct peers *peers)
{
    LIST_EACH (peer, &peers->wanted, struct peer, node)
        if (peer->watch.measure.outcome == PROBE_PENDING)
            say(peer->current, PING, clock_ns(), PINGS_PER_ROUND - 1, 0);
    timer_start(peers->probe.timer, PING_ROUND_NS);
}

static void finish(struct peers *peers)
{
    event_free(peers->probe.timer);
    peers->probe.timer = nullptr;
    peers->probe.target = nullptr;
    peers_unpin(peers, ballast);
}

static void claim_next(struct peers *peers)
{
    struct probe *probe = &peers->probe;

    probe->target = pick_pending(peers);
    if (!probe->target || clock_ns() > probe->ends_ns)
        finish(peers);
    else if (peers_carry_jobs(peers))
        conclude(probe, PROBE_BUSY);
    else if (has_guest(probe))
        go_on_soon(probe);
    else
        send_burst(probe, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct peers *peers = context;
    struct probe *probe = &peers->probe;

    (void)fd, (void)what;
    if (probe->ping_rounds) {
        probe->ping_rounds--;
        ping_all(peers);
    } else if (probe->target) {
        conclude(probe, PROBE_STALLED);
    } else {
        claim_next(peers);
    }
}

static bool mark_neighbours(struct peers *peers)
{
    const struct peers_config *config = &peers->config;
    uint32_t n = fabric_neighbours(config->fabric, config->self, nullptr, 0);
    uint32_t *neighbours = calloc(n + 1, sizeof(*neighbours));

    if (!neighbours)
        return false;
    fabric_neighbours(config->fabric, config->self, neighbours, n);
    for (uint32_t i = 0; i < n; i++) {
        struct peer *peer = peer_get(peers, neighbours[i]);

        peer->watch.measure =
            (struct link_measure){.outcome = peer->current ? PROBE_PENDING : PROBE_NONE};
    }
    free(neighbours);
    return n > 0;
}

static bool mark_slow(struct peers *peers, double slower_than)
{
    bool any = false;

    LIST_EACH (peer, &peers->wanted, struct peer, node) {
        struct link_measure *measure = &peer->watch.measure;

        if (measure->outcome == PROBE_STALLED ||
            (measure->outcome == PROBE_MEASURED && measure->rate < slower_than)) {
            measure->outcome = PROBE_PENDING;
            any = true;
        }
    }
    return any;
}

void peers_probe(struct peers *peers, double slower_than)
{
    struct probe *probe = &peers->probe;
    struct error ignored;

    if (probe->timer || !(slower_than > 0 ? mark_slow(peers, slower_than) : mark_neighbours(peers)))
        return;
    probe->timer = evtimer_new(peers->config.base, on_timer, peers);
    if (!probe->timer)
        return;
    probe->ping_rounds = PING_ROUNDS;
    probe->burst_ns = slower_than > 0 ? SECOND_BURST_NS : BURST_NS;
    probe->ends_ns = clock_ns() + PROBE_MAX_NS;
    /* If this fails, so does the pinning of jobs' memory, and the rate is the one that they get. */
    peers_pin(peers, ballast, sizeof(ballast), &ignored);
    timer_start(probe->timer, 0);
}

bool peers_probing(const struct peers *peers)
{
    return peers->probe.timer != nullptr;
}

void probe_stop(struct peers *peers)
{
    if (peers->probe.timer)
        finish(peers);
    peers->probe.guest = nullptr;
}

/* ---- The other end ---- */

static enum probe_message answer_claim(struct peer *peer)
{
    struct probe *probe = &peer->peers->probe;

    if (peers_carry_jobs(peer->peers))
        return IN_USE;
    if (probe->target || (has_guest(probe) && probe->guest != peer))
        return TAKEN;
    probe->guest = peer;
    probe->guest_until_ns = clock_ns() + ANSWER_NS;
    return GRANTED;
}

void probe_receive(struct connection *connection, const struct frame *frame)
{
    struct peer *peer = connection->peer;
    struct probe *probe = &connection->peers->probe;
    enum probe_message message = frame->control.message;
    bool awaited = probe->target == peer && frame->group == probe->asked_ns;

    if (message == PING)
        say(connection, PONG, frame->group, frame->hops, 0);
    else if (message == PONG && probe->timer)
        on_pong(peer, frame);
    else if (message == CLAIM)
        say(connection, answer_claim(peer), frame->group, 0, 0);
    else if (message == RELEASE && probe->guest == peer)
        probe->guest = nullptr;
    else if (message == GRANTED && awaited && --probe->unanswered == 0)
        on_granted(connection->peers);
    else if (message == TAKEN && awaited)
        go_on_soon(probe);
    else if (message == IN_USE && awaited)
        conclude(probe, PROBE_BUSY);
}
