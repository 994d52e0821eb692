/* A process's connection to its daemon, and its own and its neighbours' arenas. Thread-safe.
 * Functions return COLL_OK, or a COLL_E* code with the sentence in last_error. */
#ifndef CLIENT_SESSION_H
#define CLIENT_SESSION_H

#include <pthread.h>
#include <sys/un.h>

#include "libcoll/client/heap.h"
#include "libcoll/core/protocol.h"
#include "libcoll/core/table.h"

#define SESSION_GRACE_NS (2 * SECOND)

extern _Thread_local struct error last_error;

#define refuse(code, ...) fail(&last_error, code, __VA_ARGS__)

enum session_state {
    SESSION_LIVE,
    SESSION_LOST,   /* the daemon went away */
    SESSION_FORKED, /* it belongs to this process's parent */
};

/* Never freed, since coll_mem_alloc() memory outlives a daemon. */
struct session {
    struct session *older;
    _Atomic int state;
    int socket;
    uint64_t id;
    bool wants_pins;
    struct sockaddr_un address;
    struct heap heap;
    struct table neighbours; /* by session id */
};

/* The live session; connects if there is none, waiting for the daemon up to 'timeout_ns'. */
int session_get(struct session **session, uint64_t timeout_ns);

/* The newest session, from which 'older' leads to the rest. */
struct session *session_newest(void);

/* Looks at the socket, so it costs a system call. */
bool session_alive(struct session *session);

/* Sends a request on a new connection. */
int session_ask(struct session *session, struct request *request, int *connection);

/* Waits for the reply and closes the connection. 'fd' is NULL if no descriptor is expected. */
int session_answer(int connection, struct reply *reply, int *fd);

/* Both of these, for a reply that holds at most a descriptor. */
int session_call(struct session *session, struct request request, int *fd);

/* As session_call(), for a request that the caller can go on without: a daemon that takes longer
 * than SESSION_GRACE_NS gives COLL_ETIMEOUT, and still carries it out later. */
int session_tell(struct session *session, struct request request);

/* Gives up on a reply: closes the connection and returns COLL_ETIMEOUT. */
int session_give_up(const struct session *session, int connection);

/* Tells the daemon to look at a group's board. */
void session_ring(struct session *session, uint64_t handle);

/* The arena of session 'id', which has seat 'seat' in a group. Release it when done. */
int session_borrow_arena(struct session *session, uint64_t handle, uint32_t seat, uint64_t id,
                         struct arena **arena);
void session_release_arena(struct session *session, struct arena *arena);

#endif
