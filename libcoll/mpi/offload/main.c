/* coll-offload: runs a program with the adapter for its MPI preloaded. It runs in each rank, since
 * mpirun does not carry LD_PRELOAD to other nodes. */
#include <coll.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libcoll/mpi/offload/detect.h"

enum {
    EXIT_USAGE = 2,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static const char usage[] =
    "usage: mpirun -n RANKS coll-offload [--mpi openmpi|mpich] PROGRAM [ARG...]\n"
    "\n"
    "Runs an unmodified MPI program with its collectives on the colld fabric.\n"
    "\n"
    "  --mpi NAME   the program's MPI, if neither its libraries nor the launcher tell\n"
    "\n"
    "  COLL_STATS=1     at the end, report what was offloaded, and why the rest was not\n"
    "  COLL_REQUIRE=1   fail, instead of running on plain MPI, when there is no daemon\n"
    "\n"
    "To try it on one machine, with no daemon installed:\n"
    "  collrun --topology switched:4 mpirun -n 8 coll-offload ./app\n";

[[noreturn]] __attribute__((format(printf, 2, 3))) static void fail(int status, const char *format,
                                                                    ...)
{
    char sentence[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "coll-offload: %s\n", sentence);
    exit(status);
}

/* Returns the MPI that the options name, or NULL, and leaves optind at the program. */
static const char *read_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"mpi", required_argument, nullptr, 'm'},
        {"help", no_argument, nullptr, 'h'},
        {"version", no_argument, nullptr, 'V'},
        {},
    };
    const char *mpi = nullptr;

    for (int option; (option = getopt_long(argc, argv, "+h", options, nullptr)) != -1;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "coll-offload " COLL_VERSION "\n", stdout);
            exit(EXIT_SUCCESS);
        }
        if (option != 'm')
            fail(EXIT_USAGE, "see coll-offload --help");
        if (strcmp(optarg, OPENMPI) != 0 && strcmp(optarg, MPICH) != 0)
            fail(EXIT_USAGE, "--mpi is \"%s\"; give " OPENMPI " or " MPICH, optarg);
        mpi = optarg;
    }
    if (optind == argc) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    return mpi;
}

/* Adapters are in the lib directory beside this program's own, built or installed. */
static void adapter_path(const char *mpi, char path[PATH_MAX])
{
    char prefix[PATH_MAX];

    if (!realpath("/proc/self/exe", prefix))
        fail(EXIT_FAILURE, "cannot find my own path in /proc: %s", strerror(errno));
    for (int level = 0; level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = '\0';
    if (snprintf(path, PATH_MAX, "%s/lib/libcoll-%s.so", prefix, mpi) >= PATH_MAX)
        fail(EXIT_FAILURE, "the path %s is too long; install to a shorter one", prefix);
}

static bool is_installed(const char *mpi)
{
    char path[PATH_MAX];

    adapter_path(mpi, path);
    return access(path, R_OK) == 0;
}

/* From the surest sign to the weakest. A wrong guess is safe: the adapter names the right one. */
static const char *choose_mpi(const char *program)
{
    const char *mpi = mpi_of_libraries(program);

    if (!mpi)
        mpi = mpi_of_launcher();
    if (!mpi && is_installed(OPENMPI) != is_installed(MPICH))
        mpi = is_installed(OPENMPI) ? OPENMPI : MPICH;
    if (!mpi)
        mpi = mpi_on_path();
    if (!mpi)
        fail(EXIT_FAILURE, "cannot tell which MPI %s uses; give --mpi " OPENMPI " or --mpi " MPICH,
             program);
    return mpi;
}

static void preload(const char *mpi)
{
    const char *others = getenv("LD_PRELOAD");
    char path[PATH_MAX], *list;

    adapter_path(mpi, path);
    if (!is_installed(mpi))
        fail(EXIT_FAILURE, "%s is missing; install that MPI's mpicc and build colld again", path);
    if (strpbrk(path, " :"))
        fail(EXIT_FAILURE, "LD_PRELOAD cannot hold the space or colon in %s; install elsewhere",
             path);
    /* Last, since sanitizers must come first and a profiler should see the program's calls. */
    if (asprintf(&list, "%s%s%s", others ? others : "", others && *others ? ":" : "", path) < 0 ||
        setenv("LD_PRELOAD", list, 1) != 0)
        fail(EXIT_FAILURE, "out of memory");
    free(list);
}

int main(int argc, char **argv)
{
    const char *mpi = read_options(argc, argv), *name = argv[optind];
    char program[PATH_MAX];

    if (!find_program(name, program))
        fail(EXIT_NOT_FOUND, "cannot find %s on PATH or in the working directory", name);
    preload(mpi ? mpi : choose_mpi(program));
    execvp(program, argv + optind);
    fail(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", name,
         strerror(errno));
}
