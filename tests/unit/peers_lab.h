/* Several daemons' peers in one process, on loopback. Each has its own event loop, so a test can
 * stop one. Every packet is numbered, and its order and contents are checked where it lands. */
#ifndef TESTS_PEERS_LAB_H
#define TESTS_PEERS_LAB_H

#include "daemon/link/address.h"
#include "daemon/peers/peers.h"
#include "libcoll/core/clock.h"

#define LAB_NODES 24
#define LAB_PATIENCE_NS (10 * SECOND)

struct lab_node {
    struct event_base *base;
    struct peers *peers;
    const struct fabric *fabric;
    const char *key_path;
    bool stopped;
    unsigned ups[LAB_NODES], downs[LAB_NODES];
    unsigned received[LAB_NODES];
    unsigned unfinished[LAB_NODES];             /* packets to it that are not yet done */
    uint64_t sent, last_received[LAB_NODES][2]; /* serial numbers; urgent and bulk */
    uint64_t latest;                            /* the number of the frame that came last */
};

struct lab {
    struct fabric *fabric;
    uint64_t silence_ns, incarnation;
    char key_path[32];
    struct lab_node nodes[LAB_NODES];
    int reserved[LAB_NODES];
    void (*each_pass)(void);
};

extern struct lab lab;

/* Gives each daemon of the shape a port of its own on 127.0.0.1. Starts none. */
void lab_open(const char *shape);
/* A teardown for cmocka. */
int lab_close(void **state);

int lab_try_start(uint32_t node, struct error *err);
void lab_start(uint32_t node);
void lab_kill(uint32_t node);
void lab_set_address(uint32_t node, const char *address);
union address lab_address(uint32_t node);
/* Binds a socket to a free port of 127.0.0.1, where a listener can still join it. */
int lab_reserve(uint16_t *port);

void lab_send(uint32_t from, uint32_t to, enum frame_kind kind, uint32_t length);
struct peer_status lab_status(uint32_t node, uint32_t peer);
bool lab_connected(uint32_t a, uint32_t b);
bool lab_says(uint32_t node, uint32_t peer, const char *part);

void lab_step(uint32_t node);
/* Steps every node once, and fails the test after the deadline. */
void lab_pass(uint64_t deadline_ns);
void lab_run_for(uint64_t ns);

#define LAB_UNTIL(condition)                                                                       \
    for (uint64_t deadline_ns = clock_ns() + LAB_PATIENCE_NS; !(condition);)                       \
    lab_pass(deadline_ns)

#endif
