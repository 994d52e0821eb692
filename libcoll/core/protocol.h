/* Requests on the daemon's Unix socket (SOCK_SEQPACKET). Each message is one struct request or one
 * struct reply. A process keeps one connection, its session, whose end is the process's end. Every
 * request that has a reply, other than the session's own, takes a connection of its own. */
#ifndef CORE_PROTOCOL_H
#define CORE_PROTOCOL_H

#include <sys/types.h>

#include "libcoll/core/error.h"
#include "libcoll/include/coll.h"

/* Covers these messages and the layout of shared memory. */
#define PROTOCOL_VERSION 1
#define DEFAULT_SOCKET "/run/colld/colld.sock"

enum request_kind {
    /* 'join' is what the process is about to ask, or zero, so that a refusal can reach its job.
     * Reply: 'id' names the session; the descriptor is its arena. */
    REQUEST_SESSION,
    /* With a handle, joins that group's survivors. Reply, once all have joined: 'id' is a handle;
     * the descriptor is the board, followed for survivors by the rank that each had before. */
    REQUEST_JOIN,
    REQUEST_ARENA,  /* reply: the descriptor is the arena of local rank 'index' */
    REQUEST_EVENTS, /* reply: the descriptor is the one for coll_comm_fd() */
    REQUEST_FAIL,   /* fails the group from call 'seq' on */
    REQUEST_LEAVE,
    REQUEST_PIN, /* prepares a range of the arena for RDMA */
    REQUEST_UNPIN,
    REQUEST_RING,  /* on the session, with no reply: the group needs the daemon's attention */
    REQUEST_ADMIN, /* reply: the descriptor is a file that holds the answer */
    /* A second message follows, with a file that holds the next config. Reply: nothing more. */
    REQUEST_INSTALL,
    REQUEST_EDGES, /* this rank's struct edges, for a group that has a topology */
    /* For edges.n[0] struct weighted_edge. Reply: the descriptor is a file that holds, for each
     * vertex, the rank that is to take it. COLL_ETIMEOUT means: ask again. */
    REQUEST_REORDER,
};

#define REORDER_EDGES_MAX (1u << 20)

struct weighted_edge {
    uint32_t from, to;
    uint64_t weight;
};

/* A job's name for people, such as "slurm 4711.0". It may end with the Slurm ids of its allocation,
 * as in "openmpi 12 (slurm 4714 4711_3)", which not every rank need know. */
#define LABEL_ALLOCATION " (slurm "
struct label {
    char text[64];
};

struct request {
    uint32_t version; /* stays first in every version */
    uint32_t kind;
    uint64_t session;
    uint64_t handle;
    union {
        struct {
            coll_id key;
            uint32_t rank, size;
            uint64_t timeout_ns, value;
            struct label label;
            uint32_t launched; /* by coll_init() */
        } join;
        struct {
            uint64_t seq;
            int32_t code;
        } fail;
        struct {
            uint64_t offset, bytes;
        } range;
        struct {
            uint64_t offset; /* of the list, in the arena */
            uint32_t n[2];
        } edges;
        uint32_t index;
        char verb[64];
    };
};

struct reply {
    int32_t code; /* with the sentence, stays first in every version */
    struct error error;
    uint32_t zero;
    uint64_t id;
    struct {
        uint32_t rank, size, n_seats, n_hosts;
        uint64_t window_bytes, value;
    } joined;
    uint64_t wants_pins; /* in a session's reply: whether REQUEST_PIN is of use */
};
static_assert(sizeof(struct reply) == 56 + ERROR_TEXT_MAX,
              "padding would carry the daemon's stack");

/* Sends one message, and descriptor 'fd' with it unless that is -1. Returns 0 or -errno. */
int message_send(int socket, const void *message, size_t size, int fd, int flags);

/* Receives one message. *fd is the descriptor that came with it, or -1. Returns the message's size,
 * 0 at the end of the connection, or -errno. */
ssize_t message_receive(int socket, void *message, size_t size, int *fd);

#endif
