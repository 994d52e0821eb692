/* Starting libevent's one-shot timers. */
#ifndef SYSTEM_TIMER_H
#define SYSTEM_TIMER_H

#include <stdint.h>

struct event;

void timer_start(struct event *timer, uint64_t delay_ns);

/* For about a period from now, on a multiple of it in the time of day. A daemon's ticks and its
 * peers' heartbeats then come together, and wake it less often. Returns the delay. */
uint64_t timer_start_on_beat(struct event *timer, uint64_t period_ns);

#endif
