/* Connections between daemons, over real sockets on loopback. */
#include <errno.h>
#include <event2/event.h>
#include <linux/filter.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/link/rdma.h"
#include "daemon/peers/key.h"
#include "daemon/system/lookup.h"
#include "tests/unit/peers_lab.h"

#undef fail
#include <cmocka.h>

#define SHORT_SILENCE_NS (400 * MILLISECOND)

static void start_pair(void)
{
    lab_start(0);
    lab_start(1);
    LAB_UNTIL(lab_connected(0, 1));
}

static void exchange(uint32_t a, uint32_t b)
{
    unsigned at_a = lab.nodes[a].received[b], at_b = lab.nodes[b].received[a];

    lab_send(a, b, FRAME_CONTROL, 100);
    lab_send(b, a, FRAME_DATA, 100000);
    LAB_UNTIL(lab.nodes[a].received[b] == at_a + 1 && lab.nodes[b].received[a] == at_b + 1);
}

static void assert_changes(uint32_t node, uint32_t peer, unsigned ups, unsigned downs)
{
    assert_int_equal(lab.nodes[node].ups[peer], ups);
    assert_int_equal(lab.nodes[node].downs[peer], downs);
}

static void one_daemon_needs_no_key(void **)
{
    lab_open("switched:1");
    lab.nodes[0].key_path = "/nonexistent";
    lab_start(0);
    lab_step(0);
    assert_true(peers_arm(lab.nodes[0].peers));
    assert_false(peers_use_rdma(lab.nodes[0].peers));
}

static void neighbours_connect_in_any_start_order(void **)
{
    static const uint32_t order[] = {4, 8, 0, 7, 1, 2, 6, 3, 5};

    lab_open("torus:3x3");
    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        lab_start(order[i]);
        lab_run_for(i * MILLISECOND);
    }
    for (uint32_t i = 0; i < lab.fabric->n_arcs; i++) {
        const struct arc *arc = &lab.fabric->arcs[i];

        LAB_UNTIL(lab_connected(arc->from, arc->to));
        exchange(arc->from, arc->to);
        assert_changes(arc->from, arc->to, 1, 0);
    }
    assert_false(lab_status(0, 4).wanted);
}

static void a_late_daemon_does_not_wait_for_the_others_backoff(void **)
{
    lab_open("mesh:2");
    lab_start(0);
    lab_send(0, 1, FRAME_DATA, 10);
    LAB_UNTIL(lab.nodes[0].downs[1] == 1);
    assert_true(lab_says(0, 1, strerror(ECONNREFUSED)));
    lab_run_for(700 * MILLISECOND);
    lab_start(1);
    for (int pass = 0; pass < 50 && !lab_connected(0, 1); pass++)
        lab_pass(UINT64_MAX);
    assert_true(lab_connected(0, 1));
    assert_changes(0, 1, 1, 1);
}

static void crossed_dials_lose_nothing_however_they_interleave(void **)
{
    lab_open("mesh:2");
    for (uint64_t seed = 0; seed < 300; seed++) {
        for (uint32_t node = 0; node < 2; node++) {
            lab_start(node);
            lab_send(node, !node, FRAME_CONTROL, 5000);
            lab_send(node, !node, FRAME_DATA, 0);
        }
        for (int step = 0; step < 40; step++)
            lab_step(hash_mix(seed, step) & 1);
        LAB_UNTIL(lab.nodes[0].received[1] + lab.nodes[1].received[0] == 4 * (seed + 1));
        for (uint32_t node = 0; node < 2; node++) {
            assert_changes(node, !node, 1, 0);
            lab_kill(node);
        }
    }
}

static void other_peers_open_on_first_use(void **)
{
    uint32_t far = 1;

    lab_open("switched:24");
    lab_start(0);
    while (far < LAB_NODES && lab_status(0, far).wanted)
        far++;
    assert_in_range(far, 1, LAB_NODES - 1);
    lab_start(far);
    lab_run_for(20 * MILLISECOND);
    assert_changes(0, far, 0, 0);
    lab_send(far, 0, FRAME_DATA, 1);
    LAB_UNTIL(lab.nodes[0].received[far] == 1);
    assert_true(lab_connected(0, far));
}

