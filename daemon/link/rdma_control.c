/* A link's control pair: messages that each pack as many frames as fit, sent under credits. */
#include <errno.h>
#include <string.h>

#include "daemon/link/rdma_parts.h"

/* A send slot is free only once a later signalled completion has been polled. */
#define SIGNAL_EVERY (RC_SENDS / 2)
#define REPOST_BATCH (RC_RECEIVES / 4)
/* This many credits are worth a message of their own. The last credit is kept for such a message,
 * so the two ends can never both be stuck without any. */
#define RETURN_BATCH (RC_RECEIVES / 2)

/* Records follow: a frame, and then its payload, padded to 8 bytes, if it is urgent. */
struct message {
    uint32_t credits; /* more receives on the control pair */
    uint32_t grants;  /* more receives on the bulk pair */
};
static_assert(sizeof(struct message) + sizeof(struct frame) + FRAME_URGENT_BYTES <=
                  RC_MESSAGE_BYTES,
              "an urgent frame fits a message");

static size_t record_bytes(const struct frame *frame)
{
    return sizeof(*frame) + (frame->length <= FRAME_URGENT_BYTES ? (frame->length + 7) & ~7U : 0);
}

static char *receive_slot(const struct rc_control *control, uint32_t count)
{
    return control->memory.start + count % RC_RECEIVES * RC_MESSAGE_BYTES;
}

static char *send_slot(const struct rc_control *control, uint32_t count)
{
    return control->memory.start + (RC_RECEIVES + count % RC_SENDS) * RC_MESSAGE_BYTES;
}

static void post_receives(struct rc_link *link, uint32_t first, uint32_t n)
{
    struct rc_control *control = &link->control;
    struct ibv_recv_wr wrs[RC_RECEIVES];
    struct ibv_sge sges[RC_RECEIVES];

    for (uint32_t i = 0; i < n; i++) {
        sges[i] = (struct ibv_sge){(uintptr_t)receive_slot(control, first + i), RC_MESSAGE_BYTES,
                                   control->memory.mr->lkey};
        wrs[i] = (struct ibv_recv_wr){
            .wr_id = rc_work_id(link, RC_CONTROL_RECEIVE), .sg_list = &sges[i], .num_sge = 1};
    }
    rc_post_receives(link, link->id->qp, wrs, n);
}

int rc_control_start(struct rc_link *link, struct error *err)
{
    int code = rc_buffer_create(link->device, (RC_RECEIVES + RC_SENDS) * RC_MESSAGE_BYTES,
                                &link->control.memory, err);

    if (code)
        return code;
    link->control.credits = RC_RECEIVES;
    post_receives(link, 0, RC_RECEIVES);
    return link->state == RC_BROKEN ? fail(err, -EIO, "%s", link->why.text) : 0;
}

static bool should_send(const struct rc_link *link)
{
    const struct rc_control *control = &link->control;

    if (link->state != RC_UP || !control->credits || control->sent - control->completed == RC_SENDS)
        return false;
    if (control->owed >= RETURN_BATCH)
        return true;
    return control->credits > 1 && (control->urgent.head || link->bulk.lanes[RC_IN].grants ||
                                    rc_bulk_can_announce(&link->bulk));
}

/* Fills a send slot and returns its length. Packets that it has copied move to 'copied'. */
static size_t pack(struct rc_link *link, char *slot, struct packet_queue *copied)
{
    struct rc_control *control = &link->control;
    uint32_t *grants = &link->bulk.lanes[RC_IN].grants;
    size_t used = sizeof(struct message);

    *(struct message *)slot = (struct message){.credits = control->owed, .grants = *grants};
    control->owed = *grants = 0;
    while (control->urgent.head &&
           used + record_bytes(&control->urgent.head->frame) <= RC_MESSAGE_BYTES) {
        struct packet *packet = packet_pop(&control->urgent);

        memcpy(slot + used, &packet->frame, sizeof(struct frame));
        if (packet->frame.length)
            memcpy(slot + used + sizeof(struct frame), packet->payload, packet->frame.length);
        link->rc->counters.copies += packet->frame.length > 0;
        used += record_bytes(&packet->frame);
        link->link.bytes_sent += sizeof(struct frame) + packet->frame.length;
        packet_push(copied, packet);
    }
    /* An announcement never passes an urgent frame. */
    while (!control->urgent.head && rc_bulk_can_announce(&link->bulk) &&
           used + sizeof(struct frame) <= RC_MESSAGE_BYTES) {
        memcpy(slot + used, rc_bulk_announce(&link->bulk), sizeof(struct frame));
        used += sizeof(struct frame);
        link->link.bytes_sent += sizeof(struct frame);
    }
    return used;
}

