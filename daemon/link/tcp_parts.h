/* What the files of the TCP transport share. */
#ifndef LINK_TCP_PARTS_H
#define LINK_TCP_PARTS_H

#include <event2/event.h>

#include "daemon/link/tcp.h"
#include "daemon/wire/fair_queue.h"
#include "libcoll/core/list.h"

enum tcp_state {
    TCP_LINK_DIALLING,
    TCP_LINK_UP,
    TCP_LINK_BROKEN,
    TCP_LINK_CLOSED,
};

#define TCP_SPILL_BYTES (16 * KIB)
/* Links that are read or written at once, with a crew. */
#define TCP_GANG_MAX 8

struct tcp_link {
    struct link link;
    struct list node, due, readable;
    enum tcp_state state;
    unsigned holds; /* callers up the stack that still use the link */
    int fd;
    int dial_error;
    union address remote;
    struct event *on_read, *on_write;

    bool blocked; /* on_write is waiting */
    struct packet_queue urgent;
    struct fair_queue bulk;
    struct packet_queue begun;   /* the one packet that is partly written, if any */
    size_t begun_bytes;          /* how much of it */
    struct packet_queue written; /* waiting for done() */

    struct frame frame;
    size_t header_bytes, payload_bytes; /* of 'frame', received so far */
    struct landing landing;             /* open while the header is whole */
    int wake_bytes;
};

struct tcp_transport {
    struct transport transport;
    struct event_base *base;
    struct list links, listeners;
    struct list due;      /* links with packets to write */
    struct list readable; /* links in a long payload, which wait to be read together */
    struct event *on_gathered;
    char scratch[TCP_GANG_MAX]
                [TCP_SPILL_BYTES]; /* the spill of each read, and discarded payloads */
};

static inline struct tcp_transport *tcp_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct tcp_transport, transport);
}

static inline struct tcp_link *link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct tcp_link, link);
}

static inline const struct link_handler *handler_of(const struct tcp_link *link)
{
    return &link->link.transport->handler;
}

static inline void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* tcp.c */
void tcp_break(struct tcp_link *link, const char *why);

/* tcp_stream.c. These run callbacks, so the caller holds the links: up to TCP_GANG_MAX of one
 * transport, whose system calls its crew makes side by side. */
/* Writes a bounded amount, takes the links off 'due', and leaves the rest to 'on_write'. */
void tcp_write(struct tcp_link *const *links, unsigned n);
void tcp_read(struct tcp_link *const *links, unsigned n);
/* Whether its next read or write is long enough to be worth another thread. */
bool tcp_reads_much(const struct tcp_link *link);
bool tcp_writes_much(const struct tcp_link *link);
/* Ends the open landing and all packets of a closed link. */
void tcp_abandon(struct tcp_link *link);

#endif
