#include "tests/unit/peers_lab.h"

#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/peers/key.h"

#undef fail
#include <cmocka.h>

struct lab lab;

struct parcel {
    struct packet packet;
    unsigned *unfinished;
    uint8_t payload[];
};

static uint8_t byte_of(const struct frame *frame, uint32_t at)
{
    return (uint8_t)(frame->group + at + (at >> 8) + (at >> 16));
}

static struct landing place(void *context, uint32_t peer, const struct frame *frame)
{
    struct lab_node *node = context;

    assert_true(node->ups[peer] > 0);
    assert_int_equal(frame->from, peer);
    return (struct landing){.at = malloc(frame->length + 1)};
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    struct lab_node *node = context;
    uint64_t *last = &node->last_received[peer][frame->length > FRAME_URGENT_BYTES];
    uint32_t at = 0;

    while (whole && at < frame->length && ((uint8_t *)landing.at)[at] == byte_of(frame, at))
        at++;
    free(landing.at);
    if (!whole)
        return;
    assert_int_equal(at, frame->length);
    assert_true(frame->group > *last);
    *last = node->latest = frame->group;
    node->received[peer]++;
}

static void changed(void *context, uint32_t peer, bool up)
{
    struct lab_node *node = context;

    (up ? node->ups : node->downs)[peer]++;
    if (up)
        assert_true(node->ups[peer] <= node->downs[peer] + 1);
    else
        assert_int_equal(node->unfinished[peer], 0);
}

static void parcel_done(struct packet *packet)
{
    struct parcel *parcel = CONTAINER_OF(packet, struct parcel, packet);

    --*parcel->unfinished;
    free(parcel);
}

void lab_send(uint32_t from, uint32_t to, enum frame_kind kind, uint32_t length)
{
    struct lab_node *node = &lab.nodes[from];
    struct parcel *parcel = malloc(sizeof(*parcel) + length);

    parcel->packet = (struct packet){
        .frame = {.kind = kind, .length = length, .from = from, .to = to, .group = ++node->sent},
        .payload = parcel->payload,
        .done = parcel_done,
    };
    for (uint32_t at = 0; at < length; at++)
        parcel->payload[at] = byte_of(&parcel->packet.frame, at);
    parcel->unfinished = &node->unfinished[to];
    ++*parcel->unfinished;
    peers_send(node->peers, to, &parcel->packet);
}

int lab_reserve(uint16_t *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), yes = 1;

    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    getsockname(fd, (struct sockaddr *)&address, &length);
    *port = ntohs(address.sin_port);
    return fd;
}

void lab_set_address(uint32_t node, const char *address)
{
    free(lab.fabric->vertices[node].address);
    lab.fabric->vertices[node].address = strdup(address);
}

void lab_open(const char *shape)
{
    struct error err;

    lab = (struct lab){.silence_ns = 20 * SECOND, .key_path = "/tmp/colld-key-XXXXXX"};
    close(mkstemp(lab.key_path));
    unlink(lab.key_path);
    assert_int_equal(key_generate(lab.key_path, &err), 0);
    assert_int_equal(fabric_from_shape(shape, &lab.fabric, &err), 0);
    assert_in_range(lab.fabric->n_daemons, 1, LAB_NODES);
    for (uint32_t i = 0; i < lab.fabric->n_daemons; i++) {
        lab_set_address(i, "127.0.0.1");
        lab.reserved[i] = lab_reserve(&lab.fabric->vertices[i].port);
        lab.nodes[i] = (struct lab_node){
            .base = event_base_new(), .fabric = lab.fabric, .key_path = lab.key_path};
    }
}

int lab_close(void **)
{
    for (uint32_t i = 0; i < lab.fabric->n_daemons; i++) {
        lab_kill(i);
        event_base_free(lab.nodes[i].base);
        close(lab.reserved[i]);
    }
    fabric_free(lab.fabric);
    return unlink(lab.key_path);
}

int lab_try_start(uint32_t index, struct error *err)
{
    struct lab_node *node = &lab.nodes[index];
    struct peers_config config = {
        .base = node->base,
        .fabric = node->fabric,
        .self = index,
        .digest = node->fabric->digest,
        .key_path = node->key_path,
        .incarnation = ++lab.incarnation,
        .silence_ns = lab.silence_ns,
        .receiver = {place, landed, node},
        .changed = changed,
    };

    memset(node->ups, 0, sizeof(node->ups));
    memset(node->downs, 0, sizeof(node->downs));
    return peers_create(&config, &node->peers, err);
}

void lab_start(uint32_t node)
{
    struct error err;

    if (lab_try_start(node, &err) < 0)
        fail_msg("%s", err.text);
}

void lab_kill(uint32_t index)
{
    struct lab_node *node = &lab.nodes[index];

    peers_free(node->peers);
    node->peers = nullptr;
    for (uint32_t i = 0; i < LAB_NODES; i++)
        assert_int_equal(node->unfinished[i], 0);
}

union address lab_address(uint32_t node)
{
    union address address;

    assert_true(address_parse("127.0.0.1", &address));
    return address_with_port(address, lab.fabric->vertices[node].port);
}

struct peer_status lab_status(uint32_t node, uint32_t peer)
{
    struct peer_status status;

    peers_status(lab.nodes[node].peers, peer, &status);
    assert_true(*status.why);
    return status;
}

bool lab_connected(uint32_t a, uint32_t b)
{
    return lab_status(a, b).up && lab_status(b, a).up;
}

bool lab_says(uint32_t node, uint32_t peer, const char *part)
{
    return strstr(lab_status(node, peer).why, part) != nullptr;
}

void lab_step(uint32_t index)
{
    struct lab_node *node = &lab.nodes[index];

    if (!node->peers || node->stopped)
        return;
    event_base_loop(node->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    peers_poll(node->peers);
    peers_flush(node->peers);
}

void lab_pass(uint64_t deadline_ns)
{
    assert_true(clock_ns() < deadline_ns);
    for (uint32_t i = 0; i < lab.fabric->n_daemons; i++)
        lab_step(i);
    if (lab.each_pass)
        lab.each_pass();
    usleep(50);
}

void lab_run_for(uint64_t ns)
{
    for (uint64_t end = clock_ns() + ns; clock_ns() < end;)
        lab_pass(UINT64_MAX);
}
