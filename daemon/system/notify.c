#include "daemon/system/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/system/log.h"
#include "libcoll/core/util.h"

#define MICROSECONDS 1000000 /* in a second */
#define PINGS_PER_PERIOD 4

struct notifier {
    int fd; /* kept open, since clients may use up all descriptors */
    struct sockaddr_un address;
    socklen_t length;
    struct event *timer;
};

static bool tell(const struct notifier *notifier, const char *state, int flags)
{
    return sendto(notifier->fd, state, strlen(state), flags,
                  (const struct sockaddr *)&notifier->address, notifier->length) >= 0;
}

static void ping([[maybe_unused]] evutil_socket_t fd, [[maybe_unused]] short what, void *notifier)
{
    tell(notifier, "WATCHDOG=1", MSG_DONTWAIT);
}

static bool start_watchdog(struct notifier *notifier, struct event_base *base)
{
    const char *period = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    uint64_t gap = period ? strtoull(period, nullptr, 10) / PINGS_PER_PERIOD : 0;
    struct timeval every = {(time_t)(gap / MICROSECONDS), (suseconds_t)(gap % MICROSECONDS)};

    if (gap == 0 || (pid && strtol(pid, nullptr, 10) != getpid()))
        return true;
    notifier->timer = event_new(base, -1, EV_PERSIST, ping, notifier);
    return notifier->timer && event_add(notifier->timer, &every) == 0;
}

static bool open_socket(struct notifier *notifier, const char *path)
{
    size_t length = strlen(path);

    errno = ENAMETOOLONG;
    if (length >= sizeof(notifier->address.sun_path))
        return false;
    notifier->address.sun_family = AF_UNIX;
    memcpy(notifier->address.sun_path, path, length);
    if (*path == '@') /* an abstract name */
        notifier->address.sun_path[0] = '\0';
    notifier->length = offsetof(struct sockaddr_un, sun_path) + length;
    notifier->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return notifier->fd >= 0;
}

static void release(struct notifier *notifier)
{
    if (notifier && notifier->timer)
        event_free(notifier->timer);
    if (notifier && notifier->fd >= 0)
        close(notifier->fd);
    free(notifier);
}

struct notifier *notify_ready(struct event_base *base)
{
    const char *path = getenv("NOTIFY_SOCKET");

    if (!path || !*path)
        return nullptr;

    struct notifier *notifier = malloc(sizeof(*notifier));
    if (notifier) {
        *notifier = (struct notifier){.fd = -1};
        if (open_socket(notifier, path) && start_watchdog(notifier, base) &&
            tell(notifier, "READY=1", 0))
            return notifier;
    }
    log_line("cannot reach the service manager at %s: %s; correct or unset NOTIFY_SOCKET", path,
             strerror(errno));
    release(notifier);
    return nullptr;
}

void notify_stopping(struct notifier *notifier)
{
    if (notifier)
        tell(notifier, "STOPPING=1", MSG_DONTWAIT);
    release(notifier);
}
