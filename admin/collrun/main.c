/* collrun is two processes, so that either cleans up if the other is killed. The one that the user
 * started only passes signals on. Its child, the supervisor, runs the job from a process group of
 * its own, which also keeps the terminal's signals away from the daemons. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "admin/collrun/job.h"
#include "admin/collrun/process.h"
#include "admin/collrun/program.h"
#include "daemon/system/shell.h"

/* Puts collrun's own directory at the end of PATH, and returns the path of the colld there. */
static char *find_siblings(void)
{
    char *directory = realpath("/proc/self/exe", nullptr), *colld, *path;
    const char *old_path = getenv("PATH");

    if (!directory)
        err(EXIT_FAILURE, "cannot find its own program through /proc/self/exe");
    *strrchr(directory, '/') = '\0';
    if (asprintf(&colld, "%s/colld", directory) < 0 ||
        asprintf(&path, "%s:%s", old_path ? old_path : "/usr/bin:/bin", directory) < 0)
        err(EXIT_FAILURE, nullptr);
    setenv("PATH", path, true);
    free(path);
    free(directory);
    return colld;
}

[[noreturn]] static void refuse_mpi(const struct options *options, char *const *words)
{
    warnx("this is an MPI program, and -n would start %u separate jobs. Run:", options->ranks);
    fprintf(stderr, "    collrun --topology %s mpirun -n %u coll-offload", options->topology,
            options->ranks);
    for (; *words; words++) {
        fputc(' ', stderr);
        shell_put_word(stderr, *words);
    }
    fputc('\n', stderr);
    exit(EXIT_USAGE);
}

static void check_program(const struct options *options)
{
    char *const *command = options->command;
    char path[PATH_MAX];
    int code = program_find(command[0], path);

    if (code < 0)
        errx(code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s", command[0],
             strerror(-code));

    bool offloaded = strcmp(basename(path), "coll-offload") == 0 && command[1];

    if (options->ranks > 1 && (offloaded || program_needs_mpi(path)))
        refuse_mpi(options, command + offloaded);
}

/* A failure to set up is either a bad option or the machine's. */
static int complain(int code, const struct error *err)
{
    warnx("%s", err->text);
    return code == -EIO || code == -ENOMEM ? EXIT_FAILURE : EXIT_USAGE;
}

static int supervise(const struct options *options, const struct site *site, const char *colld,
                     pid_t front)
{
    pid_t group = getpgrp();
    int status = EXIT_FAILURE;

    setpgid(0, 0);
    prctl(PR_SET_NAME, "coll-supervisor");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGNAL_ORPHANED);
    if (getppid() == front)
        status = job_run(options, site, colld, group);
    process_kill_descendants();
    site_remove(site);
    return status;
}

static int attend(pid_t supervisor, const struct site *site)
{
    siginfo_t info;
    int status;

    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        int number = signals_next(NO_DEADLINE, &info);
        bool from_terminal = info.si_code == SI_KERNEL && number != SIGHUP;

        if (number != SIGCHLD)
            sigqueue(supervisor, number, (union sigval){.sival_int = from_terminal});
    }
    if (WIFSIGNALED(status)) {
        warnx("the supervisor was killed by signal %d", WTERMSIG(status));
        process_kill_descendants();
        site_remove(site);
    }
    return process_exit_code(status);
}

static int run(const struct options *options, const struct site *site, const char *colld)
{
    struct error err;
    int code = site_populate(site, options, &err);

    if (code < 0) {
        site_remove(site);
        return complain(code, &err);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t front = getpid(), supervisor = fork();

    if (supervisor < 0) {
        warn("cannot fork");
        site_remove(site);
        return EXIT_FAILURE;
    }
    return supervisor ? attend(supervisor, site) : supervise(options, site, colld, front);
}

int main(int argc, char **argv)
{
    struct options options;
    struct site site = {};
    struct error err;

    setvbuf(stderr, nullptr, _IOLBF, 0); /* whole lines, among the ranks' own */
    options_parse(argc, argv, &options);

    char *colld = find_siblings();

    check_program(&options);
    signals_block();

    int code = site_create(&site, options.topology, &err);
    int status = code < 0 ? complain(code, &err) : run(&options, &site, colld);

    fabric_free(site.fabric);
    free(colld);
    return status;
}
