/* What can be learnt about a program before running it. */
#ifndef COLLRUN_PROGRAM_H
#define COLLRUN_PROGRAM_H

#include <limits.h>

/* Finds the file that execvp() would run. Returns 0, -ENOENT or -EACCES. */
int program_find(const char *name, char path[PATH_MAX]);

/* Whether the file is an ELF program that itself names an MPI library. */
bool program_needs_mpi(const char *path);

#endif
