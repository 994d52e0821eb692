/* A placement, as the file that a launcher reads. */
#ifndef COLLCTL_HOSTFILE_H
#define COLLCTL_HOSTFILE_H

#include "admin/collctl/command.h"

/* clang-format off */
#define HOSTFILE_OPTIONS                                                                           \
    {"slurm", "FILE", "write a hostfile for srun --distribution=arbitrary"},                       \
    {"openmpi", "FILE", "write a rankfile for Open MPI's mpirun"},                                 \
    {"hydra", "FILE", "write a hostfile for MPICH's mpiexec"},                                     \
    {"cores-per-host", "N", "cores for the rankfile to share out; else one for each rank"}
/* clang-format on */

struct layout {
    const struct fabric *fabric;
    const uint32_t *hosts; /* by rank */
    uint32_t n_ranks, ranks_per_host, cores_per_host;
};

/* Writes the files that those options name, or complains. */
enum status hostfiles_write(const struct command *command, const struct layout *layout);
/* Shows the command that uses each. */
void hostfiles_explain(const struct command *command, const struct layout *layout);

#endif
