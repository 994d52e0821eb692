/* Frames to and from a socket's stream of bytes. */
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "daemon/link/tcp_parts.h"

#define BATCH_PACKETS 64 /* in one sendmsg */
#define PASS_CALLS 8     /* reads or writes on one link, before others get a turn */
#define PASS_BYTES MIB

/* What is read beyond a landing has to be copied. After a long payload, another is likely. */
#define SPILL_BYTES (16 * KIB)
#define SPILL_AFTER_BULK_BYTES 512
/* A slow link wakes us for this much of a long payload, not for each of its packets. */
#define WAKE_BYTES (32 * KIB)

struct batch {
    struct iovec parts[2 * BATCH_PACKETS];
    size_t n_parts, bytes;
    size_t skip;
};

static void batch_add(struct batch *batch, const void *start, size_t bytes)
{
    size_t skipped = min_u64(batch->skip, bytes);

    batch->skip -= skipped;
    batch->bytes += bytes - skipped;
    if (skipped < bytes)
        batch->parts[batch->n_parts++] = (struct iovec){(char *)start + skipped, bytes - skipped};
}

static void batch_add_queue(struct batch *batch, const struct packet_queue *queue)
{
    for (const struct packet *packet = queue->head;
         packet && batch->n_parts + 2 <= ARRAY_LEN(batch->parts) && batch->bytes < PASS_BYTES;
         packet = packet->next) {
        batch_add(batch, &packet->frame, sizeof(packet->frame));
        batch_add(batch, packet->payload, packet->frame.length);
    }
}

static struct packet_queue *next_queue(struct tcp_link *link)
{
    return link->begun.head    ? &link->begun
           : link->urgent.head ? &link->urgent
                               : &link->bulk.packets;
}

static void note_written(struct tcp_link *link, size_t bytes)
{
    link->link.bytes_sent += bytes;
    link->begun_bytes += bytes;
    while (link->begun_bytes) {
        struct packet *packet = packet_pop(next_queue(link));
        size_t whole = sizeof(packet->frame) + packet->frame.length;

        if (link->begun_bytes < whole) {
            packet_push(&link->begun, packet);
            return;
        }
        link->begun_bytes -= whole;
        packet_push(&link->written, packet);
    }
}

/* Returns how many bytes it wrote if there may be room for more, or else 0. */
static size_t write_batch(struct tcp_link *link)
{
    struct batch batch;
    struct msghdr message = {.msg_iov = batch.parts};
    ssize_t written;

    batch.n_parts = batch.bytes = 0;
    batch.skip = link->begun_bytes;
    batch_add_queue(&batch, &link->begun);
    batch_add_queue(&batch, &link->urgent);
    batch_add_queue(&batch, &link->bulk.packets);
    message.msg_iovlen = batch.n_parts;
    written = sendmsg(link->fd, &message, MSG_NOSIGNAL);
    if (written < 0 && errno != EAGAIN)
        tcp_break(link, strerror(errno));
    if (written < 0)
        return 0;
    note_written(link, written);
    return (size_t)written == batch.bytes ? batch.bytes : 0;
}

void tcp_write(struct tcp_link *link)
{
    size_t total = 0, bytes = 1;

    for (int calls = 0; calls < PASS_CALLS && bytes && total < PASS_BYTES; calls++) {
        if (link->state != TCP_LINK_UP || !next_queue(link)->head)
            break;
        bytes = write_batch(link);
        total += bytes;
        while (link->state == TCP_LINK_UP && link->written.head) {
            struct packet *packet = packet_pop(&link->written);

            packet->done(packet);
        }
    }
    list_remove(&link->due);
    if (link->state != TCP_LINK_UP || link->blocked == (next_queue(link)->head != NULL))
        return;
    link->blocked = !link->blocked;
    if (link->blocked)
        event_add(link->on_write, NULL);
    else
        event_del(link->on_write);
}

static bool landing_open(const struct tcp_link *link)
{
    return link->header_bytes == sizeof(link->frame);
}

static void end_landing(struct tcp_link *link, bool whole)
{
    const struct link_handler *handler = handler_of(link);

    link->header_bytes = link->payload_bytes = 0;
    handler->landed(handler->context, &link->link, &link->frame, link->landing, whole);
}

