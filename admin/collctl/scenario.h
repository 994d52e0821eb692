/* The call that tree, explain and simulate are asked about, from the options that they share. */
#ifndef COLLCTL_SCENARIO_H
#define COLLCTL_SCENARIO_H

#include "admin/collctl/command.h"
#include "daemon/fabric/units.h"
#include "daemon/plan/choose.h"

/* clang-format off */
#define SCENARIO_OPTIONS                                                                           \
    {"op", "OP", "the collective; allreduce by default"},                                          \
    {"bytes", "SIZE", "a rank's largest buffer, such as 64K; else one 4-byte element a block"},    \
    {"root", "RANK", "the root of bcast, reduce, gather or scatter; 0 by default"},                \
    {"algorithm", "NAME", "use this algorithm, or this tree of the config"},                       \
    {"chunk", "SIZE", "the most that one frame may hold"},                                         \
    {"concurrent-sends", "N", "sends under way at once, in an all-to-all schedule"},               \
    {"hosts", "HOSTLIST", "the hosts that have ranks, in rank order; all by default"},             \
    {"ranks-per-host", "N", "1 by default"},                                                       \
    {"shuffle", "SEED", "deal the ranks to the hosts at random"},                                  \
    {"without", "A-B|NODE", "take this cable or node as down; may be repeated", true},             \
    {"link-rate", "RATE", "give every link this rate, such as 100Gbit"},                           \
    {"latency", "TIME", "from one daemon to the next, for a small frame, such as 4us"},            \
    {"overhead", "TIME", "a daemon's work for each frame"}
/* clang-format on */

struct scenario {
    const struct command *command;
    struct fabric *fabric;
    struct view *view;
    struct call call;
    uint64_t bytes; /* a rank's largest buffer, in whole elements */
    struct wish wish;
    bool wished; /* otherwise the choice is a daemon's own */
    struct choice choice;
};

/* Reads the options, chooses the algorithm, and hands all that to 'use'; or complains. */
enum status scenario_run(const struct command *command,
                         enum status (*use)(const struct scenario *scenario));

/* Such as "allreduce of 2 MiB among 16 ranks on 16 hosts". */
struct error describe_call(const struct scenario *scenario);
/* Such as "disjoint, 2 trees, chunks up to 32 KiB". */
struct error describe_choice(const struct choice *choice);

/* An object with the call and the choice, for the verb to add to. */
json_t *scenario_json(const struct scenario *scenario);
json_t *choice_json(const struct choice *choice);

/* The choice's payload on each arc, which the caller frees. Exits when out of memory. */
double *scenario_loads(const struct scenario *scenario);
struct quantity format_load(double bytes);

#endif
