/* A packet's turn is where it would end if its lane had the link to itself, counted in bytes from
 * the packet that is next to leave. */
#include "daemon/wire/fair_queue.h"

/* Control frames have the first lane, and a lane whose turn has come is free. A group that finds
 * none goes to the end of the lane that its number picks. */
static struct fair_lane *lane_for(struct fair_queue *queue, const struct frame *frame, uint64_t now)
{
    struct fair_lane *vacant = NULL;

    if (frame->kind <= FRAME_CONTROL)
        return queue->lanes;
    for (struct fair_lane *lane = queue->lanes + 1; lane < queue->lanes + FAIR_LANES; lane++) {
        if (lane->group == frame->group)
            return lane;
        if (lane->turn <= now)
            vacant = lane;
    }
    if (!vacant)
        return &queue->lanes[1 + frame->group % (FAIR_LANES - 1)];
    vacant->group = frame->group;
    return vacant;
}

void fair_push(struct fair_queue *queue, struct packet *packet)
{
    struct packet_queue *packets = &queue->packets;
    uint64_t now = packets->head ? packets->head->turn : queue->last_turn;
    struct fair_lane *lane = lane_for(queue, &packet->frame, now);
    struct packet *before = lane->turn > now ? lane->last : packets->head;

    packet->turn = lane->turn =
        max_u64(lane->turn, now) + sizeof(struct frame) + packet->frame.length;
    lane->last = packet;
    if (!before || packet->turn >= queue->last_turn) {
        queue->last_turn = packet->turn;
        packet_push(packets, packet);
        return;
    }
    while (before->next->turn <= packet->turn)
        before = before->next;
    packet->next = before->next;
    before->next = packet;
}
