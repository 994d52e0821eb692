/* Listening, dialling and accepting through rdma_cm. It connects the control pair; the bulk pair
 * follows the same path, to the number that the peer gave in its greeting. */
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/address.h"
#include "daemon/link/rdma_parts.h"

#define GREETING_MAGIC 0x6c6c6f63 /* "coll" */
#define RESOLVE_MS 2000
#define BACKLOG 1024
#define EVENT_BATCH 32
#define INLINE_WANTED 220 /* with its header, four whole cache lines of an mlx5 send queue */
#define ACK_TIMEOUT 17    /* 4.096 us * 2^17: half a second a try */
#define RETRIES 6         /* rxe takes 7 to mean forever */
#define REJECT_NO_LISTENER 8

struct greeting {
    uint32_t magic, version, bulk_qp;
};

/* The private data of a rejection, which has room for 148 bytes. */
struct refusal {
    uint32_t magic;
    char why[144];
};

struct listener {
    struct list node;
    struct rc_transport *rc;
    union address address;
    struct rdma_cm_id *id; /* NULL while its device is away */
    struct event *retry;
};

/* What is needed of an event after its acknowledgement, which frees it. */
struct news {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    union {
        struct greeting greeting;
        struct refusal refusal;
    };
};

static int cm_error(const char *doing, struct error *err)
{
    int cause = errno;

    return fail(err, -cause, "cannot %s over RDMA: %s", doing, strerror(cause));
}

static int bind_listener(struct listener *listener, struct error *err)
{
    struct rc_device *device;
    struct rdma_cm_id *id;
    int code = 0;

    if (rdma_create_id(listener->rc->channel, &id, listener, RDMA_PS_TCP))
        return cm_error("listen", err);
    if (rdma_bind_addr(id, &listener->address.any) || rdma_listen(id, BACKLOG)) {
        code = -errno;
        error_set(
            err, "cannot listen on %s over RDMA: %s", address_format(&listener->address.any).text,
            code == -ENODEV ? "no device has this address; see 'rdma link'" : strerror(-code));
    } else if (id->verbs) {
        code = rc_device_get(listener->rc, id->verbs, &device, err);
    }
    if (code)
        rdma_destroy_id(id);
    else
        listener->id = id;
    return code;
}

static void on_retry(int fd, short what, void *context)
{
    struct listener *listener = context;
    struct error err;

    (void)fd, (void)what;
    if (!bind_listener(listener, &err))
        event_del(listener->retry);
}

static void free_listener(struct listener *listener)
{
    if (listener->id)
        rdma_destroy_id(listener->id);
    if (listener->retry)
        event_free(listener->retry);
    list_remove(&listener->node);
    free(listener);
}

int rc_listen(struct rc_transport *rc, const struct sockaddr *address, struct error *err)
{
    struct listener *listener = calloc(1, sizeof(*listener));

    if (!listener)
        return fail(err, -ENOMEM, "out of memory for an RDMA listener");
    list_add(&rc->listeners, &listener->node);
    listener->rc = rc;
    listener->address = address_from(address);
    listener->retry = event_new(rc->base, -1, EV_PERSIST, on_retry, listener);
    int code = listener->retry ? bind_listener(listener, err)
                               : fail(err, -ENOMEM, "out of memory for an RDMA listener");
    if (code)
        free_listener(listener);
    return code;
}

/* Not every device lets the timeout be set, and its default only makes failures slower to show. */
static void set_ack_timeout(struct rdma_cm_id *id)
{
    uint8_t timeout = ACK_TIMEOUT;

    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof(timeout));
}

int rc_dial(struct rc_link *link, const struct sockaddr *address, struct error *err)
{
    if (rdma_create_id(link->rc->channel, &link->id, link, RDMA_PS_TCP))
        return cm_error("dial", err);
    set_ack_timeout(link->id);
    if (rdma_resolve_addr(link->id, nullptr, (struct sockaddr *)address, RESOLVE_MS))
        return cm_error("reach the address", err);
    return 0;
}

static struct ibv_qp_init_attr pair_attributes(const struct rc_link *link, uint32_t sends,
                                               uint32_t receives, uint32_t inline_bytes)
{
    return (struct ibv_qp_init_attr){.send_cq = link->queue->cq,
                                     .recv_cq = link->queue->cq,
                                     .qp_type = IBV_QPT_RC,
                                     .cap = {.max_send_wr = sends,
                                             .max_recv_wr = receives,
                                             .max_send_sge = 1,
                                             .max_recv_sge = 1,
                                             .max_inline_data = inline_bytes}};
}

