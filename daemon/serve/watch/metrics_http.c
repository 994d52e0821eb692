#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/serve/watch/metrics.h"

#define VISITORS_MAX 16
#define VISITS_PER_TICK 8
#define VISIT_TICKS (10 * SECOND / CLUSTER_TICK_NS)
#define REQUEST_BYTES_MAX (8 * KIB)

/* evhttp limits neither the number of its connections nor their life. So each has a second
 * reference here, which also keeps its descriptor from being reused. */
struct visitor {
    struct bufferevent *connection;
    unsigned ticks;
};

struct metrics {
    struct server *server;
    struct evhttp *http;
    struct evconnlistener *listener; /* belongs to 'http' */
    struct visitor visitors[VISITORS_MAX];
    unsigned visits, visits_this_tick;
};

/* evhttp then finds the connection ended, unless it had let go of it already. */
static void dismiss(struct visitor *visitor)
{
    if (!visitor->connection)
        return;
    shutdown(bufferevent_getfd(visitor->connection), SHUT_RDWR);
    bufferevent_decref(visitor->connection);
    *visitor = (struct visitor){};
}

/* The oldest goes, so that those who only sit there cannot lock a scraper out. */
static struct bufferevent *on_visitor(struct event_base *base, void *context)
{
    struct metrics *metrics = context;
    struct visitor *visitor = &metrics->visitors[metrics->visits++ % VISITORS_MAX];

    if (++metrics->visits_this_tick >= VISITS_PER_TICK)
        evconnlistener_disable(metrics->listener);
    dismiss(visitor);
    visitor->connection = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (visitor->connection) {
        bufferevent_incref(visitor->connection);
        bufferevent_setwatermark(visitor->connection, EV_READ, 0, 2 * REQUEST_BYTES_MAX);
    }
    return visitor->connection;
}

/* Out of descriptors, it would be woken without end. */
static void on_accept_error(struct evconnlistener *listener, void *)
{
    evconnlistener_disable(listener);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

    if (!path || strcmp(path, "/metrics") != 0) {
        evhttp_send_error(request, HTTP_NOTFOUND, "Only /metrics is here");
        return;
    }
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    metrics_write(((struct metrics *)context)->server, evhttp_request_get_output_buffer(request));
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

void metrics_tick(struct metrics *metrics)
{
    if (!metrics)
        return;
    for (struct visitor *at = metrics->visitors; at < metrics->visitors + VISITORS_MAX; at++) {
        bufferevent_event_cb in_use = nullptr;

        if (at->connection)
            bufferevent_getcb(at->connection, nullptr, nullptr, &in_use, nullptr);
        if (!in_use || ++at->ticks > VISIT_TICKS)
            dismiss(at);
    }
    metrics->visits_this_tick = 0;
    evconnlistener_enable(metrics->listener);
}

int metrics_open(struct server *server, struct metrics **opened, struct error *err)
{
    const struct sockaddr *address = &server->options->metrics.any;
    struct metrics *metrics = *opened = calloc(1, sizeof(*metrics));

    if (!metrics || !(metrics->http = evhttp_new(server->base)))
        return fail(err, -ENOMEM, "out of memory for the metrics' server");
    metrics->server = server;
    metrics->listener =
        evconnlistener_new_bind(server->base, nullptr, nullptr,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                -1, address, (int)address_length(address));
    if (!metrics->listener)
        return fail(err, -EADDRNOTAVAIL,
                    "cannot serve metrics at %s: %m; give 'metrics' in colld.conf an address of "
                    "this node and a free port",
                    address_format(address).text);
    if (!evhttp_bind_listener(metrics->http, metrics->listener)) {
        evconnlistener_free(metrics->listener);
        return fail(err, -ENOMEM, "out of memory for the metrics' server");
    }
    evconnlistener_set_error_cb(metrics->listener, on_accept_error);
    evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(metrics->http, REQUEST_BYTES_MAX);
    evhttp_set_max_body_size(metrics->http, 0);
    evhttp_set_bevcb(metrics->http, on_visitor, metrics);
    evhttp_set_gencb(metrics->http, on_request, metrics);
    return 0;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    if (metrics->http)
        evhttp_free(metrics->http);
    for (size_t i = 0; i < VISITORS_MAX; i++)
        dismiss(&metrics->visitors[i]);
    free(metrics);
}
