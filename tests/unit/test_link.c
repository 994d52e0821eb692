/* The contract of daemon/wire/link.h, against every transport. The rig checks order, contents and
 * callbacks all along. RDMA runs where RDMA_TEST_ADDRESS names an address of an RDMA device. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/link/rdma.h"
#include "daemon/link/tcp.h"
#include "tests/unit/link_rig.h"
#include "tests/unit/link_sim.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static const uint32_t edge_sizes[] = {
    0,      1,    7,        8, 131,           133,       1000,          4095,
    4096,   4097, 64 * KIB, 0, 128 * KIB - 1, 128 * KIB, 128 * KIB + 1, 5,
    MIB + 3};

static void drain(struct rig *rig, const struct end *from, const struct end *to)
{
    RIG_UNTIL(rig,
              (from->done == from->sent && to->whole == from->sent) || from->downs || to->downs);
    assert_string_equal(from->why.text, "");
    assert_string_equal(to->why.text, "");
}

static void use_memory(struct side *side, enum memory memory)
{
    side->sends_from = side->lands_in = memory;
}

static void test_every_size_in_every_memory(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;
    uint64_t bytes = 0;

    side_pin_arena(&rig->client);
    rig_connect(rig, &client, &server);
    side_pin_arena(&rig->server);
    for (enum memory from = ORDINARY; from <= PINNED; from++) {
        for (enum memory to = ORDINARY; to <= DISCARD; to++) {
            rig->client.sends_from = from;
            rig->server.lands_in = to;
            for (size_t i = 0; i < ARRAY_LEN(edge_sizes); i++) {
                end_send(client, edge_sizes[i]);
                bytes += sizeof(struct frame) + edge_sizes[i];
            }
            drain(rig, client, server);
        }
    }
    assert_int_equal(client->link->bytes_sent, bytes);
    assert_int_equal(server->link->bytes_received, bytes);
}

static void test_longest_frame_shows_progress(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (enum memory memory = ORDINARY; memory <= PINNED; memory++) {
        uint64_t before = server->link->bytes_received;

        if (memory == PINNED) {
            side_pin_arena(&rig->client);
            side_pin_arena(&rig->server);
        }
        rig->client.sends_from = rig->server.lands_in = memory;
        end_send(client, FRAME_PAYLOAD_MAX);
        RIG_UNTIL(rig, server->link->bytes_received > before + sizeof(struct frame));
        assert_true(server->link->bytes_received < before + FRAME_PAYLOAD_MAX);
        drain(rig, client, server);
    }
}

static uint32_t random_length(uint64_t *seed)
{
    uint64_t draw = *seed = hash_mix(*seed, 1);
    uint32_t limit = draw % 64 == 0 ? 300 * KIB : draw % 4 == 0 ? 12 * KIB : 300;

    return (draw >> 8) % limit;
}

static void flood(struct rig *rig, unsigned n_links, unsigned frames)
{
    struct end *clients[RIG_LINKS], *servers[RIG_LINKS];
    uint64_t seed = 1;

    side_pin_arena(&rig->client);
    use_memory(&rig->client, PINNED);
    for (unsigned i = 0; i < n_links; i++)
        rig_connect(rig, &clients[i], &servers[i]);
    for (unsigned i = 0; i < frames; i++) {
        end_send(clients[i % n_links], random_length(&seed));
        end_send(servers[i % n_links], random_length(&seed));
        if (i % 700 == 0)
            rig_step(rig);
    }
    for (unsigned i = 0; i < n_links; i++) {
        drain(rig, clients[i], servers[i]);
        drain(rig, servers[i], clients[i]);
    }
}

static void test_both_ends_flood(void **state)
{
    struct rig *rig = rig_start(state);

    rig->sleeps = false;
    flood(rig, 1, 1500);
}

/* The socket fills up, so writes end within headers and within lent payloads. */
static void test_loans_among_other_frames(void **state)
{
    struct rig *rig = rig_start(state);

    rig->client.lends = true;
    flood(rig, 1, 1500);
}

static void test_many_links_flood(void **state)
{
    flood(rig_start(state), RIG_LINKS, 1500);
}

/* No frames come back, so the credits for these must travel by themselves. */
static void test_one_way_streams(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (int i = 0; i < 300; i++)
        end_send(server, FRAME_URGENT_BYTES);
    for (int i = 0; i < 300; i++)
        end_send(server, FRAME_URGENT_BYTES + 1);
    drain(rig, server, client);
}

static void test_urgent_frame_overtakes(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (int i = 0; i < 32; i++)
        end_send(client, MIB);
    RIG_UNTIL(rig, server->placed);
    end_send(client, 8);
    RIG_UNTIL(rig, server->numbers_in[0]);
    assert_in_range(server->numbers_in[1], 0, 24);
}

