/* What the files of the RDMA transport share.
 *
 * A link is two queue pairs. The control pair carries urgent frames whole, and announces the others
 * by their header. The receiver places an announced frame, posts receives on the bulk pair that
 * cover exactly its landing, and grants them; only then does the sender send. So every send finds a
 * receive, and no memory is ever open to remote access. */
#ifndef LINK_RDMA_PARTS_H
#define LINK_RDMA_PARTS_H

#include <rdma/rdma_cma.h>

#include "daemon/link/rdma.h"
#include "daemon/wire/fair_queue.h"
#include "libcoll/core/list.h"

/* Both ends rely on these; changing one changes RC_VERSION. */
#define RC_VERSION 1
#define RC_RECEIVES 32               /* posted on the control pair */
#define RC_MESSAGE_BYTES 4224        /* holds the longest urgent frame */
#define RC_SEGMENT_BYTES (128 * KIB) /* of a long payload in one work request */
#define RC_ANNOUNCED 64              /* frames announced and not yet wholly granted */

#define RC_SENDS 16    /* in flight on the control pair */
#define RC_SEGMENTS 64 /* in flight on the bulk pair, each way */
#define RC_BOUNCES 6   /* of a device, each way */
#define RC_DEVICES 32
#define RC_SEATS 16 /* links that share a completion queue */
#define RC_BATCH 32 /* completions polled at once */

enum rc_way {
    RC_OUT,
    RC_IN,
    RC_WAYS
};

/* A work request's id is its link's seat and one of these. */
enum rc_work {
    RC_CONTROL_SEND,
    RC_CONTROL_RECEIVE,
    RC_BULK_SEND,
    RC_BULK_RECEIVE,
    RC_WORKS
};

/* Memory of the transport's own, registered with one device. */
struct rc_buffer {
    char *start;
    size_t bytes;
    struct ibv_mr *mr;
};

/* One piece of a pinned range. */
struct rc_pin {
    const char *range;   /* where the whole range starts */
    struct list pending; /* while some device has yet to register it */
    const char *start;
    size_t bytes;
    unsigned users;                 /* segments in flight, and one until it is unpinned */
    struct ibv_mr *mrs[RC_DEVICES]; /* by device index; NULL where it is not registered */
};

struct rc_bounces {
    char *free[RC_BOUNCES];
    unsigned n_free;
    struct list waiters; /* struct rc_lane, served in order */
};

/* A completion queue with room for every work request of its links. */
struct rc_queue {
    struct list node;
    struct rc_device *device;
    struct ibv_cq *cq;
    struct rc_link *seats[RC_SEATS];
    uint32_t vacated; /* seats whose last link may still have completions queued */
    bool armed;
    int n_polled, n_handled;
    struct ibv_wc polled[RC_BATCH];
};

struct rc_device {
    struct rc_transport *rc;
    unsigned index;
    bool failed;               /* it closes as soon as its links have let go */
    struct ibv_context **held; /* keeps librdmacm from closing 'verbs' */
    struct ibv_context *verbs;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct event *on_completion, *on_async;
    struct list queues;
    struct rc_buffer bounce_memory;
    struct rc_bounces bounces[RC_WAYS];
};

struct rc_control {
    struct rc_buffer memory; /* the receive slots, then the send slots */
    struct packet_queue urgent;
    uint32_t inline_max;
    uint32_t credits;            /* receives that the peer has ready for us */
    uint32_t owed;               /* receives posted that the peer has not heard of */
    uint32_t received, reposted; /* running counts, as are the next two */
    uint32_t sent, completed;
};

/* One work request of the bulk pair. It holds either a pin or a bounce buffer. */
struct rc_segment {
    char *at; /* NULL if the payload is discarded */
    uint32_t bytes;
    struct rc_pin *pin;
    char *bounce;
    struct packet *ends; /* the outgoing packet whose last segment this is */
};

/* One direction of the bulk pair. */
struct rc_lane {
    struct rc_link *link;
    struct rc_segment segments[RC_SEGMENTS];
    uint32_t posted, completed; /* running counts */
    uint32_t offset;            /* how much of the current frame is posted */
    uint32_t grants;            /* out: not yet used; in: not yet told to the peer */
    unsigned n_bounces;
    struct list waiting;
};

struct rc_arrival {
    struct frame frame;
    struct landing landing;
    uint32_t missing; /* bytes */
};

struct rc_bulk {
    struct ibv_qp *qp;
    struct rc_lane lanes[RC_WAYS];
    struct fair_queue unannounced;
    struct packet_queue announced;
    uint32_t n_announced;
    struct rc_arrival arrivals[RC_ANNOUNCED + RC_SEGMENTS];
    uint32_t placed, granted, landed; /* running counts of arrivals */
};

enum rc_state {
    RC_DIALLING,
    RC_ACCEPTING,
    RC_UP,
    RC_BROKEN,
    RC_CLOSED
};

struct rc_link {
    struct link link;
    struct rc_transport *rc;
    enum rc_state state;
    struct list node;
    struct list chore; /* on the transport's 'due' or 'ended' list */
    struct rdma_cm_id *id;
    struct rc_device *device;
    struct rc_queue *queue;
    unsigned seat;
    struct rc_control control;
    struct error why; /* it broke */
    struct rc_bulk bulk;
};

