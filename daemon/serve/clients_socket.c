#include "daemon/serve/clients_socket.h"

#include <errno.h>
#include <event2/event.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define ACCEPTS_AT_ONCE 32

/* A connection, or -1 with errno. */
static int accept_client(int listener, struct ucred *peer)
{
    int fd = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof(*peer)}) < 0) {
        int cause = errno;

        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

void clients_keep_spare(struct server *server)
{
    if (server->listener >= 0 && server->spare_fd < 0)
        server->spare_fd = dup(server->listener);
}

/* Out of descriptors, the daemon gives up its spare one to say so. The doorstep may be using it. */
static void spend_spare(struct server *server, int cause)
{
    struct error err;
    struct ucred peer;

    if (server->spare_fd < 0)
        doorstep_clear(server);
    else
        close(server->spare_fd);
    server->spare_fd = -1;

    int fd = accept_client(server->listener, &peer);

    server_explain_shortage(server, "a connection", cause, &err);
    if (fd >= 0)
        clients_turn_away(server, fd, peer.uid, &err);
    clients_keep_spare(server);
}

static void on_connection(evutil_socket_t listener, [[maybe_unused]] short what, void *context)
{
    struct server *server = context;

    for (unsigned i = 0; i < ACCEPTS_AT_ONCE; i++) {
        struct ucred peer;
        int fd = accept_client(listener, &peer);

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                spend_spare(server, errno);
            return;
        }
        clients_add(server, fd, peer);
        clients_keep_spare(server);
    }
}

/* Removes what a killed daemon left, and nothing else. */
static int clear_path(const struct sockaddr_un *address, struct error *err)
{
    struct sockaddr_un directory = *address;
    struct stat status;

    mkdir(dirname(directory.sun_path), 0755);
    if (lstat(address->sun_path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(err, -EEXIST, "%s exists and is not a socket; choose another --socket",
                    address->sun_path);

    int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (probe < 0)
        return 0;

    bool stale = connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
                 errno == ECONNREFUSED;

    close(probe);
    if (!stale)
        return fail(err, -EADDRINUSE,
                    "a daemon already serves %s; stop it, or choose another --socket",
                    address->sun_path);
    unlink(address->sun_path);
    return 0;
}

int clients_listen(struct server *server, struct error *err)
{
    const char *path = server->options->socket;
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof(address.sun_path))
        return fail(err, -ENAMETOOLONG,
                    "the socket's path is longer than %zu bytes; choose a shorter --socket",
                    sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, strlen(path));

    int rc = clear_path(&address, err);

    if (rc < 0)
        return rc;

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    /* Every user may connect; groups are kept apart by uid. */
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        chmod(path, 0666) < 0 || listen(fd, SOMAXCONN) < 0) {
        rc = fail(err, -EIO,
                  "cannot listen at %s: %s; create its directory for this user, or choose another "
                  "--socket",
                  path, strerror(errno));
        if (fd >= 0)
            close(fd);
        return rc;
    }
    server->listener = fd;
    server->spare_fd = dup(fd);
    server->accepting = event_new(server->base, fd, EV_READ | EV_PERSIST, on_connection, server);
    if (!server->accepting || event_add(server->accepting, nullptr) < 0)
        return fail(err, -ENOMEM, "cannot set up the event loop");
    return 0;
}

void clients_socket_close(struct server *server)
{
    if (server->accepting)
        event_free(server->accepting);
    if (server->listener >= 0) {
        unlink(server->options->socket);
        close(server->listener);
        close(server->spare_fd);
    }
}
