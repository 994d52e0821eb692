/* What daemons say to each other: a fixed header and a payload, little-endian. */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "libcoll/core/call.h"

#define WIRE_VERSION 1
#define FRAME_PAYLOAD_MAX (16 * MIB)
/* Frames with at most this payload are urgent: they go first, and have receives waiting. */
#define FRAME_URGENT_BYTES (4 * KIB)

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

enum frame_kind {
    /* Between the two ends of a connection, and never seen above it. */
    FRAME_HANDSHAKE,
    FRAME_HEARTBEAT,
    FRAME_NEWS, /* of config epochs */
    /* A message of the cluster layer, authenticated on each hop. */
    FRAME_CONTROL,
    /* The engine's. */
    FRAME_DATA,       /* one chunk of a stream */
    FRAME_CREDIT,     /* grants and acknowledges slices of one call */
    FRAME_RETURN,     /* returns standing credit when no other frame carries it */
    FRAME_HOP_CREDIT, /* returns a neighbour's transit credit */
    FRAME_KINDS,
};

enum frame_flag {
    FRAME_DETOUR = 1 << 0,   /* has left its static route, and follows live links from here on */
    FRAME_HELD = 1 << 1,     /* occupies transit credit on this hop */
    FRAME_STANDING = 1 << 2, /* DATA under standing credit */
    FRAME_ASK = 1 << 3,      /* CREDIT that wants a CREDIT in reply */
};

struct frame {
    uint8_t kind : 4, flags : 4;
    uint8_t ties;  /* see route_arc() */
    uint16_t hops; /* daemons passed so far, which is also the transit credit class */
    uint32_t length;
    uint32_t from, to; /* vertices at the two ends of the whole path */
    uint64_t group;
    union {
        struct {
            uint64_t seq; /* which call of the group */
            struct call call;
            uint32_t view;
            uint32_t signature; /* running hash of this call and all before it; see engine.h */
            uint32_t returned;  /* standing frames of the opposite direction that are done with */
            uint32_t serial;    /* of a standing frame */
            union {
                struct {
                    uint32_t tag, slice;
                    uint64_t proof;
                } data;
                struct {
                    uint32_t granted, received;
                } credit;
            };
        };
        struct {
            uint32_t message; /* what the payload is */
            uint8_t mac[16];
        } control;
        struct {
            uint32_t class, bytes;
        } hop;
    };
};
static_assert(sizeof(struct frame) == 80, "struct frame is the wire format");

/* Where a payload lies in a file whose pages stay as they are until the frame has arrived, or for
 * ever if its call fails. A link may hand those to the kernel, which reads them after done(). */
struct loan {
    uint64_t offset;
    int fd;
    bool offered;
};

/* A frame on its way out. Whoever accepts a packet calls done() exactly once, when it no longer
 * reads the packet or its payload, whether or not the frame arrived. Never from inside send(). */
struct packet {
    struct frame frame;
    const void *payload;
    struct loan loan;
    void (*done)(struct packet *packet);
    struct packet *next; /* for the queue of whoever holds the packet */
    uint64_t turn;       /* likewise; see fair_queue.h */
    uint8_t lane;
};

struct packet_queue {
    struct packet *head, *tail;
};

static inline void packet_push(struct packet_queue *queue, struct packet *packet)
{
    packet->next = nullptr;
    *(queue->head ? &queue->tail->next : &queue->head) = packet;
    queue->tail = packet;
}

static inline struct packet *packet_pop(struct packet_queue *queue)
{
    struct packet *packet = queue->head;

    if (packet)
        queue->head = packet->next;
    return packet;
}

/* Hands every packet back to its sender, and any that a done() adds. False if there was none. */
static inline bool packets_finish(struct packet_queue *queue)
{
    bool any = queue->head;

    for (struct packet *packet; (packet = packet_pop(queue));)
        packet->done(packet);
    return any;
}

/* Where an arriving payload goes. */
struct landing {
    void *at;    /* NULL discards the payload */
    void *owner; /* the receiver's own note */
};

/* Takes arriving frames in two steps, so that payloads land where they are used. Each place() is
 * followed by exactly one landed(), also for an empty or discarded payload; several may be open at
 * once. After landed(), nothing more is written to the landing. Both may send packets. */
struct receiver {
    struct landing (*place)(void *context, uint32_t peer, const struct frame *frame);
    /* 'whole' is false if the connection broke first. */
    void (*landed)(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole);
    void *context;
};

#endif
