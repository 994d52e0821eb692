/* Turns a host name into addresses without blocking the event loop. */
#ifndef SYSTEM_LOOKUP_H
#define SYSTEM_LOOKUP_H

#include "daemon/link/address.h"
#include "daemon/system/errand.h"
#include "libcoll/core/error.h"

#define LOOKUP_ADDRESSES 4

struct lookup_result {
    int error; /* for gai_strerror() */
    unsigned n_addresses;
    union address addresses[LOOKUP_ADDRESSES];
};

/* Calls done() from the event loop, unless the errand is cancelled first. */
int lookup_start(struct event_base *base, const char *name,
                 void (*done)(void *context, const struct lookup_result *result), void *context,
                 struct errand **errand, struct error *err);

#endif
