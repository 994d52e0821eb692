/* A link is a stream of pieces, each of which crosses the simulated network as one frame. A link
 * has one piece under way at a time, which keeps them in order. */
#include "daemon/link/sim_link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/address.h"

#define PIECE_BYTES (64 * KIB)

/* In a piece's frame.data.tag. Its frame.group names the link. */
enum piece_kind {
    PIECE_DIAL,
    PIECE_ACCEPT,
    PIECE_STREAM,
    PIECE_RESET,
};

struct piece {
    struct packet packet;
    struct sim_transport *transport;
    char bytes[];
};

struct sim_transport {
    struct transport base;
    struct list in_directory, links;
    struct sim_directory *directory;
    uint32_t vertex, n_dialled;
    struct address_text listens_at;
};

struct sim_link {
    struct link base;
    struct list in_transport;
    uint64_t id;
    uint32_t peer;
    const char *trouble; /* for down(), which flush() has yet to call */
    bool up, down, closed, busy;

    struct packet_queue urgent, bulk;
    struct packet *leaving;
    uint32_t bytes_out;

    bool arriving;
    struct frame frame;
    struct landing landing;
    uint32_t bytes_in;
};

static struct sim_transport *transport_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sim_transport, base);
}

static struct sim_link *find_link(const struct sim_transport *transport, uint64_t id)
{
    LIST_EACH (link, &transport->links, struct sim_link, in_transport) {
        if (link->id == id && !link->closed && !link->down && !link->trouble)
            return link;
    }
    return nullptr;
}

static struct sim_link *new_link(struct sim_transport *transport, uint64_t id, uint32_t peer)
{
    struct sim_link *link = malloc(sizeof(*link));

    if (link) {
        *link = (struct sim_link){
            .base = {.transport = &transport->base, .payload_max = FRAME_URGENT_BYTES},
            .id = id,
            .peer = peer};
        list_add(&transport->links, &link->in_transport);
    }
    return link;
}

/* ---- Sending ---- */

static void piece_done(struct packet *packet)
{
    struct piece *piece = CONTAINER_OF(packet, struct piece, packet);
    struct sim_link *link = find_link(piece->transport, packet->frame.group);

    if (link)
        link->busy = false;
    free(piece);
}

/* The caller fills in the bytes before the simulation's next step. NULL when out of memory. */
static char *send_piece(struct sim_link *link, enum piece_kind kind, uint32_t length)
{
    struct sim_transport *transport = transport_of(link->base.transport);
    struct piece *piece = malloc(sizeof(*piece) + length);

    if (!piece) {
        link->trouble = "out of memory";
        return nullptr;
    }
    piece->transport = transport;
    piece->packet = (struct packet){
        .frame = {.kind = FRAME_DATA, .length = length, .group = link->id, .data.tag = kind},
        .payload = piece->bytes,
        .done = piece_done};
    link->busy = true;
    sim_send(transport->directory->sim, transport->vertex, link->peer, &piece->packet);
    return piece->bytes;
}

static void send_next(struct sim_link *link)
{
    size_t header = link->leaving ? 0 : sizeof(struct frame);

    if (!link->leaving)
        link->leaving = packet_pop(link->urgent.head ? &link->urgent : &link->bulk);

    struct packet *packet = link->leaving;

    if (!packet)
        return;

    uint32_t length = (uint32_t)min_u64(packet->frame.length - link->bytes_out, PIECE_BYTES);
    char *bytes = send_piece(link, PIECE_STREAM, (uint32_t)(header + length));

    if (!bytes)
        return;
    memcpy(bytes, &packet->frame, header);
    if (length)
        memcpy(bytes + header, (const char *)packet->payload + link->bytes_out, length);
    link->base.bytes_sent += header + length;
    if ((link->bytes_out += length) == packet->frame.length) {
        link->leaving = nullptr;
        link->bytes_out = 0;
        packet->done(packet);
    }
}

/* ---- Receiving ---- */

static void end_landing(struct sim_link *link, bool whole)
{
    const struct link_handler *handler = &link->base.transport->handler;

    if (link->arriving) {
        link->arriving = false;
        handler->landed(handler->context, &link->base, &link->frame, link->landing, whole);
    }
}

static void take_bytes(struct sim_link *link, const char *bytes, uint32_t length)
{
    const struct link_handler *handler = &link->base.transport->handler;

    link->base.bytes_received += length;
    if (!link->arriving) {
        memcpy(&link->frame, bytes, sizeof(link->frame));
        bytes += sizeof(link->frame);
        length -= sizeof(link->frame);
        if (link->frame.length > link->base.payload_max) {
            link->trouble = "the peer sent a frame that is too long";
            return;
        }
        link->landing = handler->place(handler->context, &link->base, &link->frame);
        link->arriving = true;
        link->bytes_in = 0;
    }
    if (link->landing.at)
        memcpy((char *)link->landing.at + link->bytes_in, bytes, length);
    link->bytes_in += length;
    if (link->closed || link->bytes_in == link->frame.length)
        end_landing(link, !link->closed);
}

static void come_up(struct sim_link *link)
{
    const struct link_handler *handler = &link->base.transport->handler;

    link->up = true;
    handler->up(handler->context, &link->base);
}

static void take_dial(struct sim_transport *transport, uint32_t peer, uint64_t id)
{
    struct sim_link *link = new_link(transport, id, peer);

    if (link)
        transport->base.handler.accepted(transport->base.handler.context, &link->base);
    if (link && !link->closed && send_piece(link, PIECE_ACCEPT, 0))
        come_up(link);
}

