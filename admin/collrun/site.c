#include "admin/collrun/site.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libconfig.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/fabric/settings.h"
#include "daemon/peers/key.h"
#include "daemon/plan/choose.h"

#define EXTRA_MAX_BYTES MIB

struct path site_file(const struct site *site, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", site->directory, name);
    return path;
}

struct path site_daemon_file(const struct site *site, uint32_t daemon, const char *extension)
{
    char name[32];

    snprintf(name, sizeof(name), "%u.%s", daemon, extension);
    return site_file(site, name);
}

int site_create(struct site *site, const char *shape, struct error *err)
{
    static const char name[] = "/collrun.XXXXXX";
    const char *parent = getenv("TMPDIR");
    int code = fabric_from_shape(shape, &site->fabric, err);

    if (code < 0)
        return code;
    if (site->fabric->n_daemons > LOCAL_DAEMONS_MAX)
        return fail(err, -E2BIG, "%s needs %u daemons, and the most for one machine is %d", shape,
                    site->fabric->n_daemons, LOCAL_DAEMONS_MAX);
    if (!parent || *parent != '/' || strlen(parent) + sizeof(name) > sizeof(site->directory))
        parent = "/tmp";
    snprintf(site->directory, sizeof(site->directory), "%s%s", parent, name);
    if (!mkdtemp(site->directory))
        return fail(err, -EIO, "cannot make a directory in %s: %m; set TMPDIR", parent);
    return 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *position)
{
    (void)file, (void)kind, (void)position;
    remove(path);
    return 0;
}

