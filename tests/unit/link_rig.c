#include "tests/unit/link_rig.h"

#include <arpa/inet.h>
#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcoll/core/arena.h"
#include "libcoll/core/clock.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define DEADLINE_SECONDS 60
#define GUARD 0x5a /* the byte on each side of a landing */

struct parcel {
    struct packet packet;
    struct end *end;
    char *heap;
};

/* Writes the payload that belongs to a frame, or compares with it. */
static bool pattern(char *at, const struct frame *frame, bool write)
{
    uint64_t word = hash_mix(frame->seq, frame->length);
    size_t i = 0;

    for (; i + sizeof(word) <= frame->length; i += sizeof(word), word += 0x9e3779b97f4a7c15) {
        if (write)
            memcpy(at + i, &word, sizeof(word));
        else if (memcmp(at + i, &word, sizeof(word)) != 0)
            return false;
    }
    if (write)
        memcpy(at + i, &word, frame->length - i);
    return !memcmp(at + i, &word, frame->length - i);
}

/* Memory at an odd address, with a byte to spare on each side. */
static char *allocate(struct side *side, enum memory memory, size_t bytes, char **heap)
{
    char *start = side->arena + side->arena_used;

    *heap = nullptr;
    if (memory == PINNED)
        side->arena_used += bytes + 2;
    else
        start = *heap = malloc(bytes + 2);
    assert_true(start && side->arena_used <= RIG_ARENA_BYTES);
    start[0] = start[bytes + 1] = GUARD;
    return start + 1;
}

void end_close(struct end *end)
{
    struct link *link = end->link;

    end->link = nullptr;
    if (link)
        link->transport->ops->close(link);
}

static void reach(struct end *end, enum moment moment)
{
    if (end->close_at == moment)
        end_close(end);
}

static void on_done(struct packet *packet)
{
    struct parcel *parcel = CONTAINER_OF(packet, struct parcel, packet);
    struct end *end = parcel->end;

    assert_false(end->side->sending);
    assert_in_range(++end->done, 1, end->sent);
    /* A transport that still read the payload would now deliver a wrong one. */
    if (!packet->loan.offered)
        memset((char *)packet->payload, 0, packet->frame.length);
    free(parcel->heap);
    free(parcel);
    reach(end, IN_DONE);
}

void end_send(struct end *end, uint32_t length)
{
    struct parcel *parcel = malloc(sizeof(*parcel));
    struct side *side = end->side;

    assert_non_null(parcel);
    char *payload = allocate(side, side->sends_from, length, &parcel->heap);
    parcel->end = end;
    parcel->packet = (struct packet){
        .frame = {.kind = FRAME_DATA, .length = length}, .payload = payload, .done = on_done};
    if (side->lends && !parcel->heap && length > FRAME_URGENT_BYTES)
        parcel->packet.loan = (struct loan){payload - side->arena, side->arena_fd, true};
    parcel->packet.frame.seq = end->numbers_out[length > FRAME_URGENT_BYTES]++;
    parcel->packet.frame.data.proof = hash_mix(length, parcel->packet.frame.seq);
    pattern(payload, &parcel->packet.frame, true);
    end->sent++;
    side->sending = true;
    side->transport->ops->send(end->link, &parcel->packet);
    side->sending = false;
}

static struct end *new_end(struct side *side)
{
    assert_true(side->n_ends < RIG_LINKS);
    side->ends[side->n_ends] = (struct end){.side = side, .close_at = side->close_at};
    return &side->ends[side->n_ends++];
}

static void on_accepted(void *context, struct link *link)
{
    struct end *end = new_end(context);

    end->link = link;
    link->owner = end;
    reach(end, IN_ACCEPTED);
}

static void on_up(void *context, struct link *link)
{
    struct end *end = link->owner;

    assert_ptr_equal(end->side, context);
    assert_true(end->link && !end->ups++ && !end->downs);
    assert_int_equal(link->payload_max, FRAME_URGENT_BYTES);
    reach(end, IN_UP);
}

static void on_down(void *context, struct link *link, const char *why)
{
    struct end *end = link->owner;

    assert_ptr_equal(end->side, context);
    assert_true(end->link && !end->downs++ && *why);
    error_set(&end->why, "%s", why);
    reach(end, IN_DOWN);
}

static struct landing on_place(void *context, struct link *link, const struct frame *frame)
{
    struct side *side = context;
    struct end *end = link->owner;
    char *at = nullptr, *heap = nullptr;

    assert_true(end->link && end->ups && !end->downs);
    assert_true(frame->length <= link->payload_max);
    assert_int_equal(frame->data.proof, hash_mix(frame->length, frame->seq));
    if (side->lands_in != DISCARD)
        at = allocate(side, side->lands_in, frame->length, &heap);
    end->placed++;
    reach(end, IN_PLACE);
    return (struct landing){at, heap};
}

static void on_landed(void *context, struct link *link, const struct frame *frame,
                      struct landing landing, bool whole)
{
    struct end *end = link->owner;
    char *at = landing.at;

