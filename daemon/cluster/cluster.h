/* One daemon's part in the cluster: liveness, the forming and ending of groups, and the engine that
 * runs their calls. It is handed time and frames, and has no I/O and no clock.
 *
 * Control messages can be lost with a link, so each is repeated until its effect shows. */
#ifndef CLUSTER_CLUSTER_H
#define CLUSTER_CLUSTER_H

#include "daemon/cluster/linkstate.h"
#include "daemon/engine/engine.h"
#include "libcoll/core/list.h"

#define CLUSTER_TICK_NS (250 * MILLISECOND)

struct cluster;
struct group;
struct testimony;

/* A local rank that waits for its group. The caller owns the memory and fills in the first part. */
struct join {
    uint32_t uid, rank, size;
    coll_id key;
    bool launched; /* by coll_init(), so the key may come again from a duplicate process */
    uint64_t deadline_ns;
    /* If not 0, the survivors of this group meet, and 'rank' and 'size' are those in it. */
    uint64_t base;
    uint64_t value; /* the group gets the AND of all */

    struct list in_meeting;
    struct meeting *meeting;
    struct group *group;
    uint32_t granted_rank; /* in that group */
};

/* Calls from 'seq' on fail. */
struct failure {
    uint64_t seq;
    int32_t code; /* COLL_E* */
    struct error error;
};

/* What a group's ranks on this node are doing. */
struct attendance {
    uint64_t oldest;  /* the first call that this node has not finished */
    uint64_t waiting; /* a call that some rank has made, and that has yet to finish; or NO_SEQ */
    uint32_t present; /* ranks that are not gone */
    bool left;        /* all ranks are gone, and nothing remains to be done for them */
};

#define NO_SEQ UINT64_MAX

/* The side that faces the ranks. 'host' is what open() returned. */
struct host_ops {
    /* Seats a new group's local ranks, given by ascending rank. NULL with a sentence on failure. */
    void *(*open)(void *context, struct group *group, struct join *const *joins, uint32_t n,
                  struct error *err);
    /* Each join ends in one of these two, unless it is cancelled. */
    void (*admit)(void *host, struct join *join);
    void (*refuse)(void *context, struct join *join, int code, const struct error *error);
    /* Comes again whenever an earlier call turns out to fail. */
    void (*failed)(void *host, const struct failure *failure);
    struct attendance (*attendance)(void *host);
    /* Tells, through audit.h, what each rank made of call 'seq'. */
    void (*testify)(void *host, uint64_t seq, bool with_blocks, struct testimony *testimony);
    /* A view is settled or a plan has come, so ask flow_may_start() again. */
    void (*resume)(void *host);
    bool (*holds_rank)(void *host, uint32_t rank);
    void (*close)(void *host);
};

/* One configuration of the cluster. Only daemons with the same one may be linked. */
struct epoch {
    const struct fabric *fabric;
    uint32_t self;
    uint64_t digest;     /* differs from that of every other epoch */
    const bool *drained; /* by daemon: others' traffic avoids it. NULL if none is. */
};

struct cluster_config {
    struct epoch epoch;
    uint64_t incarnation;
    uint64_t grace_ns; /* a daemon that cannot be reached for this long is dead */
    const struct host_ops *host_ops;
    /* Queues a packet on the link to an adjacent daemon. */
    void (*send)(void *context, uint32_t peer, struct packet *packet);
    void (*pin)(void *context, void *start, size_t bytes); /* see struct pool */
    /* Answers a question of query.h, in memory from malloc(). *bytes is the length of the question,
     * and then of the answer. Without this, or if it returns NULL, the daemon stays silent. */
    void *(*answer)(void *context, const void *question, size_t *bytes);
    struct crew *crew;     /* may be NULL */
    delegate_fn *delegate; /* may be NULL; it must stop before cluster_free() */
    void *context;
};

struct cluster *cluster_create(const struct cluster_config *config, uint64_t now_ns);
/* No join waits, and the links have finished their packets. */
void cluster_free(struct cluster *cluster);

/* Moves to another epoch, under running groups. All links are down, and have finished their packets
 * and landings. Daemons are the same if their names are, and one that leaves is lost to its groups.
 * The earlier fabric must last while cluster_uses() it. Open queries end. False, with no other
 * change, when out of memory. */
bool cluster_reconfigure(struct cluster *cluster, const struct epoch *epoch);
bool cluster_uses(const struct cluster *cluster, const struct fabric *fabric);

struct receiver cluster_receiver(struct cluster *cluster);
struct pool *cluster_pool(struct cluster *cluster);

/* A connection came up or went down; 'flags' are those of enum link_flag. */
void cluster_link_changed(struct cluster *cluster, uint32_t peer, uint32_t flags);

/* Does what is pending, the engine's work included. Returns whether there was any. */
bool cluster_poll(struct cluster *cluster);

/* Every CLUSTER_TICK_NS. */
void cluster_tick(struct cluster *cluster, uint64_t now_ns);

struct linkstate *cluster_linkstate(struct cluster *cluster);

/* False when out of memory. */
bool cluster_join(struct cluster *cluster, struct join *join);

/* Withdraws a join. If its rank died, the ranks that wait for it are told. */
void cluster_cancel(struct cluster *cluster, struct join *join, bool died);

/* Tells the job of a rank that this node had no room for. Only the first four fields are read. */
void cluster_turn_away(struct cluster *cluster, const struct join *join, const struct error *why);

/* ---- Groups ---- */

uint64_t group_id(const struct group *group);
uint32_t group_size(const struct group *group);
uint32_t group_hosts(const struct group *group);

/* Fixed when the group forms, whatever config follows, since its ranks size their buffers by it. */
uint64_t group_window_bytes(const struct group *group);

/* NULL if the group has one node. */
struct flow *group_flow(const struct group *group);

/* The AND of the joins' values. */
uint64_t group_value(const struct group *group);

/* For a group of survivors, each rank's rank in the base group, ascending; otherwise NULL. */
const uint32_t *group_origins(const struct group *group);

/* Fails the calls from failure->seq on, on every node. */
void group_fail(struct group *group, const struct failure *failure);

/* Its 'seq' is NO_SEQ while no call fails. */
const struct failure *group_failure(const struct group *group);

/* The attendance has changed, so the group may be ready to end. */
void group_review(struct group *group);

/* How many ranks had not made call 'seq' when last asked, and the lowest of them. */
uint32_t group_late_ranks(const struct group *group, uint64_t seq, uint32_t *lowest);

/* The node of a rank. */
const char *group_node_name(const struct group *group, uint32_t rank);
/* The leader names the hosts that it has not given up, and the others name the leader. */
void group_name_partners(const struct group *group, void (*name)(void *context, const char *node),
                         void *context);

#endif
