/* Which hosts are free for a new job, and which jobs run on the others. For map and place. */
#ifndef COLLCTL_VACANCY_H
#define COLLCTL_VACANCY_H

#include "admin/collctl/command.h"
#include "daemon/map/place.h"

#define IDLE_OPTION                                                                                \
    {"idle", "HOSTLIST", "the nodes to choose from, as sinfo prints them; else all free ones"}

struct vacancy {
    struct host_set idle; /* in the order of --idle */
    struct host_set *running;
    size_t n_running;
};

/* The hosts of --idle, or all, but for those of the jobs in 'running', which are hostlists. With
 * 'ask' the daemon adds its jobs, and takes out the hosts that are down or drained. Complains when
 * it fails. Call vacancy_free() either way. */
enum status vacancy_read(const struct command *command, const struct fabric *fabric,
                         const char *const *running, size_t n_running, bool ask,
                         struct vacancy *vacancy);
void vacancy_free(struct vacancy *vacancy);

/* The hosts as a hostlist, in their order. The caller frees it. */
char *host_set_text(const struct fabric *fabric, struct host_set set);

static inline bool is_live(const struct command *command)
{
    return !command->fabric_path && !command->shape;
}

#endif
