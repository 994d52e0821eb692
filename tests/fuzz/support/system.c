#include "tests/fuzz/support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "daemon/engine/pool.h"
#include "libcoll/core/protocol.h"
#include "tests/fuzz/support/fuzz.h"

#define DESCRIPTORS_WATCHED 128

static uint64_t now_ns;
static unsigned descriptors;
static int far_ends[DESCRIPTORS_WATCHED], dialled, listening; /* the last two are indices */
static int n_sockets;

static unsigned count_descriptors(void)
{
    unsigned n = 0;

    for (int fd = 0; fd < DESCRIPTORS_WATCHED; fd++)
        n += fcntl(fd, F_GETFD) >= 0;
    return n;
}

void system_begin(void)
{
    now_ns = 1000 * SECOND;
    descriptors = count_descriptors();
}

void system_end(void)
{
    while (n_sockets--)
        if (far_ends[n_sockets] >= 0)
            close(far_ends[n_sockets]);
    n_sockets = 0;
    /* An errand's thread outlives its daemon for a moment, and so does its descriptor. */
    for (unsigned ms = 0; ms < 5000 && count_descriptors() != descriptors; ms++)
        usleep(1000);
    DEMAND(count_descriptors() == descriptors);
}

void system_wait(uint64_t ns)
{
    now_ns += ns;
}

int system_take_dial(void)
{
    int fd = far_ends[dialled];

    far_ends[dialled] = -1;
    return fd;
}

static int open_pair(int *far)
{
    int ends[2];

    DEMAND(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *far = ends[1];
    return ends[0];
}

int system_dial(void)
{
    int far, near = open_pair(&far);

    DEMAND(message_send(far_ends[listening], "", 1, far, 0) == 0);
    close(far);
    return near;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,misc-unused-parameters): the linker's names */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){(time_t)(now_ns / SECOND), (long)(now_ns % SECOND)};
    return 0;
}

int __wrap_socket(int family, int type, int protocol)
{
    errno = EMFILE;
    return n_sockets < DESCRIPTORS_WATCHED ? open_pair(&far_ends[n_sockets++]) : -1;
}

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    return 0;
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    dialled = n_sockets - 1;
    return 0;
}

int __wrap_listen(int fd, int backlog)
{
    listening = n_sockets - 1;
    return 0;
}

int __wrap_accept4(int listener, struct sockaddr *address, socklen_t *length, int flags)
{
    char byte;
    int fd;

    message_receive(listener, &byte, 1, &fd);
    address->sa_family = AF_INET;
    errno = EAGAIN;
    return fd;
}

struct group *__wrap_getgrnam(const char *name)
{
    static struct group root;

    return strcmp(name, "root") == 0 ? &root : nullptr;
}

void *__wrap_pool_take(struct pool *pool, size_t bytes)
{
    void *buffer;

    return posix_memalign(&buffer, 64, bytes) == 0 ? memset(buffer, STALE_BYTE, bytes) : nullptr;
}

void __wrap_pool_give(struct pool *pool, void *buffer, size_t bytes)
{
    free(buffer);
}
/* NOLINTEND(bugprone-reserved-identifier,misc-unused-parameters) */
