/* A connection is a session that both ends share. Each end finds out by itself that it is over:
 * from a reset, from a second of silence, or from the other end's next dial. Until then frames pile
 * up, and go on if the link does. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/chaos_world.h"

#define SILENCE_TICKS 4
#define DIAL_TICKS 8 /* until a dial that gets no answer fails */
#define BACKOFF_FIRST_NS (5 * MILLISECOND)
/* Frames under way before a sender's packets have to wait. */
#define URGENT_WINDOW 32
#define BULK_WINDOW 3

struct flight {
    struct list in_end;
    struct frame frame;
    uint64_t due_ns;
    bool placed;
    struct landing landing;
    struct packet *packet; /* until its payload has been read */
    char payload[];
};

static uint32_t peer_vertex(const struct end *end)
{
    return end->node->config->vertex_of[end->far->node->index];
}

static bool is_blocked(const struct end *end)
{
    return end->cuts || end->silences;
}

bool link_works(const struct end *end)
{
    return end->session && end->session == end->far->session && !end->broken && !is_blocked(end) &&
           node_runs(end->node) && node_runs(end->far->node);
}

/* ---- Frames ---- */

/* 'end' is the sender's. */
static void read_payload(struct end *end, struct flight *flight)
{
    if (!flight->packet)
        return;
    if (flight->frame.length)
        memcpy(flight->payload, flight->packet->payload, flight->frame.length);
    packet_push(&end->finished, flight->packet);
    flight->packet = nullptr;
    end->node->sending |= node_bit(end->far->node);
    node_wake(end->node);
}

static void land(struct end *end, struct flight *flight, bool whole)
{
    const struct receiver *receiver = &end->node->receiver;

    list_remove(&flight->in_end);
    end->n_arriving--;
    read_payload(end->far, flight);
    if (flight->landing.at)
        memcpy(flight->landing.at, flight->payload, flight->frame.length / (whole ? 1 : 2));
    if (flight->placed)
        receiver->landed(receiver->context, peer_vertex(end), &flight->frame, flight->landing,
                         whole);
    free(flight);
}

static void trace_frame(const struct end *end, const struct frame *frame)
{
    struct node *const *node_at = end->node->config->node_at;
    bool control = frame->kind == FRAME_CONTROL;

    note("  n%u>n%u at n%u: %s %u, group %04x, flags %x", node_at[frame->from]->index,
         node_at[frame->to]->index, end->node->index,
         control                     ? "message"
         : frame->kind == FRAME_DATA ? "data of call"
                                     : "credit of call",
         control ? frame->control.message : (unsigned)frame->seq, (uint16_t)frame->group,
         frame->flags);
}

static void on_arrival(void *context);

static void expect_arrival(struct end *end)
{
    if (end->arrival_due || !end->n_arriving)
        return;

    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): flights leave the list before they are freed */
    uint64_t due = CONTAINER_OF(end->arriving.next, struct flight, in_end)->due_ns;

    end->arrival_due = true;
    after(max_u64(due, world.now_ns) - world.now_ns, on_arrival, end);
}

static void place(struct end *end, struct flight *flight)
{
    const struct receiver *receiver = &end->node->receiver;

    if (world.traced)
        trace_frame(end, &flight->frame);
    flight->landing = receiver->place(receiver->context, peer_vertex(end), &flight->frame);
    flight->placed = true;
    if (story_see(end, &flight->frame) || flight->frame.length > FRAME_URGENT_BYTES)
        flight->due_ns = world.now_ns + world.latency_ns;
}

static void on_arrival(void *context)
{
    struct end *end = context;

    end->arrival_due = false;
    if (!node_runs(end->node) || is_blocked(end) || end->broken)
        return;
    LIST_EACH (flight, &end->arriving, struct flight, in_end) {
        if (!flight->placed && flight->due_ns <= world.now_ns)
            place(end, flight);
        if (flight->due_ns > world.now_ns)
            break;
        land(end, flight, true);
    }
    node_wake(end->node);
    if (end->far->urgent.head || end->far->bulk.head)
        node_wake(end->far->node);
    expect_arrival(end);
}

static void launch(struct end *end, struct packet *packet)
{
    struct flight *flight = allocate(sizeof(*flight) + packet->frame.length);

    flight->frame = packet->frame;
    flight->due_ns = world.now_ns + end->latency_ns;
    flight->packet = packet;
    list_add(&end->far->arriving, &flight->in_end);
    end->far->n_arriving++;
    expect_arrival(end->far);
    if (!world.sends_in_place)
        read_payload(end, flight);
}

bool links_flush(struct node *node)
{
    bool any = false;

    EACH_NODE (peer, node->sending) {
        struct end *end = &node->ends[peer->index];

        for (; end->session && end->session == end->far->session; any = true)
            if (end->urgent.head && end->far->n_arriving < URGENT_WINDOW)
                launch(end, packet_pop(&end->urgent));
            else if (end->bulk.head && end->far->n_arriving < BULK_WINDOW)
                launch(end, packet_pop(&end->bulk));
            else
                break;
        any |= packets_finish(&end->finished);
        if (!end->urgent.head && !end->bulk.head)
            node->sending &= ~node_bit(peer);
    }
    return any;
}

static bool drop_packets(struct end *end)
{
    bool any = false;

    while (packets_finish(&end->finished) || packets_finish(&end->urgent) ||
           packets_finish(&end->bulk))
        any = true;
    return any;
}

/* ---- Connections ---- */