void rc_control_flush(struct rc_link *link)
{
    struct rc_control *control = &link->control;
    struct ibv_send_wr wrs[RC_SENDS];
    struct ibv_sge sges[RC_SENDS];
    struct packet_queue copied = {};
    uint32_t spent = control->received - control->reposted;
    unsigned n = 0;

    if (spent >= REPOST_BATCH) {
        post_receives(link, control->reposted, spent);
        control->reposted += spent;
        control->owed += spent;
    }
    for (; should_send(link); n++) {
        char *slot = send_slot(control, control->sent++);
        size_t bytes = pack(link, slot, &copied);

        control->credits--;
        sges[n] = (struct ibv_sge){(uintptr_t)slot, bytes, control->memory.mr->lkey};
        wrs[n] = (struct ibv_send_wr){.wr_id = rc_work_id(link, RC_CONTROL_SEND),
                                      .sg_list = &sges[n],
                                      .num_sge = 1,
                                      .opcode = IBV_WR_SEND,
                                      .send_flags =
                                          (bytes <= control->inline_max ? IBV_SEND_INLINE : 0) |
                                          (control->sent % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED)};
    }
    rc_post_sends(link, link->id->qp, wrs, n);
    packets_finish(&copied);
}

void rc_control_sent(struct rc_link *link)
{
    link->control.completed += SIGNAL_EVERY;
}

static void deliver(struct rc_link *link, const struct frame *frame)
{
    const struct link_handler *handler = &link->rc->transport.handler;
    struct landing landing = handler->place(handler->context, &link->link, frame);
    bool whole = link->state == RC_UP;

    if (whole && landing.at)
        memcpy(landing.at, frame + 1, frame->length);
    link->rc->counters.copies += whole && landing.at && frame->length;
    link->link.bytes_received += frame->length;
    handler->landed(handler->context, &link->link, frame, landing, whole);
}

/* Returns the record's length, or 0 if it has broken the link. */
static size_t take_record(struct rc_link *link, const struct frame *frame, size_t room)
{
    if (room < sizeof(*frame) || room < record_bytes(frame)) {
        rc_link_break(link, "the peer sent a frame that is cut short");
        return 0;
    }
    uint64_t limit = min_u64(link->link.payload_max, FRAME_PAYLOAD_MAX);
    if (frame->length > limit) {
        rc_link_break(link, "the peer sent a frame of %u bytes, and the limit is %u", frame->length,
                      (unsigned)limit);
        return 0;
    }
    link->link.bytes_received += sizeof(*frame);
    if (frame->length <= FRAME_URGENT_BYTES)
        deliver(link, frame);
    else
        rc_bulk_announced(link, frame);
    return record_bytes(frame);
}

void rc_control_received(struct rc_link *link, uint32_t bytes)
{
    struct rc_control *control = &link->control;
    const char *slot = receive_slot(control, control->received++);
    const struct message *message = (const struct message *)slot;
    uint32_t *grants = &link->bulk.lanes[RC_OUT].grants;

    if (bytes < sizeof(*message) || message->credits > RC_RECEIVES - control->credits ||
        message->grants > RC_SEGMENTS - *grants) {
        rc_link_break(link, "the peer broke the rules of the link's credits");
        return;
    }
    control->credits += message->credits;
    *grants += message->grants;
    for (size_t at = sizeof(*message); at < bytes && link->state == RC_UP;)
        at += take_record(link, (const struct frame *)(slot + at), bytes - at);
}
