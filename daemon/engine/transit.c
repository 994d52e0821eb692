#include "daemon/engine/transit.h"

#include <stdlib.h>

#include "daemon/fabric/route.h"
#include "daemon/wire/fair_queue.h"

#define CLASS_CREDIT_BYTES (512 * KIB) /* a frame may start while less than this is out */
#define CLASS_RETURN_BYTES (CLASS_CREDIT_BYTES / 4)

struct hop_class {
    uint32_t peer;
    uint32_t out;  /* bytes sent, and not yet passed on by the peer */
    uint32_t owed; /* bytes from the peer that we have passed on, and not yet said so */
    struct fair_queue waiting;
};

static struct hop_class *class_at(struct transit *transit, uint32_t peer, uint16_t number)
{
    uint64_t key = (uint64_t)peer << 16 | number;
    struct hop_class *class = table_get(&transit->classes, key);

    if (class)
        return class;
    class = transit->ops ? malloc(sizeof(*class)) : nullptr;
    if (!class || !table_put(&transit->classes, key, class)) {
        free(class);
        return nullptr;
    }
    *class = (struct hop_class){.peer = peer};
    return class;
}

static void release_waiting(struct transit *transit, uint32_t peer, struct hop_class *class)
{
    while (class->waiting.packets.head && class->out < CLASS_CREDIT_BYTES) {
        struct packet *packet = packet_pop(&class->waiting.packets);

        class->out += packet->frame.length;
        transit->ops->send(transit->context, peer, packet);
    }
}

static uint32_t next_hop(struct transit *transit, struct frame *frame)
{
    if (!transit->ops || frame->to == NO_VERTEX)
        return NO_VERTEX;
    if (frame->kind != FRAME_CONTROL && !(frame->flags & FRAME_DETOUR)) {
        uint32_t peer = route_next_daemon(transit->fabric, transit->self, frame->to, frame->ties);

        if (transit->ops->usable(transit->context, peer))
            return peer;
        frame->flags |= FRAME_DETOUR;
    }
    return transit->ops->detour(transit->context, frame->to);
}

static void forward(struct transit *transit, struct packet *packet)
{
    struct frame *frame = &packet->frame;
    uint32_t peer = next_hop(transit, frame);
    bool held =
        frame->kind == FRAME_DATA && frame->length > FRAME_URGENT_BYTES && peer != frame->to;
    struct hop_class *class =
        held && peer != NO_VERTEX ? class_at(transit, peer, frame->hops) : nullptr;

    frame->flags = (uint8_t)((frame->flags & ~FRAME_HELD) | (held ? FRAME_HELD : 0));
    if (class) {
        fair_push(&class->waiting, packet);
        release_waiting(transit, peer, class);
    } else if (held || peer == NO_VERTEX) {
        transit->lost_frames |= frame->from != transit->self;
        packet_push(&transit->dropped, packet);
    } else {
        transit->ops->send(transit->context, peer, packet);
    }
}

void transit_send(struct transit *transit, struct packet *packet)
{
    packet->frame.from = transit->self;
    packet->frame.hops = 0;
    packet->frame.flags &= (uint8_t)~FRAME_DETOUR;
    forward(transit, packet);
}

static void return_credit(struct transit *transit, uint32_t peer, uint16_t number, uint32_t bytes)
{
    struct hop_class *class = class_at(transit, peer, number);

    if (!class || (class->owed += bytes) < CLASS_RETURN_BYTES)
        return;

    struct frame frame = {.kind = FRAME_HOP_CREDIT, .from = transit->self, .to = peer};

    frame.hop.class = number;
    frame.hop.bytes = class->owed;

    struct parcel *parcel = parcel_new(transit->pool, &frame);

    if (parcel) {
        class->owed = 0;
        transit->ops->send(transit->context, peer, &parcel->packet);
    }
}

static void take_credit(struct transit *transit, uint32_t peer, const struct frame *frame)
{
    struct hop_class *class = class_at(transit, peer, (uint16_t)frame->hop.class);

    if (class) {
        /* After a reset, credit may come back that was forgiven. */
        class->out -= (uint32_t)min_u64(class->out, frame->hop.bytes);
        release_waiting(transit, peer, class);
    }
}

static void passed_on(struct packet *packet)
{
    struct parcel *parcel = parcel_of(packet);

    return_credit(parcel->owner, parcel->note, packet->frame.hops - 1, packet->frame.length);
    parcel_free(parcel);
}

static void relay(struct transit *transit, uint32_t peer, const struct frame *frame,
                  struct parcel *parcel, bool whole)
{
    /* A static route and a detour each pass a daemon once, unless daemons disagree about links. */
    bool circles = frame->hops >= min_u64(2 * (uint64_t)transit->fabric->n_daemons, UINT16_MAX);

    if (!parcel || !whole || circles) {
        if (whole && (frame->flags & FRAME_HELD))
            return_credit(transit, peer, frame->hops, frame->length);
        transit->lost_frames |= whole;
        parcel_free(parcel);
        return;
    }
    if (frame->flags & FRAME_HELD) {
        parcel->owner = transit;
        parcel->note = peer;
        parcel->packet.done = passed_on;
    }
    parcel->packet.frame.hops++;
    forward(transit, &parcel->packet);
}

static bool is_routed(const struct transit *transit, const struct frame *frame)
{
    return frame->kind != FRAME_HOP_CREDIT && frame->to < transit->fabric->n_daemons &&
           frame->from < transit->fabric->n_daemons;
}

static const struct receiver *receiver_of(const struct transit *transit, const struct frame *frame)
{
    return frame->kind == FRAME_CONTROL ? &transit->control : &transit->data;
}

static struct landing place(void *context, uint32_t peer, const struct frame *frame)
{
    struct transit *transit = context;
    const struct receiver *receiver = receiver_of(transit, frame);

    if (!is_routed(transit, frame))
        return (struct landing){};
    if (frame->to == transit->self)
        return receiver->place(receiver->context, peer, frame);
    return parcel_landing(transit->pool, frame);
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    struct transit *transit = context;
    const struct receiver *receiver = receiver_of(transit, frame);

    if (frame->kind == FRAME_HOP_CREDIT && whole)
        take_credit(transit, peer, frame);
    if (!is_routed(transit, frame))
        return;
    if (frame->to == transit->self)
        receiver->landed(receiver->context, peer, frame, landing, whole);
    else
        relay(transit, peer, frame, landing.owner, whole);
}

struct receiver transit_receiver(struct transit *transit)
{
    return (struct receiver){place, landed, transit};
}

static void drop_waiting(struct transit *transit, struct hop_class *class)
{
    for (struct packet *packet; (packet = packet_pop(&class->waiting.packets));)
        packet_push(&transit->dropped, packet);
    class->out = 0;
}

void transit_reset(struct transit *transit, uint32_t peer)
{
    struct hop_class *class;

    for (size_t at = 0; (class = table_next(&transit->classes, &at));)
        if (class->peer == peer)
            drop_waiting(transit, class);
}

bool transit_poll(struct transit *transit)
{
    return packets_finish(&transit->dropped);
}

void transit_clear(struct transit *transit)
{
    struct hop_class *class;

    transit->ops = nullptr;
    for (size_t at = 0; (class = table_next(&transit->classes, &at));) {
        drop_waiting(transit, class);
        free(class);
    }
    table_clear(&transit->classes);
    transit_poll(transit);
}
