#include "daemon/link/tcp.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libcoll/core/list.h"

#define BATCH_PACKETS 64 /* in one sendmsg */
#define PASS_CALLS 8     /* reads or writes on one link, before others get a turn */
#define PASS_BYTES MIB
#define PASS_ACCEPTS 16
#define ACCEPT_PAUSE_US 100000

/* What is read beyond a landing has to be copied. After a long payload, another is likely. */
#define SPILL_BYTES (16 * KIB)
#define SPILL_AFTER_BULK_BYTES 512
/* Urgent frames cannot overtake what the kernel already holds. */
#define UNSENT_BYTES (128 * KIB)
/* A slow link wakes us for this much of a long payload, not for each of its packets. */
#define WAKE_BYTES (32 * KIB)

enum tcp_state {
    TCP_LINK_DIALLING,
    TCP_LINK_UP,
    TCP_LINK_BROKEN,
    TCP_LINK_CLOSED,
};

struct tcp_link {
    struct link link;
    struct list node, due;
    enum tcp_state state;
    unsigned holds; /* callers up the stack that still use the link */
    int fd;
    int dial_error;
    union address remote;
    struct event *on_read, *on_write;

    bool blocked; /* on_write is waiting */
    struct packet_queue urgent, bulk;
    struct packet_queue begun;   /* the one packet that is partly written, if any */
    size_t begun_bytes;          /* how much of it */
    struct packet_queue written; /* waiting for done() */

    struct frame frame;
    size_t header_bytes, payload_bytes; /* of 'frame', received so far */
    struct landing landing;             /* open while the header is whole */
    int wake_bytes;
};

struct tcp_listener {
    struct list node;
    struct tcp_transport *tcp;
    struct event *on_accept, *on_resume;
    int fd;
};

struct tcp_transport {
    struct transport transport;
    struct event_base *base;
    struct list links, listeners;
    struct list due;               /* links with packets to write */
    char scratch[4 * SPILL_BYTES]; /* the spill of each read, and discarded payloads */
};

static struct tcp_transport *tcp_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct tcp_transport, transport);
}

static struct tcp_link *link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct tcp_link, link);
}

static const struct link_handler *handler_of(const struct tcp_link *link)
{
    return &link->link.transport->handler;
}

static void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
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

static void disconnect(struct tcp_link *link, enum tcp_state state)
{
    link->state = state;
    list_remove(&link->due);
    free_event(link->on_read);
    free_event(link->on_write);
    link->on_read = link->on_write = NULL;
    if (link->fd >= 0)
        close(link->fd);
    link->fd = -1;
}

static void break_link(struct tcp_link *link, const char *why)
{
    const struct link_handler *handler = handler_of(link);

    disconnect(link, TCP_LINK_BROKEN);
    handler->down(handler->context, &link->link, why);
}

static struct packet *pop_any(struct tcp_link *link)
{
    struct packet_queue *queues[] = {&link->written, &link->begun, &link->urgent, &link->bulk};

    for (size_t i = 0; i < ARRAY_LEN(queues); i++)
        if (queues[i]->head)
            return packet_pop(queues[i]);
    return NULL;
}

/* Whoever runs callbacks holds the link meanwhile, since they may close it. */
static void release(struct tcp_link *link)
{
    struct packet *packet;

    if (link->holds > 1 || link->state != TCP_LINK_CLOSED) {
        link->holds--;
        return;
    }
    list_remove(&link->node);
    if (landing_open(link))
        end_landing(link, false);
    while ((packet = pop_any(link)))
        packet->done(packet);
    free(link);
}

static void tcp_close(struct link *base)
{
    struct tcp_link *link = link_of(base);

    link->holds++;
    disconnect(link, TCP_LINK_CLOSED);
    release(link);
}

/* Writing. */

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
    return link->begun.head ? &link->begun : link->urgent.head ? &link->urgent : &link->bulk;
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
    batch_add_queue(&batch, &link->bulk);
    message.msg_iovlen = batch.n_parts;
    written = sendmsg(link->fd, &message, MSG_NOSIGNAL);
    if (written < 0 && errno != EAGAIN)
        break_link(link, strerror(errno));
    if (written < 0)
        return 0;
    note_written(link, written);
    return (size_t)written == batch.bytes ? batch.bytes : 0;
}

static void write_link(struct tcp_link *link)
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

