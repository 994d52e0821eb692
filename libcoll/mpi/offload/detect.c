#include "libcoll/mpi/offload/detect.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* The library is the first word of a line of ldd. MPICH's relatives share its ABI and number. */
static const char *mpi_of_line(char *line)
{
    char *name = line + strspn(line, " \t");

    name[strcspn(name, " \n")] = '\0';
    name = basename(name);
    if (strncmp(name, "libmpi", strlen("libmpi")) != 0)
        return nullptr;
    if (strcmp(name, "libmpi.so.40") == 0)
        return OPENMPI;
    return strstr(name, ".so.12") ? MPICH : nullptr;
}

/* Starts ldd with its output on the descriptor that is returned, or returns -1. */
static int start_ldd(const char *program, pid_t *child)
{
    char *command[] = {"ldd", "--", (char *)program, nullptr};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

    int error = posix_spawnp(child, command[0], &actions, nullptr, command, environ);

    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error)
        close(ends[0]);
    return error ? -1 : ends[0];
}

const char *mpi_of_libraries(const char *program)
{
    const char *mpi = nullptr;
    char line[2 * PATH_MAX];
    pid_t child;
    int output = start_ldd(program, &child);
    FILE *lines = output < 0 ? nullptr : fdopen(output, "r");

    if (!lines)
        return nullptr;
    while (fgets(line, sizeof(line), lines))
        if (!mpi)
            mpi = mpi_of_line(line);
    fclose(lines);
    waitpid(child, nullptr, 0);
    return mpi;
}

const char *mpi_of_launcher(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return OPENMPI;
    return getenv("MPI_LOCALNRANKS") ? MPICH : nullptr;
}

const char *mpi_on_path(void)
{
    char path[PATH_MAX], target[PATH_MAX];

    if (!find_program("mpiexec", path) || !realpath(path, target))
        return nullptr;
    return strstr(basename(target), "hydra") ? MPICH : OPENMPI;
}

static bool is_program_in(const char *directory, size_t length, const char *name,
                          char path[PATH_MAX])
{
    struct stat file;

    return snprintf(path, PATH_MAX, "%.*s/%s", (int)length, directory, name) < PATH_MAX &&
           stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool find_program(const char *name, char path[PATH_MAX])
{
    const char *list = getenv("PATH");

    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
    for (list = list ? list : DEFAULT_PATH; *list; list += *list == ':') {
        size_t length = strcspn(list, ":");

        if (length && is_program_in(list, length, name, path))
            return true;
        list += length;
    }
    return is_program_in(".", 1, name, path);
}
