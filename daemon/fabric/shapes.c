/* The generators of regular fabrics: one switch, meshes, tori and fat trees. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/build.h"

struct fabric_level fabric_level(const struct fabric *fabric, unsigned level)
{
    struct fabric_level at = {.count = fabric->n_hosts, .span = 1, .replicas = 1};

    for (unsigned l = 0; l < level; l++) {
        at.first += at.count;
        at.count = at.count / fabric->down[l] * fabric->up[l];
        at.span *= fabric->down[l];
        at.replicas *= fabric->up[l];
    }
    return at;
}

static int measure_switches(const struct fabric *fabric, uint32_t n_hosts, uint32_t *n_switches,
                            struct error *err)
{
    /* Doubles cannot overflow here, and are exact within the limits. */
    double count = n_hosts, switches = 0, cables = 0;

    for (unsigned l = 0; l < fabric->n_dims; l++) {
        cables += count * fabric->up[l] * fabric->cables[l];
        count = count / fabric->down[l] * fabric->up[l];
        switches += count;
    }
    if (switches + n_hosts > FABRIC_VERTICES_MAX || cables > FABRIC_CABLES_MAX)
        return fail(err, -E2BIG,
                    "this fat tree is past the limit of %u nodes and switches or %u cables; "
                    "give it fewer levels, parents or parallel cables",
                    FABRIC_VERTICES_MAX, FABRIC_CABLES_MAX);
    *n_switches = (uint32_t)switches;
    return 0;
}

int shape_measure(const struct fabric *fabric, uint32_t *n_hosts, uint32_t *n_switches,
                  struct error *err)
{
    bool tree = fabric->kind == FABRIC_FAT_TREE;
    uint64_t hosts = 1;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        hosts *= tree ? fabric->down[i] : fabric->dims[i];
        if (hosts > FABRIC_HOSTS_MAX)
            return fail(err, -E2BIG, "this %s is past the limit of %d hosts; make it smaller",
                        fabric_kind_names[fabric->kind], FABRIC_HOSTS_MAX);
    }
    *n_hosts = hosts;
    *n_switches = 0;
    return tree ? measure_switches(fabric, hosts, n_switches, err) : 0;
}

/* Generated names hold a space, which no node's name can. */
static int wire_switch(struct fabric *fabric, struct cables *cables)
{
    int rc = fabric_add_vertex(fabric, "the switch", nullptr, 0);

    for (uint32_t host = 0; rc == 0 && host < fabric->n_hosts; host++)
        rc = cables_add(cables, host, fabric->n_hosts, fabric->link_rate);
    return rc;
}

static int wire_grid(struct fabric *fabric, struct cables *cables)
{
    uint32_t stride = fabric->n_hosts;
    int rc = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++) {
        uint32_t side = fabric->dims[i];

        stride /= side;
        for (uint32_t host = 0; rc == 0 && host < fabric->n_hosts; host++) {
            if (host / stride % side + 1 < side)
                rc = cables_add(cables, host, host + stride, fabric->link_rate);
            else if (fabric->kind == FABRIC_TORUS && side > 2)
                rc = cables_add(cables, host, host - (side - 1) * stride, fabric->link_rate);
        }
    }
    return rc;
}

static int add_passive_levels(struct fabric *fabric)
{
    int rc = 0;

    for (unsigned l = 1; l <= fabric->n_dims; l++) {
        uint32_t count = fabric_level(fabric, l).count;

        for (uint32_t i = 0; rc == 0 && i < count; i++) {
            char name[32];

            snprintf(name, sizeof(name), "switch %u.%u", l, i);
            rc = fabric_add_vertex(fabric, name, nullptr, 0);
        }
    }
    return rc;
}

/* One cable between each vertex of level l and each of its parents. */
static int wire_level(const struct fabric *fabric, unsigned l, struct cables *cables)
{
    struct fabric_level below = fabric_level(fabric, l), above = fabric_level(fabric, l + 1);
    int rc = 0;

    for (uint32_t i = 0; i < below.count; i++) {
        uint32_t subtree = i / below.replicas / fabric->down[l];
        uint32_t parent = above.first + subtree * above.replicas + i % below.replicas;

        for (uint32_t k = 0; rc == 0 && k < fabric->up[l]; k++)
            rc =
                cables_add(cables, below.first + i, parent + k * below.replicas, fabric->link_rate);
    }
    return rc;
}

