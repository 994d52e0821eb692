#include "daemon/serve/options.h"

#include <event2/util.h>
#include <getopt.h>
#include <grp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "daemon/fabric/settings.h"
#include "daemon/wire/crew.h"
#include "libcoll/core/protocol.h"

#define DEFAULT_CONFIG "/etc/colld/colld.conf"
#define DEFAULT_ADMIN_GROUP "colld"
/* With these two, one user cannot take all of the kernel's usual 65,530 mappings. */
#define DEFAULT_USER_GROUPS 16384
#define DEFAULT_USER_CONNECTIONS 4096
/* A user can hold four descriptors for each connection, and the others need some too. */
#define DESCRIPTORS_PER_CONNECTION 6
#define COUNT_MAX (1u << 24)
#define N_TEXTS 5

static const char usage[] =
    "usage: colld [OPTION...]\n"
    "Runs this node's collective-communication daemon in the foreground.\n\n"
    "  --config FILE    this node's settings (" DEFAULT_CONFIG ", if it exists)\n"
    "  --fabric FILE    the cluster's nodes and topology (" DEFAULT_FABRIC ")\n"
    "  --node NAME      this node's name in that file (the host name)\n"
    "  --key FILE       the cluster key (/etc/colld/key)\n"
    "  --socket PATH    where programs reach the daemon (" DEFAULT_SOCKET ")\n"
    "  --state-dir DIR  the daemon's own directory (/var/lib/colld)\n"
    "  --help, --version\n";

/* The first N_TEXTS of each list, and the fields in set_text(), go together. */
static const struct option flags[] = {
    {"node", required_argument, nullptr, 0},
    {"fabric", required_argument, nullptr, 1},
    {"key", required_argument, nullptr, 2},
    {"socket", required_argument, nullptr, 3},
    {"state-dir", required_argument, nullptr, 4},
    {"config", required_argument, nullptr, 'c'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'v'},
    {},
};
static const char *const keys[] = {
    "node",         "fabric",      "key",         "socket",      "state_dir",        "detour_after",
    "dead_after",   "admin_group", "user_memory", "user_groups", "user_connections", "metrics",
    "metrics_jobs", "workers",     nullptr};

static void set_text(struct options *options, unsigned index, const char *text)
{
    char *fields[N_TEXTS] = {options->node, options->fabric, options->key, options->socket,
                             options->state_dir};

    if (text)
        snprintf(fields[index], PATH_MAX, "%s", text);
}

static gid_t find_group(const char *name)
{
    const struct group *group = getgrnam(name);

    return group ? group->gr_gid : NO_GROUP;
}

static int read_admin_group(const struct settings *settings, struct options *options)
{
    const char *name = nullptr;
    int rc = settings_string(settings, settings->root, "admin_group", &name);

    if (rc == 0 && name && (options->admin_gid = find_group(name)) == NO_GROUP)
        return settings_fail(settings, settings_get(settings->root, "admin_group"),
                             "there is no group \"%.64s\" on this node; create it, or name another",
                             name);
    return rc;
}

uint64_t node_memory(void)
{
    struct sysinfo info = {};

    sysinfo(&info);
    return (uint64_t)info.totalram * info.mem_unit;
}

static uint32_t default_user_connections(void)
{
    struct rlimit files = {};

    getrlimit(RLIMIT_NOFILE, &files);
    return (uint32_t)min_u64(files.rlim_max / DESCRIPTORS_PER_CONNECTION, DEFAULT_USER_CONNECTIONS);
}

static int read_limits(const struct settings *settings, struct options *options)
{
    const config_setting_t *root = settings->root;
    int rc;

    if ((rc = settings_uint(settings, root, "workers", 1, CREW_MAX, &options->workers)) ||
        (rc = settings_uint(settings, root, "user_groups", 1, COUNT_MAX, &options->user_groups)) ||
        (rc = settings_uint(settings, root, "user_connections", 1, COUNT_MAX,
                            &options->user_connections)) ||
        (rc = settings_size(settings, root, "user_memory", &options->user_memory)))
        return rc;
    if (options->user_memory < MIB || options->user_memory > INT64_MAX)
        return settings_fail(settings, settings_get(root, "user_memory"),
                             "user_memory is not between 1 MiB and 8 EiB; write it like \"64GiB\"");
    return 0;
}

