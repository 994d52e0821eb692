/* The choice of addresses and transport, for machines that the tests do not have. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/peers/path.h"

#undef fail
#include <cmocka.h>

struct machine {
    bool active_port, meeting_rdma;
    struct {
        const char *address;
        bool rdma;
    } addresses[2];
};

static union address parsed(const char *text)
{
    union address address;

    assert_true(address_parse(text, &address));
    return address_with_port(address, 1);
}

static struct offer offer_of(const struct machine *machine)
{
    static const char *const prefixes[] = {"192.0.2.0", "198.51.100.0", "2001:db8::"};
    struct network networks[ARRAY_LEN(prefixes)];
    struct fabric fabric = {.networks = networks, .n_networks = ARRAY_LEN(networks)};
    struct offer offer = {.active_port = machine->active_port,
                          .meeting_rdma = machine->meeting_rdma};

    for (size_t i = 0; i < ARRAY_LEN(networks); i++) {
        union address address = parsed(prefixes[i]);

        memcpy(&networks[i].address, &address, sizeof(address));
        networks[i].prefix_bits = 25;
    }
    for (size_t i = 0; i < ARRAY_LEN(machine->addresses) && machine->addresses[i].address; i++) {
        union address address = parsed(machine->addresses[i].address);
        uint32_t network = path_network(&fabric, &address.any);

        if (network != NO_NETWORK)
            offer.addresses[offer.n_addresses++] =
                (struct offered){address, network, machine->addresses[i].rdma};
    }
    return offer;
}

#define MEETING "tcp 203.0.113.2:1 "

static const struct {
    const char *paths, *why;
    struct machine a, b;
    enum fabric_transport wish;
    bool rdma_expected;
} cases[] = {
    {.paths = MEETING, .why = "neither end"},
    {.a = {.active_port = true, .meeting_rdma = true}, .paths = MEETING, .why = "b has no active"},
    {.a = {.active_port = true, .meeting_rdma = true},
     .b = {.active_port = true, .meeting_rdma = true},
     .paths = "rdma 203.0.113.2:1 " MEETING,
     .why = "both ends",
     .rdma_expected = true},
    {.a = {.active_port = true},
     .b = {.active_port = true, .meeting_rdma = true},
     .paths = MEETING,
     .why = "address of a; name a fast network",
     .rdma_expected = true},
    /* RDMA outranks the order of the networks. */
    {.a = {true, false, {{"192.0.2.1", true}, {"2001:db8::1", true}}},
     .b = {true, false, {{"192.0.2.2", false}, {"2001:db8::2", true}}},
     .paths = "rdma [2001:db8::2]:1 tcp [2001:db8::2]:1 " MEETING,
     .why = "both ends",
     .rdma_expected = true},
    {.wish = TRANSPORT_TCP,
     .a = {true, false, {{"198.51.100.2", true}, {"192.0.2.100", true}}},
     .b = {true, false, {{"198.51.100.3", true}, {"192.0.2.2", true}}},
     .paths = "tcp 192.0.2.2:1 tcp 198.51.100.3:1 " MEETING,
     .why = "asks for TCP"},
    /* Several cables within one network. */
    {.wish = TRANSPORT_RDMA,
     .a = {true, false, {{"192.0.2.1", true}, {"192.0.2.9", true}}},
     .b = {true, false, {{"192.0.2.5", true}, {"192.0.2.10", true}}},
     .paths = "rdma 192.0.2.10:1 ",
     .why = "both ends",
     .rdma_expected = true},
    /* The second address is just outside its network. */
    {.wish = TRANSPORT_RDMA,
     .a = {true, false, {{"192.0.2.1", true}}},
     .b = {true, false, {{"198.51.100.1", true}, {"192.0.2.128", true}}},
     .paths = "",
     .why = "name a fast network",
     .rdma_expected = true},
};

static void the_best_path_comes_first(void **)
{
    union address meeting = parsed("203.0.113.2");

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct offer a = offer_of(&cases[i].a), b = offer_of(&cases[i].b);
        struct paths paths;
        struct error listed = {""};

        paths_choose(cases[i].wish, (struct path_end){"a", &a}, (struct path_end){"b", &b},
                     &meeting, &paths);
        for (unsigned j = 0; j < paths.n; j++)
            error_set(&listed, "%s%s %s ", listed.text, paths.paths[j].rdma ? "rdma" : "tcp",
                      address_format(&paths.paths[j].address.any).text);
        assert_string_equal(listed.text, cases[i].paths);
        assert_non_null(strstr(paths.why.text, cases[i].why));
        assert_int_equal(paths.rdma_expected, cases[i].rdma_expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_best_path_comes_first)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
