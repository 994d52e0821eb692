#include "daemon/serve/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_FILE STORE_FILE ".new"
#define DAMAGED_FILE STORE_FILE ".damaged"

static int open_directory(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int load_from(int directory, const char *path, struct record **record, struct error *err)
{
    int fd = directory < 0 ? -1 : openat(directory, STORE_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0)
        return fail(err, -EIO,
                    "cannot read %s/" STORE_FILE ": %m; give it to the user that runs colld, or "
                    "choose another --state-dir",
                    path);

    int rc = record_read(fd, record, err);

    close(fd);
    if (rc == -EBADMSG && renameat(directory, STORE_FILE, directory, DAMAGED_FILE) == 0)
        return fail(err, rc, "%s/" STORE_FILE " %s, and is now " DAMAGED_FILE, path, err->text);
    if (rc < 0)
        return fail(err, -EIO, "%s/" STORE_FILE " %s; %s", path, err->text,
                    rc == -EPROTONOSUPPORT ? "install the release that wrote it"
                                           : "remove it, and this node learns the config anew");
    return 0;
}

int store_load(const char *path, struct record **record, struct error *err)
{
    int directory = open_directory(path);

    *record = nullptr;

    int rc = load_from(directory, path, record, err);

    if (directory >= 0)
        close(directory);
    return rc;
}

static int save_in(int directory, const struct record *record)
{
    int fd = openat(directory, NEW_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (fd < 0)
        return -errno;

    int rc = record_write(record, fd);

    if (rc == 0 && (fsync(fd) < 0 || renameat(directory, NEW_FILE, directory, STORE_FILE) < 0 ||
                    fsync(directory) < 0))
        rc = -errno;
    if (rc < 0)
        unlinkat(directory, NEW_FILE, 0);
    close(fd);
    return rc;
}

int store_save(const char *path, const struct record *record, struct error *err)
{
    mkdir(path, 0755);

    int directory = open_directory(path), rc = directory < 0 ? -errno : save_in(directory, record);

    if (directory >= 0)
        close(directory);
    if (rc == 0)
        return 0;
    return fail(err, rc,
                "cannot store the config in %s: %s; make room there, and let the user that runs "
                "colld write to it",
                path, strerror(-rc));
}
