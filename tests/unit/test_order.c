/* One engine whose delegate takes its time. test_chaos.c has delegates under faults. */
#include <string.h>

#include "daemon/engine/engine.h"
#include "tests/unit/plan_support.h"

#define GROUPS 2

static const struct call barrier = {.kind = CALL_BARRIER};

static struct rig {
    struct fabric *fabric;
    struct pool pool;
    struct transit transit;
    struct engine *engine;
    struct flow *flows[GROUPS];
    struct packet_queue sent;
    struct order *order;
    unsigned n_orders, resumed[GROUPS];
} rig;

static void keep_packet(void *context, uint32_t peer, struct packet *packet)
{
    (void)context, (void)peer;
    packet_push(&rig.sent, packet);
}

static bool is_usable(void *context, uint32_t peer)
{
    (void)context, (void)peer;
    return true;
}

static bool keep_order(void *, struct order *order)
{
    rig.order = order;
    rig.n_orders++;
    return true;
}

static void count(void *counter)
{
    ++*(unsigned *)counter;
}

static void ignore_progress(struct site *site, uint64_t delivered, uint64_t consumed)
{
    (void)site, (void)delivered, (void)consumed;
}

static void ignore_release([[maybe_unused]] struct site *site)
{
}

/* The daemon is a leaf of any barrier, so it sends first. */
static int set_up(void **)
{
    static const struct transit_ops transit_ops = {.send = keep_packet, .usable = is_usable};
    static const struct flow_ops flow_ops = {.resume = count};

    memset(&rig, 0, sizeof(rig));
    rig.fabric = plan_test_fabric("mesh:3");
    rig.transit = (struct transit){.fabric = rig.fabric, .pool = &rig.pool, .ops = &transit_ops};
    rig.engine = engine_create(&rig.transit);
    engine_set_delegate(rig.engine, keep_order, nullptr);
    for (unsigned g = 0; g < GROUPS; g++)
        rig.flows[g] = flow_open(rig.engine, g + 1, plan_test_full_view(rig.fabric, 1), &flow_ops,
                                 &rig.resumed[g]);
    return 0;
}

static int tear_down(void **)
{
    packets_finish(&rig.sent);
    for (unsigned g = 0; g < GROUPS; g++)
        flow_close(rig.flows[g]);
    transit_clear(&rig.transit);
    engine_free(rig.engine);
    pool_trim(&rig.pool);
    fabric_free(rig.fabric);
    return 0;
}

static void deliver(void)
{
    order_fill(rig.order);
    order_deliver(rig.order);
}

static void test_one_group_runs_while_another_waits_for_its_plan(void **)
{
    static const struct site_ops ops = {.progress = ignore_progress, .release = ignore_release};
    static struct site site = {.ops = &ops};

    assert_false(flow_may_start(rig.flows[0], &barrier));
    deliver();
    assert_int_equal(rig.resumed[0], 1);

    for (int i = 0; i < 3; i++)
        assert_false(flow_may_start(rig.flows[1], &barrier));
    assert_true(flow_may_start(rig.flows[0], &barrier));
    run_feed(flow_start(rig.flows[0], &barrier, 0, &site), UINT64_MAX);
    engine_poll(rig.engine);
    assert_non_null(rig.sent.head);
    assert_int_equal(rig.resumed[1], 0);

    deliver();
    assert_true(flow_may_start(rig.flows[1], &barrier));
    assert_int_equal(rig.n_orders, GROUPS);
}

static void test_an_order_outlives_its_group(void **)
{
    assert_false(flow_may_start(rig.flows[0], &barrier));
    for (unsigned g = 0; g < GROUPS; g++) {
        flow_close(rig.flows[g]);
        rig.flows[g] = nullptr;
    }
    assert_true(engine_uses(rig.engine, rig.fabric));
    deliver();
    assert_false(engine_uses(rig.engine, rig.fabric));
    assert_int_equal(rig.resumed[0], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_one_group_runs_while_another_waits_for_its_plan,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_an_order_outlives_its_group, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