static int create_pairs(struct rc_link *link, struct error *err)
{
    struct ibv_qp_init_attr attr;

    /* No attribute gives a device's inline limit; it only refuses. */
    for (uint32_t wanted = INLINE_WANTED;; wanted /= 2) {
        attr = pair_attributes(link, RC_SENDS, RC_RECEIVES, wanted);
        if (!rdma_create_qp(link->id, link->device->pd, &attr))
            break;
        if (!wanted)
            return rc_lock_error(link->device, "create a queue pair", 0, err);
    }
    link->control.inline_max = attr.cap.max_inline_data;
    attr = pair_attributes(link, RC_SEGMENTS, RC_SEGMENTS, 0);
    link->bulk.qp = ibv_create_qp(link->device->pd, &attr);
    return link->bulk.qp ? 0 : rc_lock_error(link->device, "create a queue pair", 0, err);
}

static int equip(struct rc_link *link, struct error *err)
{
    struct rc_device *device;
    int code = rc_device_get(link->rc, link->id->verbs, &device, err);

    if (code)
        return code;
    link->device = device;
    code = rc_seat_take(link, err);
    if (!code)
        code = create_pairs(link, err);
    return code ? code : rc_control_start(link, err);
}

static bool understood(const struct greeting *greeting)
{
    return greeting->magic == GREETING_MAGIC && greeting->version == RC_VERSION;
}

static int connect_bulk(struct rc_link *link, const struct greeting *peer, struct error *err)
{
    static const enum ibv_qp_state steps[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

    if (!understood(peer))
        return fail(err, -EPROTO, "what answers on this RDMA port is not colld of this version");
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        struct ibv_qp_attr attr = {.qp_state = steps[i]};
        int mask;

        if (rdma_init_qp_attr(link->id, &attr, &mask))
            return cm_error("find the path", err);
        attr.dest_qp_num = peer->bulk_qp;
        attr.qp_access_flags = 0;
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 0;
        if ((errno = ibv_modify_qp(link->bulk.qp, &attr, mask)))
            return cm_error("connect", err);
    }
    return 0;
}

/* 'say' is rdma_connect() or rdma_accept(). Credits leave no send without a receive, so one that
 * finds none is not retried. */
static int greet(struct rc_link *link, int (*say)(struct rdma_cm_id *, struct rdma_conn_param *),
                 struct error *err)
{
    struct greeting greeting = {GREETING_MAGIC, RC_VERSION, link->bulk.qp->qp_num};
    struct rdma_conn_param param = {.private_data = &greeting,
                                    .private_data_len = sizeof(greeting),
                                    .retry_count = RETRIES,
                                    .rnr_retry_count = 0};

    return say(link->id, &param) ? cm_error("connect", err) : 0;
}

static void reject(struct rdma_cm_id *id, const char *why)
{
    struct refusal refusal = {.magic = GREETING_MAGIC};

    snprintf(refusal.why, sizeof(refusal.why), "%.*s", (int)sizeof(refusal.why) - 1, why);
    rdma_reject(id, &refusal, sizeof(refusal));
}

void rc_disconnect(struct rc_link *link)
{
    if (!link->id)
        return;
    if (link->bulk.qp)
        ibv_destroy_qp(link->bulk.qp);
    if (link->id->qp) {
        rdma_disconnect(link->id);
        rdma_destroy_qp(link->id);
    }
    rdma_destroy_id(link->id);
    if (link->queue)
        rc_seat_leave(link);
    for (int way = 0; link->device && way < RC_WAYS; way++)
        rc_lane_unmap(link, way);
    rc_buffer_free(&link->control.memory);
    link->id = nullptr;
    link->bulk.qp = nullptr;
    link->device = nullptr;
}

static void on_request(struct rc_transport *rc, const struct news *news)
{
    const struct link_handler *handler = &rc->transport.handler;
    struct rc_link *link = understood(&news->greeting) ? rc_link_create(rc, RC_ACCEPTING) : nullptr;
    struct error err;

    if (!link) {
        reject(news->id, understood(&news->greeting)
                             ? "it is out of memory"
                             : "it speaks another version; run one release of colld");
        rdma_destroy_id(news->id);
        return;
    }
    link->id = news->id;
    link->id->context = link;
    set_ack_timeout(link->id);
    handler->accepted(handler->context, &link->link);
    if (link->state == RC_ACCEPTING &&
        (equip(link, &err) || connect_bulk(link, &news->greeting, &err) ||
         greet(link, rdma_accept, &err)))
        rc_link_break(link, "%s", err.text);
    if (link->state != RC_ACCEPTING)
        reject(link->id, link->state == RC_BROKEN ? link->why.text : "it takes no more links");
}

