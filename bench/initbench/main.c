/* initbench START: each rank waits until START, in nanoseconds since 1970, and prints the seconds
 * from then until coll_init() has returned. So the launch of the ranks does not count. */
#include <coll.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "libcoll/core/clock.h"

static double seconds_since(const struct timespec *start)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)(now.tv_sec - start->tv_sec) + (double)(now.tv_nsec - start->tv_nsec) / SECOND;
}

int main(int argc, char **argv)
{
    uint64_t ns = argc == 2 ? strtoull(argv[1], nullptr, 10) : 0;
    struct timespec start = {(time_t)(ns / SECOND), (long)(ns % SECOND)};
    coll_comm *world;

    if (seconds_since(&start) > 0)
        errx(2, "give a start, in nanoseconds since 1970, that is after every rank's launch");
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &start, nullptr);
    if (coll_init(&world) != COLL_OK)
        errx(EXIT_FAILURE, "%s", coll_last_error());

    double seconds = seconds_since(&start);

    /* Ranks that exit would take the processor from those that have yet to return. */
    if (coll_barrier(world) != COLL_OK || coll_comm_free(world) != COLL_OK)
        errx(EXIT_FAILURE, "%s", coll_last_error());
    printf("%f\n", seconds);
    return EXIT_SUCCESS;
}
