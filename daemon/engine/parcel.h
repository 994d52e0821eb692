/* A frame that owns its payload, in one buffer of the pool. */
#ifndef ENGINE_PARCEL_H
#define ENGINE_PARCEL_H

#include "daemon/engine/pool.h"
#include "daemon/wire/frame.h"

struct parcel {
    struct packet packet; /* its done() frees the parcel, unless the owner sets another */
    struct pool *pool;
    void *owner;
    uint32_t note;
    alignas(64) char payload[];
};

/* Copies the header, and leaves frame->length bytes of payload to fill. NULL when out of memory. */
struct parcel *parcel_new(struct pool *pool, const struct frame *frame);
void parcel_free(struct parcel *parcel);

static inline struct parcel *parcel_of(struct packet *packet)
{
    return CONTAINER_OF(packet, struct parcel, packet);
}

/* A landing in a new parcel, which is its owner; a discarding one when out of memory. */
struct landing parcel_landing(struct pool *pool, const struct frame *frame);

#endif