static int read_metrics(const struct settings *settings, struct options *options)
{
    const char *text = nullptr;
    int length = sizeof(options->metrics);
    int rc = settings_string(settings, settings->root, "metrics", &text);

    /* Both families keep the port in the same place. */
    if (rc == 0 && text &&
        (evutil_parse_sockaddr_port(text, &options->metrics.any, &length) < 0 ||
         !options->metrics.v4.sin_port))
        return settings_fail(settings, settings_get(settings->root, "metrics"),
                             "metrics is \"%.64s\"; give a numeric address and a port, like "
                             "\"127.0.0.1:9471\" or \"[::]:9471\"",
                             text);
    return rc < 0 ? rc
                  : settings_bool(settings, settings->root, "metrics_jobs", &options->metrics_jobs);
}

static int read_settings(const struct settings *settings, struct options *options)
{
    const config_setting_t *root = settings->root;
    int rc = settings_check_keys(settings, root, keys);

    for (unsigned i = 0; rc == 0 && i < N_TEXTS; i++) {
        const char *text = nullptr;

        rc = settings_string(settings, root, keys[i], &text);
        set_text(options, i, text);
    }
    if (rc < 0 || (rc = settings_seconds(settings, root, "detour_after", &options->detour_after)) ||
        (rc = settings_seconds(settings, root, "dead_after", &options->dead_after)))
        return rc;
    if (options->detour_after < 0.1)
        return settings_fail(
            settings, settings_get(root, "detour_after"),
            "detour_after is under 100 ms, which a busy node cannot keep; raise it");
    if (options->dead_after <= options->detour_after)
        return settings_fail(
            settings,
            settings_get(root, settings_get(root, "dead_after") ? "dead_after" : "detour_after"),
            "dead_after (%g s) must be longer than detour_after (%g s); raise it",
            options->dead_after, options->detour_after);
    rc = read_limits(settings, options);
    if (rc == 0)
        rc = read_metrics(settings, options);
    return rc < 0 ? rc : read_admin_group(settings, options);
}

static int read_file(const char *path, struct options *options, struct error *err)
{
    struct settings settings;
    int rc = settings_load(&settings, path, err);

    if (rc < 0)
        return rc;
    rc = read_settings(&settings, options);
    settings_close(&settings);
    return rc;
}

enum options_outcome options_read(int argc, char **argv, struct options *options, struct error *err)
{
    const char *given[N_TEXTS] = {},
               *config = access(DEFAULT_CONFIG, F_OK) ? nullptr : DEFAULT_CONFIG;

    *options = (struct options){.key = "/etc/colld/key",
                                .socket = DEFAULT_SOCKET,
                                .state_dir = "/var/lib/colld",
                                .workers = 1,
                                .detour_after = 1,
                                .dead_after = 4,
                                .user_memory = node_memory() / 4 * 3,
                                .user_groups = DEFAULT_USER_GROUPS,
                                .user_connections = default_user_connections(),
                                .admin_gid = find_group(DEFAULT_ADMIN_GROUP)};
    opterr = 0;
    for (int flag, at = optind; (flag = getopt_long(argc, argv, ":h", flags, nullptr)) != -1;
         at = optind) {
        if (flag < N_TEXTS) {
            given[flag] = optarg;
        } else if (flag == 'c') {
            config = optarg;
        } else if (flag == 'h' || flag == 'v') {
            fputs(flag == 'h' ? usage : "colld " COLL_VERSION "\n", stdout);
            return OPTIONS_DONE;
        } else {
            /* Within a word of several letters, such as "-node", optind has yet to move on. */
            return fail(err, OPTIONS_USAGE, "option %s %s; see colld --help",
                        argv[optind == at ? at : optind - 1],
                        flag == ':' ? "needs a value" : "is unknown");
        }
    }
    if (optind < argc)
        return fail(err, OPTIONS_USAGE, "unexpected argument %s; see colld --help", argv[optind]);
    if (config && read_file(config, options, err) < 0)
        return OPTIONS_BAD_FILE;
    for (unsigned i = 0; i < N_TEXTS; i++)
        set_text(options, i, given[i]);
    return OPTIONS_RUN;
}