static void urgent_control_overtakes_bulk_and_both_check_out(void **)
{
    lab_open("mesh:2");
    start_pair();
    lab_send(0, 1, FRAME_CONTROL, FRAME_PAYLOAD_MAX);
    lab_send(0, 1, FRAME_CONTROL, 4 * MIB);
    lab_step(0);
    lab_send(0, 1, FRAME_CONTROL, FRAME_URGENT_BYTES);
    LAB_UNTIL(lab.nodes[1].received[0] == 3);
    assert_int_equal(lab.nodes[1].latest, 2);
    assert_int_equal(lab_status(0, 1).frames_sent, 3);
    assert_int_equal(lab_status(1, 0).frames_received, 3);
    LAB_UNTIL(lab_status(0, 1).bytes_sent == lab_status(1, 0).bytes_received);
}

static void a_restarted_daemon_rejoins(void **)
{
    lab_open("mesh:2");
    start_pair();
    for (uint32_t node = 0; node < 2; node++) {
        lab_send(!node, node, FRAME_DATA, 8 * MIB);
        lab_pass(UINT64_MAX);
        lab_kill(node);
        LAB_UNTIL(!lab_status(!node, node).up);
        lab_start(node);
        LAB_UNTIL(lab_connected(0, 1));
        exchange(0, 1);
        assert_changes(!node, node, 2, 1);
        assert_int_equal(lab_status(!node, node).reconnects, 1);
    }
}

/* The old daemon hangs with its connection open, and the new one listens elsewhere. */
static void a_newer_incarnation_replaces_a_stale_connection(void **)
{
    lab_open("mesh:2");
    for (uint32_t node = 0; node < 2; node++) {
        struct lab_node hung;

        start_pair();
        hung = lab.nodes[node];
        lab.nodes[node].base = event_base_new();
        close(lab.reserved[node]);
        lab.reserved[node] = lab_reserve(&lab.fabric->vertices[node].port);
        lab_start(node);
        lab_send(node, !node, FRAME_DATA, 1);
        LAB_UNTIL(lab.nodes[!node].received[node] == 1);
        assert_changes(!node, node, 2, 1);
        assert_changes(node, !node, 1, 0);
        peers_free(hung.peers);
        event_base_free(hung.base);
        lab_kill(0);
        lab_kill(1);
    }
}

static void silence_ends_a_connection_and_idleness_does_not(void **)
{
    uint64_t stopped_at;

    lab_open("mesh:2");
    lab.silence_ns = SHORT_SILENCE_NS;
    start_pair();
    lab_run_for(2 * SHORT_SILENCE_NS);
    assert_changes(0, 1, 1, 0);
    lab.nodes[1].stopped = true;
    stopped_at = clock_ns();
    lab_send(0, 1, FRAME_DATA, FRAME_PAYLOAD_MAX);
    LAB_UNTIL(lab.nodes[0].downs[1] == 1);
    assert_true(clock_ns() - stopped_at > SHORT_SILENCE_NS / 2);
    assert_true(lab_says(0, 1, "silent for 0.4 s"));
    lab.nodes[1].stopped = false;
    LAB_UNTIL(lab.nodes[1].ups[0] == 2 && lab_connected(0, 1));
    exchange(0, 1);
}

static void a_stalled_daemon_blames_nobody(void **)
{
    lab_open("mesh:2");
    lab.silence_ns = SHORT_SILENCE_NS;
    start_pair();
    usleep(2 * SHORT_SILENCE_NS / 1000);
    lab_run_for(SHORT_SILENCE_NS / 2);
    assert_changes(0, 1, 1, 0);
    assert_changes(1, 0, 1, 0);
}

static void assert_second_is_refused(const char *why)
{
    lab_start(1);
    lab_send(0, 1, FRAME_CONTROL, 1);
    LAB_UNTIL(lab_says(0, 1, why) && lab_says(1, 0, why));
    assert_changes(0, 1, 0, 1);
    assert_changes(1, 0, 0, 0);
}

