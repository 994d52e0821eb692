#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/wire/fair_queue.h"

#define PACKETS 4096

static struct packet packets[PACKETS];

static void push(struct fair_queue *queue, struct packet *packet, uint64_t group, uint32_t length)
{
    packet->frame = (struct frame){.kind = FRAME_DATA, .group = group, .length = length};
    fair_push(queue, packet);
}

static void test_newcomer_passes_a_backlog(void **)
{
    struct fair_queue queue = {};

    for (unsigned i = 1; i < PACKETS; i++)
        push(&queue, &packets[i], 1, 256 * KIB);
    push(&queue, packets, 2, 64 * KIB);
    packet_pop(&queue.packets);
    assert_ptr_equal(packet_pop(&queue.packets), packets);
}

/* Each packet that leaves is queued again. The groups differ in frame size and in backlog. */
static void test_busy_groups_get_equal_bytes(void **)
{
    static const uint32_t lengths[] = {8 * KIB, 64 * KIB, 256 * KIB}, backlogs[] = {70, 10, 500};
    struct fair_queue queue = {};
    struct packet *unused = packets;
    uint64_t sent[3] = {};

    for (unsigned group = 0; group < 3; group++)
        for (unsigned i = 0; i < backlogs[group]; i++)
            push(&queue, unused++, group, lengths[group]);
    while (sent[2] < GIB) {
        struct packet *packet = packet_pop(&queue.packets);

        sent[packet->frame.group] += packet->frame.length;
        fair_push(&queue, packet);
    }
    assert_in_range(sent[0], GIB * 0.95, GIB * 1.05);
    assert_in_range(sent[1], GIB * 0.95, GIB * 1.05);
}

/* With more groups than lanes, control frames still keep their order, and nothing is lost. */
static void test_order(void **)
{
    for (uint64_t groups = 1; groups < 4 * FAIR_LANES; groups++) {
        struct fair_queue queue = {};
        const struct packet *last[4 * FAIR_LANES] = {}, *packet;
        uint64_t random = groups;

        for (unsigned pushed = 0, popped = 0; popped < PACKETS;) {
            random = hash_mix(random, 0);
            if (pushed < PACKETS && random % 16 < 9) {
                packets[pushed].frame =
                    (struct frame){.kind = random >> 8 & 7 ? FRAME_DATA : FRAME_CONTROL,
                                   .group = 1 + (random >> 16) % groups,
                                   .length = random >> 44};
                fair_push(&queue, &packets[pushed++]);
            } else if ((packet = packet_pop(&queue.packets))) {
                uint64_t lane = packet->frame.kind == FRAME_CONTROL ? 0 : packet->frame.group;

                assert_true(!last[lane] || packet > last[lane] || (lane && groups >= FAIR_LANES));
                last[lane] = packet;
                popped++;
            } else {
                assert_int_equal(popped, pushed);
            }
        }
    }
}

static uint64_t age(const struct packet *packet)
{
    return packet->frame.seq << 32 | packet->frame.data.slice;
}

/* A second queue gets the same packets with no ages, to show that the groups keep their turns. */
static void test_oldest_slice_goes_first(void **)
{
    static struct packet ageless[PACKETS];

    for (uint64_t groups = 1; groups < 2 * FAIR_LANES; groups += 4) {
        struct fair_queue queue = {}, plain = {};
        uint64_t random = groups;

        for (unsigned pushed = 0, popped = 0; popped < PACKETS;) {
            random = hash_mix(random, 0);
            if (pushed < PACKETS && (random % 32 < 17 || popped == pushed)) {
                push(&plain, &ageless[pushed], 1 + (random >> 8) % groups, random >> 44);
                packets[pushed].frame = ageless[pushed].frame;
                packets[pushed].frame.seq = pushed / 64 + (random >> 20 & 1);
                packets[pushed].frame.data.slice = random >> 24 & 7;
                fair_push(&queue, &packets[pushed++]);
                continue;
            }

            const struct packet *first = packet_pop(&queue.packets);

            assert_int_equal(first->frame.group, packet_pop(&plain.packets)->frame.group);
            for (const struct packet *p = queue.packets.head; p && groups < FAIR_LANES; p = p->next)
                for (const struct packet *q = p->next; q && popped % 64 == 0; q = q->next)
                    assert_true(q->frame.group != p->frame.group || age(p) < age(q) ||
                                p->turn == queue.packets.head->turn || (age(p) == age(q) && p < q));
            popped++;
        }
        assert_null(queue.packets.head);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_newcomer_passes_a_backlog),
        cmocka_unit_test(test_busy_groups_get_equal_bytes),
        cmocka_unit_test(test_order),
        cmocka_unit_test(test_oldest_slice_goes_first),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