static struct landing place(void *context, uint32_t peer, const struct frame *frame)
{
    (void)context, (void)peer;
    return (struct landing){malloc(frame->length + 1), nullptr};
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    struct sim_link *link = find_link(context, frame->group);

    if (whole && frame->data.tag == PIECE_DIAL)
        take_dial(context, peer, frame->group);
    else if (link && (!whole || !landing.at || frame->data.tag == PIECE_RESET))
        link->trouble = "the connection was reset";
    else if (link && frame->data.tag == PIECE_ACCEPT)
        come_up(link);
    else if (link)
        take_bytes(link, landing.at, frame->length);
    free(landing.at);
}

/* ---- The transport ---- */

static struct sim_transport *find_listener(const struct sim_directory *directory,
                                           const struct sockaddr *address)
{
    LIST_EACH (transport, &directory->transports, struct sim_transport, in_directory) {
        if (strcmp(transport->listens_at.text, address_format(address).text) == 0)
            return transport;
    }
    return nullptr;
}

static void op_unlisten(struct transport *base)
{
    CONTAINER_OF(base, struct sim_transport, base)->listens_at = (struct address_text){""};
}

static int op_listen(struct transport *base, const struct sockaddr *address, struct error *err)
{
    struct sim_transport *transport = transport_of(base);

    if (find_listener(transport->directory, address))
        return fail(err, -EADDRINUSE, "%s is already in use", address_format(address).text);
    transport->listens_at = address_format(address);
    return 0;
}

static int op_dial(struct transport *base, const struct sockaddr *address, struct link **dialled,
                   struct error *err)
{
    struct sim_transport *transport = transport_of(base);
    const struct sim_transport *listener = find_listener(transport->directory, address);
    struct sim_link *link =
        new_link(transport, (uint64_t)transport->vertex << 32 | transport->n_dialled++,
                 listener && listener != transport ? listener->vertex : NO_VERTEX);

    if (!link)
        return fail(err, -ENOMEM, "out of memory");
    if (link->peer == NO_VERTEX)
        link->trouble = "the connection was refused";
    else
        send_piece(link, PIECE_DIAL, 0);
    *dialled = &link->base;
    return 0;
}

static void op_send(struct link *base, struct packet *packet)
{
    struct sim_link *link = CONTAINER_OF(base, struct sim_link, base);

    packet_push(packet->frame.length <= FRAME_URGENT_BYTES ? &link->urgent : &link->bulk, packet);
}

/* flush() frees the link, since a callback of it may still be on the stack. */
static void op_close(struct link *base)
{
    struct sim_link *link = CONTAINER_OF(base, struct sim_link, base);
    struct packet *packet = link->leaving;

    link->closed = true;
    if (link->peer != NO_VERTEX)
        send_piece(link, PIECE_RESET, 0);
    end_landing(link, false);
    if (packet)
        packet->done(packet);
    while ((packet = packet_pop(link->urgent.head ? &link->urgent : &link->bulk)))
        packet->done(packet);
}

static bool can_send(const struct sim_link *link)
{
    return link->up && !link->down && !link->busy &&
           (link->leaving || link->urgent.head || link->bulk.head);
}

static void op_flush(struct transport *base)
{
    LIST_EACH (link, &transport_of(base)->links, struct sim_link, in_transport) {
        if (link->closed) {
            list_remove(&link->in_transport);
            free(link);
        } else if (link->trouble && !link->down) {
            link->down = true;
            base->handler.down(base->handler.context, &link->base, link->trouble);
        } else if (can_send(link)) {
            send_next(link);
        }
    }
}

static bool op_poll(struct transport *base)
{
    return sim_step(transport_of(base)->directory->sim);
}

static bool op_arm(struct transport *base)
{
    LIST_EACH (link, &transport_of(base)->links, struct sim_link, in_transport) {
        if (!link->closed && ((link->trouble && !link->down) || can_send(link)))
            return false;
    }
    return sim_idle(transport_of(base)->directory->sim);
}

static void op_destroy(struct transport *base)
{
    struct sim_transport *transport = transport_of(base);

    list_remove(&transport->in_directory);
    LIST_EACH (link, &transport->links, struct sim_link, in_transport) {
        if (!link->closed)
            op_close(&link->base);
    }
    op_flush(base);
    sim_detach(transport->directory->sim, transport->vertex);
    /* A daemon that is gone sends no reset. */
    LIST_EACH (other, &transport->directory->transports, struct sim_transport, in_directory) {
        LIST_EACH (link, &other->links, struct sim_link, in_transport) {
            if (link->peer == transport->vertex)
                link->trouble = "the peer is gone";
        }
    }
    free(transport);
}

static const struct transport_ops sim_ops = {
    .name = "sim",
    .listen = op_listen,
    .unlisten = op_unlisten,
    .dial = op_dial,
    .send = op_send,
    .close = op_close,
    .flush = op_flush,
    .poll = op_poll,
    .arm = op_arm,
    .destroy = op_destroy,
};

void sim_directory_init(struct sim_directory *directory, struct sim *sim)
{
    directory->sim = sim;
    list_init(&directory->transports);
}

int sim_transport_create(struct sim_directory *directory, uint32_t vertex,
                         const struct link_handler *handler, struct transport **created,
                         struct error *err)
{
    struct sim_transport *transport = malloc(sizeof(*transport));

    if (!transport)
        return fail(err, -ENOMEM, "out of memory");
    *transport = (struct sim_transport){
        .base = {&sim_ops, *handler}, .directory = directory, .vertex = vertex};
    list_init(&transport->links);
    list_add(&directory->transports, &transport->in_directory);
    sim_attach(directory->sim, vertex,
               &(struct sim_daemon){.receiver = {place, landed, transport}});
    *created = &transport->base;
    return 0;
}
