/* Two transports in one event loop, with ends that check every frame and callback they get. */
#ifndef TESTS_LINK_RIG_H
#define TESTS_LINK_RIG_H

#include <netinet/in.h>

#include "daemon/wire/link.h"

#define RIG_LINKS 20
#define RIG_ARENA_BYTES (20 * MIB)

struct event_base;

struct provider {
    int (*create)(struct event_base *base, const struct link_handler *handler,
                  struct transport **transport, struct error *err);
    const char *address; /* of this machine; NULL skips the test */
};

enum moment {
    NEVER,
    IN_ACCEPTED,
    IN_UP,
    IN_PLACE,
    IN_LANDED,
    IN_DONE,
    IN_DOWN,
};

/* One end of a link. Its counts say how often each callback ran. */
struct end {
    struct side *side;
    struct link *link; /* NULL once closed */
    enum moment close_at;
    bool echoes; /* answers each whole frame with one as long */
    unsigned ups, downs, sent, done, placed, whole, broken;
    uint64_t numbers_out[2], numbers_in[2]; /* the next urgent and the next other frame */
    struct error why;
};

enum memory {
    ORDINARY,
    PINNED, /* from the arena, which is never reused */
    DISCARD,
};

struct side {
    struct transport *transport;
    enum memory sends_from, lands_in;
    enum moment close_at; /* for the ends that it accepts */
    bool lends;           /* what it sends from the arena */
    int arena_fd;
    char *arena;
    size_t arena_used;
    bool sending;
    struct end ends[RIG_LINKS];
    unsigned n_ends;
};

struct rig {
    const struct provider *provider;
    struct event_base *base;
    struct event *alarm;
    struct sockaddr_in address; /* where the server listens */
    struct side client, server;
    bool sleeps; /* waits by arm() instead of spinning */
    uint64_t deadline_ns;
};

/* cmocka fixtures. The state starts as a provider. Teardown destroys the transports, and checks
 * that every packet was done and every landing landed. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* Starts the transports and the server's listener, or skips the test. */
struct rig *rig_start(void **state);
struct end *rig_dial(struct rig *rig, const struct sockaddr_in *address);
/* Dials, waits until both ends are up, and lifts their payload limits. */
void rig_connect(struct rig *rig, struct end **client, struct end **server);
/* One pass of a daemon's loop. Fails the test after its deadline. */
void rig_step(struct rig *rig);
#define RIG_UNTIL(rig, condition)                                                                  \
    while (!(condition))                                                                           \
    rig_step(rig)

/* An address of the rig's on which nothing listens. */
struct sockaddr_in rig_free_address(const struct rig *rig);
void side_pin_arena(struct side *side);
void end_send(struct end *end, uint32_t length);
void end_close(struct end *end);

#endif
