/* The cluster layer's own structures, shared by its files:
 *
 *     cluster.c      messages, liveness and time
 *     meeting.c      local ranks that wait for their group
 *     rendezvous.c   the node where a job's ranks find each other
 *     group.c        a party's side of a group: installation, failure and the end
 *     leader.c       the leader's side of the same
 *     losses.c       giving parties up
 *     views.c        moving a group to a new view
 *     query.c        asking every daemon a question
 *     audit.c        finding the ranks that disagree about a call */
#ifndef CLUSTER_NODE_H
#define CLUSTER_NODE_H

#include "daemon/cluster/messages.h"

#define SIZES_DIFFER                                                                               \
    "rank %u says that the job has %u ranks, but rank %u says %u; check that two jobs do not "     \
    "share one COLL_JOB"
#define CLAIMED_TWICE                                                                              \
    "rank %u is claimed by two processes, on nodes %s and %s; give each its own rank, and each "   \
    "job its own COLL_JOB"

#define NO_PARTY UINT32_MAX
#define AVOIDED_MAX 1024 /* arcs; traffic finds detours round any others */

/* What plans should keep away from, as this daemon sees it. */
struct outlook {
    bool stale;
    uint64_t digest;
    bool routers_fit; /* all routers can be reached, and none is drained */
    uint32_t n_arcs;
    uint32_t arcs[AVOIDED_MAX]; /* cables that are down */
};

/* A party, as this daemon sees it today. */
struct standing {
    uint32_t vertex; /* NO_VERTEX once it has left the fabric */
    bool lost;       /* for good, whatever its daemon does later */
};

struct cluster {
    struct cluster_config config;
    uint64_t now_ns, ticks;
    struct pool pool;
    struct transit transit;
    struct engine *engine;
    struct linkstate *linkstate;
    struct packet_queue loopback;
    unsigned resend_ticks;
    uint64_t busy_tick;       /* the last at which there were groups */
    uint64_t *unreachable_ns; /* by daemon: since when, or 0 */
    bool *shunned;            /* by daemon: the connection on demand has failed, and is not back */

    struct outlook outlook;

    struct list meetings;
    bool meetings_changed;
    struct list gatherings;
    struct table meeting_by_job, gathering_by_job; /* see cluster_job_key() */
    uint8_t secret[16];
    uint64_t groups_formed;
    struct table groups;
    struct list all_groups;

    struct list queries;
    uint64_t queries_started;
};

struct group {
    struct cluster *cluster;
    struct list in_cluster;
    uint64_t id, formed_ns;
    struct charter *charter;
    struct standing *parties;
    uint32_t self, leader; /* parties; the first host that is not lost leads */
    void *host;            /* NULL on a router */
    struct flow *flow;
    struct readiness ready; /* for the newest view heard of */
    uint32_t retired_views;
    bool holding;
    struct failure installation; /* this node's answer to the charter */
    bool running, roll_call_due;

    struct failure failure;
    uint64_t leader_fails_from; /* as far as this node has heard */

    uint64_t suspected; /* a call whose frames did not fit, or NO_SEQ */
    uint64_t last_waiting, last_steps, last_suspected; /* at the last tick */
    struct lateness late;

    struct lead *lead; /* on the leader */
};

enum party_state {
    PARTY_INSTALLING,
    PARTY_PRESENT,
    PARTY_LEFT,
    PARTY_REFUSED, /* to install the group for a successor */
};

struct lead {
    struct audit *audit;
    struct change *change;
    bool dissolved, refused;
    bool successor;               /* an earlier leader may have started the group on some parties */
    uint32_t installing, present; /* 'present' counts hosts only */
    uint8_t states[];             /* by party */
};

static inline const struct fabric *cluster_fabric(const struct cluster *cluster)
{
    return cluster->config.epoch.fabric;
}

static inline uint32_t cluster_self(const struct cluster *cluster)
{
    return cluster->config.epoch.self;
}

static inline uint64_t cluster_incarnation(const struct cluster *cluster)
{
    return linkstate_incarnation(cluster->linkstate, cluster_self(cluster));
}

static inline bool cluster_is_drained(const struct cluster *cluster, uint32_t vertex)
{
    return cluster->config.epoch.drained && cluster->config.epoch.drained[vertex];
}

static inline const char *cluster_name(const struct cluster *cluster, uint32_t vertex)
{
    return vertex == NO_VERTEX ? "(removed)" : cluster_fabric(cluster)->vertices[vertex].name;
}

/* ---- cluster.c ---- */

/* To any daemon, this one included. The message is handled later, never inside this call. */
void cluster_send(struct cluster *cluster, uint32_t to, enum message_kind kind, uint64_t group,
                  const void *payload, size_t bytes);

