#include "bench/collbench/measure.h"

#include "bench/collbench/backend.h"
#include "libcoll/core/clock.h"

#define ITERATIONS_MIN 3

struct run {
    struct trial trial;
    uint64_t calls, wrong;
    uint64_t sleep_ns; /* between the start of a call and the wait */
    uint64_t slept_ns; /* in the last timed calls */
};

static uint64_t sleep_instead_of_computing(const struct run *run)
{
    struct timespec length = {run->sleep_ns / SECOND, run->sleep_ns % SECOND};
    uint64_t start = clock_ns();

    nanosleep(&length, nullptr);
    return clock_ns() - start;
}

/* Returns the nanoseconds slept. */
static uint64_t repeat(struct run *run, uint64_t n)
{
    uint64_t slept_ns = 0;

    for (uint64_t i = 0; i < n; i++) {
        backend_call(&run->trial);
        if (!run->trial.nonblocking)
            continue;
        if (run->sleep_ns)
            slept_ns += sleep_instead_of_computing(run);
        backend_wait();
    }
    run->calls += n;
    return slept_ns;
}

static double slowest_seconds(uint64_t ns)
{
    return (double)backend_combine((int64_t)ns, COLL_MAX) / SECOND;
}

/* The closing barrier counts, since a rank that only sends returns before its data arrives. */
static double time_calls(struct run *run, uint64_t n)
{
    backend_barrier();

    uint64_t start = clock_ns();

    run->slept_ns = repeat(run, n);
    backend_barrier();
    return slowest_seconds(clock_ns() - start);
}

static void check_one_call(struct run *run)
{
    trial_fill(&run->trial);
    repeat(run, 1);
    run->wrong += trial_count_wrong(&run->trial);
}

/* In place, each call's result is the next one's input, so the check takes a call of its own. */
static double time_and_check(struct run *run, uint64_t n, bool in_place)
{
    trial_fill(&run->trial);

    double seconds = time_calls(run, n);

    if (in_place)
        check_one_call(run);
    else
        run->wrong += trial_count_wrong(&run->trial);
    return seconds / n;
}

static uint64_t calls_that_take(struct run *run, double goal_seconds)
{
    for (uint64_t n = 1;; n *= 4) {
        double seconds = time_calls(run, n);

        if (seconds >= goal_seconds / 8)
            return max_u64((uint64_t)(n * goal_seconds / seconds), ITERATIONS_MIN);
    }
}

static void measure_overlap(struct run *run, const struct options *options, bool in_place,
                            struct measurement *result)
{
    double sleep_seconds = options->sleep_seconds ? options->sleep_seconds : result->seconds;
    uint64_t n = options->iterations;

    run->sleep_ns = max_u64((uint64_t)(sleep_seconds * SECOND), 1);
    if (!n)
        n = calls_that_take(run, options->seconds);
    result->overlapped_seconds = time_and_check(run, n, in_place);
    result->slept_seconds = slowest_seconds(run->slept_ns) / n;
}

struct measurement measure(struct trial trial, const struct options *options)
{
    struct run run = {.trial = trial};
    struct measurement result = {.iterations = options->iterations};

    trial_open(&run.trial);
    backend_prepare(&run.trial);
    check_one_call(&run);
    repeat(&run, options->warmups);
    if (!result.iterations)
        result.iterations = calls_that_take(&run, options->seconds);
    result.seconds = time_and_check(&run, result.iterations, trial.in_place);
    if (options->overlap)
        measure_overlap(&run, options, trial.in_place, &result);
    result.calls = run.calls;
    result.wrong = backend_combine((int64_t)run.wrong, COLL_SUM);
    trial_close(&run.trial);
    return result;
}
