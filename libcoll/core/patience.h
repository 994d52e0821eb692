/* Whether to yield or to sleep while waiting. Among processes that all wait for each other, a yield
 * is the quicker. Beside one that computes, it costs a whole time slice, whereas a sleeper runs as
 * soon as it is woken. So slow yields make a waiter sleep for a while. A zeroed one is ready. */
#ifndef CORE_PATIENCE_H
#define CORE_PATIENCE_H

#include <sched.h>

#include "libcoll/core/clock.h"

#define PATIENCE_SLOW_YIELD_NS MILLISECOND
#define PATIENCE_LONGEST_REST_NS (128 * MILLISECOND)

#define PATIENCE_LONG_SLEEP_NS (MILLISECOND / 20)
#define PATIENCE_HALVING 64 /* points of doubt that halve the yields */

static inline void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

struct patience {
    uint64_t rest_until_ns, rest_ns;
    unsigned doubt;
};

/* How many of 'most' yields to try. A yield does not reach processes in another scheduling group,
 * so on a crowded node it may only keep them waiting. Yields that end in long sleeps get fewer. */
static inline unsigned patience_yields(const struct patience *patience, unsigned most)
{
    return (unsigned)max_u64(most >> patience->doubt / PATIENCE_HALVING, 2);
}

/* A wait has ended while yielding. */
static inline void patience_rewarded(struct patience *patience)
{
    patience->doubt -= patience->doubt > 0;
}

static inline void patience_slept(struct patience *patience, uint64_t since_ns)
{
    if (clock_ns() - since_ns >= PATIENCE_LONG_SLEEP_NS)
        patience->doubt =
            (unsigned)min_u64(patience->doubt + PATIENCE_HALVING, 8 * PATIENCE_HALVING);
    else
        patience->doubt -= (unsigned)min_u64(patience->doubt, PATIENCE_HALVING / 4);
}

/* Yields, or returns false if the caller had better sleep. */
static inline bool patience_yield(struct patience *patience)
{
    uint64_t before = clock_ns();

    if (before < patience->rest_until_ns)
        return false;
    sched_yield();

    uint64_t after = clock_ns();

    if (after - before >= PATIENCE_SLOW_YIELD_NS) {
        /* One slow yield may be chance, so the rest starts short and grows while they go on. */
        bool again = before - patience->rest_until_ns < 2 * PATIENCE_SLOW_YIELD_NS;

        patience->rest_ns = again ? min_u64(4 * patience->rest_ns, PATIENCE_LONGEST_REST_NS)
                                  : PATIENCE_SLOW_YIELD_NS / 2;
        patience->rest_until_ns = after + patience->rest_ns;
    }
    return true;
}

#endif
