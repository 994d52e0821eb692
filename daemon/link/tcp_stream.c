/* Frames to and from a socket's stream of bytes. */
#include <errno.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "daemon/link/tcp_parts.h"

#define BATCH_PACKETS 64 /* in one sendmsg */
#define PASS_CALLS 8     /* reads or writes on one link, before others get a turn */
#define PASS_BYTES MIB

/* What is read beyond a landing has to be copied. After a long payload, another is likely. */
#define SPILL_AFTER_BULK_BYTES 512
/* A slow link wakes us for this much of a long payload, not for each of its packets. */
#define WAKE_BYTES (32 * KIB)

/* A link's share of a round of system calls. The call itself touches only this and the link. */
struct turn {
    struct tcp_link *link;
    char *scratch;
    size_t asked, direct; /* bytes; the second are read straight into the landing */
    ssize_t result;       /* of the call, or a negative errno */
    size_t total;
};

/* Repeats a call and its sequel on each link, for as long as the sequel says that more may come. */
static inline void take_turns(struct tcp_link *const *links, unsigned n, crew_task *call,
                              bool (*sequel)(struct turn *turn))
{
    struct tcp_transport *tcp = tcp_of(links[0]->link.transport);
    struct turn turns[TCP_GANG_MAX];

    for (unsigned i = 0; i < n; i++)
        turns[i] = (struct turn){.link = links[i], .scratch = tcp->scratch[i]};
    for (unsigned round = 0; round < PASS_CALLS && n; round++) {
        unsigned going_on = 0;

        crew_run(tcp->transport.crew, n, call, turns);
        for (struct turn *turn = turns; turn < turns + n; turn++)
            if (turn->link->state == TCP_LINK_UP && sequel(turn) &&
                (size_t)turn->result == turn->asked && (turn->total += turn->asked) < PASS_BYTES)
                turns[going_on++] = *turn;
        n = going_on;
    }
}

/* What one turn writes: parts to copy, and then at most one payload that is lent. */
struct batch {
    struct iovec parts[2 * BATCH_PACKETS];
    size_t n_parts, bytes;
    size_t skip;
    const struct packet *lender;
};

static void batch_add(struct batch *batch, const void *start, size_t bytes)
{
    size_t skipped = min_u64(batch->skip, bytes);

    batch->skip -= skipped;
    batch->bytes += bytes - skipped;
    if (skipped < bytes)
        batch->parts[batch->n_parts++] = (struct iovec){(char *)start + skipped, bytes - skipped};
}

static bool batch_is_full(const struct batch *batch)
{
    return batch->lender || batch->n_parts + 2 > ARRAY_LEN(batch->parts) ||
           batch->bytes >= PASS_BYTES;
}

static void batch_add_queue(struct batch *batch, const struct packet_queue *queue)
{
    for (const struct packet *packet = queue->head; packet && !batch_is_full(batch);
         packet = packet->next) {
        batch_add(batch, &packet->frame, sizeof(packet->frame));
        if (packet->loan.offered)
            batch->lender = packet;
        else
            batch_add(batch, packet->payload, packet->frame.length);
    }
}

static size_t batch_lent_bytes(const struct batch *batch)
{
    return batch->lender ? batch->lender->frame.length - batch->skip : 0;
}

