#include "daemon/link/sim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/link/sim_agenda.h"
#include "daemon/wire/fair_queue.h"
#include "libcoll/core/list.h"
#include "libcoll/core/table.h"

#define BULK_UNDER_WAY 2

struct node {
    struct sim *sim;
    struct sim_daemon daemon;
    bool attached, woken;
    double busy_until;
    struct packet_queue lost;
    struct list out, in; /* connections */
};

/* One direction between two adjacent daemons. */
struct connection {
    struct list at_sender, at_receiver, flights;
    struct node *from, *to;
    struct fair_queue waiting; /* frames that are not urgent */
    uint32_t bulk_under_way;
    double last_arrival;
    bool cut;
};

/* A frame under way. It is in one queue or one event, even after it is lost. */
struct flight {
    struct list in_connection, in_queue;
    struct sim *sim;
    struct connection *connection; /* NULL once lost */
    struct packet *packet;         /* NULL once past its last wire, when it has a landing */
    struct frame frame;
    struct landing landing;
    uint32_t at; /* where its head is */
    double tail; /* when its tail leaves the last wire that it took */
};

struct wire {
    struct sim *sim;
    struct list urgent, bulk;
    struct flight *ending; /* the frame on it, if this is that frame's last wire */
    double paid_until;     /* when all that it has carried would have left at its rate */
    bool busy;
};

struct sim {
    const struct fabric *fabric;
    struct sim_options options;
    double now;
    struct agenda agenda;
    struct node *nodes;
    struct wire *wires;
    struct table by_ends;
    struct list spare, unowned; /* flights: the free ones, and the lost ones */
    size_t n_flights;
    struct sim_counters counters;
    bool starved;
};

/* ---- Wires ---- */

uint32_t sim_wires(const struct fabric *fabric)
{
    return fabric->overlay ? 2 * fabric->n_daemons : fabric->n_arcs;
}

double sim_wire_rate(const struct fabric *fabric, uint32_t wire)
{
    return fabric->overlay ? fabric->link_rate : fabric->arcs[wire].rate;
}

uint32_t sim_next_wire(const struct fabric *fabric, uint32_t *at, uint32_t peer)
{
    uint32_t here = *at;

    if (fabric->overlay) {
        *at = here == NO_VERTEX ? peer : NO_VERTEX;
        return here == NO_VERTEX ? 2 * peer + 1 : 2 * here;
    }

    uint32_t arc = route_arc(fabric, here, peer, 0);

    *at = fabric->arcs[arc].to;
    return arc;
}

/* ---- Daemons ---- */

static uint32_t vertex_of(const struct node *node)
{
    return (uint32_t)(node - node->sim->nodes);
}

static void finish_lost(struct node *node)
{
    packets_finish(&node->lost);
}

static void poll_node(struct node *node)
{
    while (node->attached && node->daemon.poll && node->daemon.poll(node->daemon.context))
        ;
}

static void on_wake(void *context)
{
    struct node *node = context;

    node->woken = false;
    if (node->attached)
        finish_lost(node);
    poll_node(node);
}

void sim_wake(struct sim *sim, uint32_t vertex)
{
    struct node *node = &sim->nodes[vertex];

    if (!node->woken)
        agenda_add(&sim->agenda, sim->now, on_wake, node);
    node->woken = true;
}

static void lose(struct node *node, struct packet *packet)
{
    packet_push(&node->lost, packet);
    sim_wake(node->sim, vertex_of(node));
}

/* Books the daemon's work for one frame, and returns when that ends. */
static double book_work(struct node *node)
{
    node->busy_until = fmax(node->busy_until, node->sim->now) + node->sim->fabric->chunk_seconds;
    return node->busy_until;
}

/* Each daemon, wire and flight has one event at most, so the agenda never fills in mid-step. */
static bool reserve_event(struct sim *sim)
{
    bool room = agenda_reserve(&sim->agenda, sim->agenda.count + sim->n_flights + 1 +
                                                 sim->fabric->n_daemons + sim_wires(sim->fabric));

    sim->starved |= !room;
    return room;
}

