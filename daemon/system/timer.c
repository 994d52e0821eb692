#include "daemon/system/timer.h"

#include <event2/event.h>

#include <time.h>

#include "libcoll/core/util.h"

void timer_start(struct event *timer, uint64_t delay_ns)
{
    event_add(timer, &(struct timeval){delay_ns / SECOND, delay_ns % SECOND / 1000});
}

uint64_t timer_start_on_beat(struct event *timer, uint64_t period_ns)
{
    struct timespec day;

    clock_gettime(CLOCK_REALTIME, &day);

    uint64_t half = period_ns / 2;
    uint64_t delay = period_ns + half - (day.tv_sec * SECOND + day.tv_nsec + half) % period_ns;

    timer_start(timer, delay);
    return delay;
}
