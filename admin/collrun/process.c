#include "admin/collrun/process.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcoll/core/clock.h"

static sigset_t original_mask, awaited;

void signals_block(void)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    struct sigaction action;

    sigemptyset(&awaited);
    for (size_t i = 0; i < ARRAY_LEN(passed_on); i++)
        if (sigaction(passed_on[i], nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&awaited, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGNAL_ORPHANED);

    /* Writing a message must never stop or kill the process that cleans up. */
    sigset_t blocked = awaited;

    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &original_mask);
}

int signals_next(uint64_t deadline_ns, siginfo_t *info)
{
    for (;;) {
        uint64_t left = deadline_ns - min_u64(deadline_ns, clock_ns());
        struct timespec timeout = {left / SECOND, left % SECOND};
        int number = sigtimedwait(&awaited, info, deadline_ns == NO_DEADLINE ? nullptr : &timeout);

        if (number > 0)
            return number;
        if (errno != EINTR)
            return 0;
    }
}

static void redirect(int target, const char *path, int flags)
{
    int fd = open(path, flags, 0600);

    if (fd < 0 || dup2(fd, target) < 0) {
        warn("cannot open %s", path);
        _exit(EXIT_CANNOT_RUN);
    }
    if (fd != target)
        close(fd);
}

pid_t process_start(const struct spawn *spawn)
{
    pid_t parent = getpid(), child = fork();

    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_CANNOT_RUN);
    if (spawn->group)
        setpgid(0, spawn->group);
    if (!spawn->keep_stdin)
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    if (spawn->log) {
        redirect(STDOUT_FILENO, spawn->log, O_WRONLY | O_CREAT | O_APPEND);
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    execvp(spawn->command[0], spawn->command);
    warn("cannot run %s", spawn->command[0]);
    _exit(EXIT_CANNOT_RUN);
}

int process_exit_code(int status)
{
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Only an unreaped child can be waited for, and its id cannot pass to another process. */
static bool is_child(pid_t pid)
{
    siginfo_t info;

    return pid > 0 && waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static unsigned kill_children(void)
{
    DIR *processes = opendir("/proc");
    unsigned killed = 0;

    if (!processes)
        return 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, nullptr, 10);

        killed += is_child(pid) && kill(pid, SIGKILL) == 0;
    }
    closedir(processes);
    return killed;
}

void process_kill_descendants(void)
{
    /* The children of each one that dies become this process's own. */
    for (unsigned killed; (killed = kill_children());)
        while (killed--)
            wait(nullptr);
}
