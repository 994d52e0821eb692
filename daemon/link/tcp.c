#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/link/tcp_parts.h"

#define PASS_ACCEPTS 16
#define ACCEPT_PAUSE_US 100000

/* Urgent frames cannot overtake what the kernel already holds. */
#define UNSENT_BYTES (128 * KIB)

struct tcp_listener {
    struct list node;
    struct tcp_transport *tcp;
    struct event *on_accept, *on_resume;
    int fd;
};

static void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

static void disconnect(struct tcp_link *link, enum tcp_state state)
{
    link->state = state;
    list_remove(&link->due);
    list_remove(&link->readable);
    free_event(link->on_read);
    free_event(link->on_write);
    link->on_read = link->on_write = nullptr;
    if (link->fd >= 0)
        close(link->fd);
    link->fd = -1;
}

void tcp_break(struct tcp_link *link, const char *why)
{
    const struct link_handler *handler = handler_of(link);

    disconnect(link, TCP_LINK_BROKEN);
    handler->down(handler->context, &link->link, why);
}

/* Whoever runs callbacks holds the link meanwhile, since they may close it. */
static void release(struct tcp_link *link)
{
    if (link->holds > 1 || link->state != TCP_LINK_CLOSED) {
        link->holds--;
        return;
    }
    list_remove(&link->node);
    tcp_abandon(link);
    free(link);
}

static void tcp_close(struct link *base)
{
    struct tcp_link *link = link_of(base);

    link->holds++;
    disconnect(link, TCP_LINK_CLOSED);
    release(link);
}

static void tcp_send(struct link *base, struct packet *packet)
{
    struct tcp_link *link = link_of(base);

    if (packet->frame.length <= FRAME_URGENT_BYTES)
        packet_push(&link->urgent, packet);
    else
        fair_push(&link->bulk, packet);
    if (link->state == TCP_LINK_UP && !link->blocked && list_empty(&link->due))
        list_add(&tcp_of(base->transport)->due, &link->due);
}

static void serve(struct tcp_link *const *links, unsigned n,
                  void (*action)(struct tcp_link *const *, unsigned))
{
    for (unsigned i = 0; i < n; i++)
        links[i]->holds++;
    action(links, n);
    for (unsigned i = 0; i < n; i++)
        release(links[i]);
}

/* Short writes go one by one, so that each leaves at once and no worker is woken for it. */
static void tcp_flush(struct transport *transport)
{
    struct list *due = &tcp_of(transport)->due;

    while (!list_empty(due)) {
        struct tcp_link *gang[TCP_GANG_MAX];
        unsigned n = 0;

        LIST_EACH (link, due, struct tcp_link, due) {
            if (transport->crew && tcp_writes_much(link)) {
                gang[n++] = link;
            } else {
                gang[0] = link;
                n = 1;
                break;
            }
            if (n == TCP_GANG_MAX)
                break;
        }
        for (unsigned i = 0; i < n; i++)
            list_remove(&gang[i]->due);
        serve(gang, n, tcp_write);
    }
}

static void finish_dial(struct tcp_link *link)
{
    const struct link_handler *handler = handler_of(link);
    socklen_t length = sizeof(link->dial_error);

    if (!link->dial_error)
        getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &link->dial_error, &length);
    if (!link->dial_error && event_add(link->on_read, nullptr) < 0)
        link->dial_error = ENOMEM;
    if (link->dial_error) {
        tcp_break(link, strerror(link->dial_error));
        return;
    }
    event_del(link->on_write);
    link->state = TCP_LINK_UP;
    handler->up(handler->context, &link->link);
}

/* Runs after all the events that one wait has brought. */
static void on_gathered(evutil_socket_t fd, short what, void *context)
{
    struct tcp_transport *tcp = context;

    (void)fd, (void)what;
    while (!list_empty(&tcp->readable)) {
        struct tcp_link *gang[TCP_GANG_MAX];
        unsigned n = 0;

        for (; n < TCP_GANG_MAX && !list_empty(&tcp->readable); n++) {
            gang[n] = CONTAINER_OF(tcp->readable.next, struct tcp_link, readable);
            list_remove(&gang[n]->readable);
        }
        serve(gang, n, tcp_read);
    }
    tcp_flush(&tcp->transport);
}

