/* The private directory of one run: its key, its fabric.conf, and the ports that this names. */
#ifndef COLLRUN_SITE_H
#define COLLRUN_SITE_H

#include <limits.h>

#include "admin/collrun/options.h"
#include "daemon/fabric/fabric.h"

#define LOCAL_DAEMONS_MAX 512

struct site {
    char directory[90];    /* short enough that its sockets' paths fit an address */
    struct fabric *fabric; /* as generated from the shape */
};

struct path {
    char text[128];
};

/* Makes the directory, empty, and the graph. */
int site_create(struct site *site, const char *shape, struct error *err);

/* Writes the files. The ports stay reserved until this process ends. */
int site_populate(const struct site *site, const struct options *options, struct error *err);

void site_remove(const struct site *site);

struct path site_file(const struct site *site, const char *name);
/* A daemon's own file, such as DIRECTORY/3.sock. */
struct path site_daemon_file(const struct site *site, uint32_t daemon, const char *extension);

#endif
