/* This node's own settings: the command line, over colld.conf, over the defaults. */
#ifndef SERVE_OPTIONS_H
#define SERVE_OPTIONS_H

#include <limits.h>
#include <sys/types.h>

#include "daemon/link/address.h"
#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

#define DEFAULT_FABRIC "/etc/colld/fabric.conf"
#define NO_GROUP ((gid_t)(-1))

/* An empty 'node' or 'fabric' was not given. */
struct options {
    char node[PATH_MAX], fabric[PATH_MAX], key[PATH_MAX], socket[PATH_MAX], state_dir[PATH_MAX];
    double detour_after, dead_after; /* seconds of silence */
    uint64_t user_memory;            /* bytes; this and the next two are for each user */
    uint32_t user_groups, user_connections;
    union address metrics; /* all zeros if they are off */
    bool metrics_jobs;
    uint32_t workers;
    gid_t admin_gid; /* NO_GROUP if there is no such group */
};

enum options_outcome {
    OPTIONS_RUN,
    OPTIONS_DONE, /* help or the version was printed */
    OPTIONS_USAGE,
    OPTIONS_BAD_FILE,
};

enum options_outcome options_read(int argc, char **argv, struct options *options,
                                  struct error *err);

/* The bytes of memory that this node has. */
uint64_t node_memory(void);

#endif
