#include "daemon/serve/planner.h"

#include <event2/event.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Up to this many vertices and ranks together, a plan takes about 0.2 ms at most. */
#define SMALL_VIEW 64

struct planner {
    pthread_t thread;
    bool started; /* by the first order, so a daemon that has only small groups has no thread */
    int bell;
    struct event *on_bell;

    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t has_news;
    struct list waiting, filled;
    bool stopping;
};

static struct order *take_first(struct list *orders)
{
    struct list *first = orders->next;

    if (first == orders)
        return nullptr;
    list_remove(first);
    return CONTAINER_OF(first, struct order, queued);
}

static void *work(void *context)
{
    struct planner *planner = context;

    pthread_setname_np(pthread_self(), "colld-planner");
    pthread_mutex_lock(&planner->lock);
    while (!planner->stopping) {
        struct order *order = take_first(&planner->waiting);

        if (!order) {
            pthread_cond_wait(&planner->has_news, &planner->lock);
            continue;
        }
        pthread_mutex_unlock(&planner->lock);
        order_fill(order);
        pthread_mutex_lock(&planner->lock);
        list_add(&planner->filled, &order->queued);
        pthread_mutex_unlock(&planner->lock);
        eventfd_write(planner->bell, 1);
        pthread_mutex_lock(&planner->lock);
    }
    pthread_mutex_unlock(&planner->lock);
    return nullptr;
}

/* The bell counts the filled orders, and each read takes one. */
static void deliver(evutil_socket_t bell, [[maybe_unused]] short what, void *context)
{
    struct planner *planner = context;
    eventfd_t one;

    if (eventfd_read(bell, &one) < 0)
        return;
    pthread_mutex_lock(&planner->lock);

    struct order *order = take_first(&planner->filled);

    pthread_mutex_unlock(&planner->lock);
    order_deliver(order);
}

bool planner_take(struct planner *planner, struct order *order)
{
    if (order->view->fabric->n_vertices + order->view->n_ranks <= SMALL_VIEW)
        return false;
    if (!planner->started && pthread_create(&planner->thread, nullptr, work, planner) != 0)
        return false;
    planner->started = true;
    pthread_mutex_lock(&planner->lock);
    list_add(&planner->waiting, &order->queued);
    pthread_mutex_unlock(&planner->lock);
    pthread_cond_signal(&planner->has_news);
    return true;
}

struct planner *planner_create(struct event_base *base)
{
    struct planner *planner = malloc(sizeof(*planner));

    if (!planner)
        return nullptr;
    *planner = (struct planner){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_news = PTHREAD_COND_INITIALIZER};
    list_init(&planner->waiting);
    list_init(&planner->filled);
    if (planner->bell >= 0)
        planner->on_bell = event_new(base, planner->bell, EV_READ | EV_PERSIST, deliver, planner);
    if (planner->on_bell && event_add(planner->on_bell, nullptr) == 0)
        return planner;
    planner_free(planner);
    return nullptr;
}

void planner_free(struct planner *planner)
{
    if (!planner)
        return;
    pthread_mutex_lock(&planner->lock);
    planner->stopping = true;
    pthread_mutex_unlock(&planner->lock);
    pthread_cond_signal(&planner->has_news);
    if (planner->started)
        pthread_join(planner->thread, nullptr);
    if (planner->on_bell)
        event_free(planner->on_bell);
    if (planner->bell >= 0)
        close(planner->bell);
    free(planner);
}