/* ---- A frame's way ---- */

static bool is_urgent(const struct frame *frame)
{
    return frame->length <= FRAME_URGENT_BYTES;
}

static void recycle(struct flight *flight)
{
    list_remove(&flight->in_connection);
    list_add(flight->sim->spare.next, &flight->in_connection);
}

static void land(struct flight *flight, const struct connection *connection, bool whole)
{
    const struct receiver *receiver = &connection->to->daemon.receiver;

    receiver->landed(receiver->context, vertex_of(connection->from), &flight->frame,
                     flight->landing, whole);
}

static void on_received(void *context)
{
    struct flight *flight = context;

    if (flight->connection) {
        land(flight, flight->connection, true);
        poll_node(flight->connection->to);
    }
    recycle(flight);
}

static void on_arrived(void *context)
{
    struct flight *flight = context;

    if (flight->connection)
        agenda_add(&flight->sim->agenda, book_work(flight->connection->to), on_received, flight);
    else
        recycle(flight);
}

static double draw_latency(struct sim *sim)
{
    const struct fabric *fabric = sim->fabric;

    sim->options.seed = hash_mix(sim->options.seed, 1);
    return fmax(fabric->hop_seconds - 2 * fabric->chunk_seconds, 0) +
           sim->options.jitter_seconds * (double)(sim->options.seed >> 32) * 0x1p-32;
}

static void launch_waiting(struct connection *connection);

/* The tail has left the last wire. Taking the landing now spares a second copy of the payload. */
static void hand_over(struct flight *flight)
{
    struct sim *sim = flight->sim;
    struct connection *connection = flight->connection;
    const struct receiver *receiver = &connection->to->daemon.receiver;
    struct packet *packet = flight->packet;

    flight->landing =
        receiver->place(receiver->context, vertex_of(connection->from), &flight->frame);
    if (flight->landing.at && flight->frame.length && !sim->options.skips_payloads)
        memcpy(flight->landing.at, packet->payload, flight->frame.length);
    flight->packet = nullptr;
    sim->counters.frames[flight->frame.kind % FRAME_KINDS]++;
    connection->last_arrival = fmax(connection->last_arrival, sim->now + draw_latency(sim));
    agenda_add(&sim->agenda, connection->last_arrival, on_arrived, flight);
    connection->bulk_under_way -= !is_urgent(&flight->frame);
    launch_waiting(connection);
    packet->done(packet);
    poll_node(connection->from);
}

static struct flight *next_in_line(struct wire *wire)
{
    for (;;) {
        struct list *queue = list_empty(&wire->urgent) ? &wire->bulk : &wire->urgent;

        if (list_empty(queue))
            return nullptr;

        struct flight *flight = CONTAINER_OF(queue->next, struct flight, in_queue);

        list_remove(&flight->in_queue);
        if (flight->connection)
            return flight;
        recycle(flight);
    }
}

static void on_wire_free(void *context);
static void on_head(void *context);

static void start_wire(struct wire *wire)
{
    struct sim *sim = wire->sim;
    uint32_t index = (uint32_t)(wire - sim->wires);
    struct flight *flight = next_in_line(wire);

    wire->busy = flight != nullptr;
    if (!flight)
        return;

    double bytes = (double)(sizeof(struct frame) + flight->frame.length);
    double rate = sim_wire_rate(sim->fabric, index);

    wire->paid_until =
        fmax(wire->paid_until, sim->now - sim->options.burst_bytes / rate) + bytes / rate;
    flight->tail = fmax(flight->tail, fmax(sim->now, wire->paid_until));
    sim->counters.payload_bytes[index] += flight->frame.length;
    agenda_add(&sim->agenda, flight->tail, on_wire_free, wire);
    if (flight->at == vertex_of(flight->connection->to))
        wire->ending = flight;
    else
        agenda_add(&sim->agenda, sim->now, on_head, flight);
}

