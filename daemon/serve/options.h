/* This node's own settings: the command line, over colld.conf, over the defaults. */
#ifndef SERVE_OPTIONS_H
#define SERVE_OPTIONS_H

#include <limits.h>

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

#define DEFAULT_FABRIC "/etc/colld/fabric.conf"

/* An empty 'node' or 'fabric' was not given. */
struct options {
    char node[PATH_MAX], fabric[PATH_MAX], key[PATH_MAX], socket[PATH_MAX], state_dir[PATH_MAX];
    double detour_after, dead_after; /* seconds of silence */
};

enum options_outcome {
    OPTIONS_RUN,
    OPTIONS_DONE, /* help or the version was printed */
    OPTIONS_USAGE,
    OPTIONS_BAD_FILE,
};

enum options_outcome options_read(int argc, char **argv, struct options *options,
                                  struct error *err);

#endif
