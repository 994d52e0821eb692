/* Several daemons' peers in one process, on loopback. Each has its own event loop, so a test can
 * stop one. Every packet is numbered, and its order and contents are checked where it lands. */
#ifndef TESTS_PEERS_RIG_H
#define TESTS_PEERS_RIG_H

#include "daemon/link/address.h"
#include "daemon/serve/peers.h"
#include "libcoll/core/clock.h"

#define RIG_NODES 24
#define RIG_PATIENCE_NS (10 * SECOND)

struct rig_node {
    struct event_base *base;
    struct peers *peers;
    const struct fabric *fabric;
    const char *key_path;
    bool stopped;
    unsigned ups[RIG_NODES], downs[RIG_NODES];
    unsigned received[RIG_NODES];
    unsigned unfinished[RIG_NODES];             /* packets to it that are not yet done */
    uint64_t sent, last_received[RIG_NODES][2]; /* serial numbers; urgent and bulk */
};

struct rig {
    struct fabric *fabric;
    uint64_t silence_ns, incarnation;
    char key_path[32];
    struct rig_node nodes[RIG_NODES];
    int reserved[RIG_NODES];
    void (*each_pass)(void);
};

extern struct rig rig;

/* Gives each daemon of the shape a port of its own on 127.0.0.1. Starts none. */
void rig_open(const char *shape);
/* A teardown for cmocka. */
int rig_close(void **state);

int rig_try_start(uint32_t node, struct error *err);
void rig_start(uint32_t node);
void rig_kill(uint32_t node);
void rig_set_address(uint32_t node, const char *address);
union address rig_address(uint32_t node);
/* Binds a socket to a free port of 127.0.0.1, where a listener can still join it. */
int rig_reserve(uint16_t *port);

void rig_send(uint32_t from, uint32_t to, enum frame_kind kind, uint32_t length);
struct peer_status rig_status(uint32_t node, uint32_t peer);
bool rig_connected(uint32_t a, uint32_t b);
bool rig_says(uint32_t node, uint32_t peer, const char *part);

void rig_step(uint32_t node);
/* Steps every node once, and fails the test after the deadline. */
void rig_pass(uint64_t deadline_ns);
void rig_run_for(uint64_t ns);

#define RIG_UNTIL(condition)                                                                       \
    for (uint64_t deadline_ns = clock_ns() + RIG_PATIENCE_NS; !(condition);)                       \
    rig_pass(deadline_ns)

#endif