static void on_wire_free(void *context)
{
    struct wire *wire = context;
    struct flight *ending = wire->ending;

    wire->ending = nullptr;
    if (ending && ending->connection)
        hand_over(ending);
    else if (ending)
        recycle(ending);
    start_wire(wire);
}

static void on_head(void *context)
{
    struct flight *flight = context;
    struct sim *sim = flight->sim;

    if (!flight->connection) {
        recycle(flight);
        return;
    }

    struct wire *wire =
        &sim->wires[sim_next_wire(sim->fabric, &flight->at, vertex_of(flight->connection->to))];

    list_add(is_urgent(&flight->frame) ? &wire->urgent : &wire->bulk, &flight->in_queue);
    if (!wire->busy)
        start_wire(wire);
}

static struct flight *take_flight(struct sim *sim)
{
    struct list *spare = sim->spare.next;

    if (spare != &sim->spare) {
        list_remove(spare);
        return CONTAINER_OF(spare, struct flight, in_connection);
    }

    struct flight *flight = reserve_event(sim) ? malloc(sizeof(*flight)) : nullptr;

    sim->n_flights += flight != nullptr;
    sim->starved |= !flight;
    return flight;
}

static void launch(struct connection *connection, struct packet *packet)
{
    struct sim *sim = connection->from->sim;
    struct flight *flight = take_flight(sim);

    if (!flight) {
        lose(connection->from, packet);
        return;
    }
    *flight = (struct flight){.sim = sim,
                              .connection = connection,
                              .packet = packet,
                              .frame = packet->frame,
                              .at = vertex_of(connection->from)};
    list_add(&connection->flights, &flight->in_connection);
    connection->bulk_under_way += !is_urgent(&packet->frame);
    agenda_add(&sim->agenda, book_work(connection->from), on_head, flight);
}

static void launch_waiting(struct connection *connection)
{
    while (connection->waiting.packets.head && connection->bulk_under_way < BULK_UNDER_WAY)
        launch(connection, packet_pop(&connection->waiting.packets));
}

/* ---- Connections ---- */

static struct connection *connection_of(struct sim *sim, uint32_t from, uint32_t to)
{
    uint64_t key = (uint64_t)from << 32 | to;
    struct connection *connection = table_get(&sim->by_ends, key);

    if (connection)
        return connection;
    connection = malloc(sizeof(*connection));
    if (!connection || !table_put(&sim->by_ends, key, connection)) {
        free(connection);
        sim->starved = true;
        return nullptr;
    }
    *connection = (struct connection){.from = &sim->nodes[from], .to = &sim->nodes[to]};
    list_init(&connection->flights);
    list_add(&connection->from->out, &connection->at_sender);
    list_add(&connection->to->in, &connection->at_receiver);
    return connection;
}

void sim_send(struct sim *sim, uint32_t from, uint32_t peer, struct packet *packet)
{
    struct connection *connection = connection_of(sim, from, peer);

    if (!connection || connection->cut || !connection->from->attached ||
        !connection->to->attached) {
        lose(&sim->nodes[from], packet);
    } else if (is_urgent(&packet->frame)) {
        launch(connection, packet);
    } else {
        fair_push(&connection->waiting, packet);
        launch_waiting(connection);
    }
}

/* The connection takes no new frames meanwhile. */
static void lose_all(struct connection *connection)
{
    struct sim *sim = connection->from->sim;

    LIST_EACH (flight, &connection->flights, struct flight, in_connection) {
        flight->connection = nullptr;
        list_remove(&flight->in_connection);
        list_add(&sim->unowned, &flight->in_connection);
        if (flight->packet) {
            lose(connection->from, flight->packet);
        } else {
            land(flight, connection, false);
            sim_wake(sim, vertex_of(connection->to));
        }
    }
    for (struct packet *packet; (packet = packet_pop(&connection->waiting.packets));)
        lose(connection->from, packet);
    connection->bulk_under_way = 0;
    finish_lost(connection->from);
}

