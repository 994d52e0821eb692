/* A link's bulk pair: long payloads, in segments, from where they are to where they are used. */
#include <string.h>

#include "daemon/link/rdma_parts.h"

static struct rc_arrival *arrival_at(struct rc_bulk *bulk, uint32_t count)
{
    static_assert(!(ARRAY_LEN(bulk->arrivals) & (ARRAY_LEN(bulk->arrivals) - 1)),
                  "running counts wrap in step with the ring");
    return &bulk->arrivals[count % ARRAY_LEN(bulk->arrivals)];
}

/* Claims the lane's next segment of a payload. NULL if it has to wait. After a frame's last
 * segment, the lane's offset is 0 again. */
static struct rc_segment *next_segment(struct rc_link *link, enum rc_way way, const void *payload,
                                       uint32_t length, struct ibv_sge *sge)
{
    struct rc_lane *lane = &link->bulk.lanes[way];
    struct rc_segment *segment = &lane->segments[lane->posted % RC_SEGMENTS];

    if (link->state != RC_UP || lane->posted - lane->completed == RC_SEGMENTS)
        return nullptr;
    *segment = (struct rc_segment){.at = payload ? (char *)payload + lane->offset : nullptr,
                                   .bytes = min_u64(length - lane->offset, RC_SEGMENT_BYTES)};
    if (!rc_segment_map(link, way, segment, sge))
        return nullptr;
    lane->posted++;
    lane->offset = (lane->offset + segment->bytes) % length;
    return segment;
}

static struct rc_segment *oldest_segment(struct rc_lane *lane)
{
    return &lane->segments[lane->completed % RC_SEGMENTS];
}

bool rc_bulk_can_announce(const struct rc_bulk *bulk)
{
    return bulk->unannounced.packets.head && bulk->n_announced < RC_ANNOUNCED;
}

const struct frame *rc_bulk_announce(struct rc_bulk *bulk)
{
    struct packet *packet = packet_pop(&bulk->unannounced.packets);

    packet_push(&bulk->announced, packet);
    bulk->n_announced++;
    return &packet->frame;
}

void rc_bulk_post_sends(struct rc_link *link)
{
    struct rc_bulk *bulk = &link->bulk;
    struct rc_lane *lane = &bulk->lanes[RC_OUT];
    struct ibv_send_wr wrs[RC_SEGMENTS];
    struct ibv_sge sges[RC_SEGMENTS];
    unsigned n = 0;

    for (; lane->grants && bulk->announced.head; n++, lane->grants--) {
        const struct packet *packet = bulk->announced.head;
        struct rc_segment *segment =
            next_segment(link, RC_OUT, packet->payload, packet->frame.length, &sges[n]);

        if (!segment)
            break;
        if (segment->bounce) {
            memcpy(segment->bounce, segment->at, segment->bytes);
            link->rc->counters.copies++;
            link->rc->counters.bytes_bounced += segment->bytes;
        }
        if (!lane->offset) {
            segment->ends = packet_pop(&bulk->announced);
            bulk->n_announced--;
            link->rc->counters.chunks++;
            link->rc->counters.chunk_bytes += packet->frame.length;
        }
        wrs[n] = (struct ibv_send_wr){.wr_id = rc_work_id(link, RC_BULK_SEND),
                                      .sg_list = &sges[n],
                                      .num_sge = 1,
                                      .opcode = IBV_WR_SEND,
                                      .send_flags = IBV_SEND_SIGNALED};
    }
    rc_post_sends(link, bulk->qp, wrs, n);
    if (n && rc_bulk_can_announce(bulk))
        rc_link_due(link);
}

void rc_bulk_sent(struct rc_link *link)
{
    struct rc_lane *lane = &link->bulk.lanes[RC_OUT];
    struct rc_segment *segment = oldest_segment(lane);

    lane->completed++;
    link->link.bytes_sent += segment->bytes;
    rc_segment_unmap(link, RC_OUT, segment);
    if (segment->ends)
        segment->ends->done(segment->ends);
}

void rc_bulk_announced(struct rc_link *link, const struct frame *frame)
{
    const struct link_handler *handler = &link->rc->transport.handler;
    struct rc_bulk *bulk = &link->bulk;

    if (bulk->placed - bulk->granted == RC_ANNOUNCED) {
        rc_link_break(link, "the peer announced more than %d frames at once", RC_ANNOUNCED);
        return;
    }
    struct rc_arrival *arrival = arrival_at(bulk, bulk->placed++);
    arrival->frame = *frame;
    arrival->missing = frame->length;
    arrival->landing = handler->place(handler->context, &link->link, &arrival->frame);
}

void rc_bulk_post_receives(struct rc_link *link)
{
    struct rc_bulk *bulk = &link->bulk;
    struct rc_lane *lane = &bulk->lanes[RC_IN];
    struct ibv_recv_wr wrs[RC_SEGMENTS];
    struct ibv_sge sges[RC_SEGMENTS];
    unsigned n = 0;

    for (; bulk->granted != bulk->placed; n++) {
        const struct rc_arrival *arrival = arrival_at(bulk, bulk->granted);

        if (!next_segment(link, RC_IN, arrival->landing.at, arrival->frame.length, &sges[n]))
            break;
        if (!lane->offset)
            bulk->granted++;
        wrs[n] = (struct ibv_recv_wr){
            .wr_id = rc_work_id(link, RC_BULK_RECEIVE), .sg_list = &sges[n], .num_sge = 1};
    }
    rc_post_receives(link, bulk->qp, wrs, n);
    lane->grants += n;
}

static void land_oldest(struct rc_link *link, bool whole)
{
    const struct link_handler *handler = &link->rc->transport.handler;
    const struct rc_arrival *arrival = arrival_at(&link->bulk, link->bulk.landed++);

    handler->landed(handler->context, &link->link, &arrival->frame, arrival->landing, whole);
}

void rc_bulk_received(struct rc_link *link, uint32_t bytes)
{
    struct rc_lane *lane = &link->bulk.lanes[RC_IN];
    struct rc_segment *segment = oldest_segment(lane);
    struct rc_arrival *arrival = arrival_at(&link->bulk, link->bulk.landed);

    if (bytes != segment->bytes) {
        rc_link_break(link, "the peer sent %u bytes where it had announced %u", bytes,
                      segment->bytes);
        return;
    }
    if (segment->bounce && segment->at) {
        memcpy(segment->at, segment->bounce, bytes);
        link->rc->counters.copies++;
        link->rc->counters.bytes_bounced += bytes;
    }
    lane->completed++;
    link->link.bytes_received += bytes;
    rc_segment_unmap(link, RC_IN, segment);
    arrival->missing -= bytes;
    if (!arrival->missing)
        land_oldest(link, true);
}

void rc_bulk_abandon(struct rc_link *link)
{
    struct rc_bulk *bulk = &link->bulk;
    struct packet *packet;

    while (bulk->landed != bulk->placed)
        land_oldest(link, false);
    for (struct rc_lane *lane = &bulk->lanes[RC_OUT]; lane->completed != lane->posted;
         lane->completed++)
        if ((packet = oldest_segment(lane)->ends))
            packet->done(packet);
    packets_finish(&bulk->announced);
}
