#include "daemon/system/errand.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "libcoll/core/util.h"

#define STACK_BYTES MIB

struct errand {
    const struct errand_ops *ops;
    void *work;
    int fd;
    struct event *on_finish;
    atomic_bool finished; /* orders the thread's writes before done() */
    atomic_uint holders;  /* the loop and the thread */
};

static void let_go(struct errand *errand)
{
    if (atomic_fetch_sub(&errand->holders, 1) > 1)
        return;
    errand->ops->release(errand->work);
    if (errand->fd >= 0)
        close(errand->fd);
    free(errand);
}

static void *run(void *context)
{
    struct errand *errand = context;

    errand->ops->run(errand->work);
    atomic_store(&errand->finished, true);
    eventfd_write(errand->fd, 1);
    let_go(errand);
    return nullptr;
}

/* Returns 0 or a positive errno. */
static int spawn(struct errand *errand)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    atomic_store(&errand->holders, 2);

    int code = pthread_create(&thread, &attributes, run, errand);

    if (code)
        atomic_store(&errand->holders, 1);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return code;
}

static void on_finish(evutil_socket_t fd, short what, void *context)
{
    struct errand *errand = context;

    (void)fd, (void)what;
    if (atomic_load(&errand->finished))
        errand->ops->done(errand->work);
    errand_cancel(errand);
}

struct errand *errand_start(struct event_base *base, const struct errand_ops *ops, void *work)
{
    struct errand *errand = malloc(sizeof(*errand));

    if (!errand) {
        ops->release(work);
        errno = ENOMEM;
        return nullptr;
    }
    *errand = (struct errand){ops, work, eventfd(0, EFD_CLOEXEC), nullptr, false, 1};

    int code = errand->fd < 0 ? errno : ENOMEM;

    if (errand->fd >= 0)
        errand->on_finish = event_new(base, errand->fd, EV_READ, on_finish, errand);
    if (errand->on_finish && event_add(errand->on_finish, nullptr) == 0 && !(code = spawn(errand)))
        return errand;
    errand_cancel(errand);
    errno = code;
    return nullptr;
}

void errand_cancel(struct errand *errand)
{
    if (!errand)
        return;
    if (errand->on_finish)
        event_free(errand->on_finish);
    let_go(errand);
}