/* From the top down and one parallel cable at a time, which numbers the ports as routes expect. */
static int wire_fat_tree(struct fabric *fabric, struct cables *cables)
{
    int rc = fabric->n_daemons == fabric->n_hosts ? add_passive_levels(fabric) : 0;

    for (unsigned l = fabric->n_dims; l-- > 0;)
        for (uint32_t copy = 0; rc == 0 && copy < fabric->cables[l]; copy++)
            rc = wire_level(fabric, l, cables);
    return rc;
}

int shape_connect(struct fabric *fabric)
{
    struct cables cables = {};
    int rc = fabric->kind == FABRIC_SWITCHED   ? wire_switch(fabric, &cables)
             : fabric->kind == FABRIC_FAT_TREE ? wire_fat_tree(fabric, &cables)
                                               : wire_grid(fabric, &cables);

    if (rc == 0)
        rc = fabric_connect(fabric, &cables);
    free(cables.items);
    return rc;
}

/* Reads "4x4x2" into dims. */
static bool read_sides(const char *text, struct fabric *fabric)
{
    char *end;

    do {
        if (!isdigit((unsigned char)*text) || fabric->n_dims == FABRIC_DIMS_MAX)
            return false;

        uint32_t side = min_u64(strtoull(text, &end, 10), UINT32_MAX);
        if (side == 0)
            return false;
        fabric->dims[fabric->n_dims++] = side;
        text = end + 1;
    } while (*end == 'x' || *end == 'X');
    return *end == '\0';
}

static bool read_shape(const char *shape, struct fabric *fabric)
{
    for (unsigned kind = 0; kind < FABRIC_GRAPH; kind++) {
        size_t length = strlen(fabric_kind_names[kind]);

        if (strncasecmp(shape, fabric_kind_names[kind], length) == 0 && shape[length] == ':') {
            fabric->kind = kind;
            return read_sides(shape + length + 1, fabric) &&
                   (kind != FABRIC_SWITCHED || fabric->n_dims == 1);
        }
    }
    return false;
}

/* Full bisection: each switch has as many parents as children. */
static void sides_to_levels(struct fabric *fabric)
{
    for (unsigned l = 0; l < fabric->n_dims; l++) {
        fabric->down[l] = fabric->dims[l];
        fabric->up[l] = l ? fabric->down[l - 1] : 1;
        fabric->cables[l] = 1;
        fabric->dims[l] = 0;
    }
}

static int build_shape(const char *shape, struct fabric *fabric, struct error *err)
{
    uint32_t n_routers;
    int rc = 0;

    if (!read_shape(shape, fabric))
        return fail(err, -EINVAL,
                    "'%.80s' is not a shape; write one like switched:8, mesh:4x4, torus:4x4x4 or "
                    "fat-tree:4x4, with at most %d sides, each 1 or more",
                    shape, FABRIC_DIMS_MAX);
    if (fabric->kind == FABRIC_FAT_TREE)
        sides_to_levels(fabric);
    if (shape_measure(fabric, &fabric->n_hosts, &n_routers, err) < 0)
        return fail(err, -E2BIG, "%.80s: %s", shape, err->text);
    if (n_routers > FABRIC_ROUTERS_MAX)
        return fail(err, -E2BIG, "%.80s needs %u routers, past the limit of %d; use fewer levels",
                    shape, n_routers, FABRIC_ROUTERS_MAX);
    if (fabric->kind == FABRIC_SWITCHED)
        fabric->n_dims = fabric->dims[0] = 0;
    for (uint32_t i = 0; rc == 0 && i < fabric->n_hosts + n_routers; i++) {
        char name[16];

        snprintf(name, sizeof(name), "n%u", i);
        rc = fabric_add_vertex(fabric, name, name, FABRIC_DEFAULT_PORT);
    }
    if (rc < 0 || shape_connect(fabric) < 0)
        return out_of_memory(err);
    fabric_seal(fabric);
    return 0;
}

int fabric_from_shape(const char *shape, struct fabric **fabric, struct error *err)
{
    struct fabric *made = fabric_create(shape);
    int rc = made ? build_shape(shape, made, err) : out_of_memory(err);

    if (rc < 0)
        fabric_free(made);
    *fabric = rc < 0 ? nullptr : made;
    return rc;
}
