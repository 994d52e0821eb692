#include "admin/collrun/job.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "admin/collrun/daemons.h"
#include "admin/collrun/process.h"
#include "libcoll/core/clock.h"

#define STARTUP_SECONDS 60
#define STARTUP_POLL_NS (2 * MILLISECOND)
#define LAST_WORDS_NS SECOND  /* after a failure, for the other ranks to report theirs */
#define GRACE_NS (3 * SECOND) /* after a signal, for a launcher to end its own ranks */

enum phase {
    STARTING,
    RUNNING,
    FAILING,  /* ranks may still finish by themselves, until the deadline */
    STOPPING, /* ranks were told to end, and are killed at the deadline */
};

struct job {
    const struct options *options;
    const struct site *site;
    struct daemons daemons;
    pid_t ranks[LOCAL_RANKS_MAX]; /* 0 once reaped */
    unsigned n_started, n_running;
    enum phase phase;
    uint64_t deadline_ns;
    int status;
};

static void enter(struct job *job, enum phase phase, uint64_t duration_ns)
{
    if (phase > job->phase) {
        job->phase = phase;
        job->deadline_ns = duration_ns == NO_DEADLINE ? NO_DEADLINE : clock_ns() + duration_ns;
    }
}

static void note_status(struct job *job, int status)
{
    if (job->status == 0)
        job->status = status;
}

static void signal_ranks(const struct job *job, int number)
{
    for (unsigned rank = 0; rank < job->n_started; rank++)
        if (job->ranks[rank])
            kill(job->ranks[rank], number);
}

static void stop(struct job *job)
{
    signal_ranks(job, SIGTERM);
    enter(job, STOPPING, GRACE_NS);
}

static void report_end(const char *kind, const char *name, int status)
{
    if (WIFSIGNALED(status))
        warnx("%s %s was killed by signal %d (%s)", kind, name, WTERMSIG(status),
              strsignal(WTERMSIG(status)));
    else
        warnx("%s %s exited with status %d", kind, name, WEXITSTATUS(status));
}

static void daemon_ended(struct job *job, uint32_t daemon, int status)
{
    if (job->phase > RUNNING)
        return;
    daemons_show_log(&job->daemons, daemon);
    report_end("daemon", job->site->fabric->vertices[daemon].name, status);
    if (job->phase == STARTING || !job->options->keep_going) {
        note_status(job, EXIT_FAILURE);
        enter(job, FAILING, LAST_WORDS_NS);
    }
}

static void rank_ended(struct job *job, unsigned rank, int status)
{
    char name[16];

    job->ranks[rank] = 0;
    job->n_running--;
    if (status == 0)
        return;

    /* Ranks that exit after the first failure have said why themselves; a crash says nothing. */
    bool news = job->phase == RUNNING || (job->phase == FAILING && WIFSIGNALED(status));

    snprintf(name, sizeof(name), "%u", rank);
    if (news && job->options->ranks)
        report_end("rank", name, status);
    else if (news && WIFSIGNALED(status))
        report_end("program", job->options->command[0], status);
    note_status(job, process_exit_code(status));
    if (!job->options->keep_going)
        enter(job, FAILING, LAST_WORDS_NS);
}

static void reap(struct job *job)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        uint32_t daemon = daemons_forget(&job->daemons, pid);

        if (daemon != NO_VERTEX)
            daemon_ended(job, daemon, status);
        for (unsigned rank = 0; rank < job->n_started; rank++)
            if (job->ranks[rank] == pid)
                rank_ended(job, rank, status);
    }
}

static void pass_on(struct job *job, int number, bool from_terminal)
{
    if (!from_terminal)
        signal_ranks(job, number);
    if (number == SIGUSR1 || number == SIGUSR2)
        return;
    /* A lone command may be interactive, and take Ctrl-C as its own. */
    if (from_terminal && !job->options->ranks && job->phase == RUNNING)
        return;
    if (job->phase == STARTING)
        note_status(job, EXIT_SIGNAL_BASE + number);
    enter(job, STOPPING, GRACE_NS);
}

/* Handles one event. Returns false if the deadline came first. */
static bool handle_event(struct job *job, uint64_t deadline_ns)
{
    siginfo_t info;
    int number = signals_next(deadline_ns, &info);

    if (number == SIGCHLD)
        reap(job);
    else if (number == SIGNAL_ORPHANED)
        stop(job);
    else if (number)
        pass_on(job, number, info.si_code == SI_QUEUE && info.si_value.sival_int);
    return number != 0;
}

static void await_fabric(struct job *job)
{
    uint64_t deadline_ns = clock_ns() + STARTUP_SECONDS * SECOND;
    struct error why;

    while (job->phase == STARTING) {
        if (daemons_healthy(&job->daemons, &why)) {
            enter(job, RUNNING, NO_DEADLINE);
        } else if (clock_ns() > deadline_ns) {
            daemons_show_log(&job->daemons, job->daemons.n_healthy);
            warnx("the fabric did not form in %d s: %s", STARTUP_SECONDS, why.text);
            note_status(job, EXIT_FAILURE);
            stop(job);
        } else {
            handle_event(job, clock_ns() + STARTUP_POLL_NS);
        }
    }
}

static void set_number(const char *name, unsigned value)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", value);
    setenv(name, text, true);
}

static void set_rank_environment(const struct job *job, unsigned rank)
{
    uint32_t host = rank * job->site->fabric->n_hosts / job->options->ranks;

    set_number("COLL_RANK", rank);
    set_number("COLL_SIZE", job->options->ranks);
    setenv("COLL_JOB", strrchr(job->site->directory, '/') + 1, true);
    setenv("COLL_SOCKET", site_daemon_file(job->site, host, "sock").text, true);
    unsetenv("COLL_DEAL");
}

static void set_launcher_environment(const struct job *job)
{
    struct path deal;

    snprintf(deal.text, sizeof(deal.text), "%u:%s", job->site->fabric->n_hosts,
             job->site->directory);
    setenv("COLL_DEAL", deal.text, true);
    setenv("COLL_SOCKET", site_daemon_file(job->site, 0, "sock").text, true);
    unsetenv("COLL_RANK");
    unsetenv("COLL_SIZE");
    unsetenv("COLL_JOB");
}

static void start_ranks(struct job *job, pid_t group)
{
    for (unsigned rank = 0; rank < max_u64(job->options->ranks, 1); rank++) {
        if (job->options->ranks)
            set_rank_environment(job, rank);
        else
            set_launcher_environment(job);
        job->ranks[rank] = process_start(&(struct spawn){
            .command = job->options->command, .keep_stdin = rank == 0, .group = group});
        if (job->ranks[rank] < 0) {
            warn("cannot start rank %u (check ulimit -u)", rank);
            note_status(job, EXIT_FAILURE);
            stop(job);
            return;
        }
        job->n_started++;
        job->n_running++;
    }
}

int job_run(const struct options *options, const struct site *site, const char *colld, pid_t group)
{
    struct job job = {.options = options, .site = site, .daemons = {.site = site}};
    struct error err;

    if (daemons_start(&job.daemons, colld, &err) < 0) {
        warnx("%s", err.text);
        return EXIT_FAILURE;
    }
    await_fabric(&job);
    if (job.phase == RUNNING)
        start_ranks(&job, group);
    while (job.n_running) {
        if (handle_event(&job, job.deadline_ns))
            continue;
        if (job.phase == FAILING) {
            stop(&job);
        } else {
            signal_ranks(&job, SIGKILL);
            job.deadline_ns = NO_DEADLINE;
        }
    }
    return job.status;
}