static void a_wrong_key_is_refused(void **)
{
    static char other[sizeof(lab.key_path) + sizeof(".other")];
    struct error err;

    lab_open("mesh:2");
    lab_start(0);
    snprintf(other, sizeof(other), "%s.other", lab.key_path);
    assert_int_equal(key_generate(other, &err), 0);
    lab.nodes[1].key_path = other;
    assert_second_is_refused("cluster key");
    unlink(other);
}

static void a_different_fabric_is_refused(void **)
{
    static struct fabric other;

    lab_open("mesh:2");
    lab_start(0);
    other = *lab.fabric;
    other.digest++;
    lab.nodes[1].fabric = &other;
    assert_second_is_refused("different fabric");
}

static int connect_to(uint32_t node)
{
    union address address = lab_address(node);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(connect(fd, &address.any, sizeof(address.v4)), 0);
    return fd;
}

static bool hung_up(int fd)
{
    char bytes[4096];
    ssize_t got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);

    return got == 0 || (got < 0 && errno != EAGAIN);
}

/* Stands between node 0, which dials it, and node 1, which can dial nobody. */
static struct {
    int listener, dialler, acceptor, nowhere;
    char heard[4096]; /* from the dialler */
    size_t n_heard;
    bool damage_next;
    struct fabric views[2];
    struct vertex vertices[2][2];
} relay;

static void relay_pass(void)
{
    char bytes[2048];
    ssize_t got;

    if (relay.dialler < 0 && (relay.dialler = accept(relay.listener, nullptr, nullptr)) < 0)
        return;
    got = recv(relay.dialler, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (got > 0 && relay.n_heard + got <= sizeof(relay.heard)) {
        bytes[got - 1] ^= relay.damage_next;
        memcpy(relay.heard + relay.n_heard, bytes, got);
        relay.n_heard += got;
        send(relay.acceptor, bytes, got, MSG_NOSIGNAL);
    }
    got = recv(relay.acceptor, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (got > 0)
        send(relay.dialler, bytes, got, MSG_NOSIGNAL);
}

static void start_pair_through_relay(void)
{
    memset(&relay, 0, sizeof(relay));
    lab_open("mesh:2");
    for (int i = 0; i < 2; i++) {
        memcpy(relay.vertices[i], lab.fabric->vertices, sizeof(relay.vertices[i]));
        relay.views[i] = *lab.fabric;
        relay.views[i].vertices = relay.vertices[i];
        lab.nodes[i].fabric = &relay.views[i];
    }
    relay.listener = lab_reserve(&relay.vertices[0][1].port);
    relay.nowhere = lab_reserve(&relay.vertices[1][0].port);
    assert_int_equal(listen(relay.listener, 1), 0);
    lab_start(0);
    lab_start(1);
    relay.dialler = -1;
    relay.acceptor = connect_to(1);
    lab.each_pass = relay_pass;
    LAB_UNTIL(lab_connected(0, 1));
    lab_send(0, 1, FRAME_CONTROL, 64);
    LAB_UNTIL(lab.nodes[1].received[0] == 1);
}

static int close_relay(void **state)
{
    close(relay.listener);
    close(relay.nowhere);
    close(relay.dialler);
    close(relay.acceptor);
    return lab_close(state);
}

static void a_replayed_connection_gets_nowhere(void **)
{
    int fd;

    start_pair_through_relay();
    fd = connect_to(1);
    assert_int_equal(send(fd, relay.heard, relay.n_heard, 0), relay.n_heard);
    LAB_UNTIL(hung_up(fd));
    close(fd);
    assert_int_equal(lab.nodes[1].received[0], 1);
    assert_changes(1, 0, 1, 0);
}

static void a_changed_control_message_ends_the_connection(void **)
{
    start_pair_through_relay();
    relay.damage_next = true;
    lab_send(0, 1, FRAME_CONTROL, 64);
    LAB_UNTIL(lab.nodes[1].downs[0] == 1);
    assert_true(lab_says(1, 0, "control message was changed"));
    assert_int_equal(lab.nodes[1].received[0], 1);
}

static void a_stranger_may_send_only_a_small_handshake(void **)
{
    static const struct frame frames[] = {
        {.kind = FRAME_DATA},      {.kind = FRAME_CONTROL},
        {.kind = FRAME_HEARTBEAT}, {.kind = FRAME_KINDS},
        {.kind = FRAME_HANDSHAKE}, {.kind = FRAME_HANDSHAKE, .length = FRAME_URGENT_BYTES + 1},
    };

    lab_open("mesh:2");
    lab_start(1);
    for (size_t i = 0; i < ARRAY_LEN(frames); i++) {
        int fd = connect_to(1);

        assert_int_equal(send(fd, &frames[i], sizeof(frames[i]), 0), sizeof(frames[i]));
        LAB_UNTIL(hung_up(fd));
        close(fd);
    }
    assert_changes(1, 0, 0, 0);
}

static void idle_strangers_are_capped_and_lock_nobody_out(void **)
{
    int fds[300];

    lab_open("mesh:2");
    lab_start(0);
    for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
        fds[i] = connect_to(0);
        lab_step(0);
    }
    LAB_UNTIL(hung_up(fds[ARRAY_LEN(fds) - 257]));
    assert_false(hung_up(fds[ARRAY_LEN(fds) - 1]));
    lab_start(1);
    LAB_UNTIL(lab_connected(0, 1));
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        close(fds[i]);
}

static void an_unfinished_handshake_has_a_deadline(void **)
{
    int fd;

    lab_open("mesh:2");
    lab.silence_ns = 40 * MILLISECOND;
    lab_start(0);
    lab_start(1);
    lab.nodes[1].stopped = true;
    fd = connect_to(0);
    LAB_UNTIL(lab_says(0, 1, "no answer"));
    LAB_UNTIL(hung_up(fd));
    close(fd);
}

static void running_out_of_descriptors_only_delays(void **)
{
    struct rlimit limit;
    unsigned wakes = 0;
    int fd;

    lab_open("mesh:2");
    lab_start(0);
    fd = connect_to(0);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max});
    for (uint64_t end = clock_ns() + 100 * MILLISECOND; clock_ns() < end; wakes++)
        event_base_loop(lab.nodes[0].base, EVLOOP_ONCE);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_in_range(wakes, 1, 30);
    assert_true(lab_says(0, 1, "ulimit -n"));
    shutdown(fd, SHUT_WR);
    LAB_UNTIL(hung_up(fd));
    close(fd);
}

