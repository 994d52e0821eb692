/* The whole-cluster simulation.
 *
 *     test_chaos                  the suite
 *     test_chaos FIRST COUNT      a range of seeds; prints each that fails
 *     test_chaos SEED             one seed, with all that happens in it */
#include <inttypes.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/unit/chaos.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define SUITE_SEEDS 7000
#define SCENARIO_SEEDS 100
#define MS(n) ((n) * MILLISECOND)

/* Faults in a fixed order, on the fabrics and jobs of many seeds. Unlike one seed's story, they
 * stay what they are when the daemon or the simulation changes. */
static const struct scenario {
    const char *name;
    struct fault faults[3];
} scenarios[] = {
    {"a daemon that is stopped for 2 s fails no job",
     {{FAULT_STOP, ACTIVITY_CALLS, CUE_DATA, 2, MS(2000), MS(6000)}}},
    {"a second cut hits the chunks that are sent again",
     {{FAULT_CUT, ACTIVITY_CALLS, CUE_DATA, 3, MS(1), 0},
      {FAULT_SILENCE, ACTIVITY_NONE, CUE_DATA, 0, MS(1500), 0},
      {FAULT_CUT, ACTIVITY_NONE, CUE_DATA, 1, MS(1), MS(6000)}}},
    {"a relay hears of a cut after the last resend",
     {{FAULT_CUT, ACTIVITY_CALLS, CUE_DATA, 0, UNTIL_HEALED, 0},
      {FAULT_STOP, ACTIVITY_NONE, MESSAGE_LINK_REPORTS, 0, MS(900), MS(6000)}}},
    {"only one side gives the other up",
     {{FAULT_ISOLATE, ACTIVITY_CALLS, CUE_DATA, 1, MS(4100), MS(6000)}}},
    {"the leader dies while it lets the survivors go",
     {{FAULT_CRASH, ACTIVITY_AGREE, MESSAGE_GO, 0, UNTIL_HEALED, MS(6000)}}},
    {"the leader is cut off while the survivors install their group",
     {{FAULT_ISOLATE, ACTIVITY_AGREE, MESSAGE_INSTALL, 0, MS(5000), MS(6000)}}},
    {"the leader and its successor restart while the survivors meet",
     {{FAULT_KILL, ACTIVITY_AGREE, MESSAGE_GO, 1, MS(1), 0},
      {FAULT_KILL, ACTIVITY_NONE, MESSAGE_INSTALL, 0, MS(1), MS(6000)}}},
    {"a restarted daemon gets the charter of its earlier life",
     {{FAULT_KILL, ACTIVITY_NEW_JOB, MESSAGE_FORM, 0, MS(1), 0},
      {FAULT_CRASH, ACTIVITY_NONE, MESSAGE_INSTALL, 0, UNTIL_HEALED, MS(6000)}}},
    {"the fabric changes under a call, and again under the new view",
     {{FAULT_RECONFIGURE, ACTIVITY_CALLS, CUE_DATA, 1, MS(100), 0},
      {FAULT_RECONFIGURE, ACTIVITY_CALLS, MESSAGE_VIEW_READY, 0, MS(100), MS(6000)}}},
};

static char running[64];

static void name_the_seed(int signal)
{
    (void)!write(STDOUT_FILENO, running, strlen(running));
    raise(signal);
}

static uint64_t count_failures(uint64_t first, uint64_t count, const struct fault *faults,
                               unsigned n_faults, bool traced)
{
    const struct sigaction action = {.sa_handler = name_the_seed, .sa_flags = SA_RESETHAND};
    uint64_t failures = 0;

    sigaction(SIGSEGV, &action, nullptr);
    sigaction(SIGABRT, &action, nullptr);
    for (uint64_t seed = first; seed - first < count; seed++) {
        snprintf(running, sizeof(running), "seed %" PRIu64 " crashes\n", seed);

        const char *verdict = chaos_run(seed, faults, n_faults, traced);

        if (verdict)
            printf("seed %" PRIu64 " fails: %s\n", seed, verdict);
        failures += verdict != nullptr;
    }
    return failures;
}

static void test_random_faults(void **)
{
    assert_int_equal(count_failures(0, SUITE_SEEDS, nullptr, 0, false), 0);
}

static void test_later_seeds_that_once_failed(void **)
{
    static const uint64_t seeds[] = {
        385,          /* a call waits for credit behind its own frames; so too the next */
        1237,  31720, /* survivors wait for each other in different meetings */
        39092,        /* a daemon's incarnation moves on under a group that it leads */
        61948, /* a dead leader's charter arrives just before its successor calls the group off */
        73593, /* a successor counts the survivors before all parties have answered it */
    };

    for (size_t i = 0; i < ARRAY_LEN(seeds); i++)
        assert_int_equal(count_failures(seeds[i], 1, nullptr, 0, false), 0);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    unsigned n = 0;

    while (n < ARRAY_LEN(scenario->faults) && scenario->faults[n].lasts_ns)
        n++;
    assert_int_equal(count_failures(0, SCENARIO_SEEDS, scenario->faults, n, false), 0);
}

static int run_suite(void)
{
    struct CMUnitTest tests[2 + ARRAY_LEN(scenarios)] = {
        cmocka_unit_test(test_random_faults), cmocka_unit_test(test_later_seeds_that_once_failed)};

    for (size_t i = 0; i < ARRAY_LEN(scenarios); i++)
        tests[2 + i] = (struct CMUnitTest){scenarios[i].name, test_scenario,
                                           .initial_state = (void *)&scenarios[i]};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB); /* each seed would fault the heap in anew */
    if (argc == 1)
        return run_suite();

    uint64_t count = argc > 2 ? strtoull(argv[2], nullptr, 10) : 1;
    uint64_t failures =
        count_failures(strtoull(argv[1], nullptr, 10), count, nullptr, 0, argc == 2);

    printf("%" PRIu64 " of %" PRIu64 " seeds failed\n", failures, count);
    return failures != 0;
}