/* Each frame is sent from a callback, and must wake a loop that sleeps. */
static void test_sleepers_wake(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    server->echoes = true;
    for (unsigned i = 0; i < 200; i++) {
        end_send(client, i % 5 ? i : 9000);
        RIG_UNTIL(rig, client->whole > i);
    }
    drain(rig, server, client);
    const struct transport_ops *ops = rig->client.transport->ops;
    RIG_UNTIL(rig, !ops->arm || ops->arm(rig->client.transport));
}

static void test_payload_limit_breaks_the_link(void **state)
{
    struct rig *rig = rig_start(state);
    static const uint32_t limits[] = {100, FRAME_URGENT_BYTES, 64 * KIB};

    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        struct end *client, *server;

        rig_connect(rig, &client, &server);
        server->link->payload_max = limits[i];
        end_send(client, limits[i]);
        drain(rig, client, server);
        end_send(client, limits[i] + 1);
        RIG_UNTIL(rig, server->downs);
        assert_int_equal(server->placed, 1);
        end_close(server);
        RIG_UNTIL(rig, client->downs);
    }
}

static void test_refused_dial(void **state)
{
    struct rig *rig = rig_start(state);
    struct sockaddr_in nobody = rig_free_address(rig);
    struct end *client = rig_dial(rig, &nobody);

    client->close_at = IN_DOWN;
    RIG_UNTIL(rig, client->downs);
    assert_int_equal(client->ups, 0);
    assert_non_null(strstr(client->why.text, "refused"));
}

static void test_address_in_use(void **state)
{
    struct rig *rig = rig_start(state);
    struct transport *second = rig->client.transport;
    struct error err;

    assert_int_equal(second->ops->listen(second, (struct sockaddr *)&rig->address, &err),
                     -EADDRINUSE);
    assert_non_null(strstr(err.text, "in use"));
}

static void test_close_while_connecting(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    for (enum moment moment = IN_ACCEPTED; moment <= IN_UP; moment++) {
        rig->server.close_at = moment;
        client = rig_dial(rig, &rig->address);
        RIG_UNTIL(rig, client->downs);
    }
    rig->server.close_at = NEVER;
    rig_connect(rig, &client, &server);
    end_send(client, 1);
    drain(rig, client, server);
    end_close(rig_dial(rig, &rig->address));
    end_send(client, 1);
    drain(rig, client, server);
}

static void assert_settled(const struct end *end)
{
    assert_int_equal(end->done, end->sent);
    assert_int_equal(end->whole + end->broken, end->placed);
}

static void test_close_in_mid_transfer(void **state)
{
    struct rig *rig = rig_start(state);
    static const enum moment moments[] = {IN_PLACE, IN_LANDED, IN_DONE, NEVER};
    static const uint32_t lengths[] = {100, 600 * KIB};

    side_pin_arena(&rig->server);
    rig->server.lands_in = PINNED;
    for (size_t i = 0; i < ARRAY_LEN(moments) * ARRAY_LEN(lengths); i++) {
        struct end *client, *server;

        rig_connect(rig, &client, &server);
        server->close_at = moments[i / ARRAY_LEN(lengths)];
        client->close_at = IN_DOWN;
        for (int n = 0; n < 6; n++) {
            end_send(client, lengths[i % ARRAY_LEN(lengths)]);
            end_send(server, lengths[i % ARRAY_LEN(lengths)]);
        }
        RIG_UNTIL(rig, !server->link || (server->close_at == NEVER && server->placed));
        end_close(server);
        assert_settled(server);
        RIG_UNTIL(rig, !client->link);
        assert_settled(client);
        assert_int_equal(server->downs, 0);
    }
}

static void test_send_on_a_broken_link(void **state)
{
    struct rig *rig = rig_start(state);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    rig->server.transport->ops->destroy(rig->server.transport);
    rig->server.transport = nullptr;
    RIG_UNTIL(rig, client->downs);
    end_send(client, 10);
    end_send(client, MIB);
    rig->client.transport->ops->flush(rig->client.transport);
    end_close(client);
    assert_settled(client);
}

static void test_unpin_in_mid_transfer(void **state)
{
    struct rig *rig = rig_start(state);
    struct side *sides[] = {&rig->client, &rig->server};
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        side_pin_arena(sides[i]);
        use_memory(sides[i], PINNED);
    }
    end_send(client, 10 * MIB);
    RIG_UNTIL(rig, server->link->bytes_received > sizeof(struct frame));
    for (size_t i = 0; i < ARRAY_LEN(sides) && sides[i]->transport->ops->unpin; i++)
        sides[i]->transport->ops->unpin(sides[i]->transport, sides[i]->arena);
    drain(rig, client, server);
}

static void finish_pinning(struct rig *rig)
{
    rig->sleeps = false;
    for (size_t i = 0; i < RIG_ARENA_BYTES / MIB; i++)
        rig_step(rig);
}