/* The daemons meet on other addresses, and 127.0.0.1 is the fast network. */
static void start_pair_with_network(uint64_t silence_ns)
{
    static struct network network = {.prefix_bits = 32};
    static struct fabric fabric;
    union address fast;

    lab_open("mesh:2");
    lab.silence_ns = silence_ns;
    assert_true(address_parse("127.0.0.1", &fast));
    memcpy(&network.address, &fast, sizeof(fast));
    lab_set_address(0, "127.0.0.2");
    lab_set_address(1, "127.0.0.3");
    fabric = *lab.fabric;
    fabric.networks = &network;
    fabric.n_networks = 1;
    lab.nodes[0].fabric = lab.nodes[1].fabric = &fabric;
    lab_start(0);
    lab_start(1);
}

static bool on_fast_network(uint32_t node)
{
    return lab_status(node, !node).up && strstr(lab_status(node, !node).address, "127.0.0.1:");
}

static void daemons_move_to_the_named_network(void **)
{
    start_pair_with_network(20 * SECOND);
    exchange(0, 1);
    for (uint32_t node = 0; node < 2; node++) {
        assert_changes(node, !node, 1, 0);
        assert_true(on_fast_network(node));
    }
}

/* Has this process's sockets on 127.0.0.1 drop every packet, or none. */
static void cut_fast_network(bool cut)
{
    struct sock_filter keep = BPF_STMT(BPF_RET | BPF_K, cut ? 0 : UINT32_MAX);
    struct sock_fprog program = {1, &keep};
    union address fast = lab_address(0), bound;

    for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; fd++)
        if (getsockname(fd, &bound.any, &(socklen_t){sizeof(bound)}) == 0 &&
            address_same_host(&fast.any, &bound.any))
            setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static void a_dead_fast_network_is_avoided_until_it_returns(void **)
{
    start_pair_with_network(200 * MILLISECOND);
    cut_fast_network(true);
    exchange(0, 1);
    assert_false(on_fast_network(0) && on_fast_network(1));
    assert_true(lab_says(0, 1, "TCP to 127.0.0.1:"));
    assert_true(lab_says(1, 0, "no answer"));
    cut_fast_network(false);
    LAB_UNTIL(on_fast_network(0) && on_fast_network(1));
    exchange(0, 1);
}

