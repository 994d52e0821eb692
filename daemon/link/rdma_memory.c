/* Registered memory: the transport's own buffers, pinned ranges, and bounce buffers for the rest.
 */
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/link/rdma_parts.h"

/* So that one stopped peer cannot hold all of a device's bounce buffers. */
#define BOUNCES_PER_LANE (RC_BOUNCES / 2)
/* Registering faults every page in, which for gigabytes takes so long that peers would give the
 * daemon up. So a range is registered a piece at a time, one in each pass of the event loop. Pieces
 * overlap by a segment, so that every segment lies within one. */
#define PIECE_BYTES (8 * MIB)

static rlim_t lock_limit(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_MEMLOCK, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

int rc_lock_error(struct rc_device *device, const char *doing, size_t bytes, struct error *err)
{
    int cause = errno;
    const char *name = ibv_get_device_name(device->verbs->device);
    char need[32] = "";

    if ((cause != ENOMEM && cause != EPERM) || lock_limit() == RLIM_INFINITY)
        return fail(err, -cause, "cannot %s on %s: %s", doing, name, strerror(cause));
    if (bytes)
        snprintf(need, sizeof(need), "%zu KiB ", (size_t)div_ceil(bytes, KIB));
    /* Short enough to reach a peer whole, in a refusal. */
    return fail(err, -ENOMEM,
                "%s needs %smore locked memory to %s, and the limit is %zu KiB; raise "
                "LimitMEMLOCK= or 'ulimit -l'",
                name, need, doing, (size_t)lock_limit() / KIB);
}

static struct ibv_mr *register_range(struct rc_device *device, const void *start, size_t bytes)
{
    device->rc->counters.registrations++;
    return ibv_reg_mr(device->pd, (void *)start, bytes, IBV_ACCESS_LOCAL_WRITE);
}

int rc_buffer_create(struct rc_device *device, size_t bytes, struct rc_buffer *buffer,
                     struct error *err)
{
    char *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return fail(err, -ENOMEM, "out of memory for RDMA buffers");
    *buffer = (struct rc_buffer){start, bytes, register_range(device, start, bytes)};
    if (buffer->mr)
        return 0;
    int code = rc_lock_error(device, "register buffers", bytes, err);
    rc_buffer_free(buffer);
    return code;
}

void rc_buffer_free(struct rc_buffer *buffer)
{
    if (buffer->mr)
        ibv_dereg_mr(buffer->mr);
    if (buffer->start)
        munmap(buffer->start, buffer->bytes);
    *buffer = (struct rc_buffer){};
}

/* Links matter more than pins, which only save a copy. Holding a second registration of the bounce
 * buffers meanwhile leaves that much of the limit for links yet to come. */
static int register_pin(struct rc_device *device, struct rc_pin *pin, struct error *err)
{
    const struct rc_buffer *ballast = &device->bounce_memory;
    bool limited = lock_limit() != RLIM_INFINITY;
    struct ibv_mr *held =
        limited ? register_range(device, ballast->start, ballast->bytes) : nullptr;
    int code = 0;

    if (held || !limited)
        pin->mrs[device->index] = register_range(device, pin->start, pin->bytes);
    if (!pin->mrs[device->index])
        code = rc_lock_error(device, "pin a range", pin->bytes, err);
    if (held)
        ibv_dereg_mr(held);
    return code;
}

static void deregister_pin(struct rc_pin *pin, unsigned index)
{
    if (pin->mrs[index])
        ibv_dereg_mr(pin->mrs[index]);
    pin->mrs[index] = nullptr;
}

static void release_pin(struct rc_pin *pin)
{
    if (--pin->users)
        return;
    for (unsigned i = 0; i < RC_DEVICES; i++)
        deregister_pin(pin, i);
    free(pin);
}

static int register_everywhere(struct rc_transport *rc, struct rc_pin *pin, struct error *err)
{
    int code = 0;

    list_remove(&pin->pending);
    for (unsigned i = 0; i < rc->n_devices && !code; i++)
        if (rc->devices[i] && !rc->devices[i]->failed && !pin->mrs[i])
            code = register_pin(rc->devices[i], pin, err);
    return code;
}

static void schedule_pending(struct rc_transport *rc)
{
    if (!list_empty(&rc->pending_pins))
        event_add(rc->on_pending_pin, &(struct timeval){});
}

static void on_pending_pin(int fd, short what, void *context)
{
    struct rc_transport *rc = context;
    struct error err;

    (void)fd, (void)what;
    /* A piece that does not fit still works, through the bounce buffers. */
    if (!list_empty(&rc->pending_pins))
        register_everywhere(rc, CONTAINER_OF(rc->pending_pins.next, struct rc_pin, pending), &err);
    schedule_pending(rc);
}

int rc_pins_open(struct rc_transport *rc, struct error *err)
{
    list_init(&rc->pending_pins);
    rc->on_pending_pin = evtimer_new(rc->base, on_pending_pin, rc);
    return rc->on_pending_pin ? 0 : fail(err, -ENOMEM, "out of memory for the RDMA transport");
}

void rc_pins_close(struct rc_transport *rc)
{
    while (rc->n_pins)
        release_pin(rc->pins[--rc->n_pins]);
    free(rc->pins);
    if (rc->on_pending_pin)
        event_free(rc->on_pending_pin);
}

int rc_memory_attach(struct rc_device *device, struct error *err)
{
    struct rc_transport *rc = device->rc;
    int code = rc_buffer_create(device, RC_WAYS * RC_BOUNCES * RC_SEGMENT_BYTES,
                                &device->bounce_memory, err);

    if (code)
        return code;
    char *next = device->bounce_memory.start;
    for (struct rc_bounces *pool = device->bounces; pool < device->bounces + RC_WAYS; pool++) {
        list_init(&pool->waiters);
        for (; pool->n_free < RC_BOUNCES; next += RC_SEGMENT_BYTES)
            pool->free[pool->n_free++] = next;
    }
    for (size_t i = 0; i < rc->n_pins; i++)
        if (list_empty(&rc->pins[i]->pending))
            list_add(&rc->pending_pins, &rc->pins[i]->pending);
    schedule_pending(rc);
    return 0;
}

void rc_memory_detach(struct rc_device *device)
{
    for (size_t i = 0; i < device->rc->n_pins; i++)
        deregister_pin(device->rc->pins[i], device->index);
    rc_buffer_free(&device->bounce_memory);
}

/* How many pins start at or before 'at'. */
static size_t pins_up_to(const struct rc_transport *rc, const void *at)
{
    size_t low = 0, high = rc->n_pins;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if ((uintptr_t)rc->pins[middle]->start <= (uintptr_t)at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct rc_pin *add_piece(struct rc_transport *rc, const char *range, size_t offset,
                                size_t bytes)
{
    struct rc_pin **pins = reallocarray(rc->pins, rc->n_pins + 1, sizeof(*pins));

    if (!pins)
        return nullptr;
    rc->pins = pins;
    struct rc_pin *pin = malloc(sizeof(*pin));
    if (!pin)
        return nullptr;
    *pin = (struct rc_pin){.range = range,
                           .start = range + offset,
                           .bytes = min_u64(bytes - offset, PIECE_BYTES + RC_SEGMENT_BYTES),
                           .users = 1};
    list_add(&rc->pending_pins, &pin->pending);
    size_t at = pins_up_to(rc, pin->start);
    memmove(&pins[at + 1], &pins[at], (rc->n_pins++ - at) * sizeof(*pins));
    return pins[at] = pin;
}

int rc_pin(struct rc_transport *rc, void *start, size_t bytes, struct error *err)
{
    int code = 0;

    for (size_t offset = 0; offset < bytes && !code; offset += PIECE_BYTES) {
        struct rc_pin *pin = add_piece(rc, start, offset, bytes);

        if (!pin)
            code = fail(err, -ENOMEM, "out of memory for a pinned range");
        else if (!offset)
            code = register_everywhere(rc, pin, err);
    }
    if (code)
        rc_unpin(rc, start);
    schedule_pending(rc);
    return code;
}

void rc_unpin(struct rc_transport *rc, const void *start)
{
    size_t kept = 0;

    for (size_t i = 0; i < rc->n_pins; i++) {
        struct rc_pin *pin = rc->pins[i];

        if (pin->range == start) {
            list_remove(&pin->pending);
            release_pin(pin);
        } else {
            rc->pins[kept++] = pin;
        }
    }
    rc->n_pins = kept;
}

static struct rc_pin *find_pin(const struct rc_device *device, const struct rc_segment *segment)
{
    size_t after = pins_up_to(device->rc, segment->at);
    struct rc_pin *pin = after ? device->rc->pins[after - 1] : nullptr;

    if (!pin || !pin->mrs[device->index] ||
        (uintptr_t)segment->at + segment->bytes > (uintptr_t)pin->start + pin->bytes)
        return nullptr;
    return pin;
}

static void wake_next(struct rc_bounces *pool)
{
    if (pool->n_free && !list_empty(&pool->waiters))
        rc_link_due(CONTAINER_OF(pool->waiters.next, struct rc_lane, waiting)->link);
}

static char *take_bounce(struct rc_bounces *pool, struct rc_lane *lane)
{
    if (lane->n_bounces == BOUNCES_PER_LANE)
        return nullptr;
    if (list_empty(&lane->waiting))
        list_add(&pool->waiters, &lane->waiting);
    if (!pool->n_free || pool->waiters.next != &lane->waiting)
        return nullptr;
    lane->n_bounces++;
    return pool->free[--pool->n_free];
}

bool rc_segment_map(struct rc_link *link, enum rc_way way, struct rc_segment *segment,
                    struct ibv_sge *sge)
{
    struct rc_device *device = link->device;
    struct rc_lane *lane = &link->bulk.lanes[way];

    if ((segment->pin = find_pin(device, segment))) {
        segment->pin->users++;
        *sge = (struct ibv_sge){(uintptr_t)segment->at, segment->bytes,
                                segment->pin->mrs[device->index]->lkey};
    } else if ((segment->bounce = take_bounce(&device->bounces[way], lane))) {
        *sge = (struct ibv_sge){(uintptr_t)segment->bounce, segment->bytes,
                                device->bounce_memory.mr->lkey};
    } else {
        return false;
    }
    list_remove(&lane->waiting);
    wake_next(&device->bounces[way]);
    return true;
}

void rc_segment_unmap(struct rc_link *link, enum rc_way way, struct rc_segment *segment)
{
    struct rc_bounces *pool = &link->device->bounces[way];

    if (segment->pin) {
        release_pin(segment->pin);
        return;
    }
    pool->free[pool->n_free++] = segment->bounce;
    link->bulk.lanes[way].n_bounces--;
    wake_next(pool);
}

void rc_lane_unmap(struct rc_link *link, enum rc_way way)
{
    struct rc_lane *lane = &link->bulk.lanes[way];

    list_remove(&lane->waiting);
    for (uint32_t i = lane->completed; i != lane->posted; i++)
        rc_segment_unmap(link, way, &lane->segments[i % RC_SEGMENTS]);
    wake_next(&link->device->bounces[way]);
}
