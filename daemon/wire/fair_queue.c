/* A packet's turn is where it would end if its lane had the link to itself, counted in bytes from
 * the packet that is next to leave. */
#include "daemon/wire/fair_queue.h"

/* Control frames have the first lane, and a lane whose turn has come is free. A group that finds
 * none goes to the end of the lane that its number picks. */
static struct fair_lane *lane_for(struct fair_queue *queue, const struct frame *frame, uint64_t now)
{
    struct fair_lane *vacant = nullptr;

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

static bool goes_after(const struct frame *a, const struct frame *b)
{
    return a->kind == FRAME_DATA && b->kind == FRAME_DATA && a->group == b->group &&
           (a->seq != b->seq ? a->seq > b->seq : a->data.slice > b->data.slice);
}

/* Each of the lane's packets that go after 'packet' moves back to the place of the next, so other
 * lanes keep theirs. Those whose turn has come stay. Returns the one that is left over. */
static struct packet *overtake(struct packet_queue *packets, struct fair_lane *lane,
                               struct packet *packet, uint64_t now)
{
    struct packet *spare = packet;

    for (struct packet **place = &packets->head; *place; place = &(*place)->next) {
        struct packet *moved = *place;

        if (moved->turn == now || moved->lane != packet->lane ||
            !goes_after(&moved->frame, &packet->frame))
            continue;
        spare->next = moved->next;
        spare->turn = moved->turn;
        *place = spare;
        if (packets->tail == moved)
            packets->tail = spare;
        if (lane->last == moved)
            lane->last = spare;
        spare = moved;
    }
    return spare;
}

void fair_push(struct fair_queue *queue, struct packet *packet)
{
    struct packet_queue *packets = &queue->packets;
    uint64_t now = packets->head ? packets->head->turn : queue->last_turn;
    struct fair_lane *lane = lane_for(queue, &packet->frame, now);
    bool queued = lane->turn > now;
    uint64_t turn = max_u64(lane->turn, now) + sizeof(struct frame) + packet->frame.length;

    packet->lane = (uint8_t)(lane - queue->lanes);
    if (queued && goes_after(&lane->last->frame, &packet->frame))
        packet = overtake(packets, lane, packet, now);

    struct packet *before = queued ? lane->last : packets->head;

    packet->turn = lane->turn = turn;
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