static void keep_result(void *context, const struct lookup_result *result)
{
    *(struct lookup_result *)context = *result;
}

static void names_are_looked_up_beside_the_loop(void **)
{
    struct lookup_result cancelled = {};
    struct errand *lookup;
    struct error err;

    lab_open("mesh:2");
    assert_int_equal(
        lookup_start(lab.nodes[0].base, "localhost", keep_result, &cancelled, &lookup, &err), 0);
    errand_cancel(lookup);
    lab_start(0);
    lab_start(1);
    /* Only now, so that they listen on loopback alone. */
    lab_set_address(0, "localhost");
    lab_set_address(1, "localhost");
    LAB_UNTIL(lab_connected(0, 1));
    assert_int_equal(cancelled.n_addresses, 0);
}

static void a_taken_port_is_an_error(void **)
{
    struct error err;

    lab_open("mesh:2");
    assert_int_equal(listen(lab.reserved[0], 1), 0);
    assert_int_equal(lab_try_start(0, &err), -EADDRINUSE);
    assert_non_null(strstr(err.text, "fabric.conf"));
}

static void rdma_never_falls_back(void **)
{
    union address address;
    struct error err;

    lab_open("mesh:2");
    address = lab_address(0);
    if (rdma_has_active_port() && rdma_serves(&address.any))
        skip();
    lab.fabric->transport = TRANSPORT_RDMA;
    assert_int_equal(lab_try_start(0, &err), -ENODEV);
    assert_non_null(strstr(err.text, "never falls back"));
}

#define LAB_TEST(test) cmocka_unit_test_teardown(test, lab_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAB_TEST(one_daemon_needs_no_key),
        LAB_TEST(neighbours_connect_in_any_start_order),
        LAB_TEST(a_late_daemon_does_not_wait_for_the_others_backoff),
        LAB_TEST(crossed_dials_lose_nothing_however_they_interleave),
        LAB_TEST(other_peers_open_on_first_use),
        LAB_TEST(urgent_control_overtakes_bulk_and_both_check_out),
        LAB_TEST(a_restarted_daemon_rejoins),
        LAB_TEST(a_newer_incarnation_replaces_a_stale_connection),
        LAB_TEST(silence_ends_a_connection_and_idleness_does_not),
        LAB_TEST(a_stalled_daemon_blames_nobody),
        LAB_TEST(a_wrong_key_is_refused),
        LAB_TEST(a_different_fabric_is_refused),
        cmocka_unit_test_teardown(a_replayed_connection_gets_nowhere, close_relay),
        cmocka_unit_test_teardown(a_changed_control_message_ends_the_connection, close_relay),
        LAB_TEST(a_stranger_may_send_only_a_small_handshake),
        LAB_TEST(idle_strangers_are_capped_and_lock_nobody_out),
        LAB_TEST(an_unfinished_handshake_has_a_deadline),
        LAB_TEST(running_out_of_descriptors_only_delays),
        LAB_TEST(daemons_move_to_the_named_network),
        LAB_TEST(a_dead_fast_network_is_avoided_until_it_returns),
        LAB_TEST(names_are_looked_up_beside_the_loop),
        LAB_TEST(a_taken_port_is_an_error),
        LAB_TEST(rdma_never_falls_back),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
