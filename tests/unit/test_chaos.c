/* The whole-cluster simulation.
 *
 *     test_chaos                  the suite
 *     test_chaos FIRST COUNT      a range of seeds; prints each that fails
 *     test_chaos SEED             one seed, with all that happens in it */
#include <inttypes.h>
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

#define SUITE_SEEDS 2000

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

    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    for (uint64_t seed = first; seed - first < count; seed++) {
        snprintf(running, sizeof(running), "seed %" PRIu64 " crashes\n", seed);

        const char *verdict = chaos_run(seed, faults, n_faults, traced);

        if (verdict)
            printf("seed %" PRIu64 " fails: %s\n", seed, verdict);
        failures += verdict != NULL;
    }
    return failures;
}

static void test_random_faults(void **state)
{
    (void)state;
    assert_int_equal(count_failures(0, SUITE_SEEDS, NULL, 0, false), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_faults)};

    setlinebuf(stdout);
    if (argc == 1)
        return cmocka_run_group_tests(tests, NULL, NULL);

    uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    uint64_t failures = count_failures(strtoull(argv[1], NULL, 10), count, NULL, 0, argc == 2);

    printf("%" PRIu64 " of %" PRIu64 " seeds failed\n", failures, count);
    return failures != 0;
}
