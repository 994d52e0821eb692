/* Whether to yield or to sleep while waiting. Among processes that all wait for each other, a yield
 * is the quicker. It is the worse in two cases, in which a waiter then sleeps at once for a while:
 *
 * - Beside a process that computes, a yield costs a whole time slice, whereas a sleeper runs as
 * soon as it is woken.
 * - A yield does not reach other scheduling groups, as of a daemon and a job. It returns at once,
 *   or goes round the job's other waiters, while the awaited process has no processor.
 *
 * Processes that yield to each other may also stay on one processor for tens of milliseconds, while
 * others are idle. So such a waiter sleeps now and then, and is woken on an idle one. */
#ifndef CORE_PATIENCE_H
#define CORE_PATIENCE_H

#include "libcoll/core/clock.h"

/* A zeroed one is ready. Keep one for long transfers and one for short ones: the former make their
 * own processes slow to yield, which says nothing about the latter. */
struct patience {
    uint64_t rest_until_ns, rest_ns;
    uint64_t began_ns;    /* this wait */
    uint64_t looked_ns;   /* at how crowded the machine is */
    uint64_t good_yields; /* since the last rest */
    uint64_t sleeps;      /* in it */
    uint64_t move_at_ns, stay_ns;
    unsigned vain_yields; /* in a row */
    bool moves;
};

static inline void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Yields, or returns false if the caller had better sleep. It has yielded 'so_far' times since it
 * last got anywhere. */
bool patience_yield(struct patience *patience, unsigned so_far);

#endif
