/* The wire protocol from its first byte: TCP framing, the handshake and the sealing of messages.
 * The input is the far end of connections to and from a daemon. It sends any bytes, and may follow
 * the handshake for as many steps as it likes, with the cluster key or without. Without the key,
 * nothing may reach the layers above. */
#include <event2/event.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/cluster/auth.h"
#include "daemon/peers/peers.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/system.h"

#define STEPS_MAX 64
#define PAYLOAD_MAX (2 * FRAME_URGENT_BYTES)

static const char fabric_text[] = "nodes = ({ name = \"n[0-2]\"; address = \"127.0.0.[1-3]\"; });"
                                  "transport = \"tcp\"; networks = [\"127.0.0.0/8\"];";

static struct peers_config config;
static struct peers *peers;
static struct auth_identity identity;
static bool has_key;

static struct end {
    int fd;
    struct auth auth;
} ends[2], *end;

static struct landing place(void *, uint32_t peer, const struct frame *frame)
{
    DEMAND(has_key && peer < config.fabric->n_daemons && peer != config.self);
    DEMAND(frame->kind >= FRAME_CONTROL && frame->kind < FRAME_KINDS);
    DEMAND(frame->length <= FRAME_PAYLOAD_MAX);
    return (struct landing){malloc(frame->length), nullptr};
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    (void)context, (void)peer, (void)frame, (void)whole;
    free(landing.at);
}

static void changed(void *, uint32_t peer, bool up)
{
    struct peer_status status;

    DEMAND(has_key || !up);
    if (!up)
        return;
    peers_status(peers, peer, &status);
    DEMAND(status.up && strlen(status.why) < ERROR_TEXT_MAX);
}

static void learned(void *, struct record *record)
{
    DEMAND(has_key);
    peers_announce(peers, record);
}

static void let_daemon_work(void)
{
    event_base_loop(config.base, EVLOOP_NONBLOCK);
    peers_flush(peers);
}

static void send_frame(const struct frame *frame, const void *payload)
{
    send(end->fd, frame, sizeof(*frame), MSG_NOSIGNAL);
    send(end->fd, payload, frame->length, MSG_NOSIGNAL);
}

static void send_auth(struct auth_message *message, struct input *input)
{
    uint8_t flipped = input_byte(input);

    if (flipped)
        message->bytes[flipped] ^= input_byte(input);
    if (message->length)
        send_frame(&(struct frame){.kind = FRAME_HANDSHAKE, .length = message->length},
                   message->bytes);
}

/* Dials the daemon, or answers its dial. */
static void do_connect(struct input *input)
{
    bool dials = input_byte(input) % 2;
    struct auth_message first;

    if (end->fd >= 0)
        close(end->fd);
    end->fd = dials ? system_dial() : system_take_dial();
    identity.incarnation += input_byte(input) % 2;
    auth_start(&end->auth, &identity, dials ? config.fabric->vertices[config.self].name : nullptr,
               &first);
    send_auth(&first, input);
}

/* Answers the daemon's next frame as the handshake would. */
static void do_answer(struct input *input)
{
    char payload[PAYLOAD_MAX];
    struct auth_message reply;
    struct frame frame;
    struct error err;

    if (recv(end->fd, &frame, sizeof(frame), 0) != sizeof(frame))
        return;
    DEMAND(frame.length <= sizeof(payload));
    DEMAND(!frame.length || recv(end->fd, payload, frame.length, 0) == frame.length);
    DEMAND(has_key || (frame.kind == FRAME_HANDSHAKE && frame.control.message == 0));
    auth_step(&end->auth, payload, end->auth.stage < AUTH_DONE ? frame.length : 0, &reply, &err);
    send_auth(&reply, input);
}

static void do_frame(struct input *input)
{
    char payload[PAYLOAD_MAX] = {};
    struct frame frame = {.kind = input_byte(input) % (FRAME_KINDS + 1)};

    frame.control.message = input_byte(input);
    frame.length = input_short(input) % sizeof(payload);
    input_read(input, payload, input_byte(input));
    if (frame.kind <= FRAME_CONTROL && frame.kind != FRAME_HEARTBEAT)
        auth_seal(&end->auth, &frame, payload);
    send_frame(&frame, payload);
}

static void do_bytes(struct input *input)
{
    char bytes[UINT8_MAX];
    size_t size = input_byte(input);

    input_read(input, bytes, size);
    send(end->fd, bytes, size, MSG_NOSIGNAL);
}

static void do_switch([[maybe_unused]] struct input *input)
{
    end = end == ends ? ends + 1 : ends;
}

static void open_daemon(uint8_t form)
{
    static struct fabric *fabric;
    static struct record *record;
    struct memory_file key = memory_file_create(FUZZ_KEY, strlen(FUZZ_KEY));
    struct error err;

    DEMAND(fabric || fabric_parse(fabric_text, strlen(fabric_text), "fabric", &fabric, &err) == 0);
    DEMAND(record || record_create(&(struct record){.stamp.epoch = 1}, &record, &err) == 0);
    config = (struct peers_config){.base = event_base_new(),
                                   .fabric = fabric,
                                   .self = form & 2,
                                   .digest = fabric->digest,
                                   .record = form & 4 ? record : nullptr,
                                   .learned = learned,
                                   .key_path = key.path,
                                   .incarnation = 1,
                                   .silence_ns = 3600 * SECOND,
                                   .receiver = {place, landed, nullptr},
                                   .changed = changed};
    DEMAND(peers_create(&config, &peers, &err) == 0);
    close(key.fd);

    /* The daemon dials its last neighbour last. */
    identity = (struct auth_identity){
        .name = config.self ? "n1" : "n2", .n_keys = 1, .digest = fabric->digest + !!(form & 8)};
    has_key = form & 1;
    if (has_key)
        sodium_hex2bin(identity.keys[0], AUTH_KEY_BYTES, FUZZ_KEY, strlen(FUZZ_KEY), nullptr,
                       nullptr, nullptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* In the order of seeds.py. */
    static void (*const steps[])(struct input *input) = {do_connect, do_answer, do_frame, do_bytes,
                                                         do_switch};
    struct input input = {data, size};

    system_begin();
    open_daemon(input_byte(&input));
    ends[0] = ends[1] = (struct end){.fd = -1};
    end = ends;
    let_daemon_work();
    for (unsigned n = 0; input.left && n < STEPS_MAX; n++) {
        steps[input_byte(&input) % ARRAY_LEN(steps)](&input);
        let_daemon_work();
    }
    for (end = ends; end < ends + ARRAY_LEN(ends); end++)
        if (end->fd >= 0)
            close(end->fd);
    let_daemon_work();
    peers_free(peers);
    event_base_free(config.base);
    system_end();
    return 0;
}