static void gather(const struct tcp_link *link, struct list *list, struct list *node)
{
    list_remove(node);
    list_add(list, node);
    event_active(tcp_of(link->link.transport)->on_gathered, EV_TIMEOUT, 0);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct tcp_link *link = context;

    (void)fd, (void)what;
    if (link->state == TCP_LINK_DIALLING) {
        link->holds++;
        finish_dial(link);
        release(link);
    } else if (link->link.transport->crew) {
        gather(link, &tcp_of(link->link.transport)->due, &link->due);
    } else {
        serve(&link, 1, tcp_write);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct tcp_link *link = context;

    (void)fd, (void)what;
    if (link->link.transport->crew && tcp_reads_much(link))
        gather(link, &tcp_of(link->link.transport)->readable, &link->readable);
    else
        serve(&link, 1, tcp_read);
}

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
        return nullptr;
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
    list_init(&link->readable);
    list_add(&tcp->links, &link->node);
    if (link->on_read && link->on_write &&
        event_add(state == TCP_LINK_UP ? link->on_read : link->on_write, nullptr) == 0)
        return link;
    tcp_close(&link->link);
    return nullptr;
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

static void on_acceptable(evutil_socket_t listening, [[maybe_unused]] short what, void *context)
{
    struct tcp_listener *listener = context;

    for (int i = 0; i < PASS_ACCEPTS; i++) {
        union address remote = {.v6 = {}};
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
    event_add(listener->on_accept, nullptr);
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
    if (!listener->on_accept || !listener->on_resume ||
        event_add(listener->on_accept, nullptr) < 0) {
        free_listener(listener);
        return fail(err, -ENOMEM, "out of memory for a listener");
    }
    list_add(&tcp->listeners, &listener->node);
    return 0;
}

static void tcp_unlisten(struct transport *transport)
{
    LIST_EACH (listener, &tcp_of(transport)->listeners, struct tcp_listener, node) {
        list_remove(&listener->node);
        free_listener(listener);
    }
}

static void tcp_destroy(struct transport *transport)
{
    struct tcp_transport *tcp = tcp_of(transport);

    tcp_unlisten(transport);
    /* Held first, since one link's callbacks may close another. */
    LIST_EACH (link, &tcp->links, struct tcp_link, node) {
        link->holds++;
        disconnect(link, TCP_LINK_CLOSED);
    }
    LIST_EACH (link, &tcp->links, struct tcp_link, node)
        release(link);
    event_free(tcp->on_gathered);
    free(tcp);
}

int tcp_transport_create(struct event_base *base, const struct link_handler *handler,
                         struct transport **transport, struct error *err)
{
    static const struct transport_ops ops = {
        .name = "tcp",
        .listen = tcp_listen,
        .unlisten = tcp_unlisten,
        .dial = tcp_dial,
        .send = tcp_send,
        .close = tcp_close,
        .flush = tcp_flush,
        .destroy = tcp_destroy,
    };
    struct tcp_transport *tcp = malloc(sizeof(*tcp));

    if (!tcp || !(tcp->on_gathered = evtimer_new(base, on_gathered, tcp))) {
        free(tcp);
        return fail(err, -ENOMEM, "out of memory for the TCP transport");
    }
    tcp->transport = (struct transport){.ops = &ops, .handler = *handler};
    tcp->base = base;
    list_init(&tcp->links);
    list_init(&tcp->listeners);
    list_init(&tcp->readable);
    list_init(&tcp->due);
    *transport = &tcp->transport;
    return 0;
}

union address tcp_link_local(const struct link *link)
{
    union address local = {.v6 = {}};
    socklen_t length = sizeof(local);

    getsockname(link_of(link)->fd, &local.any, &length);
    return address_from(&local.any);
}

union address tcp_link_remote(const struct link *link)
{
    return link_of(link)->remote;
}
