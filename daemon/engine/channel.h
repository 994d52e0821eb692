/* Standing credit between two daemons of a group. Small frames are numbered, and sent without a
 * grant while few are outstanding. The sender keeps a copy of each until the receiver returns its
 * credit, which it does when it is done with that frame and all before it. Returns ride on other
 * frames, so in a stream of small calls they cost almost none of their own. */
#ifndef ENGINE_CHANNEL_H
#define ENGINE_CHANNEL_H

#include "daemon/engine/transit.h"

#define STANDING_FRAMES 64
#define STANDING_BYTES (256 * KIB)

struct channel {
    struct channel *next; /* of its flow */
    struct transit *transit;
    uint64_t group;
    uint32_t peer; /* NO_VERTEX once it has left the fabric */

    uint32_t out_first, out_next, out_bytes;
    uint64_t oldest_waiting; /* the call that waits for a return, or UINT64_MAX */
    struct parcel *kept[STANDING_FRAMES];

    uint32_t in_first, in_told, in_untold_bytes;
    uint64_t in_seen, in_done; /* a bit for each frame from in_first on */
};

struct channel *channel_create(struct transit *transit, uint64_t group, uint32_t peer);
void channel_free(struct channel *channel);

/* Sends any packet to the peer, with the credit to return. */
void channel_transmit(struct channel *channel, struct packet *packet);

/* The same for a frame with no payload. False when out of memory. */
bool channel_send_header(struct channel *channel, const struct frame *frame);

enum standing {
    STANDING_SENT,
    STANDING_LATER, /* credit will come back without this call's help; see channel_heard() */
    STANDING_NEVER, /* ask for a grant */
};

/* Sends a copy under standing credit. Calls do not overtake one that waits, since their frames
 * would hold up its return. */
enum standing channel_send_standing(struct channel *channel, const struct packet *packet);

/* Takes the credit that any frame from the peer returns. True if a call was waiting for it. */
bool channel_heard(struct channel *channel, const struct frame *frame);

/* Whether a standing frame is new. If so, channel_done() must follow, unless the group fails. */
bool channel_accept(struct channel *channel, const struct frame *frame);
void channel_done(struct channel *channel, const struct frame *frame);

void channel_resend(struct channel *channel);

#endif