static size_t payload_missing(const struct tcp_link *link)
{
    return landing_open(link) ? link->frame.length - link->payload_bytes : 0;
}

static void note_payload(struct tcp_link *link, size_t bytes)
{
    link->payload_bytes += bytes;
    if (link->payload_bytes == link->frame.length)
        end_landing(link, true);
}

static size_t take_header(struct tcp_link *link, const char *data, size_t length)
{
    const struct link_handler *handler = handler_of(link);
    size_t taken = min_u64(length, sizeof(link->frame) - link->header_bytes);
    struct error why;

    memcpy((char *)&link->frame + link->header_bytes, data, taken);
    link->header_bytes += taken;
    if (!landing_open(link))
        return taken;
    if (link->frame.length > link->link.payload_max) {
        error_set(&why, "it sent a frame of %u bytes, and the limit is %u", link->frame.length,
                  link->link.payload_max);
        link->header_bytes = 0;
        tcp_break(link, why.text);
        return taken;
    }
    link->landing = handler->place(handler->context, &link->link, &link->frame);
    note_payload(link, 0);
    return taken;
}

static size_t take_payload(struct tcp_link *link, const char *data, size_t length)
{
    size_t taken = min_u64(length, payload_missing(link));

    if (link->landing.at)
        memcpy((char *)link->landing.at + link->payload_bytes, data, taken);
    note_payload(link, taken);
    return taken;
}

/* Returns how many bytes it read if more may be waiting, or else 0. */
static size_t read_batch(struct tcp_link *link)
{
    struct tcp_transport *tcp = tcp_of(link->link.transport);
    size_t missing = payload_missing(link), direct = link->landing.at ? missing : 0;
    size_t spill =
        missing && link->frame.length > SPILL_BYTES ? SPILL_AFTER_BULK_BYTES : SPILL_BYTES;
    struct iovec parts[] = {
        {direct ? (char *)link->landing.at + link->payload_bytes : NULL, direct},
        {tcp->scratch, min_u64(missing - direct + spill, sizeof(tcp->scratch))},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)};
    ssize_t got = recvmsg(link->fd, &message, 0);
    size_t at = 0;

    if (got == 0 || (got < 0 && errno != EAGAIN))
        tcp_break(link, got ? strerror(errno) : "the other end closed the connection");
    if (got <= 0)
        return 0;
    link->link.bytes_received += got;
    if (direct)
        note_payload(link, min_u64(got, direct));
    while (direct + at < (size_t)got && link->state == TCP_LINK_UP)
        at += (landing_open(link) ? take_payload : take_header)(link, tcp->scratch + at,
                                                                got - direct - at);
    return (size_t)got == direct + parts[1].iov_len ? got : 0;
}

static void choose_wake_bytes(struct tcp_link *link)
{
    size_t missing = payload_missing(link);
    int bytes = missing > FRAME_URGENT_BYTES ? (int)min_u64(missing, WAKE_BYTES) : 1;

    if (bytes != link->wake_bytes)
        set_option(link->fd, SOL_SOCKET, SO_RCVLOWAT, bytes);
    link->wake_bytes = bytes;
}

void tcp_read(struct tcp_link *link)
{
    size_t total = 0, bytes = 1;

    for (int calls = 0;
         calls < PASS_CALLS && bytes && total < PASS_BYTES && link->state == TCP_LINK_UP; calls++) {
        bytes = read_batch(link);
        total += bytes;
    }
    if (link->state == TCP_LINK_UP)
        choose_wake_bytes(link);
}

static struct packet *pop_any(struct tcp_link *link)
{
    struct packet_queue *queues[] = {&link->written, &link->begun, &link->urgent,
                                     &link->bulk.packets};

    for (size_t i = 0; i < ARRAY_LEN(queues); i++)
        if (queues[i]->head)
            return packet_pop(queues[i]);
    return NULL;
}

void tcp_abandon(struct tcp_link *link)
{
    struct packet *packet;

    if (landing_open(link))
        end_landing(link, false);
    while ((packet = pop_any(link)))
        packet->done(packet);
}
