#include "daemon/engine/parcel.h"

static void free_when_done(struct packet *packet)
{
    parcel_free(parcel_of(packet));
}

struct parcel *parcel_new(struct pool *pool, const struct frame *frame)
{
    struct parcel *parcel = pool_take(pool, sizeof(*parcel) + frame->length);

    if (parcel) {
        parcel->packet =
            (struct packet){.frame = *frame, .payload = parcel->payload, .done = free_when_done};
        parcel->pool = pool;
    }
    return parcel;
}

void parcel_free(struct parcel *parcel)
{
    if (parcel)
        pool_give(parcel->pool, parcel, sizeof(*parcel) + parcel->packet.frame.length);
}

struct landing parcel_landing(struct pool *pool, const struct frame *frame)
{
    struct parcel *parcel = parcel_new(pool, frame);

    return (struct landing){parcel ? parcel->payload : nullptr, parcel};
}
