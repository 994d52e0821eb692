/* A process's connection to its daemon, and its own and its neighbours' arenas. Thread-safe.
 * Functions return COLL_OK, or a COLL_E* code with the sentence in last_error. */
#ifndef CLIENT_SESSION_H
#define CLIENT_SESSION_H

#include <pthread.h>
#include <sys/un.h>

#include "libcoll/client/heap.h"
#include "libcoll/core/clock.h"
#include "libcoll/core/protocol.h"
#include "libcoll/core/table.h"

#define SESSION_GRACE_NS (2 * SECOND)

extern thread_local struct error last_error;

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
    int overdue_pin; /* a connection whose answer was given up on, or -1; under the heap's lock */
    struct sockaddr_un address;
    struct heap heap;
    struct table neighbours; /* by session id */
};

/* What ends a wait for a daemon that does not answer: COLL_ETIMEOUT at a time of clock_ns(), or
 * COLL_EABORTED once a count of coll_abort() calls, if there is one, has passed 'aborts_before'. */
struct wait_limit {
    uint64_t deadline_ns;
    const _Atomic unsigned *aborts;
    unsigned aborts_before;
};

static inline struct wait_limit wait_limit_after(uint64_t ns)
{
    return (struct wait_limit){.deadline_ns = clock_ns() + min_u64(ns, INT64_MAX)};
}

/* The live session; connects if there is none. A daemon that refuses tells the other ranks of
 * 'join', unless that is NULL. */
int session_get(struct session **session, const struct request *join, struct wait_limit limit);

/* The newest session, from which 'older' leads to the rest. */
struct session *session_newest(void);

/* Looks at the socket, so it costs a system call. */
bool session_alive(struct session *session);

/* Sends a request on a new connection. */
int session_ask(struct session *session, struct request *request, struct wait_limit limit,
                int *connection);

/* Reads a reply that has come, and closes the connection. 'fd' is NULL if no descriptor is
 * expected. */
int session_answer(int connection, struct reply *reply, int *fd);

/* Asks and waits, for a reply that holds at most a descriptor. */
int session_call(struct session *session, struct request request, struct wait_limit limit, int *fd);

/* As session_call(), for a request that the caller can go on without: a daemon that takes longer
 * than SESSION_GRACE_NS gives COLL_ETIMEOUT, and still carries it out later. */
int session_tell(struct session *session, struct request request);

/* COLL_OK while a wait may go on. */
int session_may_wait(const struct session *session, struct wait_limit limit);

/* Tells the daemon to look at a group's board. False if the socket stays full for a while. */
bool session_ring(struct session *session, uint64_t handle);

/* The arena of session 'id', which has seat 'seat' in a group. Release it when done. */
int session_borrow_arena(struct session *session, uint64_t handle, uint32_t seat, uint64_t id,
                         struct wait_limit limit, struct arena **arena);
void session_release_arena(struct session *session, struct arena *arena);

#endif
