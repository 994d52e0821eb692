#include "daemon/system/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

struct lookup {
    void (*done)(void *context, const struct lookup_result *result);
    void *context;
    struct lookup_result result;
    char name[];
};

static void resolve(void *work)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct lookup *lookup = work;
    struct lookup_result *result = &lookup->result;
    struct addrinfo *found;

    result->error = getaddrinfo(lookup->name, nullptr, &hints, &found);
    if (result->error)
        return;
    for (struct addrinfo *at = found; at && result->n_addresses < LOOKUP_ADDRESSES;
         at = at->ai_next)
        result->addresses[result->n_addresses++] = address_from(at->ai_addr);
    freeaddrinfo(found);
}

static void report(void *work)
{
    const struct lookup *lookup = work;

    lookup->done(lookup->context, &lookup->result);
}

int lookup_start(struct event_base *base, const char *name,
                 void (*done)(void *context, const struct lookup_result *result), void *context,
                 struct errand **errand, struct error *err)
{
    static const struct errand_ops ops = {resolve, report, free};
    size_t bytes = strlen(name) + 1;
    struct lookup *lookup = calloc(1, sizeof(*lookup) + bytes);

    if (!lookup)
        return fail(err, -ENOMEM, "out of memory to look up %s", name);
    lookup->done = done;
    lookup->context = context;
    memcpy(lookup->name, name, bytes);
    *errand = errand_start(base, &ops, lookup);
    return *errand ? 0 : fail(err, -EAGAIN, "cannot look up %s: %m", name);
}
