/* The simulation's own structures, shared by its files:
 *
 *     chaos.c          time, chance, and the story of one seed
 *     chaos_faults.c   faults and their repair
 *     chaos_fabric.c   random configurations
 *     chaos_nodes.c    daemons that start, stop, die and are reconfigured
 *     chaos_links.c    what daemon/peers/peers.h promises
 *     chaos_hosts.c    what daemon/serve/host.h does
 *     chaos_calls.c    the calls' data, and their expected results
 *     chaos_ranks.c    a program that makes calls, and shrinks when one fails
 *     chaos_judge.c    what faults excuse, and what must happen by when */
#ifndef TESTS_CHAOS_WORLD_H
#define TESTS_CHAOS_WORLD_H

#include "daemon/link/sim_agenda.h"
#include "tests/unit/chaos.h"

#define NODES 16
#define JOB_RANKS 24
#define JOBS 4
#define CONFIGS 4
#define COMM_CALLS 400
#define MICROSECOND (MILLISECOND / 1000)

/* Declares 'node' and walks a set of nodes, which has a bit for each. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define EACH_NODE(name, set)                                                                       \
    for (struct node *name = next_node(set, nullptr); name; name = next_node(set, name))
/* NOLINTEND(bugprone-macro-parentheses) */

struct config {
    struct fabric *fabric;
    uint32_t members, hosts;    /* sets of nodes */
    uint32_t neighbours[NODES]; /* by node: a set */
    uint32_t vertex_of[NODES];
    struct node *node_at[NODES];
    bool drained[NODES]; /* by vertex */
};

/* One daemon's end of its link to another. */
struct end {
    struct node *node;
    struct end *far;
    unsigned cuts, silences; /* faults on the link, alike at both ends */
    uint64_t latency_ns;

    uint64_t session; /* 0 while down */
    bool wanted, broken, dial_due, arrival_due;
    unsigned silent_ticks, dial_ticks;
    uint64_t backoff_ns;
    struct packet_queue urgent, bulk, finished;
    struct list arriving;
    unsigned n_arriving;

    /* Whether working links join the two daemons, by any path. */
    uint64_t apart_ns, together_ns, estranged_ns;
};

struct node {
    unsigned index;
    struct cluster *cluster; /* NULL while dead */
    struct receiver receiver;
    const struct config *config;
    unsigned stops;
    bool crashed, woken, ticking, has_news, is_behind, is_short_of_memory;
    uint64_t started_ns, died_ns;
    uint32_t sending, connected, reached; /* sets of nodes */
    struct list hosts, orders;
    struct end ends[NODES];
};

/* A group, as all its ranks should see it. */
struct comm {
    struct list in_world;
    struct model_job *job;
    const struct comm *base; /* whose survivors these are, or NULL */
    uint64_t id, value, asked_ns;
    uint32_t size, nodes;
    struct rank *ranks[JOB_RANKS];
    bool admitted;
    uint64_t limit;    /* calls that its ranks may make so far */
    uint64_t agree_at; /* they agree before this call; or NO_SEQ */
    uint64_t odd_seq;  /* its last rank gets this call wrong; or NO_SEQ */
    uint64_t left_at;  /* the first call that some rank left without; or NO_SEQ */

    /* By call: when the last rank so far made it, and when the first host started it. */
    uint32_t n_posted[COMM_CALLS + 1];
    uint64_t posted_ns[COMM_CALLS], started_ns[COMM_CALLS];
};

struct seat {
    struct model_host *host;
    struct rank *rank; /* NULL once gone */
    uint32_t number;
    uint64_t posted, completed, rounds;
    bool agreed;
};

struct model_host {
    struct list in_node, transfers;
    struct node *node;
    struct comm *comm;
    struct group *group; /* NULL once closed */
    uint64_t next_seq;
    bool delivered[COMM_CALLS];
    struct failure failure;
    uint32_t n_seats, n_present;
    struct seat seats[JOB_RANKS];
};

struct rank {
    struct model_job *job;
    struct node *node;
    bool alive, joining;
    unsigned delays;
    struct join join;
    struct seat *seat, *spare;   /* it is about to free the spare */
    const struct comm *promised; /* other ranks got it from the meeting that this one is in */
};

struct model_job {
    uint32_t size, depth; /* calls that a rank has open at most */
    uint64_t started_ns;
    bool lacked_memory;
    struct call calls[3]; /* few, since planning takes most of the time */
    struct rank ranks[JOB_RANKS];
};

