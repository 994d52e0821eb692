/* The RDMA transport's operations, and the life of its links. */
#include <errno.h>
#include <event2/event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/rdma_parts.h"

static struct rc_transport *rc_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct rc_transport, transport);
}

static struct rc_link *link_of(struct link *link)
{
    return CONTAINER_OF(link, struct rc_link, link);
}

static struct rc_link *next_chore(struct list *chores)
{
    struct rc_link *link = CONTAINER_OF(chores->next, struct rc_link, chore);

    list_remove(&link->chore);
    return link;
}

struct event *rc_watch(struct rc_transport *rc, int fd, void (*ready)(int, short, void *),
                       void *context)
{
    struct event *event = event_new(rc->base, fd, EV_READ | EV_PERSIST, ready, context);

    if (event && (evutil_make_socket_nonblocking(fd) || event_add(event, nullptr))) {
        event_free(event);
        return nullptr;
    }
    return event;
}

struct rc_link *rc_link_create(struct rc_transport *rc, enum rc_state state)
{
    struct rc_link *link = calloc(1, sizeof(*link));

    if (!link)
        return nullptr;
    link->link = (struct link){.transport = &rc->transport, .payload_max = FRAME_URGENT_BYTES};
    link->rc = rc;
    link->state = state;
    list_init(&link->chore);
    list_add(&rc->links, &link->node);
    for (int way = 0; way < RC_WAYS; way++) {
        link->bulk.lanes[way].link = link;
        list_init(&link->bulk.lanes[way].waiting);
    }
    return link;
}

void rc_link_up(struct rc_link *link)
{
    const struct link_handler *handler = &link->rc->transport.handler;

    link->state = RC_UP;
    handler->up(handler->context, &link->link);
}

void rc_link_due(struct rc_link *link)
{
    if (link->state == RC_UP && list_empty(&link->chore))
        list_add(&link->rc->due, &link->chore);
}

static void end_link(struct rc_link *link, enum rc_state state)
{
    link->state = state;
    list_remove(&link->chore);
    list_add(&link->rc->ended, &link->chore);
}

void rc_link_break(struct rc_link *link, const char *format, ...)
{
    va_list args;

    if (link->state >= RC_BROKEN)
        return;
    va_start(args, format);
    vsnprintf(link->why.text, sizeof(link->why.text), format, args);
    va_end(args);
    end_link(link, RC_BROKEN);
}

static void free_link(struct rc_link *link)
{
    struct packet *packet;

    rc_bulk_abandon(link);
    /* The callbacks may queue more. */
    while ((packet = packet_pop(&link->control.urgent)) ||
           (packet = packet_pop(&link->bulk.unannounced.packets)))
        packet->done(packet);
    list_remove(&link->node);
    free(link);
}

void rc_enter(struct rc_transport *rc)
{
    rc->depth++;
}

void rc_leave(struct rc_transport *rc)
{
    const struct link_handler *handler = &rc->transport.handler;

    if (rc->depth == 1) {
        while (!list_empty(&rc->ended)) {
            struct rc_link *link = next_chore(&rc->ended);

            rc_disconnect(link);
            if (link->state == RC_CLOSED)
                free_link(link);
            else
                handler->down(handler->context, &link->link, link->why.text);
        }
        for (unsigned i = 0; i < rc->n_devices; i++)
            if (rc->devices[i] && rc->devices[i]->failed)
                rc_device_close(rc->devices[i]);
    }
    rc->depth--;
}

void rc_post_sends(struct rc_link *link, struct ibv_qp *qp, struct ibv_send_wr *wrs, unsigned n)
{
    struct ibv_send_wr *bad;

    if (!n || link->state >= RC_BROKEN)
        return;
    for (unsigned i = 1; i < n; i++)
        wrs[i - 1].next = &wrs[i];
    int code = ibv_post_send(qp, wrs, &bad);
    if (code)
        rc_link_break(link, "the RDMA device refused a send: %s", strerror(code));
    link->rc->counters.send_requests += n;
    link->rc->counters.doorbells++;
}

void rc_post_receives(struct rc_link *link, struct ibv_qp *qp, struct ibv_recv_wr *wrs, unsigned n)
{
    struct ibv_recv_wr *bad;

    if (!n || link->state >= RC_BROKEN)
        return;
    for (unsigned i = 1; i < n; i++)
        wrs[i - 1].next = &wrs[i];
    int code = ibv_post_recv(qp, wrs, &bad);
    if (code)
        rc_link_break(link, "the RDMA device refused a receive: %s", strerror(code));
    link->rc->counters.receive_requests += n;
    link->rc->counters.receive_doorbells++;
}

void rc_link_complete(struct rc_link *link, const struct ibv_wc *wc)
{
    if (wc->status == IBV_WC_RETRY_EXC_ERR)
        rc_link_break(link, "the peer's RDMA port stopped answering");
    else if (wc->status == IBV_WC_WR_FLUSH_ERR)
        rc_link_break(link, "the RDMA connection was closed");
    else if (wc->status != IBV_WC_SUCCESS)
        rc_link_break(link, "an RDMA transfer failed: %s (vendor code %#x)",
                      ibv_wc_status_str(wc->status), wc->vendor_err);
    if (link->state == RC_ACCEPTING) {
        /* Data has overtaken the last message of the connection's handshake. */
        rdma_notify(link->id, IBV_EVENT_COMM_EST);
        rc_link_up(link);
    }
    if (link->state != RC_UP)
        return;
    switch (wc->wr_id % RC_WORKS) {
    case RC_CONTROL_SEND:
        rc_control_sent(link);
        break;
    case RC_CONTROL_RECEIVE:
        rc_control_received(link, wc->byte_len);
        break;
    case RC_BULK_SEND:
        rc_bulk_sent(link);
        break;
    default:
        rc_bulk_received(link, wc->byte_len);
    }
    rc_link_due(link);
}

