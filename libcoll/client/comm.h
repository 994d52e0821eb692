/* Communicators and requests, as the library's files share them. */
#ifndef CLIENT_COMM_H
#define CLIENT_COMM_H

#include "libcoll/client/session.h"
#include "libcoll/core/list.h"
#include "libcoll/core/local.h"
#include "libcoll/core/patience.h"

#define COMM_MODELS 8
#define SLEEP_NS (100 * MILLISECOND) /* between looks at the daemon's socket */

#define NO_TOPOLOGY "the communicator has no topology; use coll_cart_create or coll_graph_create"

struct grid {
    uint32_t size;
    int n_dims, dims[COLL_DIMS_MAX];
    bool periodic[COLL_DIMS_MAX];
};

/* Where the blocks of a call with variable counts are. Kept for the next such call. */
struct tables {
    struct tables *next;
    uint32_t room;
    struct user_block blocks[];
};

struct coll_comm {
    struct session *session;
    uint64_t handle;
    struct local local;
    uint32_t rank, seat;
    uint64_t timeout_ns; /* 0: wait for late ranks without limit */
    bool spins;          /* each rank here can have a processor to itself */
    bool ends_profile;   /* freeing it writes the profile */
    coll_id key;
    struct label label;
    _Atomic unsigned aborts; /* calls of coll_abort() by this process */
    _Atomic bool unheard;    /* COLL_TIMEOUT or an abort ended a ring */
    uint64_t rounds;         /* of coll_shrink() and coll_agree() */
    uint64_t value;          /* that the ranks agreed on when they joined */
    uint32_t *origins;       /* for survivors: each one's rank in the earlier communicator */
    uint32_t *survivors, n_survivors; /* of this one, as last found */
    uint32_t degree;                  /* of a topology: the longest list of any rank */
    struct grid *grid;                /* or NULL */
    uint32_t *job_ranks;              /* under COLL_PROFILE: each one's rank in the whole job */
    int events;                       /* coll_comm_fd(), or -1 */

    /* Guards all below, and the requests. */
    _Atomic bool locked;
    uint64_t next_seq;
    uint32_t signature;
    struct list unfinished; /* requests, oldest first */
    struct tables *spare_tables;
    /* A failure that only this process knows of; the others are on the board. */
    _Atomic uint64_t fails_from;
    int code;
    struct error error;
    uint64_t abandoned_from; /* the first call that this rank saw fail */
    uint64_t checked_ns;     /* when the daemon was last seen alive */

    /* Slots and staging of the calls before 'reclaimed' are free again. */
    uint64_t reclaimed, known_completed, held_bytes;
    struct extent *held[BOARD_SLOTS];

    /* Guarded by the process's list of communicators that have non-blocking requests. */
    struct list busy;
    _Atomic size_t n_requests;
    bool freed;

    coll_request *models; /* COMM_MODELS of them, or NULL; see quick.c */
    coll_comm *next_lingering;
};

struct coll_request {
    struct list unfinished;
    coll_comm *comm;
    struct local_call c;
    struct user_buffer user[2]; /* by side */
    struct tables *tables;      /* owns their blocks */
    uint64_t spans[2];          /* bytes from each buffer's start to its last block's end */
    uint64_t length, proof;     /* as in struct slot */
    uint32_t signature;
    uint32_t blocks[2];
    bool blocking, in_place;
    bool detached; /* from malloc(), and nobody waits for it */

    bool posted, agreed, failed;
    bool deals; /* as all ranks of the node have offered */
    _Atomic bool done, awaited;
    bool direct[2]; /* the others use the application's own buffer */
    unsigned flags, node_flags;
    unsigned untold_steps; /* since sleepers were last woken */
    uint32_t tray_used;    /* bytes */
    uint64_t staged, dealt, drained, input_freed;
    uint64_t served_to; /* beyond it, a served rank drains for itself */
    uint64_t waiting_since_ns;
};

static inline struct slot *request_slot(const coll_request *request)
{
    return local_slot(request->c.local, request->comm->seat, request->c.seq);
}

static inline uint64_t comm_first_failed(const coll_comm *comm)
{
    return min_u64(comm->fails_from, shared_load(&comm->local.board->fails_from));
}

