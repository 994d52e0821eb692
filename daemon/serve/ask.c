#include "daemon/serve/ask.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "libcoll/core/protocol.h"

static int dial(int connection, const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = ASK_TIMEOUT_SECONDS};

    if (strlen(path) >= sizeof(address.sun_path))
        return fail(err, -ENAMETOOLONG, "a socket's path has at most %zu bytes, unlike %s",
                    sizeof(address.sun_path) - 1, path);
    memcpy(address.sun_path, path, strlen(path));
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    if (connect(connection, (struct sockaddr *)&address, sizeof(address)) < 0)
        return fail(err, -ENOTCONN, "no daemon at %s: %m; start colld, or name its socket", path);
    return 0;
}

/* 'enclosure' and *file are descriptors, or -1. */
static int exchange(int connection, const char *path, const struct request *request, int enclosure,
                    int *file, struct error *err)
{
    struct reply reply = {};
    ssize_t got = message_send(connection, request, sizeof(*request), -1, 0);

    /* If either send finds the socket closed, the daemon has refused already, and says why. */
    if (got == 0 && enclosure >= 0)
        message_send(connection, request, sizeof(*request), enclosure, 0);
    if (got == 0 || got == -EPIPE || got == -ECONNRESET)
        got = message_receive(connection, &reply, sizeof(reply), file);
    if (got == -ECONNRESET)
        got = message_receive(connection, &reply, sizeof(reply), file);
    if (got == -EAGAIN)
        return fail(err, -ETIMEDOUT, "the daemon at %s did not answer in %d s; is it stopped?",
                    path, ASK_TIMEOUT_SECONDS);
    if (got > 0 && reply.code != 0)
        return fail(err, -EPROTO, "%.*s", ERROR_TEXT_MAX - 1, reply.error.text);
    if (got <= 0 || (*file < 0 && enclosure < 0))
        return fail(err, -ECONNRESET, "the daemon at %s gave no answer; see its log", path);
    return 0;
}

/* Returns the answer's file; or 0 if there was an enclosure. */
static int converse(const char *path, const struct request *request, int enclosure,
                    struct error *err)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), file = -1;

    if (connection < 0)
        return fail(err, -EMFILE, "cannot make a socket: %m");

    int code = dial(connection, path, err);

    if (code == 0)
        code = exchange(connection, path, request, enclosure, &file, err);
    close(connection);
    if (code == 0 && enclosure < 0)
        return file;
    if (file >= 0)
        close(file);
    return code;
}

int ask_for_file(const char *socket_path, const char *verb, struct error *err)
{
    struct request request = {.version = PROTOCOL_VERSION, .kind = REQUEST_ADMIN};

    snprintf(request.verb, sizeof(request.verb), "%s", verb);
    return converse(socket_path, &request, -1, err);
}

int ask_to_install(const char *socket_path, int file, struct error *err)
{
    return converse(socket_path,
                    &(struct request){.version = PROTOCOL_VERSION, .kind = REQUEST_INSTALL}, file,
                    err);
}

int ask_daemon(const char *socket_path, const char *verb, json_t **answer, struct error *err)
{
    int file = ask_for_file(socket_path, verb, err), code = 0;
    json_error_t problem;

    if (file < 0)
        return file;

    FILE *stream = fdopen(file, "r");

    if (!stream) {
        close(file);
        return fail(err, -ENOMEM, "out of memory");
    }
    fseek(stream, 0, SEEK_SET);
    if (!(*answer = json_loadf(stream, 0, &problem)))
        code = fail(err, -EPROTO, "the answer from %s is not JSON: %s", socket_path, problem.text);
    fclose(stream);
    return code;
}
