/* RDMA devices: finding them, their completion queues, and their events. */
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/link/address.h"
#include "daemon/link/rdma_parts.h"

#define WORK_PER_LINK (RC_SENDS + RC_RECEIVES + RC_WAYS * RC_SEGMENTS)

/* iWARP cannot connect a second queue pair beside the one that rdma_cm manages. */
static bool port_usable(struct ibv_context *verbs, uint8_t port)
{
    struct ibv_port_attr attr;

    return verbs->device->transport_type == IBV_TRANSPORT_IB &&
           !ibv_query_port(verbs, port, &attr) && attr.state == IBV_PORT_ACTIVE &&
           attr.max_msg_sz >= RC_SEGMENT_BYTES;
}

static bool device_usable(struct ibv_device *device)
{
    struct ibv_context *verbs = ibv_open_device(device);
    struct ibv_device_attr attr;
    bool usable = false;

    if (!verbs)
        return false;
    if (!ibv_query_device(verbs, &attr))
        for (unsigned port = 1; port <= attr.phys_port_cnt && !usable; port++)
            usable = port_usable(verbs, port);
    ibv_close_device(verbs);
    return usable;
}

bool rdma_has_active_port(void)
{
    struct ibv_device **devices = ibv_get_device_list(nullptr);
    bool found = false;

    if (!devices)
        return false;
    for (struct ibv_device **device = devices; *device && !found; device++)
        found = device_usable(*device);
    ibv_free_device_list(devices);
    return found;
}

bool rdma_serves(const struct sockaddr *local)
{
    union address address = address_with_port(address_from(local), 0);
    struct rdma_cm_id *id;

    if (rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP))
        return false;
    bool serves =
        !rdma_bind_addr(id, &address.any) && id->verbs && port_usable(id->verbs, id->port_num);
    rdma_destroy_id(id);
    return serves;
}

/* Port 0 stands for every port. */
static void break_links(struct rc_device *device, int port, const char *what)
{
    LIST_EACH (link, &device->rc->links, struct rc_link, node)
        if (link->device == device && (!port || link->id->port_num == port))
            rc_link_break(link, "RDMA device %s %s", ibv_get_device_name(device->verbs->device),
                          what);
}

void rc_device_fail(struct rc_device *device, const char *what)
{
    device->failed = true;
    break_links(device, 0, what);
}

/* A queue pair's own errors need nothing here: they also fail its work requests. */
static void on_async(int fd, short what, void *context)
{
    struct rc_device *device = context;
    struct rc_transport *rc = device->rc;
    struct ibv_async_event event;

    (void)fd, (void)what;
    rc_enter(rc);
    if (ibv_get_async_event(device->verbs, &event)) {
        if (errno != EAGAIN)
            rc_device_fail(device, "is gone");
    } else {
        ibv_ack_async_event(&event);
        if (event.event_type == IBV_EVENT_DEVICE_FATAL)
            rc_device_fail(device, "failed; see the kernel's log");
        else if (event.event_type == IBV_EVENT_CQ_ERR)
            rc_device_fail(device, "lost a completion queue");
        else if (event.event_type == IBV_EVENT_PORT_ERR)
            break_links(device, event.element.port_num, "has a port down; check its cable");
    }
    rc_leave(rc);
}

/* Waking the loop is all that this is for; poll() finds the completions. */
static void on_completion(int fd, short what, void *context)
{
    struct rc_device *device = context;
    struct ibv_cq *cq;
    void *queue;

    (void)fd, (void)what;
    if (!ibv_get_cq_event(device->channel, &cq, &queue)) {
        ibv_ack_cq_events(cq, 1);
        ((struct rc_queue *)queue)->armed = false;
    }
}

static int open_device(struct rc_device *device, struct error *err)
{
    struct rc_transport *rc = device->rc;

    if (!(device->held = rdma_get_devices(nullptr)) ||
        !(device->pd = ibv_alloc_pd(device->verbs)) ||
        !(device->channel = ibv_create_comp_channel(device->verbs)) ||
        !(device->on_completion = rc_watch(rc, device->channel->fd, on_completion, device)) ||
        !(device->on_async = rc_watch(rc, device->verbs->async_fd, on_async, device)))
        return fail(err, -EIO, "cannot open RDMA device %s: %s",
                    ibv_get_device_name(device->verbs->device), strerror(errno));
    return rc_memory_attach(device, err);
}

int rc_device_get(struct rc_transport *rc, struct ibv_context *verbs, struct rc_device **out,
                  struct error *err)
{
    const char *name = ibv_get_device_name(verbs->device);
    unsigned index = RC_DEVICES;

