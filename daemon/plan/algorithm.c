#include "daemon/plan/algorithm.h"

#include <strings.h>

#include "daemon/fabric/route.h"

#define RELAYED_MEMBERS_MAX 256
#define LARGE_BYTES (4 * KIB)

const struct algorithm *const algorithms[] = {
    &algorithm_fitted,
    &algorithm_k_nomial,
    &algorithm_recursive_doubling,
    &algorithm_disjoint,
    &algorithm_striped,
    &algorithm_combs,
    &algorithm_spines,
    &algorithm_bucket,
    &algorithm_ring,
    &algorithm_halving_doubling,
    &algorithm_chain,
    &algorithm_double_binary,
    &algorithm_u_mesh,
    &algorithm_u_torus,
    &algorithm_direct,
    &algorithm_shift,
    &algorithm_balanced,
    &algorithm_bruck,
    &algorithm_a2at,
    &algorithm_a2and,
    &algorithm_scan_chain,
    &algorithm_scan_doubling,
    &algorithm_drawn,
    &algorithm_blind_binomial,
    &algorithm_blind_doubling,
    &algorithm_blind_ring,
    &algorithm_blind_shift,
    nullptr,
};
static_assert(ARRAY_LEN(algorithms) <= CHOICES_MAX, "choice_list() must hold them all");

const struct algorithm *algorithm_find(const char *name)
{
    const struct algorithm *const *row = algorithms;

    while (*row && strcasecmp((*row)->name, name) != 0)
        row++;
    return *row;
}

const char *plan_algorithm_name(unsigned index)
{
    return index < ARRAY_LEN(algorithms) - 1 ? algorithms[index]->name : nullptr;
}

bool automatic_never([[maybe_unused]] const struct job *job)
{
    return false;
}

/* On a graph, one pair of members stands for all. */
static bool hosts_relay(const struct job *job)
{
    uint32_t from = job->view->members[job->view->n_members / 2], to = job->view->members[0];
    uint32_t next = route_next_daemon(job->fabric, from, to, 0);

    return is_grid(job->fabric) || (next != to && next < job->fabric->n_hosts);
}

bool automatic_unless_relayed(const struct job *job)
{
    bool has_routers = job->routers && job->fabric->n_daemons > job->fabric->n_hosts;

    return !(hosts_relay(job) || has_routers) || job->view->n_members <= RELAYED_MEMBERS_MAX;
}

bool automatic_if_large(const struct job *job)
{
    uint64_t blocks = call_blocks(&job->call, job->view->n_ranks);

    return job->call.count > LARGE_BYTES / type_size(job->call.type) / blocks;
}