/* Returns the bytes written, or a negative errno if there were none. */
static ssize_t batch_write(struct batch *batch, int fd)
{
    struct msghdr message = {.msg_iov = batch->parts, .msg_iovlen = batch->n_parts};
    ssize_t copied =
        batch->bytes ? sendmsg(fd, &message, MSG_NOSIGNAL | (batch->lender ? MSG_MORE : 0)) : 0;

    if (copied < 0)
        return -errno;
    if (!batch->lender || (size_t)copied < batch->bytes)
        return copied;

    off_t offset = (off_t)(batch->lender->loan.offset + batch->skip);
    ssize_t lent = sendfile(fd, batch->lender->loan.fd, &offset, batch_lent_bytes(batch));

    return lent >= 0 ? copied + lent : copied ? copied : -errno;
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

static void write_batch(void *turns, unsigned index)
{
    struct turn *turn = (struct turn *)turns + index;
    struct tcp_link *link = turn->link;
    struct batch batch;

    batch.n_parts = batch.bytes = 0;
    batch.skip = link->begun_bytes;
    batch.lender = nullptr;
    batch_add_queue(&batch, &link->begun);
    batch_add_queue(&batch, &link->urgent);
    batch_add_queue(&batch, &link->bulk.packets);
    turn->asked = batch.bytes + batch_lent_bytes(&batch);
    turn->result = link->state == TCP_LINK_UP ? batch_write(&batch, link->fd) : 0;
    if (turn->result > 0)
        note_written(link, (size_t)turn->result);
}

static bool finish_written(struct turn *turn)
{
    struct tcp_link *link = turn->link;

    if (turn->result < 0 && turn->result != -EAGAIN)
        tcp_break(link, strerror((int)-turn->result));
    while (link->state == TCP_LINK_UP && link->written.head) {
        struct packet *packet = packet_pop(&link->written);

        packet->done(packet);
    }
    return next_queue(link)->head != nullptr;
}

bool tcp_writes_much(const struct tcp_link *link)
{
    const struct packet *next = link->begun.head ? link->begun.head : link->bulk.packets.head;

    return next && (next->next || next->frame.length >= CREW_SHARE_BYTES);
}

static void await_room(struct tcp_link *link)
{
    list_remove(&link->due);
    if (link->state != TCP_LINK_UP || link->blocked == (next_queue(link)->head != nullptr))
        return;
    link->blocked = !link->blocked;
    if (link->blocked)
        event_add(link->on_write, nullptr);
    else
        event_del(link->on_write);
}

void tcp_write(struct tcp_link *const *links, unsigned n)
{
    take_turns(links, n, write_batch, finish_written);
    for (unsigned i = 0; i < n; i++)
        await_room(links[i]);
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

bool tcp_reads_much(const struct tcp_link *link)
{
    return payload_missing(link) >= CREW_SHARE_BYTES;
}

static void read_batch(void *turns, unsigned index)
{
    struct turn *turn = (struct turn *)turns + index;
    const struct tcp_link *link = turn->link;
    size_t missing = payload_missing(link), direct = link->landing.at ? missing : 0;
    size_t spill =
        missing && link->frame.length > TCP_SPILL_BYTES ? SPILL_AFTER_BULK_BYTES : TCP_SPILL_BYTES;
    struct iovec parts[] = {
        {direct ? (char *)link->landing.at + link->payload_bytes : nullptr, direct},
        {turn->scratch, min_u64(missing - direct + spill, TCP_SPILL_BYTES)},
    };

    turn->direct = direct;
    turn->asked = direct + parts[1].iov_len;
    if (link->state != TCP_LINK_UP)
        return;
    /* The plain call is the cheaper. */
    turn->result = direct
                       ? recvmsg(link->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
                       : recv(link->fd, turn->scratch, turn->asked, 0);
    if (turn->result < 0)
        turn->result = -errno;
}

static bool take_read(struct turn *turn)
{
    struct tcp_link *link = turn->link;

    if (turn->result <= 0) {
        if (turn->result != -EAGAIN)
            tcp_break(link, turn->result ? strerror((int)-turn->result)
                                         : "the other end closed the connection");
        return false;
    }

    size_t got = (size_t)turn->result;

    link->link.bytes_received += got;
    if (turn->direct)
        note_payload(link, min_u64(got, turn->direct));
    for (size_t at = turn->direct; at < got && link->state == TCP_LINK_UP;)
        at += (landing_open(link) ? take_payload
                                  : take_header)(link, turn->scratch + at - turn->direct, got - at);
    return true;
}

static void choose_wake_bytes(struct tcp_link *link)
{
    size_t missing = payload_missing(link);
    int bytes = missing > FRAME_URGENT_BYTES ? (int)min_u64(missing, WAKE_BYTES) : 1;

    if (bytes != link->wake_bytes)
        set_option(link->fd, SOL_SOCKET, SO_RCVLOWAT, bytes);
    link->wake_bytes = bytes;
}

void tcp_read(struct tcp_link *const *links, unsigned n)
{
    take_turns(links, n, read_batch, take_read);
    for (unsigned i = 0; i < n; i++)
        if (links[i]->state == TCP_LINK_UP)
            choose_wake_bytes(links[i]);
}

static struct packet *pop_any(struct tcp_link *link)
{
    struct packet_queue *queues[] = {&link->written, &link->begun, &link->urgent,
                                     &link->bulk.packets};

    for (size_t i = 0; i < ARRAY_LEN(queues); i++)
        if (queues[i]->head)
            return packet_pop(queues[i]);
    return nullptr;
}

void tcp_abandon(struct tcp_link *link)
{
    struct packet *packet;

    if (landing_open(link))
        end_landing(link, false);
    while ((packet = pop_any(link)))
        packet->done(packet);
}
