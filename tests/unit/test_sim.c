/* The simulated network's timing and faults, and the flow level's sharing of wires. */
#include "admin/simulate/currents.h"
#include "daemon/link/sim.h"
#include "tests/unit/plan_support.h"

#define FRAMES 8
#define BULK (100 * KIB)
#define RATE "link_rate = \"1Gbit\"; latency = \"10us\"; overhead = \"1us\";"
#define SWITCH "nodes = \"n[0-3]\"; topology = { kind = \"switched\"; " RATE " };"
#define RING(more) "nodes = \"n[0-3]\"; topology = { kind = \"torus\"; dims = [4]; " more RATE " };"

/* Frames are numbered by their 'seq', in the order of sending. */
struct net {
    struct fabric *fabric;
    struct sim *sim;
    struct sent {
        struct packet packet;
        unsigned done, placed, whole, broken;
        double arrival;
    } sent[FRAMES];
    unsigned n_sent;
};

static double wire_seconds(size_t payload)
{
    return (double)(payload + sizeof(struct frame)) / (1e9 / 8);
}

static struct landing place(void *context, uint32_t peer, const struct frame *frame)
{
    assert_int_equal(peer, frame->from);
    ((struct net *)context)->sent[frame->seq].placed++;
    return (struct landing){};
}

static void landed(void *context, uint32_t peer, const struct frame *frame, struct landing landing,
                   bool whole)
{
    struct net *net = context;
    struct sent *sent = &net->sent[frame->seq];

    (void)peer, (void)landing;
    ++*(whole ? &sent->whole : &sent->broken);
    sent->arrival = sim_seconds(net->sim);
}

static void done(struct packet *packet)
{
    CONTAINER_OF(packet, struct sent, packet)->done++;
}

static void open_net(struct net *net, const char *config, struct sim_options options)
{
    *net = (struct net){.fabric = plan_test_fabric(config)};
    net->sim = sim_create(net->fabric, &options);
    assert_non_null(net->sim);
    for (uint32_t v = 0; v < net->fabric->n_daemons; v++)
        sim_attach(net->sim, v, &(struct sim_daemon){.receiver = {place, landed, net}});
}

static struct sent *send_frame(struct net *net, uint32_t from, uint32_t to, uint32_t length)
{
    struct sent *sent = &net->sent[net->n_sent];

    sent->packet =
        (struct packet){{.length = length, .from = from, .seq = net->n_sent++}, .done = done};
    sim_send(net->sim, from, to, &sent->packet);
    assert_int_equal(sent->done, 0);
    return sent;
}

/* Runs to the end, and returns when the last frame arrived. */
static double close_net(struct net *net)
{
    double last = 0;

    while (sim_step(net->sim))
        ;
    for (const struct sent *sent = net->sent; sent < net->sent + net->n_sent; sent++) {
        assert_int_equal(sent->done, 1);
        assert_int_equal(sent->whole + sent->broken, sent->placed);
        last = sent->arrival > last ? sent->arrival : last;
    }
    sim_free(net->sim);
    fabric_free(net->fabric);
    return last;
}

static void test_frames_contend_for_wires(void **)
{
    static const struct {
        const char *rule, *config;
        uint32_t from[2], to[2];
        double frames; /* on the wire, one after the other */
    } cases[] = {
        {"frames cut through a switch", SWITCH, {0, 2}, {1, 3}, 1},
        {"links are full duplex", SWITCH, {0, 1}, {1, 0}, 1},
        {"senders share the receiver's link", SWITCH, {0, 2}, {1, 1}, 2},
        {"receivers share the sender's link", SWITCH, {0, 0}, {1, 2}, 2},
        {"a torus has a link each way round", RING(""), {0, 0}, {1, 3}, 1},
        {"an overlay sends through one NIC", RING("over = \"switched\"; "), {0, 0}, {1, 3}, 2},
        {"and receives through one", RING("over = \"switched\"; "), {1, 3}, {0, 0}, 2},
    };
    struct net net;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        open_net(&net, cases[i].config, (struct sim_options){});
        for (int k = 0; k < 2; k++)
            send_frame(&net, cases[i].from[k], cases[i].to[k], BULK);

        double beyond = close_net(&net) - cases[i].frames * wire_seconds(BULK);

        if (beyond < 9.99e-6 || beyond > 11.01e-6)
            fail_msg("%s: %g s beyond the wire's time, and not the latency", cases[i].rule, beyond);
    }
}

static void test_daemons_take_frames_one_at_a_time(void **)
{
    struct net net;

    open_net(&net, SWITCH, (struct sim_options){});
    for (int i = 0; i < FRAMES; i++)
        send_frame(&net, 0, 1 + i % 3, 0);
    assert_float_equal((1e6 * (close_net(&net) - wire_seconds(0))), (10 + FRAMES - 1), 1e-3);
}