/* Gives the request its number and signature. */
static inline void comm_enrol(coll_request *request)
{
    coll_comm *comm = request->comm;
    uint64_t words[2];

    __builtin_memcpy(words, &request->c.call, sizeof(words));
    request->c.seq = comm->next_seq++;
    comm->signature =
        (uint32_t)hash_mix(comm->signature ^ words[0] << 17 ^ words[0] >> 47, words[1]);
    request->signature = comm->signature;
}

/* ---- post.c ---- */

/* Sets up the request's shared buffers and posts it, unless it must wait for earlier calls to free
 * their slots. Returns false then, and also after failing the communicator for lack of memory. */
bool request_post(coll_request *request);

/* Whether all ranks of the node are done with the last call that used the tray of call 'seq'. */
static inline bool comm_tray_is_free(coll_comm *comm, uint64_t seq)
{
    if (comm->known_completed + SEAT_TRAYS <= seq)
        comm->known_completed = local_completed(&comm->local);
    return comm->known_completed + SEAT_TRAYS > seq;
}

/* Frees the staging of calls that the whole node is done with. */
void comm_reclaim(coll_comm *comm);

/* ---- progress.c ---- */

/* Gives a request that has its arguments the next place in the order, and does what it can. */
void request_start(coll_request *request);

/* Takes over a blocking request that quick.c has posted, and returns its outcome. */
int request_adopt(coll_request *request);

/* Tells sleepers and listeners that this rank has completed a call. */
void comm_announce_completion(coll_comm *comm);

/* Fails calls from 'seq' on, here and, through the daemon, on all ranks. The lock is held. */
void comm_fail(coll_comm *comm, uint64_t seq, int code, const struct error *error);

/* The error of call 'seq', with its sentence in last_error; COLL_OK if it has not failed. */
int comm_error(const coll_comm *comm, uint64_t seq);

void comm_lock(coll_comm *comm);
void comm_unlock(coll_comm *comm);

/* Before the rank leaves. Returns false if the application has unfinished requests. */
bool comm_settle(coll_comm *comm);

/* Steps each request once, and returns whether any moved. The lock is held. */
bool comm_advance(coll_comm *comm);

/* Does what can be done at once, unless another thread has the lock. */
void comm_try_advance(coll_comm *comm);

/* ---- wait.c ---- */

/* Waits for the request, and returns its outcome. */
int request_finish(coll_request *request);

/* ---- busy.c ---- */

/* Memory for a non-blocking request, or NULL. It keeps its communicator in being. */
coll_request *request_new(coll_comm *comm);
void request_delete(coll_request *request);

/* Destroys the communicator, now or with its last request. */
void comm_release(coll_comm *comm);

/* How many communicators have non-blocking requests. */
size_t comms_busy(void);

/* Zeroed when a wait begins. */
struct hook_timer {
    uint64_t since_ns, due_ns;
};

/* Does the pending work of every communicator, and runs the wait hook if it is due. Returns how
 * long the wait may sleep, given how many of the busy communicators would wake it. No lock is held.
 */
uint64_t comm_help_others(struct hook_timer *timer, size_t own_busy);

/* ---- comm.c ---- */

void comm_destroy(coll_comm *comm);

/* How long the daemon may take, unless this process has aborted 'comm', which may be NULL, more
 * than so many times. */
struct wait_limit abortable_limit(uint64_t timeout_ns, const coll_comm *comm, unsigned aborts);

coll_id comm_derive_key(coll_id key, uint64_t a, uint64_t b);

/* Sends a REQUEST_JOIN, and waits for the communicator, which inherits the label of 'parent' unless
 * that is NULL. A split gives up if the parent fails, and survivors if this process aborts it. */
int comm_join(struct request *request, const coll_comm *parent, coll_comm **joined);

/* ---- calls.c ---- */

/* COLL_OK if this process may use 'comm'. */
int comm_check(const coll_comm *comm);

/* Takes the place of a collective whose arguments were refused, and returns 'code'. */
int comm_skip_call(coll_comm *comm, int code);

/* Ends the detached request that such a call left, once it is in no list. */
void request_drop_skipped(coll_request *request);

#endif
