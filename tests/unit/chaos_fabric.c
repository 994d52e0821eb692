#include <stdio.h>
#include <stdlib.h>

#include "daemon/plan/choose.h"
#include "tests/unit/chaos_world.h"
#include "tests/unit/fabric_text.h"

struct shape {
    enum fabric_kind kind;
    unsigned hosts, routers;
    unsigned sides[3]; /* of a grid; or a fat tree's hosts on a leaf, leaves, and spines */
};

static struct shape draw_shape(void)
{
    struct shape shape = {.kind = chaos_draw(FABRIC_GRAPH + 1)};
    unsigned *sides = shape.sides;

    if (shape.kind == FABRIC_FAT_TREE) {
        sides[0] = 1 + chaos_draw(4);
        sides[1] = 2 + chaos_draw(3);
        sides[2] = 1 + chaos_draw(2);
        shape.hosts = sides[0] * sides[1];
        shape.routers = chaos_draw(4) ? sides[1] + sides[2] : 0;
    } else if (shape.kind == FABRIC_MESH || shape.kind == FABRIC_TORUS) {
        sides[0] = 2 + chaos_draw(4);
        sides[1] = 1 + chaos_draw(4);
        sides[2] = 1 + !chaos_draw(4);
        shape.hosts = sides[0] * sides[1] * sides[2];
    } else {
        shape.hosts = 2 + chaos_draw(NODES - 1);
        shape.routers = shape.kind == FABRIC_GRAPH ? chaos_draw(3) : 0;
    }
    return shape;
}

/* Small fabrics are the commonest, as they show most faults in the least time. */
static struct shape draw_shape_for(unsigned hosts)
{
    for (;;) {
        struct shape shape = draw_shape();

        if (shape.hosts >= hosts &&
            shape.hosts + shape.routers <=
                4 + chaos_draw(NODES - 3 - __builtin_popcount(world.retired)))
            return shape;
    }
}

static void write_names(FILE *text, const char *key, struct node *const *nodes, unsigned n)
{
    for (unsigned i = 0; i < n; i++)
        fprintf(text, "%s%sn%u%s", i ? "" : key, i ? "," : "='", nodes[i]->index,
                i + 1 == n ? "';" : "");
}

/* A random tree with a few more cables, and perhaps a passive switch. */
static void write_graph(FILE *text, struct node *const *nodes, unsigned n)
{
    unsigned on_switch = chaos_draw(2) ? 0 : 2 + chaos_draw(n - 1);

    fputs(on_switch ? "switches='s';links=({from='s';" : "links=(", text);
    write_names(text, "to", nodes, on_switch);
    fputs(on_switch ? "}," : "", text);
    for (unsigned i = max_u64(on_switch, 1); i < n; i++)
        for (unsigned cables = 1 + chaos_draw(2); cables; cables--)
            fprintf(text, "{from='n%u';to='n%u';},", nodes[i]->index, nodes[chaos_draw(i)]->index);
    fputs(");", text);
}

static void write_topology(FILE *text, const struct shape *shape, struct node *const *nodes)
{
    const unsigned *sides = shape->sides;

    write_names(text, "nodes", nodes, shape->hosts);
    fprintf(text, "topology={kind='%s';", fabric_kind_names[shape->kind]);
    write_names(text, "routers", nodes + shape->hosts, shape->routers);
    if (shape->kind == FABRIC_FAT_TREE)
        fprintf(text, "down=[%u,%u];up=[1,%u];", sides[0], sides[1], sides[2]);
    else if (shape->kind == FABRIC_GRAPH)
        write_graph(text, nodes, shape->hosts + shape->routers);
    else if (shape->kind != FABRIC_SWITCHED)
        fprintf(text, "dims=[%u,%u,%u];%s", sides[0], sides[1], sides[2],
                chaos_draw(8) ? "" : "over='switched';");
    fputs("};", text);
}

/* A rule gives way to the next where its algorithm does not fit. */
static void write_rules(FILE *text)
{
    unsigned n_algorithms = 0;

    while (plan_algorithm_name(n_algorithms))
        n_algorithms++;
    fputs("rules=(", text);
    for (unsigned n = chaos_draw(8) ? 6 : 0; n; n--)
        fprintf(text, "{algorithm='%s';chunk_size=%u;},",
                plan_algorithm_name(chaos_draw(n_algorithms)), (unsigned)world.chunk_bytes);
    fprintf(text, "{chunk_size=%u;});", (unsigned)world.chunk_bytes);
}

static struct node *take_node(uint32_t *set)
{
    struct node *node = draw_node(*set);

    *set &= ~node_bit(node);
    return node;
}

/* Nodes tend to stay, in the role that they had. */
static uint32_t draw_nodes(uint32_t set, unsigned n, uint32_t allowed, uint32_t favoured)
{
    while ((unsigned)__builtin_popcount(set) < n) {
        uint32_t left = allowed & ~set;

        set |= node_bit(draw_node((left & favoured) && chaos_draw(8) ? left & favoured : left));
    }
    return set;
}

static void place_nodes(struct config *config, const struct shape *shape)
{
    const struct config *last = world.config;
    uint32_t allowed = ALL_NODES & ~world.retired;
    uint64_t drained_twelfths = config == last ? 0 : chaos_draw(4) ? chaos_draw(2) : 5;
    uint32_t hosts = draw_nodes(world.ranked, shape->hosts, allowed, last->hosts);
    uint32_t routers =
        draw_nodes(0, shape->routers, allowed & ~hosts, last->members & ~last->hosts);

    config->hosts = hosts;
    config->members = hosts | routers;
    for (uint32_t vertex = 0; hosts | routers; vertex++) {
        config->node_at[vertex] = take_node(hosts ? &hosts : &routers);
        config->vertex_of[config->node_at[vertex]->index] = vertex;
        config->drained[vertex] = chaos_draw(12) < drained_twelfths;
    }
}

void config_draw(struct config *config)
{
    struct shape shape = draw_shape_for(__builtin_popcount(world.ranked));
    char buffer[4096];
    FILE *text = fmemopen(buffer, sizeof(buffer), "w");

    if (!text)
        broken("the simulation ran out of memory");
    place_nodes(config, &shape);
    write_topology(text, &shape, config->node_at);
    write_rules(text);
    fclose(text);
    TRACE("%s", buffer);
    config->fabric = must_fabric("%s", buffer);
    EACH_NODE (node, config->members) {
        uint32_t neighbours[NODES];
        uint32_t n =
            fabric_neighbours(config->fabric, config->vertex_of[node->index], neighbours, NODES);

        while (n--)
            config->neighbours[node->index] |= node_bit(config->node_at[neighbours[n]]);
    }
}