extern struct world {
    uint64_t chance, now_ns;
    struct agenda agenda;
    bool traced;

    uint64_t latency_ns, chunk_bytes, sessions;
    bool links_changed;
    bool sends_in_place; /* as over RDMA: payloads are read, and packets done, only on arrival */
    struct config configs[CONFIGS], *config;
    struct node nodes[NODES];
    uint32_t ranked;  /* the nodes that may have ranks, which are hosts in every configuration */
    uint32_t retired; /* those that were taken out of the fabric under their ranks */

    struct model_job jobs[JOBS];
    unsigned n_jobs;
    struct list comms;
    bool ending;

    uint64_t disturbed_ns; /* the last fault or repair */
} world;

static inline uint32_t node_bit(const struct node *node)
{
    return 1u << node->index;
}

static inline struct node *next_node(uint32_t set, const struct node *after)
{
    set &= after ? ~(2 * node_bit(after) - 1) : UINT32_MAX;
    return set ? &world.nodes[__builtin_ctz(set)] : nullptr;
}

#define ALL_NODES ((1u << NODES) - 1)

static inline bool node_runs(const struct node *node)
{
    return node->cluster && !node->stops;
}

static inline const struct comm *comm_in_use(const struct rank *rank)
{
    return rank->seat ? rank->seat->host->comm : nullptr;
}

/* ---- chaos.c ---- */

uint64_t chaos_draw(uint64_t below);
struct node *draw_node(uint32_t set);
void after(uint64_t delay_ns, void (*fire)(void *context), void *context);
/* Zeroed. */
void *allocate(size_t bytes);
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void broken(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A frame has begun to arrive at this end. Returns whether a fault is about to strike there. */
bool story_see(struct end *end, const struct frame *frame);

#define TRACE(...) (world.traced ? note(__VA_ARGS__) : (void)0)

/* ---- chaos_faults.c ---- */

struct fault fault_draw(void);
void fault_strike(const struct fault *fault, struct end *end);
/* Repairs what lasts until then. */
void faults_heal(void);
void faults_forget(void);

/* ---- chaos_fabric.c ---- */

/* Its hosts include world.ranked. */
void config_draw(struct config *config);

/* ---- chaos_nodes.c ---- */

void node_start(struct node *node);
void node_kill(struct node *node, bool silently);
void node_stop(struct node *node);
void node_continue(struct node *node);
/* Brings the daemon to world.config, which may start or end it. */
void node_update(struct node *node);
void node_wake(struct node *node);
/* Its ranks or hosts may have something to do. */
void node_stir(struct node *node);

/* ---- chaos_links.c ---- */

void links_init(void);
void links_open(struct node *node);
/* Finishes all packets and landings, and tells the daemon nothing. */
void links_close(struct node *node);
void links_send(void *context, uint32_t peer, struct packet *packet);
bool links_flush(struct node *node);
void links_tick(struct node *node);
/* The daemon runs again, or one of its links carries frames again. */
void links_resume(struct node *node);
void link_break(struct end *end);
bool link_works(const struct end *end);

/* ---- chaos_hosts.c ---- */

extern const struct host_ops model_host_ops;

void hosts_start_calls(struct node *node);
/* One of its calls has ended. */
void host_review(struct model_host *host);
void seat_leave(struct seat *seat);

/* ---- chaos_calls.c ---- */

struct call call_draw(uint32_t n_ranks, bool small);
struct call call_made(const struct comm *comm, uint32_t rank, uint64_t seq);
uint32_t call_signature(const struct comm *comm, uint32_t rank, uint64_t seq);
/* Starts call host->next_seq. */
void call_start(struct model_host *host);
void calls_feed(struct model_host *host);
uint64_t calls_oldest(const struct model_host *host);

/* ---- chaos_ranks.c ---- */

void job_start(void);
void comms_release(enum activity activity);
struct comm *comm_of(struct group *group, const struct join *join);
void rank_admit(struct rank *rank, struct seat *seat);
void rank_exit(struct rank *rank);
void ranks_advance(struct node *node);
/* A live one, on that node if there is one; or NULL. */
struct rank *rank_draw(const struct node *node);

/* ---- chaos_judge.c ---- */

void judge_links(void);
/* A fault or a repair, from which the deadlines run. */
void judge_disturbance(bool of_ranks_only);
void judge_death(struct node *node);
void judge_failure(const struct model_host *host, const struct failure *failure);
void judge_refusal(const struct rank *rank, int code, const struct error *error);
void judge_survivors(const struct comm *comm);
/* The rank is in a group that others got, but gets another. */
void judge_dissent(const struct rank *rank, const struct comm *comm);
void judge_view(const struct model_host *host, const struct view *view);
/* What a daemon still holds, or NULL. */
const char *judge_leftovers(void);

#endif