void site_remove(const struct site *site)
{
    nftw(site->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A bound socket keeps the kernel from handing its port to anyone else. It allows reuse only after
 * binding and never listens, so the daemon can still take the port by number. */
static int reserve_port(const struct addrinfo *address)
{
    struct sockaddr_storage bound;
    socklen_t length = sizeof(bound);
    int on = 1, fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char port[NI_MAXSERV];

    if (fd < 0 || bind(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &length) < 0 ||
        getnameinfo((struct sockaddr *)&bound, length, nullptr, 0, port, sizeof(port),
                    NI_NUMERICSERV))
        return -1;
    return (int)strtol(port, nullptr, 10);
}

static void add_string(config_setting_t *group, const char *name, const char *value)
{
    config_setting_set_string(config_setting_add(group, name, CONFIG_TYPE_STRING), value);
}

static void add_array(config_setting_t *group, const char *name, const uint32_t *values, unsigned n)
{
    config_setting_t *array = config_setting_add(group, name, CONFIG_TYPE_ARRAY);

    for (unsigned i = 0; i < n; i++)
        config_setting_set_int_elem(array, -1, (int)values[i]);
}

static int add_nodes(config_setting_t *root, const struct fabric *fabric, const char *ip,
                     struct error *err)
{
    config_setting_t *nodes = config_setting_add(root, "nodes", CONFIG_TYPE_LIST);
    struct addrinfo *address, hints = {.ai_flags = AI_NUMERICHOST};
    int code = 0;

    if (getaddrinfo(ip, nullptr, &hints, &address) != 0)
        return fail(err, -EINVAL, "--address takes an IP address of this machine, not '%s'", ip);
    for (uint32_t i = 0; i < fabric->n_daemons && code == 0; i++) {
        config_setting_t *node = config_setting_add(nodes, nullptr, CONFIG_TYPE_GROUP);
        int port = reserve_port(address);

        if (port < 0)
            code = fail(err, errno == EADDRNOTAVAIL ? -EINVAL : -EIO,
                        "cannot get a port on %s: %m; check --address and ulimit -n", ip);
        add_string(node, "name", fabric->vertices[i].name);
        add_string(node, "address", ip);
        config_setting_set_int(config_setting_add(node, "port", CONFIG_TYPE_INT), port);
    }
    freeaddrinfo(address);
    return code;
}

static void add_topology(config_setting_t *root, const struct fabric *fabric, const char *link_rate)
{
    config_setting_t *topology = config_setting_add(root, "topology", CONFIG_TYPE_GROUP);
    char routers[32];

    add_string(topology, "kind", fabric_kind_names[fabric->kind]);
    if (link_rate)
        add_string(topology, "link_rate", link_rate);
    if (is_grid(fabric))
        add_array(topology, "dims", fabric->dims, fabric->n_dims);
    if (fabric->kind == FABRIC_FAT_TREE) {
        add_array(topology, "down", fabric->down, fabric->n_dims);
        add_array(topology, "up", fabric->up, fabric->n_dims);
        add_array(topology, "cables", fabric->cables, fabric->n_dims);
        snprintf(routers, sizeof(routers), "n[%u-%u]", fabric->n_hosts, fabric->n_daemons - 1);
        add_string(topology, "routers", routers);
    }
}

/* By itself, or these faults would show in the generated text, at lines that the file lacks. */
static int check_extra(const config_t *generated, const char *text, size_t length, const char *path,
                       struct error *err)
{
    const config_setting_t *root = config_root_setting(generated);
    struct settings extra;
    int code = settings_parse(&extra, text, length, path, err);

    if (code < 0)
        return code;
    for (int i = 0; code == 0 && i < config_setting_length(root); i++) {
        const char *name = config_setting_name(config_setting_get_elem(root, i));
        const config_setting_t *twin = settings_get(extra.root, name);

        if (twin)
            code = settings_fail(&extra, twin,
                                 "collrun writes '%s' itself; remove it, and use --topology or "
                                 "--transport",
                                 name);
    }
    settings_close(&extra);
    return code;
}

static int copy_extra(const config_t *generated, const char *path, FILE *to, struct error *err)
{
    static char text[EXTRA_MAX_BYTES + 1];
    FILE *from = fopen(path, "re");
    size_t length = from ? fread(text, 1, sizeof(text), from) : 0;
    int code = 0;

    if (!from || ferror(from))
        code = fail(err, -EINVAL, "cannot read %s for --fabric-extra: %m", path);
    else if (length > EXTRA_MAX_BYTES)
        code = fail(err, -EINVAL, "%s is over --fabric-extra's limit of 1 MiB", path);
    else
        code = check_extra(generated, text, length, path, err);
    fwrite(text, 1, length, to);
    fputc('\n', to);
    if (from)
        fclose(from);
    return code;
}

/* Checks the text as the daemons will, so that a mistake is reported once and not by each. The
 * extra text goes first, where its lines keep their numbers. */
static int render(const config_t *config, const char *extra, char **text, struct error *err)
{
    struct fabric *fabric;
    size_t length;
    FILE *stream = open_memstream(text, &length);

    if (!stream)
        return fail(err, -ENOMEM, "out of memory");

    int code = extra ? copy_extra(config, extra, stream, err) : 0;

    config_write(config, stream);
    fclose(stream);
    if (code == 0)
        code =
            plan_parse_fabric(*text, length, extra ? extra : "generated fabric.conf", &fabric, err);
    if (code == 0)
        fabric_free(fabric);
    return code;
}

static int write_file(const struct site *site, const char *name, const char *text,
                      struct error *err)
{
    struct path path = site_file(site, name);
    FILE *file = fopen(path.text, "we");
    bool written = file && fputs(text, file) >= 0;

    if ((file && fclose(file) != 0) || !written)
        return fail(err, -EIO, "cannot write %s: %m", path.text);
    return 0;
}

static int write_fabric(const struct site *site, const struct options *options, struct error *err)
{
    char *text = nullptr;
    config_t config;

    config_init(&config);
    add_string(config_root_setting(&config), "transport", options->transport);
    add_topology(config_root_setting(&config), site->fabric, options->link_rate);

    int code = add_nodes(config_root_setting(&config), site->fabric, options->address, err);

    if (code == 0)
        code = render(&config, nullptr, &text, err);
    if (code == 0 && options->fabric_extra) {
        free(text);
        text = nullptr;
        code = render(&config, options->fabric_extra, &text, err);
    }
    if (code == 0)
        code = write_file(site, "fabric.conf", text, err);
    free(text);
    config_destroy(&config);
    return code;
}

int site_populate(const struct site *site, const struct options *options, struct error *err)
{
    int code = write_fabric(site, options, err);

    /* An empty file of settings keeps the daemons from reading the machine's own. */
    if (code == 0)
        code = write_file(site, "colld.conf", "", err);
    if (code == 0)
        code = key_generate(site_file(site, "key").text, err);
    return code;
}
