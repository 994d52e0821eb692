/* Relaying along a line of daemons. test_chaos.c has transit under faults, but on short paths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/transit.h"
#include "tests/unit/fabric_text.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define DAEMONS 300
#define CHUNK_BYTES (64 * KIB)
#define CHUNKS 24 /* more than a hop's credit */

static struct line {
    struct fabric *fabric;
    struct pool pool;
    struct transit daemons[DAEMONS];
    struct packet_queue links[DAEMONS][2]; /* from each daemon, downward and upward */
    uint32_t confused;                     /* it takes the way back for a detour */
    unsigned arrived;
} line;

static void send_on_link(void *context, uint32_t peer, struct packet *packet)
{
    uint32_t self = ((struct transit *)context)->self;

    packet_push(&line.links[self][peer > self], packet);
}

static bool is_usable(void *context, [[maybe_unused]] uint32_t peer)
{
    return ((struct transit *)context)->self != line.confused;
}

static uint32_t detour(void *context, uint32_t to)
{
    uint32_t self = ((struct transit *)context)->self;

    return to > self && self != line.confused ? self + 1 : self - 1;
}

static struct landing discard(void *context, uint32_t peer, const struct frame *frame)
{
    (void)context, (void)peer, (void)frame;
    return (struct landing){};
}

static void count(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                  bool whole)
{
    (void)context, (void)peer, (void)frame, (void)landing;
    line.arrived += whole;
}

static int set_up(void **)
{
    static const struct transit_ops ops = {send_on_link, is_usable, detour};

    memset(&line, 0, sizeof(line));
    line.fabric =
        must_fabric("nodes='n[1-%d]';topology={kind='mesh';dims=[%d];};", DAEMONS, DAEMONS);
    line.confused = NO_VERTEX;
    for (uint32_t i = 0; i < DAEMONS; i++)
        line.daemons[i] = (struct transit){.fabric = line.fabric,
                                           .self = i,
                                           .pool = &line.pool,
                                           .ops = &ops,
                                           .context = &line.daemons[i],
                                           .data = {discard, count, nullptr}};
    return 0;
}

static int tear_down(void **)
{
    for (uint32_t i = 0; i < DAEMONS; i++)
        transit_clear(&line.daemons[i]);
    fabric_free(line.fabric);
    pool_trim(&line.pool);
    return line.pool.n_taken != 0;
}

static void send_chunks(uint32_t to)
{
    for (unsigned i = 0; i < CHUNKS; i++) {
        struct parcel *parcel = parcel_new(
            &line.pool, &(struct frame){.kind = FRAME_DATA, .length = CHUNK_BYTES, .to = to});

        assert_non_null(parcel);
        transit_send(&line.daemons[0], &parcel->packet);
    }
}

static bool cross(uint32_t from, bool upward, bool whole)
{
    struct packet *packet = packet_pop(&line.links[from][upward]);

    if (!packet)
        return false;

    struct receiver peer = transit_receiver(&line.daemons[upward ? from + 1 : from - 1]);

    peer.landed(peer.context, from, &packet->frame, peer.place(peer.context, from, &packet->frame),
                whole);
    packet->done(packet);
    return true;
}

static void run_until_quiet(void)
{
    for (bool busy = true; busy;) {
        busy = false;
        for (uint32_t i = 0; i < DAEMONS; i++) {
            busy |= cross(i, false, true);
            busy |= cross(i, true, true);
            busy |= transit_poll(&line.daemons[i]);
        }
    }
}

static void test_chunks_cross_hundreds_of_hops(void **)
{
    send_chunks(DAEMONS - 1);
    run_until_quiet();
    assert_int_equal(line.arrived, CHUNKS);
}

static void test_chunks_that_circle_are_dropped_and_reported(void **)
{
    line.confused = 2;
    send_chunks(3);
    run_until_quiet();
    assert_int_equal(line.arrived, 0);
    assert_true(line.daemons[1].lost_frames || line.daemons[2].lost_frames);

    line.confused = NO_VERTEX;
    send_chunks(3);
    run_until_quiet();
    assert_int_equal(line.arrived, CHUNKS);
}

static void test_credit_outlasts_a_flapping_link(void **)
{
    for (unsigned flap = 0; flap < CHUNKS; flap++) {
        send_chunks(3);
        for (unsigned i = 0; i < flap; i++)
            if (cross(0, true, true))
                cross(1, true, true);
        while (cross(0, true, false) || cross(1, false, false))
            ;
        transit_reset(&line.daemons[0], 1);
        transit_reset(&line.daemons[1], 0);
        run_until_quiet();

        line.arrived = 0;
        send_chunks(3);
        run_until_quiet();
        assert_int_equal(line.arrived, CHUNKS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_chunks_cross_hundreds_of_hops, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_chunks_that_circle_are_dropped_and_reported, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_credit_outlasts_a_flapping_link, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
