/* Tells systemd that the daemon is ready, and keeps its watchdog fed from the event loop, so that
 * a loop that hangs is restarted. */
#ifndef SYSTEM_NOTIFY_H
#define SYSTEM_NOTIFY_H

#include <event2/event.h>

/* NULL if no service manager listens, or after a failure, which is logged. */
struct notifier *notify_ready(struct event_base *base);
/* Frees the notifier. Accepts NULL. */
void notify_stopping(struct notifier *notifier);

#endif
