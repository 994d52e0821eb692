#include "libcoll/mpi/stats.h"

#include <inttypes.h>
#include <unistd.h>

#include "libcoll/mpi/report.h"

static const char *const reasons[REASONS] = {
    [NOT_STARTED] = "the communicator is null, or MPI has not started",
    [NOT_SET_UP] = "non-blocking, before the communicator's first blocking collective",
    [INTERCOMMUNICATOR] = "intercommunicator",
    [STRANGERS] = "the communicator has processes from outside MPI_COMM_WORLD",
    [NO_GROUP] = "the fabric could not set the communicator up",
    [GPU_DRIVER] = "a GPU driver is loaded, so buffers may be device memory",
    [NO_DAEMON] = "a rank has no daemon",
    [USER_OPERATION] = "user-defined operation",
    [UNKNOWN_REDUCTION] = "the fabric has no such operation on this datatype",
    [UNKNOWN_COLLECTIVE] = "the fabric has no such collective",
};

static struct tally {
    _Atomic uint64_t calls[REASONS], bytes, nanoseconds;
} tallies[KINDS];

/* A pid, since a forked child inherits the counts and must not report them. */
static _Atomic pid_t reporter;

void stats_start(void)
{
    reporter = getpid();
}

void stats_add_time(enum kind kind, uint64_t since)
{
    tallies[kind].nanoseconds += clock_ns() - since;
}

void stats_count(enum kind kind, enum reason reason, size_t bytes, uint64_t since)
{
    tallies[kind].calls[reason]++;
    if (reason == OFFLOADED) {
        tallies[kind].bytes += bytes;
        stats_add_time(kind, since);
    }
}

static uint64_t passed_calls(const struct tally *tally)
{
    uint64_t calls = 0;

    for (int reason = OFFLOADED + 1; reason < REASONS; reason++)
        calls += tally->calls[reason];
    return calls;
}

static void print_table(void)
{
    say("  %-20s %10s %15s %11s", "collective", "offloaded", "bytes", "seconds");
    for (int kind = 0; kind < KINDS; kind++) {
        const struct tally *tally = &tallies[kind];

        if (tally->calls[OFFLOADED])
            say("  %-20s %10" PRIu64 " %15" PRIu64 " %11.6f", shape_of(kind).name,
                tally->calls[OFFLOADED], tally->bytes, (double)tally->nanoseconds / 1e9);
    }
}

static void print_reasons(void)
{
    for (int kind = 0; kind < KINDS; kind++)
        for (int reason = OFFLOADED + 1; reason < REASONS; reason++)
            if (tallies[kind].calls[reason])
                say("  %-20s %10" PRIu64 " passed: %s", shape_of(kind).name,
                    tallies[kind].calls[reason], reasons[reason]);
}

/* Also a destructor, for programs that use sessions and so never call MPI_Finalize. */
__attribute__((destructor)) void stats_print(void)
{
    uint64_t offloaded = 0, passed = 0;

    if (!settings.stats || atomic_exchange(&reporter, 0) != getpid())
        return;
    for (int kind = 0; kind < KINDS; kind++) {
        offloaded += tallies[kind].calls[OFFLOADED];
        passed += passed_calls(&tallies[kind]);
    }
    say("%" PRIu64 " calls offloaded, %" PRIu64 " passed to MPI", offloaded, passed);
    if (offloaded)
        print_table();
    print_reasons();
}
