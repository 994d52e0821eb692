/* Signs of which MPI a program uses. Each function gives OPENMPI, MPICH or NULL. */
#ifndef MPI_OFFLOAD_DETECT_H
#define MPI_OFFLOAD_DETECT_H

#include <limits.h>

#define OPENMPI "openmpi"
#define MPICH "mpich"

/* The libraries that the program loads, directly or through others. An interpreter has none yet. */
const char *mpi_of_libraries(const char *program);

/* The mpirun that started this process. srun belongs to neither. */
const char *mpi_of_launcher(void);

/* The mpiexec on PATH, where a cluster's environment modules put the user's MPI. */
const char *mpi_on_path(void);

/* Looks as mpirun does: on PATH, and then in the working directory. The path has a slash. */
bool find_program(const char *name, char path[PATH_MAX]);

#endif
