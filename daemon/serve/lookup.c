/* Each lookup is a thread that shares nothing with the loop but a socket pair, so cancelling one
 * never waits for a name server. */
#include "daemon/serve/lookup.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STACK_BYTES (512 * KIB)

struct lookup {
    int fd;
    struct event *on_answer;
    void (*done)(void *context, const struct lookup_result *result);
    void *context;
};

struct question {
    int fd;
    char name[];
};

static void *answer(void *argument)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct question *question = argument;
    struct addrinfo *found;
    struct lookup_result result = {.error = getaddrinfo(question->name, NULL, &hints, &found)};

    if (!result.error) {
        for (struct addrinfo *at = found; at && result.n_addresses < LOOKUP_ADDRESSES;
             at = at->ai_next)
            result.addresses[result.n_addresses++] = address_from(at->ai_addr);
        freeaddrinfo(found);
    }
    send(question->fd, &result, sizeof(result), MSG_NOSIGNAL);
    close(question->fd);
    free(question);
    return NULL;
}

/* On success, the thread owns 'fd'. Returns a positive errno otherwise. */
static int ask(int fd, const char *name)
{
    size_t bytes = strlen(name) + 1;
    struct question *question = malloc(sizeof(*question) + bytes);
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    int code;

    if (!question)
        return ENOMEM;
    question->fd = fd;
    memcpy(question->name, name, bytes);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    code = pthread_create(&thread, &attributes, answer, question);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (code)
        free(question);
    return code;
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    struct lookup lookup = *(struct lookup *)context;
    struct lookup_result result;

    (void)what;
    if (recv(fd, &result, sizeof(result), MSG_DONTWAIT) != sizeof(result))
        result = (struct lookup_result){.error = EAI_MEMORY};
    lookup_cancel(context);
    lookup.done(lookup.context, &result);
}

int lookup_start(struct event_base *base, const char *name,
                 void (*done)(void *context, const struct lookup_result *result), void *context,
                 struct lookup **started, struct error *err)
{
    struct lookup *lookup = malloc(sizeof(*lookup));
    int fds[2], code;

    if (!lookup || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0) {
        code = errno;
        free(lookup);
        return fail(err, -code, "cannot look up %s: %s", name, strerror(code));
    }
    *lookup =
        (struct lookup){fds[0], event_new(base, fds[0], EV_READ, on_answer, lookup), done, context};
    code =
        lookup->on_answer && event_add(lookup->on_answer, NULL) == 0 ? ask(fds[1], name) : ENOMEM;
    if (code) {
        close(fds[1]);
        lookup_cancel(lookup);
        return fail(err, -code, "cannot look up %s: %s", name, strerror(code));
    }
    *started = lookup;
    return 0;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->on_answer)
        event_free(lookup->on_answer);
    close(lookup->fd);
    free(lookup);
}
