/* The daemon's side of a group's board: it seats the local ranks, starts the calls that they post,
 * helps with the node-local stage, and tells them of results and failures. */
#ifndef SERVE_HOST_H
#define SERVE_HOST_H

#include "daemon/serve/member.h"
#include "libcoll/core/local.h"
#include "libcoll/core/protocol.h"

/* A process in a seat. */
struct occupant {
    struct list in_member; /* until it leaves */
    struct host *host;
    struct member *member;
    uint64_t handle;
    const char *left; /* how, or NULL */
    int events;       /* the daemon's end of coll_comm_fd(), or -1 */
    uint32_t run;     /* which of the node's runs of consecutive ranks it is in */
};

struct past_call {
    struct call call;
    uint32_t signature;
};

struct host {
    struct server *server;
    struct list in_server, hot;
    struct group *group; /* NULL once closed; the host then waits for its transfers */
    struct flow *flow;   /* NULL if the group has one node */

    struct label label;
    uint64_t awaited, awaited_since_ns; /* the last attendance's waiting call */

    struct user *user;
    uint64_t engine_bytes; /* as last measured */
    bool was_hot;          /* since then */
    bool overdrawn;        /* so the daemon touches no more of the ranks' memory */

    struct local local;
    struct halo *halo; /* from the first sparse call on */
    uint32_t n_edges;
    int board_fd;
    uint32_t n_waiting, n_present, n_listening;

    uint64_t next_seq, fails_from;
    uint64_t helped;            /* the calls before this one need no help */
    uint64_t needs_help_before; /* across nodes, nor do those from this one on */
    unsigned n_transfers;
    struct list transfers; /* oldest first */
    struct list spare_transfers;
    struct past_call
        *history; /* of the last BOARD_SLOTS calls started, whose slots may be reused */
    uint64_t dense[BOARD_SLOTS], n_dense; /* the last calls that were no neighbour collectives */
    unsigned news;                        /* that the ranks have yet to hear */
    unsigned idle_passes;
    struct occupant occupants[]; /* by seat */
};

/* Its context is the server. */
extern const struct host_ops host_ops;

static inline uint32_t occupant_rank(const struct occupant *occupant)
{
    return occupant->host->local.ranks[occupant - occupant->host->occupants];
}

extern const char occupant_freed[]; /* how a rank leaves in good order */

/* 'how' is kept, and completes "rank 3 on node n1 ...". Calls that the rank had not completed fail.
 */
void occupant_leave(struct occupant *occupant, const char *how);

/* The rank ends the calls from 'seq' on, with COLL_ETIMEOUT, COLL_EABORTED or COLL_ENOMEM. */
void occupant_give_up(struct occupant *occupant, uint64_t seq, int code);

/* Returns the rank's end of a new descriptor for coll_comm_fd(), or -1 with a sentence. */
int occupant_listen(struct occupant *occupant, struct error *err);

/* The first call that this node has not finished. On one node, that is the ranks' own word. */
uint64_t host_oldest_call(const struct host *host);

/* How long the oldest unfinished call had lasted at the last tick, and since; 0 if there was none.
 */
double host_waited_seconds(const struct host *host);

/* ---- host_meter.c ---- */

/* Every tick: measures the groups that the daemon has worked for since the last. */
void hosts_meter(struct server *server);

/* Fails the group if its user is past the limit on memory. */
void host_check_memory(struct host *host);

/* ---- host_poll.c ---- */

/* Reads call 'seq' from the board. False unless all local ranks have made it, alike and validly. */
bool host_read_call(const struct host *host, uint64_t seq, struct local_call *c,
                    struct roll_call *roll);

/* A rank asks for attention. The board is then polled until it has been quiet for a while. */
void host_rung(struct host *host);

/* The board has changed in a way that ranks may be waiting for. */
void host_has_news(struct host *host, unsigned news);

/* Takes one piece from a group's budget, or all of it when the boards' turn is over. */
void host_spend(const struct host *host, unsigned *budget);

/* Each returns whether it found work. */
bool hosts_poll(struct server *server);
bool hosts_wake(struct server *server);

/* Stops polling, so that ranks ring again. False if there was work after all. */
bool hosts_rest(struct server *server);

/* ---- host.c, for transfers ---- */

/* A transfer has ended. */
void host_settle(struct host *host);

#endif
