/* An algorithm is one file, which defines a struct algorithm, and one row of the table in
 * algorithm.c. Each function is pure, and sees its variant and parts in job->choice. */
#ifndef PLAN_ALGORITHM_H
#define PLAN_ALGORITHM_H

#include "daemon/plan/job.h"

#define VARIANTS_MAX 4
#define KIND(name) (1u << CALL_##name)
#define KINDS_VECTOR (KIND(BCAST) | KIND(REDUCE) | KIND(ALLREDUCE))
#define KINDS_ROOTED_BLOCKS (KIND(GATHER) | KIND(SCATTER))
#define KINDS_SHARED_BLOCKS                                                                        \
    (KIND(ALLGATHER) | KIND(ALLGATHERV) | KIND(REDUCE_SCATTER) | KIND(REDUCE_SCATTERV))
#define KINDS_TREE                                                                                 \
    (KIND(BARRIER) | KINDS_VECTOR | KINDS_ROOTED_BLOCKS | KINDS_SHARED_BLOCKS | KIND(ALLTOALL))

struct builder;
struct meter;
struct tree;

struct algorithm {
    const char *name;
    uint32_t kinds;                  /* a bit for each enum call_kind that it runs */
    unsigned variants[VARIANTS_MAX]; /* the values to try, up to the first 0 */
    bool blind;                      /* a baseline that goes by rank, and not by place */
    bool keeps_root;                 /* its trees are not rooted anew at their centres */
    bool contends;                   /* several daemons stream to one host's link at once */

    /* Whether the planner weighs it unasked. NULL: always. */
    bool (*automatic)(const struct job *job);
    /* Units in a block, or 0 if the algorithm does not fit. NULL: 1. */
    uint32_t (*parts)(const struct job *job);
    /* The default for plan.sends_at_once. NULL if its sends wait for data. */
    uint32_t (*sends_at_once)(const struct job *job);

    /* Either it is made of trees, one for each part, which forest.h runs and prices... */
    void (*grow)(struct tree *tree, uint32_t index);
    /* ...or it shows the meter all daemons' traffic, and tells the builder one member's part. */
    void (*measure)(const struct job *job, struct meter *meter);
    void (*build)(const struct job *job, struct builder *b);
};

/* Ends with NULL. Of two algorithms that score alike, the earlier wins. */
extern const struct algorithm *const algorithms[];

extern const struct algorithm algorithm_fitted, algorithm_striped, algorithm_disjoint,
    algorithm_combs, algorithm_spines, algorithm_k_nomial, algorithm_double_binary, algorithm_chain,
    algorithm_u_mesh, algorithm_u_torus, algorithm_drawn, algorithm_ring, algorithm_bucket,
    algorithm_recursive_doubling, algorithm_halving_doubling, algorithm_bruck, algorithm_direct,
    algorithm_shift, algorithm_balanced, algorithm_a2at, algorithm_a2and, algorithm_scan_chain,
    algorithm_scan_doubling, algorithm_blind_binomial, algorithm_blind_doubling,
    algorithm_blind_ring, algorithm_blind_shift;

const struct algorithm *algorithm_find(const char *name);

/* For 'automatic'. */
bool automatic_never(const struct job *job);
/* In a large group, schedules whose routes cross many daemons lose, and are slow to price. */
bool automatic_unless_relayed(const struct job *job);
/* Cutting a block into parts pays only once it is large. */
bool automatic_if_large(const struct job *job);

#endif