static void tcp_send(struct link *base, struct packet *packet)
{
    struct tcp_link *link = link_of(base);

    packet_push(packet->frame.length <= FRAME_URGENT_BYTES ? &link->urgent : &link->bulk, packet);
    if (link->state == TCP_LINK_UP && !link->blocked && list_empty(&link->due))
        list_add(&tcp_of(base->transport)->due, &link->due);
}

static void tcp_flush(struct transport *transport)
{
    struct list *due = &tcp_of(transport)->due;

    while (!list_empty(due)) {
        struct tcp_link *link = CONTAINER_OF(due->next, struct tcp_link, due);

        link->holds++;
        write_link(link);
        release(link); /* NOLINT(clang-analyzer-unix.Malloc): write_link() unlists it */
    }
}

static void finish_dial(struct tcp_link *link)
{
    const struct link_handler *handler = handler_of(link);
    socklen_t length = sizeof(link->dial_error);

    if (!link->dial_error)
        getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &link->dial_error, &length);
    if (!link->dial_error && event_add(link->on_read, NULL) < 0)
        link->dial_error = ENOMEM;
    if (link->dial_error) {
        break_link(link, strerror(link->dial_error));
        return;
    }
    event_del(link->on_write);
    link->state = TCP_LINK_UP;
    handler->up(handler->context, &link->link);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct tcp_link *link = context;

    (void)fd, (void)what;
    link->holds++;
    if (link->state == TCP_LINK_DIALLING)
        finish_dial(link);
    else
        write_link(link);
    release(link);
}

/* Reading. */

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
        break_link(link, why.text);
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
        break_link(link, got ? strerror(errno) : "the other end closed the connection");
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

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct tcp_link *link = context;
    size_t total = 0, bytes = 1;

    (void)fd, (void)what;
    link->holds++;
    for (int calls = 0;
         calls < PASS_CALLS && bytes && total < PASS_BYTES && link->state == TCP_LINK_UP; calls++) {
        bytes = read_batch(link);
        total += bytes;
    }
    if (link->state == TCP_LINK_UP)
        choose_wake_bytes(link);
    release(link);
}

/* Connecting. */

/* BBR paces bursts and pauses every ten seconds to measure, and a collective waits for its slowest
 * link. Any other default is left as the administrator chose it. */