static void test_urgent_frames_overtake_between_frames(void **)
{
    struct net net;

    open_net(&net, SWITCH, (struct sim_options){});
    for (int i = 0; i < 3; i++)
        send_frame(&net, 0, 1, BULK);
    send_frame(&net, 0, 1, 8);
    close_net(&net);
    assert_true(net.sent[0].arrival < net.sent[3].arrival);
    assert_true(net.sent[3].arrival < net.sent[1].arrival);
    assert_true(net.sent[1].arrival < net.sent[2].arrival);
}

static void test_a_cut_loses_frames_at_any_moment(void **)
{
    unsigned broken = 0;
    struct net net;

    for (int steps = 0; steps < 50; steps++) {
        open_net(&net, SWITCH, (struct sim_options){});
        for (int i = 0; i < 4; i++)
            send_frame(&net, i == 3, i != 3, i ? BULK : 8);

        const struct sent *bystander = send_frame(&net, 2, 1, BULK);

        for (int i = 0; i < steps; i++)
            sim_step(net.sim);
        sim_cut(net.sim, 1, 0);
        for (int i = 0; i < 4; i++) {
            assert_int_equal(net.sent[i].done, 1);
            assert_int_equal(net.sent[i].whole + net.sent[i].broken, net.sent[i].placed);
            broken += net.sent[i].broken;
        }

        const struct sent *during = send_frame(&net, 0, 1, 8);

        sim_restore(net.sim, 0, 1);

        const struct sent *after = send_frame(&net, 0, 1, BULK);

        close_net(&net);
        assert_true(bystander->whole && !during->placed && after->whole);
    }
    assert_true(broken > 0);
}

static double jittered_arrival(uint64_t seed)
{
    struct net net;

    open_net(&net, SWITCH, (struct sim_options){.jitter_seconds = 1e-3, .seed = seed});
    for (int i = 0; i < FRAMES; i++)
        send_frame(&net, 0, 1, 8);

    double last = close_net(&net);

    for (int i = 1; i < FRAMES; i++)
        assert_true(net.sent[i - 1].arrival < net.sent[i].arrival);
    return last;
}

static void test_jitter_follows_the_seed_and_keeps_order(void **)
{
    double first = jittered_arrival(1);

    assert_true(jittered_arrival(1) == first);
    assert_true(jittered_arrival(2) != first);
}

/* Rates are max-min fair if no wire is over its rate, and each current has a full wire on which
 * none is faster. */
static void check_fairness(const struct currents *c)
{
    double load[64] = {}, fastest[64] = {}, rate = c->fabric->link_rate;

    for (int pass = 0; pass < 2; pass++) {
        for (const struct current *current = c->items; current < c->items + c->count; current++) {
            bool held = false;

            for (uint32_t i = 0; i < current->n_wires; i++) {
                uint32_t w = c->wires[current->first_wire + i];

                load[w] += pass ? 0 : current->rate;
                fastest[w] = current->rate > fastest[w] ? current->rate : fastest[w];
                assert_true(load[w] < 1.000001 * rate);
                held |= load[w] > 0.998 * rate && current->rate > 0.998 * fastest[w];
            }
            assert_true(held || !pass);
        }
    }
}

static void test_currents_share_wires_fairly(void **)
{
    struct fabric *fabric = plan_test_fabric("torus:4x4");
    struct currents c;
    uint64_t seed = 1;

    assert_true(currents_init(&c, fabric));
    for (int round = 0; round < 200; round++) {
        for (uint32_t n = plan_test_random(&seed, 40) + 1; n; n--) {
            assert_true(currents_add(&c, 0, 1 + plan_test_random(&seed, 4 * MIB), round * 1e-3));
            for (uint32_t w = plan_test_random(&seed, 64); w < 64;
                 w += 1 + plan_test_random(&seed, 40))
                assert_true(currents_extend(&c, w));
        }
        currents_share(&c);
        check_fairness(&c);
        currents_advance(&c, (round + 1) * 1e-3);
    }
    currents_clear(&c);
    fabric_free(fabric);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_contend_for_wires),
        cmocka_unit_test(test_daemons_take_frames_one_at_a_time),
        cmocka_unit_test(test_urgent_frames_overtake_between_frames),
        cmocka_unit_test(test_a_cut_loses_frames_at_any_moment),
        cmocka_unit_test(test_jitter_follows_the_seed_and_keeps_order),
        cmocka_unit_test(test_currents_share_wires_fairly),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
