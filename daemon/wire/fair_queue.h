/* A queue in which groups take turns by bytes, so that one with much to send holds up no other.
 * Control frames keep their order. While a group has a lane to itself, its data goes by call and
 * slice, oldest first, since those hold up its pipeline; and otherwise in order of arrival. A
 * zeroed queue is empty. */
#ifndef WIRE_FAIR_QUEUE_H
#define WIRE_FAIR_QUEUE_H

#include "daemon/wire/frame.h"

#define FAIR_LANES 16 /* more groups than this share */

struct fair_queue {
    struct packet_queue packets; /* by turn; take them with packet_pop() */
    struct fair_lane {
        uint64_t group, turn;
        struct packet *last;
    } lanes[FAIR_LANES];
    uint64_t last_turn;
};

void fair_push(struct fair_queue *queue, struct packet *packet);

#endif