static int rejection(const struct news *news, struct error *err)
{
    if (news->status == REJECT_NO_LISTENER)
        return fail(err, -ECONNREFUSED, "connection refused: nothing listens on that RDMA port");
    if (news->refusal.magic == GREETING_MAGIC)
        return fail(err, -ECONNREFUSED, "the peer refused: %.*s", (int)sizeof(news->refusal.why),
                    news->refusal.why);
    return fail(err, -ECONNREFUSED, "the peer refused the RDMA connection (reason %d)",
                news->status);
}

static int advance(struct rc_link *link, const struct news *news, struct error *err)
{
    int code = 0;

    switch (news->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(link->id, RESOLVE_MS) ? cm_error("find a route", err) : 0;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        code = equip(link, err);
        return code ? code : greet(link, rdma_connect, err);
    case RDMA_CM_EVENT_ESTABLISHED:
        if (link->state == RC_DIALLING)
            code = connect_bulk(link, &news->greeting, err);
        if (!code && link->state != RC_UP)
            rc_link_up(link);
        return code;
    case RDMA_CM_EVENT_DISCONNECTED:
        /* The peer's last frames may still be in the queue. */
        for (int i = 0; i < RC_SEATS * RC_RECEIVES / RC_BATCH && rc_queue_poll(link->queue); i++)
            continue;
        return fail(err, -ECONNRESET, "the peer closed the RDMA connection");
    case RDMA_CM_EVENT_REJECTED:
        return rejection(news, err);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return fail(err, -EHOSTUNREACH,
                    "no RDMA device reaches that address (%s); check 'rdma link' and the routes",
                    strerror(abs(news->status)));
    case RDMA_CM_EVENT_UNREACHABLE:
        return fail(err, -EHOSTUNREACH, "the peer does not answer over RDMA");
    default:
        return fail(err, -ECONNABORTED, "the RDMA connection ended with %s (status %d)",
                    rdma_event_str(news->type), news->status);
    }
}

static void on_news(struct rc_transport *rc, const struct news *news)
{
    static const struct timeval retry_every = {.tv_sec = 1};
    struct error err;

    if (news->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        on_request(rc, news);
        return;
    }
    for (unsigned i = 0; news->type == RDMA_CM_EVENT_DEVICE_REMOVAL && i < rc->n_devices; i++)
        if (rc->devices[i] && rc->devices[i]->verbs == news->id->verbs)
            rc_device_fail(rc->devices[i], "was removed");
    LIST_EACH (listener, &rc->listeners, struct listener, node) {
        if (listener->id == news->id) { /* its device or its address has gone */
            rdma_destroy_id(listener->id);
            listener->id = nullptr;
            event_add(listener->retry, &retry_every);
            return;
        }
    }
    struct rc_link *link = news->id->context;
    if (link->state < RC_BROKEN && advance(link, news, &err))
        rc_link_break(link, "%s", err.text);
}

static void on_connection(int fd, short what, void *context)
{
    struct rc_transport *rc = context;
    struct rdma_cm_event *event;

    (void)fd, (void)what;
    for (int i = 0; i < EVENT_BATCH && !rdma_get_cm_event(rc->channel, &event); i++) {
        struct news news = {.type = event->event, .status = event->status, .id = event->id};

        if (event->param.conn.private_data)
            memcpy(&news.refusal, event->param.conn.private_data,
                   min_u64(event->param.conn.private_data_len, sizeof(news.refusal)));
        /* Destroying an id waits until its events are acknowledged. */
        rdma_ack_cm_event(event);
        rc_enter(rc);
        on_news(rc, &news);
        rc_leave(rc);
    }
}

int rc_connections_open(struct rc_transport *rc, struct error *err)
{
    rc->channel = rdma_create_event_channel();
    if (!rc->channel)
        return fail(err, -ENODEV,
                    "this machine has no usable RDMA device (%s); check 'rdma link', that the "
                    "rdma_ucm module is loaded, and access to /dev/infiniband",
                    strerror(errno));
    rc->on_connection = rc_watch(rc, rc->channel->fd, on_connection, rc);
    return rc->on_connection ? 0 : fail(err, -ENOMEM, "out of memory for the RDMA transport");
}

void rc_unlisten(struct rc_transport *rc)
{
    LIST_EACH (listener, &rc->listeners, struct listener, node)
        free_listener(listener);
}

void rc_connections_close(struct rc_transport *rc)
{
    rc_unlisten(rc);
    if (rc->on_connection)
        event_free(rc->on_connection);
    if (rc->channel)
        rdma_destroy_event_channel(rc->channel);
}