    for (unsigned i = RC_DEVICES; i--;) {
        if (!rc->devices[i]) {
            index = i;
        } else if (rc->devices[i]->verbs == verbs) {
            *out = rc->devices[i];
            return (*out)->failed ? fail(err, -EIO, "RDMA device %s has failed", name) : 0;
        }
    }
    if (verbs->device->transport_type != IBV_TRANSPORT_IB)
        return fail(err, -ENODEV, "%s is neither InfiniBand nor RoCE; use transport \"tcp\"", name);
    if (index == RC_DEVICES)
        return fail(err, -ENOSPC, "cannot use %s: the limit is %d RDMA devices", name, RC_DEVICES);
    struct rc_device *device = malloc(sizeof(*device));
    if (!device)
        return fail(err, -ENOMEM, "out of memory for RDMA device %s", name);
    *device = (struct rc_device){.rc = rc, .index = index, .verbs = verbs};
    list_init(&device->queues);
    rc->devices[index] = device;
    rc->n_devices = max_u64(rc->n_devices, index + 1);
    int code = open_device(device, err);
    if (code)
        rc_device_close(device);
    else
        *out = device;
    return code;
}

void rc_device_close(struct rc_device *device)
{
    LIST_EACH (queue, &device->queues, struct rc_queue, node) {
        ibv_destroy_cq(queue->cq);
        free(queue);
    }
    rc_memory_detach(device);
    if (device->on_async)
        event_free(device->on_async);
    if (device->on_completion)
        event_free(device->on_completion);
    if (device->channel)
        ibv_destroy_comp_channel(device->channel);
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->held)
        rdma_free_devices(device->held);
    device->rc->devices[device->index] = nullptr;
    free(device);
}

static bool sit(struct rc_queue *queue, struct rc_link *link)
{
    for (unsigned seat = 0; seat < RC_SEATS; seat++) {
        if (!queue->seats[seat] && !(queue->vacated >> seat & 1)) {
            queue->seats[seat] = link;
            link->queue = queue;
            link->seat = seat;
            return true;
        }
    }
    return false;
}

int rc_seat_take(struct rc_link *link, struct error *err)
{
    struct rc_device *device = link->device;

    LIST_EACH (queue, &device->queues, struct rc_queue, node)
        if (sit(queue, link))
            return 0;
    struct rc_queue *queue = calloc(1, sizeof(*queue));
    if (!queue)
        return fail(err, -ENOMEM, "out of memory for a completion queue");
    queue->device = device;
    queue->cq = ibv_create_cq(device->verbs, RC_SEATS * WORK_PER_LINK, queue, device->channel, 0);
    if (!queue->cq) {
        int code = rc_lock_error(device, "create a completion queue", 0, err);

        free(queue);
        return code;
    }
    list_add(&device->queues, &queue->node);
    sit(queue, link);
    return 0;
}

/* Some drivers keep a destroyed queue pair's completions. The seat stays empty until those are
 * gone, so that they neither reach another link nor overrun the queue. */
void rc_seat_leave(struct rc_link *link)
{
    link->queue->seats[link->seat] = nullptr;
    link->queue->vacated |= 1U << link->seat;
    link->queue = nullptr;
}

/* Whether completions are waiting in 'polled'. */
static bool fetch(struct rc_queue *queue)
{
    if (queue->n_handled < queue->n_polled)
        return true;
    queue->n_handled = 0;
    queue->n_polled = ibv_poll_cq(queue->cq, RC_BATCH, queue->polled);
    if (queue->n_polled < 0)
        rc_device_fail(queue->device, "cannot be polled");
    else if (!queue->n_polled)
        queue->vacated = 0;
    return queue->n_polled > 0;
}

bool rc_queue_poll(struct rc_queue *queue)
{
    if (!fetch(queue))
        return false;
    queue->device->rc->counters.completions += queue->n_polled - queue->n_handled;
    while (queue->n_handled < queue->n_polled) {
        struct ibv_wc wc = queue->polled[queue->n_handled++];
        struct rc_link *link = queue->seats[wc.wr_id / RC_WORKS];

        if (link)
            rc_link_complete(link, &wc);
    }
    return true;
}

bool rc_queue_arm(struct rc_queue *queue)
{
    if (!queue->armed && ibv_req_notify_cq(queue->cq, 0)) {
        rc_device_fail(queue->device, "cannot report completions");
        return false;
    }
    queue->armed = true;
    /* A completion from before the request raises no event. */
    return !fetch(queue);
}