static void on_dial(void *context);
static void on_reset(void *context);

static void dial_after(struct end *end, uint64_t delay_ns)
{
    if (!end->dial_due)
        after(delay_ns, on_dial, end);
    end->wanted = end->dial_due = true;
}

static void dial_later(struct end *end)
{
    end->dial_ticks = 0;
    end->backoff_ns = min_u64(max_u64(2 * end->backoff_ns, BACKOFF_FIRST_NS), SECOND);
    dial_after(end, end->backoff_ns);
}

static void report(struct end *end)
{
    TRACE("n%u has n%u %s", end->node->index, end->far->node->index, end->session ? "up" : "down");
    cluster_link_changed(end->node->cluster, peer_vertex(end), end->session ? LINK_UP : 0);
    node_wake(end->node);
}

static void hang_up(struct end *end)
{
    if (end->session && end->session == end->far->session && !end->node->crashed)
        after(2 * end->latency_ns, on_reset, end->far);
    end->session = 0;
    end->node->connected &= ~node_bit(end->far->node);
    world.links_changed = true;
    LIST_EACH (flight, &end->arriving, struct flight, in_end)
        land(end, flight, false);
    LIST_EACH (flight, &end->far->arriving, struct flight, in_end)
        read_payload(end, flight);
    drop_packets(end);
}

static void lose(struct end *end)
{
    hang_up(end);
    dial_later(end);
    report(end);
}

static void on_reset(void *context)
{
    struct end *end = context;

    if (end->session && node_runs(end->node) && !end->silences && !end->far->node->crashed &&
        (end->broken || end->session != end->far->session))
        lose(end);
}

void link_break(struct end *end)
{
    for (unsigned side = 0; side < 2; side++, end = end->far) {
        end->broken = true;
        if (chaos_draw(4))
            after(chaos_draw(4) * end->latency_ns, on_reset, end);
    }
}

static void connect_ends(struct end *end)
{
    if (end->far->session)
        lose(end->far);
    world.sessions++;
    world.links_changed = true;
    for (unsigned side = 0; side < 2; side++, end = end->far) {
        end->session = world.sessions;
        end->wanted = true;
        end->broken = false;
        end->silent_ticks = end->dial_ticks = 0;
        end->node->connected |= node_bit(end->far->node);
        report(end);
    }
}

static void on_dial(void *context)
{
    struct end *end = context;
    const struct node *peer = end->far->node;
    bool unanswered = end->silences || peer->crashed || peer->stops;

    end->dial_due = false;
    if (!end->wanted || end->session || !node_runs(end->node))
        return;
    if (!unanswered && !end->cuts && peer->cluster && peer->config == end->node->config) {
        connect_ends(end);
    } else if (unanswered && end->dial_ticks++ < DIAL_TICKS) {
        dial_after(end, CLUSTER_TICK_NS);
    } else {
        dial_later(end);
        if (drop_packets(end))
            report(end);
    }
}

void links_send(void *context, uint32_t vertex, struct packet *packet)
{
    struct node *node = context;
    const struct config *config = node->config;

    if (!node->cluster || vertex >= config->fabric->n_daemons)
        broken("n%u sends to no daemon, or after its end", node->index);

    struct end *end = &node->ends[config->node_at[vertex]->index];

    if (!end->wanted) {
        if (!fabric_adjacent(config->fabric, config->vertex_of[node->index], vertex))
            broken("n%u sends to n%u, with no link", node->index, end->far->node->index);
        dial_after(end, 2 * end->latency_ns);
    }
    packet_push(packet->frame.length <= FRAME_URGENT_BYTES ? &end->urgent : &end->bulk, packet);
    node->sending |= node_bit(end->far->node);
}

void links_tick(struct node *node)
{
    EACH_NODE (peer, node->connected) {
        struct end *end = &node->ends[peer->index];

        if (link_works(end))
            end->silent_ticks = end->backoff_ns = 0;
        else if (end->silent_ticks++ == SILENCE_TICKS)
            lose(end);
    }
}

void links_resume(struct node *node)
{
    for (struct end *end = node->ends; end < node->ends + NODES; end++) {
        expect_arrival(end);
        if (end->session && end->session != end->far->session)
            after(chaos_draw(3) * end->latency_ns, on_reset, end);
        else if (end->wanted && !end->session)
            dial_after(end, end->latency_ns);
    }
}

void links_open(struct node *node)
{
    EACH_NODE (peer, node->config->neighbours[node->index])
        dial_after(&node->ends[peer->index], world.latency_ns);
}

void links_close(struct node *node)
{
    for (struct end *end = node->ends; end < node->ends + NODES; end++)
        hang_up(end);
    /* A packet that is done may send another. */
    for (bool any = true; any;) {
        any = false;
        for (struct end *end = node->ends; end < node->ends + NODES; end++)
            any |= drop_packets(end);
    }
    for (struct end *end = node->ends; end < node->ends + NODES; end++) {
        end->wanted = false;
        end->backoff_ns = end->dial_ticks = 0;
    }
}

void links_init(void)
{
    for (unsigned a = 0; a < NODES; a++) {
        world.nodes[a].index = a;
        for (unsigned b = 0; b < NODES; b++) {
            struct end *end = &world.nodes[a].ends[b];

            end->node = &world.nodes[a];
            end->far = &world.nodes[b].ends[a];
            end->latency_ns = world.latency_ns * (chaos_draw(8) ? 1 : 2 + chaos_draw(7));
            list_init(&end->arriving);
        }
    }
}