    assert_ptr_equal(end->side, context);
    assert_true(end->whole + end->broken < end->placed);
    if (at)
        assert_true(at[-1] == GUARD && at[frame->length] == GUARD);
    if (whole) {
        assert_int_equal(frame->seq, end->numbers_in[frame->length > FRAME_URGENT_BYTES]++);
        assert_true(!at || pattern(at, frame, false));
    }
    ++*(whole ? &end->whole : &end->broken);
    free(landing.owner);
    if (whole && end->echoes && end->link)
        end_send(end, frame->length);
    reach(end, IN_LANDED);
}

struct sockaddr_in rig_free_address(const struct rig *rig)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t length = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(inet_pton(AF_INET, rig->provider->address, &address.sin_addr), 1);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &length), 0);
    close(fd);
    return address;
}

void side_pin_arena(struct side *side)
{
    struct transport *transport = side->transport;
    struct error err;

    if (transport->ops->pin && transport->ops->pin(transport, side->arena, RIG_ARENA_BYTES, &err))
        fail_msg("%s", err.text);
}

static void start_side(struct rig *rig, struct side *side)
{
    const struct link_handler handler = {on_accepted, on_up, on_down, on_place, on_landed, side};
    struct error err;

    side->arena_fd = sealed_memory_create("rig", RIG_ARENA_BYTES);
    side->arena =
        mmap(nullptr, RIG_ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, side->arena_fd, 0);
    assert_true(side->arena != MAP_FAILED);
    if (rig->provider->create(rig->base, &handler, &side->transport, &err))
        fail_msg("%s", err.text);
}

static void on_alarm(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

struct rig *rig_start(void **state)
{
    struct rig *rig = *state;
    struct error err;

    if (!rig->provider->address) {
        print_message("skipped: this transport needs a soft-RoCE guest\n");
        skip();
    }
    rig->deadline_ns = clock_ns() + DEADLINE_SECONDS * SECOND;
    rig->base = event_base_new();
    rig->alarm = evtimer_new(rig->base, on_alarm, nullptr);
    evtimer_add(rig->alarm, &(struct timeval){.tv_sec = DEADLINE_SECONDS + 1});
    start_side(rig, &rig->client);
    start_side(rig, &rig->server);
    rig->address = rig_free_address(rig);
    struct transport *server = rig->server.transport;
    if (server->ops->listen(server, (struct sockaddr *)&rig->address, &err))
        fail_msg("%s", err.text);
    return rig;
}

struct end *rig_dial(struct rig *rig, const struct sockaddr_in *address)
{
    struct transport *transport = rig->client.transport;
    struct end *end = new_end(&rig->client);

    if (transport->ops->dial(transport, (const struct sockaddr *)address, &end->link, &end->why))
        fail_msg("%s", end->why.text);
    end->link->owner = end;
    return end;
}

void rig_connect(struct rig *rig, struct end **client, struct end **server)
{
    *server = &rig->server.ends[rig->server.n_ends];
    *client = rig_dial(rig, &rig->address);
    RIG_UNTIL(rig, ((*client)->ups && (*server)->ups) || (*client)->downs);
    if ((*client)->downs)
        fail_msg("%s", (*client)->why.text);
    (*client)->link->payload_max = (*server)->link->payload_max = FRAME_PAYLOAD_MAX;
}

/* Changes whenever a callback runs. */
static unsigned callbacks(const struct side *side)
{
    unsigned sum = side->n_ends;

    for (const struct end *end = side->ends; end < side->ends + side->n_ends; end++)
        sum += end->ups + end->downs + end->done + end->placed + end->whole + end->broken;
    return sum;
}

/* Returns whether the side may sleep. */
static bool step_side(struct side *side, bool sleeps)
{
    struct transport *transport = side->transport;

    if (!transport)
        return true;
    unsigned before = callbacks(side);
    bool busy = transport->ops->poll && transport->ops->poll(transport);
    transport->ops->flush(transport);
    if (!sleeps || busy || callbacks(side) != before)
        return false;
    return !transport->ops->arm || transport->ops->arm(transport);
}

void rig_step(struct rig *rig)
{
    bool idle = step_side(&rig->client, rig->sleeps);

    idle &= step_side(&rig->server, rig->sleeps);
    event_base_loop(rig->base, idle ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
    if (clock_ns() > rig->deadline_ns)
        fail_msg("still waiting after %d s", DEADLINE_SECONDS);
}

int rig_setup(void **state)
{
    struct rig *rig = calloc(1, sizeof(*rig));

    if (!rig)
        return -1;
    rig->provider = *state;
    rig->sleeps = true;
    *state = rig;
    return 0;
}

static void stop_side(struct side *side)
{
    for (unsigned i = 0; i < side->n_ends; i++)
        side->ends[i].link = nullptr;
    if (side->transport)
        side->transport->ops->destroy(side->transport);
    for (const struct end *end = side->ends; end < side->ends + side->n_ends; end++) {
        assert_int_equal(end->done, end->sent);
        assert_int_equal(end->whole + end->broken, end->placed);
    }
    munmap(side->arena, RIG_ARENA_BYTES);
    close(side->arena_fd);
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;

    if (rig->base) {
        stop_side(&rig->client);
        stop_side(&rig->server);
        event_free(rig->alarm);
        event_base_free(rig->base);
    }
    free(rig);
    return 0;
}
