#include "daemon/engine/channel.h"

#include <stdlib.h>
#include <string.h>

/* A kept parcel's note says who holds it. */
enum {
    HELD_BY_CHANNEL = 1,
    HELD_BY_LINK = 2,
};

static void let_go(struct parcel *parcel, uint32_t holder)
{
    if (!(parcel->note &= ~holder))
        parcel_free(parcel);
}

static void link_done(struct packet *packet)
{
    let_go(parcel_of(packet), HELD_BY_LINK);
}

struct channel *channel_create(struct transit *transit, uint64_t group, uint32_t peer)
{
    struct channel *channel = malloc(sizeof(*channel));

    if (channel)
        *channel = (struct channel){
            .transit = transit, .group = group, .peer = peer, .oldest_waiting = UINT64_MAX};
    return channel;
}

static void forget_before(struct channel *channel, uint32_t serial)
{
    while (channel->out_first != serial) {
        struct parcel *parcel = channel->kept[channel->out_first++ % STANDING_FRAMES];

        channel->out_bytes -= parcel->packet.frame.length;
        let_go(parcel, HELD_BY_CHANNEL);
    }
}

void channel_free(struct channel *channel)
{
    forget_before(channel, channel->out_next);
    free(channel);
}

void channel_transmit(struct channel *channel, struct packet *packet)
{
    packet->frame.to = channel->peer;
    packet->frame.group = channel->group;
    packet->frame.returned = channel->in_told = channel->in_first;
    if (!channel->in_done)
        channel->in_untold_bytes = 0;
    transit_send(channel->transit, packet);
}

bool channel_send_header(struct channel *channel, const struct frame *frame)
{
    struct parcel *parcel = parcel_new(channel->transit->pool, frame);

    if (parcel)
        channel_transmit(channel, &parcel->packet);
    return parcel != nullptr;
}

static void transmit_kept(struct channel *channel, struct parcel *parcel)
{
    if (!(parcel->note & HELD_BY_LINK)) {
        parcel->note |= HELD_BY_LINK;
        channel_transmit(channel, &parcel->packet);
    }
}

static bool is_worth_returning(uint32_t frames, uint32_t bytes)
{
    return frames >= STANDING_FRAMES / 2 || (frames && bytes >= STANDING_BYTES / 2);
}

static bool earlier_calls_bring_return(const struct channel *channel, uint64_t seq)
{
    uint32_t frames = 0, bytes = 0;

    for (; channel->out_first + frames != channel->out_next; frames++) {
        const struct parcel *parcel =
            channel->kept[(channel->out_first + frames) % STANDING_FRAMES];

        if (parcel->packet.frame.seq >= seq)
            break;
        bytes += parcel->packet.frame.length;
    }
    return is_worth_returning(frames, bytes);
}

enum standing channel_send_standing(struct channel *channel, const struct packet *packet)
{
    uint32_t length = packet->frame.length;

    if (packet->frame.seq >= channel->oldest_waiting)
        return STANDING_LATER;
    if (channel->out_next - channel->out_first == STANDING_FRAMES ||
        channel->out_bytes + length > STANDING_BYTES) {
        if (!earlier_calls_bring_return(channel, packet->frame.seq))
            return STANDING_NEVER;
        channel->oldest_waiting = packet->frame.seq;
        return STANDING_LATER;
    }

    struct parcel *parcel = parcel_new(channel->transit->pool, &packet->frame);

    if (!parcel)
        return STANDING_NEVER;
    if (packet->payload)
        memcpy(parcel->payload, packet->payload, length);
    parcel->packet.frame.flags |= FRAME_STANDING;
    parcel->packet.frame.serial = channel->out_next;
    parcel->packet.done = link_done;
    parcel->note = HELD_BY_CHANNEL;
    channel->kept[channel->out_next++ % STANDING_FRAMES] = parcel;
    channel->out_bytes += length;
    transmit_kept(channel, parcel);
    return STANDING_SENT;
}

bool channel_heard(struct channel *channel, const struct frame *frame)
{
    uint32_t returned = frame->returned - channel->out_first;
    bool awaited = channel->oldest_waiting != UINT64_MAX;

    if (!returned || returned > channel->out_next - channel->out_first)
        return false;
    forget_before(channel, frame->returned);
    channel->oldest_waiting = UINT64_MAX;
    return awaited;
}

bool channel_accept(struct channel *channel, const struct frame *frame)
{
    uint32_t ahead = frame->serial - channel->in_first;

    if (ahead >= STANDING_FRAMES || channel->in_seen >> ahead & 1)
        return false;
    channel->in_seen |= UINT64_C(1) << ahead;
    return true;
}

void channel_done(struct channel *channel, const struct frame *frame)
{
    channel->in_done |= UINT64_C(1) << (frame->serial - channel->in_first);
    channel->in_untold_bytes += frame->length;
    for (; channel->in_done & 1; channel->in_first++) {
        channel->in_done >>= 1;
        channel->in_seen >>= 1;
    }
    if (is_worth_returning(channel->in_first - channel->in_told, channel->in_untold_bytes))
        channel_send_header(channel, &(struct frame){.kind = FRAME_RETURN});
}

void channel_resend(struct channel *channel)
{
    if (channel->in_first)
        channel_send_header(channel, &(struct frame){.kind = FRAME_RETURN});
    for (uint32_t serial = channel->out_first; serial != channel->out_next; serial++)
        transmit_kept(channel, channel->kept[serial % STANDING_FRAMES]);
}