static void avoid_bbr(int fd)
{
    char name[16] = "";
    socklen_t length = sizeof(name);

    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length);
    /* Without privilege, reno may be the only other one allowed. */
    if (strncmp(name, "bbr", strlen("bbr")) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")) < 0)
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* Accepted sockets inherit these options from their listener. */
static int open_socket(const struct sockaddr *address, struct error *err)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int code = errno;

    if (fd < 0)
        return fail(err, -code, "cannot open a socket: %s%s", strerror(code),
                    code == EMFILE ? "; raise LimitNOFILE or 'ulimit -n'" : "");
    /* On dialled sockets too, so that their ports stay free for a daemon to listen on. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
    avoid_bbr(fd);
    return fd;
}

/* Takes over 'fd', on failure too. */
static struct tcp_link *create_link(struct tcp_transport *tcp, int fd, enum tcp_state state,
                                    const struct sockaddr *remote)
{
    struct tcp_link *link = malloc(sizeof(*link));

    if (!link) {
        close(fd);
        return NULL;
    }
    *link = (struct tcp_link){
        .link = {.transport = &tcp->transport, .payload_max = FRAME_URGENT_BYTES},
        .state = state,
        .fd = fd,
        .remote = address_from(remote),
        .on_read = event_new(tcp->base, fd, EV_READ | EV_PERSIST, on_readable, link),
        .on_write = event_new(tcp->base, fd, EV_WRITE | EV_PERSIST, on_writable, link),
        .wake_bytes = 1,
    };
    list_init(&link->due);
    list_add(&tcp->links, &link->node);
    if (link->on_read && link->on_write &&
        event_add(state == TCP_LINK_UP ? link->on_read : link->on_write, NULL) == 0)
        return link;
    tcp_close(&link->link);
    return NULL;
}

static int tcp_dial(struct transport *transport, const struct sockaddr *address,
                    struct link **dialled, struct error *err)
{
    int fd = open_socket(address, err), code;
    struct tcp_link *link;

    if (fd < 0)
        return fd;
    code = connect(fd, address, address_length(address)) < 0 && errno != EINPROGRESS ? errno : 0;
    link = create_link(tcp_of(transport), fd, TCP_LINK_DIALLING, address);
    if (!link)
        return fail(err, -ENOMEM, "out of memory for a connection");
    link->dial_error = code;
    if (code)
        event_active(link->on_write, EV_WRITE, 0);
    *dialled = &link->link;
    return 0;
}

static void announce(struct tcp_link *link)
{
    const struct link_handler *handler = handler_of(link);

    link->holds++;
    handler->accepted(handler->context, &link->link);
    if (link->state == TCP_LINK_UP)
        handler->up(handler->context, &link->link);
    release(link);
}

static void on_acceptable(evutil_socket_t listening, short what, void *context)
{
    struct tcp_listener *listener = context;

    (void)what;
    for (int i = 0; i < PASS_ACCEPTS; i++) {
        union address remote = {.v6 = {0}};
        socklen_t length = sizeof(remote);
        int fd = accept4(listening, &remote.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct tcp_link *link;

        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            /* Out of descriptors or memory, the listener stays readable. */
            event_del(listener->on_accept);
            event_add(listener->on_resume, &(struct timeval){.tv_usec = ACCEPT_PAUSE_US});
        }
        if (fd < 0)
            return;
        link = create_link(listener->tcp, fd, TCP_LINK_UP, &remote.any);
        if (link)
            announce(link);
    }
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    struct tcp_listener *listener = context;

    (void)fd, (void)what;
    event_add(listener->on_accept, NULL);
}

static void free_listener(struct tcp_listener *listener)
{
    free_event(listener->on_accept);
    free_event(listener->on_resume);
    close(listener->fd);
    free(listener);
}

static int open_listening_socket(const struct sockaddr *address, struct error *err)
{
    int fd = open_socket(address, err), code;

    if (fd < 0)
        return fd;
    if (address->sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, address, address_length(address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    code = errno;
    close(fd);
    return fail(err, -code, "cannot listen on %s: %s; %s", address_format(address).text,
                strerror(code),
                code == EADDRINUSE ? "stop what uses that port, or choose another in fabric.conf"
                                   : "check this node's address and port in fabric.conf");
}

static int tcp_listen(struct transport *transport, const struct sockaddr *address,
                      struct error *err)
{
    struct tcp_transport *tcp = tcp_of(transport);
    int fd = open_listening_socket(address, err);
    struct tcp_listener *listener;

    if (fd < 0)
        return fd;
    listener = malloc(sizeof(*listener));
    if (!listener) {
        close(fd);
        return fail(err, -ENOMEM, "out of memory for a listener");
    }
    *listener = (struct tcp_listener){
        .tcp = tcp,
        .fd = fd,
        .on_accept = event_new(tcp->base, fd, EV_READ | EV_PERSIST, on_acceptable, listener),
        .on_resume = evtimer_new(tcp->base, on_resume, listener),
    };
    if (!listener->on_accept || !listener->on_resume || event_add(listener->on_accept, NULL) < 0) {
        free_listener(listener);
        return fail(err, -ENOMEM, "out of memory for a listener");
    }
    list_add(&tcp->listeners, &listener->node);
    return 0;
}

static void tcp_destroy(struct transport *transport)
{
    struct tcp_transport *tcp = tcp_of(transport);

    LIST_EACH (listener, &tcp->listeners, struct tcp_listener, node)
        free_listener(listener);
    while (!list_empty(&tcp->links))
        tcp_close(&CONTAINER_OF(tcp->links.next, struct tcp_link, node)->link);
    free(tcp);
}

int tcp_transport_create(struct event_base *base, const struct link_handler *handler,
                         struct transport **transport, struct error *err)
{
    static const struct transport_ops ops = {
        .name = "tcp",
        .listen = tcp_listen,
        .dial = tcp_dial,
        .send = tcp_send,
        .close = tcp_close,
        .flush = tcp_flush,
        .destroy = tcp_destroy,
    };
    struct tcp_transport *tcp = malloc(sizeof(*tcp));

    if (!tcp)
        return fail(err, -ENOMEM, "out of memory for the TCP transport");
    tcp->transport = (struct transport){.ops = &ops, .handler = *handler};
    tcp->base = base;
    list_init(&tcp->links);
    list_init(&tcp->listeners);
    list_init(&tcp->due);
    *transport = &tcp->transport;
    return 0;
}

union address tcp_link_local(const struct link *link)
{
    union address local = {.v6 = {0}};
    socklen_t length = sizeof(local);

    getsockname(link_of(link)->fd, &local.any, &length);
    return address_from(&local.any);
}

union address tcp_link_remote(const struct link *link)
{
    return link_of(link)->remote;
}