/* Tells a daemon that this one will have no more to do with it in that group. */
void cluster_dismiss(struct cluster *cluster, uint32_t to, uint64_t group);

/* The sender's party in a group, which may be NULL. NO_PARTY if it has none or is lost, and then it
 * is dismissed. */
uint32_t cluster_sender(struct cluster *cluster, struct group *group, uint32_t from, uint64_t id);

/* For tables. It is a keyed hash, so no user can make two jobs collide. */
uint64_t cluster_job_key(const struct cluster *cluster, const struct job *job);

/* Whether a daemon that a group took in at 'since_ns' has died or restarted. */
bool cluster_has_lost(const struct cluster *cluster, uint32_t vertex, uint64_t incarnation,
                      uint64_t since_ns);

/* ---- meeting.c ---- */

void meetings_flush(struct cluster *cluster);
void meetings_tick(struct cluster *cluster);
/* Paths have changed, and with them perhaps where jobs meet. */
void meetings_renew(struct cluster *cluster);
void meetings_forget_places(struct cluster *cluster);
void meeting_on_notice(struct cluster *cluster, const struct message *message);

/* Finds the waiting join of each of this node's ranks in the group, and binds it to the group.
 * Returns false, and binds none, if one is missing. */
bool meeting_claim(struct group *group, struct join **joins, uint32_t n);
/* The bound joins are admitted, refused with the group's failure, or left to wait again. */
void meeting_settle(struct group *group);

/* ---- rendezvous.c ---- */

void rendezvous_on_waiting(struct cluster *cluster, const struct message *message);
void rendezvous_on_objection(struct cluster *cluster, const struct message *message);
void rendezvous_tick(struct cluster *cluster);
void rendezvous_clear(struct cluster *cluster);

/* ---- group.c ---- */

/* Of a group that is new here. */
void group_on_charter(struct cluster *cluster, const struct message *message);
void group_on_holds(struct group *group, const struct holds *holds);
void group_on_message(struct group *group, uint32_t party, const struct message *message);
/* Admits the local ranks. Every party has installed the group. */
void group_start(struct group *group);
struct attendance group_attendance(const struct group *group);
void group_tick(struct group *group);
void group_close(struct group *group);
void group_tell_leader(struct group *group, enum message_kind kind, const void *payload,
                       size_t bytes);

void group_tell(struct group *group, uint32_t party, enum message_kind kind, const void *payload,
                size_t bytes);
void group_renumber(struct group *group, const uint32_t *renumbered);

/* The index in the charter, or NO_PARTY. */
uint32_t group_party(const struct group *group, uint32_t vertex);

/* A view of today's fabric, or NULL when out of memory or if a rank's node is no host in it. */
struct view *group_make_view(const struct group *group, bool use_routers);

static inline bool group_party_is_host(const struct group *group, uint32_t party)
{
    return party < group->charter->n_hosts;
}

/* A failure from a message, with its sentence made safe. */
struct failure failure_read(const struct message *message);

/* ---- leader.c ---- */

bool leader_start(struct group *group, bool successor);
void leader_free(struct lead *lead);
void leader_on_message(struct group *group, uint32_t party, const struct message *message);
void leader_on_loss(struct group *group, uint32_t party);
void leader_tick(struct group *group);
/* Tells all parties of the group's failure. */
void leader_pass_verdict(struct group *group);

/* ---- losses.c ---- */

void losses_add(struct group *group, uint32_t party);
/* The leader sends its list to one party if the list has any, or with NO_PARTY to all. */
void losses_tell(struct group *group, uint32_t only);
void losses_on_list(struct group *group, const struct message *message);
void losses_tick(struct group *group);

/* ---- views.c ---- */

const struct outlook *cluster_outlook(struct cluster *cluster);

/* On the leader: proposes a view if the outlook calls for one, or repeats its proposal. */
void views_review(struct group *group, bool repeat);
void views_on_readiness(struct group *group, uint32_t party, const struct readiness *readiness);
void views_on_proposal(struct group *group, const struct message *message);

/* ---- query.c ---- */

void query_on_question(struct cluster *cluster, const struct message *message);
void query_on_answer(struct cluster *cluster, const struct message *message);
void queries_tick(struct cluster *cluster);
/* Ends them with the answers that they have. */
void queries_end(struct cluster *cluster);

/* ---- audit.c ---- */

void audit_on_stalled(struct group *group, uint64_t seq);
void audit_on_question(struct group *group, const struct question *question);
void audit_on_statement(struct group *group, uint32_t party, const struct message *message);
void audit_tick(struct group *group);
void audit_free(struct audit *audit);

#endif
