/* The readers of fabric.conf's parts, for config.c. Each adds to a fabric under construction. */
#ifndef FABRIC_CONFIG_H
#define FABRIC_CONFIG_H

#include "daemon/fabric/build.h"
#include "daemon/fabric/settings.h"

/* Adds the hosts and then the routers, from 'nodes' and from the topology's 'routers'. */
int config_read_daemons(const struct settings *settings, const config_setting_t *topology,
                        struct fabric *fabric);
int config_read_networks(const struct settings *settings, struct fabric *fabric);
/* Adds a graph's switches and links, and connects the fabric. */
int config_read_graph(const struct settings *settings, const config_setting_t *topology,
                      struct fabric *fabric);
/* Reads 'trees' and 'rules' into a connected fabric. */
int config_read_policy(const struct settings *settings, struct fabric *fabric);

/* The vertices that a hostlist names: at least one, each once. The caller frees 'items', after a
 * failure too. */
struct vertex_list {
    uint32_t *items;
    uint32_t count;
};

int config_read_vertices(const struct settings *settings, const config_setting_t *group,
                         const char *key, const struct fabric *fabric, struct vertex_list *list);

#endif
