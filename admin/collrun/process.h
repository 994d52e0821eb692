/* Children and signals. Signals are blocked and taken one at a time, so there are no handlers. */
#ifndef COLLRUN_PROCESS_H
#define COLLRUN_PROCESS_H

#include <signal.h>
#include <stdint.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128
#define NO_DEADLINE UINT64_MAX

/* Tells the supervisor that the process which the user started is gone. */
#define SIGNAL_ORPHANED SIGRTMIN

/* Call once, first. Signals that the caller ignores, as under nohup, stay ignored. */
void signals_block(void);

/* The next signal, or 0 once clock_ns() reaches 'deadline_ns'. */
int signals_next(uint64_t deadline_ns, siginfo_t *info);

struct spawn {
    char *const *command;
    bool keep_stdin;
    const char *log; /* a file for both outputs, or NULL to inherit them */
    pid_t group;     /* the process group to join, or 0 to inherit it */
};

/* Starts a child that dies with this process. Returns its id, or -1 with errno set. */
pid_t process_start(const struct spawn *spawn);

/* A wait status as a shell would give it. */
int process_exit_code(int status);

/* Kills and reaps every descendant. The caller must be a subreaper. */
void process_kill_descendants(void);

#endif
