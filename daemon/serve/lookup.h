/* Turns a host name into addresses without blocking the event loop. */
#ifndef SERVE_LOOKUP_H
#define SERVE_LOOKUP_H

#include "daemon/link/address.h"
#include "libcoll/core/error.h"

#define LOOKUP_ADDRESSES 4

struct event_base;
struct lookup;

struct lookup_result {
    int error; /* for gai_strerror() */
    unsigned n_addresses;
    union address addresses[LOOKUP_ADDRESSES];
};

/* Frees the lookup and calls done() from the event loop, unless it is cancelled first. */
int lookup_start(struct event_base *base, const char *name,
                 void (*done)(void *context, const struct lookup_result *result), void *context,
                 struct lookup **lookup, struct error *err);
void lookup_cancel(struct lookup *lookup);

#endif
