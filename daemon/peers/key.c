#include "daemon/peers/key.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_DIGITS (2 * AUTH_KEY_BYTES)

static int start_sodium(struct error *err)
{
    return sodium_init() < 0 ? fail(err, -EIO, "libsodium cannot start") : 0;
}

static int write_key(int fd)
{
    uint8_t key[AUTH_KEY_BYTES];
    char line[KEY_DIGITS + 1];
    int status;

    randombytes_buf(key, sizeof(key));
    sodium_bin2hex(line, sizeof(line), key, sizeof(key));
    line[sizeof(line) - 1] = '\n';
    errno = ENOSPC; /* what a short write means */
    status = write(fd, line, sizeof(line)) == sizeof(line) && fsync(fd) == 0 ? 0 : -errno;
    sodium_memzero(key, sizeof(key));
    sodium_memzero(line, sizeof(line));
    return status;
}

int key_generate(const char *path, struct error *err)
{
    int fd, status = start_sodium(err);

    if (status < 0)
        return status;
    fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    status = fd < 0 ? -errno : write_key(fd);
    if (fd >= 0) {
        close(fd);
        if (status < 0)
            unlink(path);
    }
    if (status == -EEXIST)
        return fail(err, status,
                    "%s exists already, and a key is never overwritten; remove it first, or name "
                    "another file",
                    path);
    if (status < 0)
        return fail(err, status, "cannot write the key %s: %s", path, strerror(-status));
    return 0;
}

static int read_key(int fd, const char *path, uint8_t key[AUTH_KEY_BYTES], struct error *err)
{
    char text[4 * KEY_DIGITS];
    struct stat info;
    size_t bytes = 0;
    ssize_t length;
    bool valid;

    if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return fail(err, -EINVAL, "the key %s is not a regular file; name the key file itself",
                    path);
    if (info.st_mode & (S_IRWXG | S_IRWXO))
        return fail(err, -EPERM,
                    "the key %s is open to other users (mode %04o); run 'chmod 600' on it", path,
                    info.st_mode & 07777);
    length = read(fd, text, sizeof(text));
    valid = length == info.st_size &&
            sodium_hex2bin(key, AUTH_KEY_BYTES, text, length, " \t\r\n", &bytes, nullptr) == 0;
    sodium_memzero(text, sizeof(text));
    if (!valid || bytes != AUTH_KEY_BYTES)
        return fail(err, -EINVAL,
                    "%s is not a key of %d hexadecimal digits; copy it again from another node, "
                    "or make one with 'collctl keygen'",
                    path, KEY_DIGITS);
    return 0;
}

int key_load(const char *path, uint8_t key[AUTH_KEY_BYTES], struct error *err)
{
    int fd, status = start_sodium(err);

    if (status < 0)
        return status;
    fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        status = -errno;
        return fail(err, status, "cannot read the key %s: %s; %s", path, strerror(-status),
                    status == -ENOENT ? "make one with 'collctl keygen' and copy it to every node"
                                      : "it must belong to the user that runs colld");
    }
    status = read_key(fd, path, key, err);
    close(fd);
    return status;
}
