/* The data of one simulated call on all hosts: seeded inputs, and the results that they must give.
 * It stands in for the ranks, whose own exchange within a host is not simulated. */
#ifndef SIMULATE_WORKLOAD_H
#define SIMULATE_WORKLOAD_H

#include "daemon/engine/engine.h"

struct errand {
    /* A checked reduction must be exact in any order. */
    struct call call;
    uint64_t longest; /* with variable counts, blocks have up to this many elements */
    uint64_t seed;
    bool exposed;  /* as in struct site */
    bool in_place; /* heeded by a reduce or allreduce whose partial results are no wider */
};

struct workload;

/* Unless 'checked', all hosts share one meaningless buffer. NULL when out of memory. */
struct workload *workload_create(const struct view *view, const struct errand *errand,
                                 bool checked);
void workload_free(struct workload *workload);

/* Bytes of memory that a checked workload needs. */
double workload_bytes(const struct view *view, const struct call *call);

/* Fills in all of a member's site but its 'ops'. */
void workload_describe(const struct workload *workload, uint32_t member, struct site *site);

/* As in struct site_ops. */
uint64_t workload_length(const struct workload *workload, uint64_t block);
char *workload_locate(const struct workload *workload, uint32_t member, bool result, uint64_t block,
                      uint64_t from, uint64_t count);

/* Elements [from, to) of each of a member's blocks. */
struct portion {
    uint32_t member;
    uint64_t from, to;
};

/* Input is wrong before the first of these and after the second, so that using it then shows. */
void workload_fill(struct workload *workload, struct portion portion);
void workload_spoil(struct workload *workload, struct portion portion);

/* Compares results with a serial reference. Returns 0, or -EINVAL with the first difference. */
int workload_check(const struct workload *workload, struct portion portion, struct error *err);

#endif