static void op_send(struct link *base, struct packet *packet)
{
    struct rc_link *link = link_of(base);
    bool urgent = packet->frame.length <= FRAME_URGENT_BYTES;

    if (urgent)
        packet_push(&link->control.urgent, packet);
    else
        fair_push(&link->bulk.unannounced, packet);
    rc_link_due(link);
}

static void op_close(struct link *base)
{
    struct rc_link *link = link_of(base);
    struct rc_transport *rc = link->rc;

    if (link->state == RC_CLOSED)
        return;
    rc_enter(rc);
    end_link(link, RC_CLOSED);
    rc_leave(rc);
}

static bool has_chores(const struct rc_transport *rc)
{
    return !list_empty(&rc->due) || !list_empty(&rc->ended);
}

static void op_flush(struct transport *transport)
{
    struct rc_transport *rc = rc_of(transport);

    /* From inside a callback, the work is left to the next flush or poll. */
    while (!rc->depth && has_chores(rc)) {
        rc_enter(rc);
        while (!list_empty(&rc->due)) {
            struct rc_link *link = next_chore(&rc->due);

            rc_bulk_post_receives(link);
            rc_control_flush(link);
            rc_bulk_post_sends(link);
        }
        rc_leave(rc);
    }
}

/* Whether 'visit' returned true for any completion queue. */
static bool any_queue(struct rc_transport *rc, bool (*visit)(struct rc_queue *queue))
{
    bool any = false;

    for (unsigned i = 0; i < rc->n_devices; i++)
        if (rc->devices[i])
            LIST_EACH (queue, &rc->devices[i]->queues, struct rc_queue, node)
                any |= visit(queue);
    return any;
}

static bool op_poll(struct transport *transport)
{
    struct rc_transport *rc = rc_of(transport);

    op_flush(transport);
    rc_enter(rc);
    bool any = any_queue(rc, rc_queue_poll);
    rc_leave(rc);
    return any;
}

static bool cannot_sleep(struct rc_queue *queue)
{
    return !rc_queue_arm(queue);
}

static bool op_arm(struct transport *transport)
{
    struct rc_transport *rc = rc_of(transport);

    return !any_queue(rc, cannot_sleep) && !has_chores(rc);
}

static void op_unlisten(struct transport *transport)
{
    rc_unlisten(rc_of(transport));
}

static int op_listen(struct transport *transport, const struct sockaddr *address, struct error *err)
{
    return rc_listen(rc_of(transport), address, err);
}

static int op_dial(struct transport *transport, const struct sockaddr *address, struct link **out,
                   struct error *err)
{
    struct rc_link *link = rc_link_create(rc_of(transport), RC_DIALLING);

    if (!link)
        return fail(err, -ENOMEM, "out of memory for an RDMA link");
    int code = rc_dial(link, address, err);
    if (code) {
        rc_disconnect(link);
        free_link(link);
        return code;
    }
    *out = &link->link;
    return 0;
}

static int op_pin(struct transport *transport, void *start, size_t bytes, struct error *err)
{
    return rc_pin(rc_of(transport), start, bytes, err);
}

static void op_unpin(struct transport *transport, void *start)
{
    rc_unpin(rc_of(transport), start);
}

static void op_destroy(struct transport *transport)
{
    struct rc_transport *rc = rc_of(transport);

    rc_enter(rc);
    LIST_EACH (link, &rc->links, struct rc_link, node)
        end_link(link, RC_CLOSED);
    rc_leave(rc);
    rc_pins_close(rc);
    rc_connections_close(rc);
    for (unsigned i = 0; i < rc->n_devices; i++)
        if (rc->devices[i])
            rc_device_close(rc->devices[i]);
    free(rc);
}

static const struct transport_ops ops = {
    .name = "rdma",
    .listen = op_listen,
    .unlisten = op_unlisten,
    .dial = op_dial,
    .send = op_send,
    .close = op_close,
    .flush = op_flush,
    .poll = op_poll,
    .arm = op_arm,
    .pin = op_pin,
    .unpin = op_unpin,
    .destroy = op_destroy,
};

int rdma_transport_create(struct event_base *base, const struct link_handler *handler,
                          struct transport **transport, struct error *err)
{
    struct rc_transport *rc = calloc(1, sizeof(*rc));

    if (!rc)
        return fail(err, -ENOMEM, "out of memory for the RDMA transport");
    rc->transport = (struct transport){.ops = &ops, .handler = *handler};
    rc->base = base;
    list_init(&rc->listeners);
    list_init(&rc->links);
    list_init(&rc->due);
    list_init(&rc->ended);
    int code = rc_pins_open(rc, err);
    if (!code)
        code = rc_connections_open(rc, err);
    if (code) {
        op_destroy(&rc->transport);
        return code;
    }
    *transport = &rc->transport;
    return 0;
}

const struct rdma_counters *rdma_transport_counters(const struct transport *transport)
{
    return &rc_of(transport)->counters;
}

union address rdma_link_remote(const struct link *link)
{
    struct rdma_cm_id *id = CONTAINER_OF(link, struct rc_link, link)->id;

    return id ? address_from(rdma_get_peer_addr(id)) : (union address){};
}