void sim_cut(struct sim *sim, uint32_t a, uint32_t b)
{
    struct connection *there = connection_of(sim, a, b), *back = connection_of(sim, b, a);

    if (!there || !back)
        return;
    there->cut = back->cut = true;
    lose_all(there);
    lose_all(back);
}

void sim_restore(struct sim *sim, uint32_t a, uint32_t b)
{
    struct connection *there = connection_of(sim, a, b), *back = connection_of(sim, b, a);

    if (there && back)
        there->cut = back->cut = false;
}

void sim_attach(struct sim *sim, uint32_t vertex, const struct sim_daemon *daemon)
{
    sim->nodes[vertex].daemon = *daemon;
    sim->nodes[vertex].attached = true;
    sim_wake(sim, vertex);
}

void sim_detach(struct sim *sim, uint32_t vertex)
{
    struct node *node = &sim->nodes[vertex];

    node->attached = false;
    LIST_EACH (connection, &node->in, struct connection, at_receiver)
        lose_all(connection);
    LIST_EACH (connection, &node->out, struct connection, at_sender)
        lose_all(connection);
    finish_lost(node);
}

/* ---- The simulation ---- */

struct sim *sim_create(const struct fabric *fabric, const struct sim_options *options)
{
    struct sim *sim = malloc(sizeof(*sim));
    uint32_t n_wires = sim_wires(fabric);

    if (!sim)
        return nullptr;
    *sim = (struct sim){.fabric = fabric,
                        .options = *options,
                        .nodes = calloc(fabric->n_daemons, sizeof(*sim->nodes)),
                        .wires = calloc(n_wires + 1, sizeof(*sim->wires)),
                        .counters.payload_bytes = calloc(n_wires + 1, sizeof(uint64_t))};
    list_init(&sim->spare);
    list_init(&sim->unowned);
    if (!sim->nodes || !sim->wires || !sim->counters.payload_bytes || !reserve_event(sim)) {
        sim_free(sim);
        return nullptr;
    }
    for (struct node *node = sim->nodes; node < sim->nodes + fabric->n_daemons; node++) {
        node->sim = sim;
        list_init(&node->out);
        list_init(&node->in);
    }
    for (struct wire *wire = sim->wires; wire < sim->wires + n_wires; wire++) {
        wire->sim = sim;
        list_init(&wire->urgent);
        list_init(&wire->bulk);
    }
    return sim;
}

void sim_free(struct sim *sim)
{
    struct connection *connection;

    if (!sim)
        return;
    for (size_t at = 0; (connection = table_next(&sim->by_ends, &at));)
        free(connection);
    LIST_EACH (flight, &sim->spare, struct flight, in_connection)
        free(flight);
    LIST_EACH (flight, &sim->unowned, struct flight, in_connection)
        free(flight);
    table_clear(&sim->by_ends);
    agenda_clear(&sim->agenda);
    free(sim->counters.payload_bytes);
    free(sim->wires);
    free(sim->nodes);
    free(sim);
}

void sim_after(struct sim *sim, double seconds, void (*fire)(void *context), void *context)
{
    if (reserve_event(sim))
        agenda_add(&sim->agenda, sim->now + seconds, fire, context);
}

bool sim_step(struct sim *sim)
{
    if (sim_idle(sim))
        return false;

    struct appointment next = agenda_take(&sim->agenda);

    sim->now = next.time;
    next.fire(next.context);
    return true;
}

bool sim_idle(const struct sim *sim)
{
    return !sim->agenda.count;
}

double sim_seconds(const struct sim *sim)
{
    return sim->now;
}

bool sim_starved(const struct sim *sim)
{
    return sim->starved;
}

const struct sim_counters *sim_counters(const struct sim *sim)
{
    return &sim->counters;
}
