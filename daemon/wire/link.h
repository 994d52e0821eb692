/* What every transport offers. No function blocks. Errors are negative errno.
 *
 * A link carries frames to one peer, at most once each. Urgent frames keep their order, and may
 * overtake the others, which go in the order of fair_queue.h. Callbacks run only from the event
 * loop, poll(), flush() and close(). */
#ifndef WIRE_LINK_H
#define WIRE_LINK_H

#include <sys/socket.h>

#include "daemon/wire/crew.h"
#include "daemon/wire/frame.h"
#include "libcoll/core/error.h"

struct link;

struct link_handler {
    /* An accepted link, not yet up. The handler sets its owner or closes it. */
    void (*accepted)(void *context, struct link *link);
    void (*up)(void *context, struct link *link);
    /* The link broke or never came up. It stays valid, and silent, until close(). */
    void (*down)(void *context, struct link *link, const char *why);
    /* As in struct receiver. */
    struct landing (*place)(void *context, struct link *link, const struct frame *frame);
    void (*landed)(void *context, struct link *link, const struct frame *frame,
                   struct landing landing, bool whole);
    void *context;
};

struct link {
    struct transport *transport;
    void *owner;
    uint32_t payload_max; /* a longer frame breaks the link; starts at FRAME_URGENT_BYTES */
    uint64_t bytes_sent, bytes_received; /* headers included; they move during a long frame too */
};

struct transport {
    const struct transport_ops *ops;
    struct link_handler handler;
    struct crew *crew; /* the owner may set one, for a transport whose bytes cost processor time */
};

struct transport_ops {
    const char *name;
    int (*listen)(struct transport *transport, const struct sockaddr *address, struct error *err);
    /* Stops listening, everywhere. */
    void (*unlisten)(struct transport *transport);
    /* up() or down() follows. The caller keeps its own deadline. */
    int (*dial)(struct transport *transport, const struct sockaddr *address, struct link **link,
                struct error *err);
    /* Queues a packet on a link that is or was up. */
    void (*send)(struct link *link, struct packet *packet);
    /* Finishes the link's packets and landings, and frees it. Allowed inside any callback, in which
     * case the finishing may follow that callback's return. No down() comes after it. */
    void (*close)(struct link *link);
    /* Starts what send() queued, in as few system calls or doorbells as it can. */
    void (*flush)(struct transport *transport);
    /* Handles a bounded batch of completions; returns whether there were any. NULL if the event
     * loop does all the work. */
    bool (*poll)(struct transport *transport);
    /* Asks for the event loop to wake on new work. False means: poll again, do not sleep. NULL if
     * poll is. */
    bool (*arm)(struct transport *transport);
    /* Prepares memory for transfers without a copy. Other memory still works. NULL if all memory is
     * alike. A range is unpinned by its start; transfers that use it may still be open. */
    int (*pin)(struct transport *transport, void *start, size_t bytes, struct error *err);
    void (*unpin)(struct transport *transport, void *start);
    /* Closes the remaining links too. */
    void (*destroy)(struct transport *transport);
};

#endif