struct rc_transport {
    struct transport transport;
    struct event_base *base;
    struct rdma_event_channel *channel;
    struct event *on_connection;
    struct list listeners, links;
    struct list due;   /* links with something to post */
    struct list ended; /* links that broke or were closed, and are not yet cleared away */
    unsigned depth;    /* of rc_enter() */
    struct rc_device *devices[RC_DEVICES];
    unsigned n_devices;   /* no index from here on has been used */
    struct rc_pin **pins; /* by address */
    size_t n_pins;
    struct list pending_pins;
    struct event *on_pending_pin;
    struct rdma_counters counters;
};

static inline uint64_t rc_work_id(const struct rc_link *link, enum rc_work work)
{
    return (uint64_t)link->seat * RC_WORKS + work;
}

/* rdma.c: the life of links. Code that runs callbacks does so between rc_enter() and rc_leave(),
 * which is where links and devices go away. */
void rc_enter(struct rc_transport *rc);
void rc_leave(struct rc_transport *rc);
struct rc_link *rc_link_create(struct rc_transport *rc, enum rc_state state);
void rc_link_up(struct rc_link *link);
void rc_link_break(struct rc_link *link, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Has the next flush visit the link. */
void rc_link_due(struct rc_link *link);
void rc_link_complete(struct rc_link *link, const struct ibv_wc *wc);
/* Posts a chain of requests, which it links up, with one doorbell. A failure breaks the link. */
void rc_post_sends(struct rc_link *link, struct ibv_qp *qp, struct ibv_send_wr *wrs, unsigned n);
void rc_post_receives(struct rc_link *link, struct ibv_qp *qp, struct ibv_recv_wr *wrs, unsigned n);
/* Calls back while 'fd', which it makes non-blocking, is readable. NULL on failure. */
struct event *rc_watch(struct rc_transport *rc, int fd, void (*ready)(int, short, void *),
                       void *context);

/* rdma_connect.c */
int rc_connections_open(struct rc_transport *rc, struct error *err);
void rc_connections_close(struct rc_transport *rc);
int rc_listen(struct rc_transport *rc, const struct sockaddr *address, struct error *err);
void rc_unlisten(struct rc_transport *rc);
int rc_dial(struct rc_link *link, const struct sockaddr *address, struct error *err);
/* Gives back all that the link holds of its device, which then touches no payload. May repeat. */
void rc_disconnect(struct rc_link *link);

/* rdma_device.c */
/* Opens the device on first use. */
int rc_device_get(struct rc_transport *rc, struct ibv_context *verbs, struct rc_device **device,
                  struct error *err);
void rc_device_fail(struct rc_device *device, const char *what);
void rc_device_close(struct rc_device *device);
int rc_seat_take(struct rc_link *link, struct error *err);
void rc_seat_leave(struct rc_link *link);
bool rc_queue_poll(struct rc_queue *queue);
bool rc_queue_arm(struct rc_queue *queue);

/* rdma_memory.c */
/* Reports errno for a verbs call that locks memory: 'bytes' of it, or 0 if that is not known. */
int rc_lock_error(struct rc_device *device, const char *doing, size_t bytes, struct error *err);
int rc_buffer_create(struct rc_device *device, size_t bytes, struct rc_buffer *buffer,
                     struct error *err);
void rc_buffer_free(struct rc_buffer *buffer);
int rc_pins_open(struct rc_transport *rc, struct error *err);
void rc_pins_close(struct rc_transport *rc);
/* Gives a new device its bounce buffers, and in time the pinned ranges that fit. */
int rc_memory_attach(struct rc_device *device, struct error *err);
void rc_memory_detach(struct rc_device *device);
int rc_pin(struct rc_transport *rc, void *start, size_t bytes, struct error *err);
void rc_unpin(struct rc_transport *rc, const void *start);
/* Finds registered memory for the segment's 'at' and 'bytes'. After false, the link is made due
 * when it is worth trying again. */
bool rc_segment_map(struct rc_link *link, enum rc_way way, struct rc_segment *segment,
                    struct ibv_sge *sge);
void rc_segment_unmap(struct rc_link *link, enum rc_way way, struct rc_segment *segment);
/* Unmaps the segments in flight, once the queue pair is gone. */
void rc_lane_unmap(struct rc_link *link, enum rc_way way);

/* rdma_control.c */
/* Posts the first receives. */
int rc_control_start(struct rc_link *link, struct error *err);
void rc_control_flush(struct rc_link *link);
void rc_control_sent(struct rc_link *link);
void rc_control_received(struct rc_link *link, uint32_t bytes);

/* rdma_bulk.c */
/* The next header to announce, which must then be sent. Only if rc_bulk_can_announce(). */
const struct frame *rc_bulk_announce(struct rc_bulk *bulk);
bool rc_bulk_can_announce(const struct rc_bulk *bulk);
void rc_bulk_announced(struct rc_link *link, const struct frame *frame);
void rc_bulk_post_receives(struct rc_link *link);
void rc_bulk_post_sends(struct rc_link *link);
void rc_bulk_sent(struct rc_link *link);
void rc_bulk_received(struct rc_link *link, uint32_t bytes);
/* Ends the open landings, and the packets that are partly or wholly posted or announced. */
void rc_bulk_abandon(struct rc_link *link);

#endif
