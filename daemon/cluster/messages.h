/* The payloads of control frames. A frame's 'group' says which group a message is about. */
#ifndef CLUSTER_MESSAGES_H
#define CLUSTER_MESSAGES_H

#include <stdlib.h>

#include "daemon/cluster/cluster.h"

enum message_kind {
    MESSAGE_LINK_REPORTS, /* to a neighbour: a batch of struct link_report */

    /* Between the nodes where ranks wait, and the node where their job meets. */
    MESSAGE_WAITING,   /* struct waiting */
    MESSAGE_OBJECTION, /* struct notice: this job cannot form */
    MESSAGE_MISSING,   /* struct notice: whom the job still waits for */
    MESSAGE_REFUSAL,   /* struct notice: fail the waiting ranks */
    MESSAGE_HOLDS,     /* struct holds */

    /* Between a group's leader and its parties. */
    MESSAGE_FORM,      /* struct charter, from where the job met */
    MESSAGE_INSTALL,   /* struct charter */
    MESSAGE_INSTALLED, /* struct installation */
    MESSAGE_GO,
    MESSAGE_FAIL,    /* struct failure, to the leader */
    MESSAGE_VERDICT, /* struct failure, from it */
    MESSAGE_LEFT,
    MESSAGE_CLOSE, /* the sender's incarnation */
    MESSAGE_PRESENT,
    MESSAGE_LOSSES,     /* the parties that the leader has given up */
    MESSAGE_VIEW,       /* struct proposal */
    MESSAGE_VIEW_READY, /* struct readiness */
    MESSAGE_STALLED,    /* a call's number */
    MESSAGE_QUESTION,   /* struct question */
    MESSAGE_TESTIMONY,  /* struct statement */

    /* Between any two daemons. The frame's 'group' names the query. */
    MESSAGE_QUERY,
    MESSAGE_ANSWER,
    MESSAGE_KINDS,
};

struct job {
    coll_id key;
    uint32_t uid, zero;
};

/* All ranks that wait at the sender. Replaces the sender's last such message. */
struct waiting {
    struct job job;
    uint64_t incarnation, base, value;
    uint32_t size, launched;
    uint32_t ranks[];
};

struct notice {
    struct job job;
    int32_t code;
    struct error error;
    uint32_t absentee; /* if not 0, an objection holds only until the rank below this arrives */
};

/* Asks whether a rank of a running group is alive, since another process claims that rank. */
struct holds {
    struct job job;
    uint32_t rank, claimant;
};

/* A daemon that takes part in a group. */
struct party {
    uint64_t incarnation;
    uint32_t vertex, zero;
};

static inline int party_compare(const void *left, const void *right)
{
    const struct party *a = left, *b = right;

    return (a->vertex > b->vertex) - (a->vertex < b->vertex);
}

/* What a group is, in the vertices of the epoch in which it formed. After the parties, ascending,
 * come each rank's party and, for a group of survivors, each rank's rank in the base group. */
struct charter {
    struct job job;
    uint64_t epoch, value, window_bytes;
    uint32_t size, n_parties;
    uint32_t n_hosts; /* the other parties are routers */
    uint32_t survivors;
    struct party parties[];
};

static inline size_t charter_size(const struct charter *charter)
{
    return sizeof(*charter) + charter->n_parties * sizeof(struct party) +
           charter->size * sizeof(uint32_t) * (charter->survivors ? 2 : 1);
}

/* NULL if the daemon is no party. */
static inline const struct party *charter_find(const struct charter *charter, uint32_t vertex)
{
    return bsearch(&(struct party){.vertex = vertex}, charter->parties, charter->n_parties,
                   sizeof(struct party), party_compare);
}

static inline uint32_t *charter_party_of(const struct charter *charter)
{
    return (uint32_t *)(charter->parties + charter->n_parties);
}

static inline uint32_t *charter_origins(const struct charter *charter)
{
    return charter->survivors ? charter_party_of(charter) + charter->size : nullptr;
}

struct installation {
    struct failure failure; /* code 0 for done */
    uint32_t running, zero;
};

/* The leader's word on views: the last that it committed, and a higher one if it proposes that. */
struct proposal {
    uint64_t committed_from;
    uint32_t committed, proposed;
    uint32_t retired; /* no call starts on a view below this any more */
    uint32_t use_routers;
    uint32_t avoided[]; /* arcs */
};

/* A party has the proposed view, and a host holds its calls. */
struct readiness {
    uint64_t next_seq;
    uint32_t proposed, oldest_view;
};

struct lateness {
    uint64_t seq;
    uint32_t ranks, lowest;
};

struct question {
    uint64_t seq;
    uint32_t with_blocks, zero;
    struct lateness late; /* what the last audit found */
};

/* Ranks that made the same call after the same history. */
struct stance {
    struct call call;
    uint32_t signature;
    uint32_t rank, ranks; /* the lowest, and how many */
    uint32_t zero;
};

/* One end's idea of a block's length. */
struct claim {
    uint32_t from, to;
    uint64_t count;
    uint32_t by_sender, zero;
};

/* A node's answer to a question; the stances are followed by claims. */
struct statement {
    struct lateness late;
    struct lateness sparse; /* the ranks of testify_sparse() */

    uint64_t proof;
    uint16_t with_blocks, blocks_lost;
    uint32_t n_stances;
    struct stance stances[];
};

struct message {
    uint32_t kind, from;
    uint64_t group;
    const void *payload;
    size_t bytes;
};

#endif