static void test_pinned_data_is_not_copied(void **state)
{
    struct rig *rig = rig_start(state);
    struct side *sides[] = {&rig->client, &rig->server};
    struct rdma_counters before[ARRAY_LEN(sides)];
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        side_pin_arena(sides[i]);
        use_memory(sides[i], PINNED);
        finish_pinning(rig);
        before[i] = *rdma_transport_counters(sides[i]->transport);
    }
    for (int i = 0; i < 32; i++)
        end_send(client, 64 * KIB);
    drain(rig, client, server);
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        const struct rdma_counters *after = rdma_transport_counters(sides[i]->transport);

        assert_int_equal(after->bytes_bounced, 0);
        assert_int_equal(after->registrations, before[i].registrations);
        assert_in_range(after->send_requests, 1, 32 + 4);
        assert_in_range(after->doorbells, 1, 4);
    }
    rig->client.sends_from = ORDINARY;
    end_send(client, MIB);
    drain(rig, client, server);
    assert_int_equal(rdma_transport_counters(rig->client.transport)->bytes_bounced, MIB);
}

static void test_long_range_is_pinned_in_steps(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rdma_counters *counters = rdma_transport_counters(rig->server.transport);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    side_pin_arena(&rig->server);
    uint64_t at_once = counters->registrations;
    finish_pinning(rig);
    assert_true(counters->registrations > at_once);
    /* This frame lies across the seam between two steps. */
    rig->server.arena_used = 8 * MIB - 200 * KIB;
    rig->server.lands_in = PINNED;
    end_send(client, MIB);
    drain(rig, client, server);
    assert_int_equal(counters->bytes_bounced, 0);
}

static void test_small_frames_share_requests(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rdma_counters *counters = rdma_transport_counters(rig->client.transport);
    struct end *client, *server;

    rig_connect(rig, &client, &server);
    for (int i = 0; i < 100; i++)
        end_send(client, 64);
    drain(rig, client, server);
    assert_int_equal(counters->doorbells, 1);
    assert_in_range(counters->send_requests, 1, 4);
}

static void test_finds_its_addresses(void **state)
{
    struct rig *rig = rig_start(state);
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};

    assert_true(rdma_has_active_port());
    assert_true(rdma_serves((struct sockaddr *)&rig->address));
    assert_false(rdma_serves((struct sockaddr *)&loopback));
}

/* Both transports count against the one limit here. */
static void test_within_the_default_memlock(void **state)
{
    struct end *client, *server;
    struct rlimit limit;
    struct error err;
    size_t pinned = 0;

    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    if (limit.rlim_cur != 8 * MIB) {
        print_message("skipped: this needs ulimit -l 8192, and no CAP_IPC_LOCK\n");
        skip();
    }
    struct rig *rig = rig_start(state);
    struct transport *transport = rig->server.transport;
    rig_connect(rig, &client, &server);
    while (pinned < RIG_ARENA_BYTES &&
           !transport->ops->pin(transport, rig->server.arena + pinned, 256 * KIB, &err))
        pinned += 256 * KIB;
    assert_in_range(pinned, 2 * MIB, 8 * MIB);
    assert_non_null(strstr(err.text, "needs 256 KiB"));
    assert_non_null(strstr(err.text, "limit is 8192 KiB"));
    assert_non_null(strstr(err.text, "LimitMEMLOCK"));
    for (int i = 0; i < 3; i++)
        rig_connect(rig, &client, &server);
    rig->server.lands_in = PINNED;
    end_send(client, pinned + MIB);
    drain(rig, client, server);
}

#define CASE(test, provider) {#provider " " #test, test, rig_setup, rig_teardown, &(provider)}
#define EVERYWHERE(test) CASE(test, tcp), CASE(test, rdma), CASE(test, sim)

int main(int argc, char **argv)
{
    struct provider tcp = {tcp_transport_create, "127.0.0.1"};
    struct provider rdma = {rdma_transport_create, getenv("RDMA_TEST_ADDRESS")};
    struct provider sim = {simulated_transport_create, "127.0.0.1"};
    const struct CMUnitTest tests[] = {
        EVERYWHERE(test_every_size_in_every_memory),
        EVERYWHERE(test_longest_frame_shows_progress),
        EVERYWHERE(test_both_ends_flood),
        EVERYWHERE(test_loans_among_other_frames),
        EVERYWHERE(test_many_links_flood),
        EVERYWHERE(test_one_way_streams),
        EVERYWHERE(test_urgent_frame_overtakes),
        EVERYWHERE(test_sleepers_wake),
        EVERYWHERE(test_payload_limit_breaks_the_link),
        EVERYWHERE(test_refused_dial),
        EVERYWHERE(test_address_in_use),
        EVERYWHERE(test_close_while_connecting),
        EVERYWHERE(test_close_in_mid_transfer),
        EVERYWHERE(test_send_on_a_broken_link),
        EVERYWHERE(test_unpin_in_mid_transfer),
        CASE(test_pinned_data_is_not_copied, rdma),
        CASE(test_long_range_is_pinned_in_steps, rdma),
        CASE(test_small_frames_share_requests, rdma),
        CASE(test_finds_its_addresses, rdma),
        CASE(test_within_the_default_memlock, rdma),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
