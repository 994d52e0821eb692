#include "daemon/fabric/fabric.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/build.h"
#include "daemon/fabric/policy.h"

static_assert(NO_NAME == NO_VERTEX, "fabric_find() passes on what names_find() returns");

const char *const fabric_kind_names[] = {"switched", "mesh", "torus", "fat-tree", "graph", nullptr};
const char *const fabric_transport_names[] = {"auto", "rdma", "tcp", nullptr};

struct fabric *fabric_create(const char *origin)
{
    struct fabric *fabric = calloc(1, sizeof(*fabric));

    if (!fabric)
        return nullptr;
    fabric_set_transport(fabric, TRANSPORT_AUTO);
    fabric->names = calloc(1, sizeof(*fabric->names));
    fabric->policy = calloc(1, sizeof(*fabric->policy));
    if (fabric->policy)
        fabric->policy->origin = strdup(origin);
    if (fabric->names && fabric->policy && fabric->policy->origin)
        return fabric;
    fabric_free(fabric);
    return nullptr;
}

void fabric_set_transport(struct fabric *fabric, enum fabric_transport transport)
{
    /* Every daemon must plan alike, so "auto" cannot look at what this node has. */
    static const struct {
        double hop, chunk, bit_rate;
    } guesses[] = {
        [TRANSPORT_AUTO] = {10e-6, 3e-6, 100e9},
        [TRANSPORT_RDMA] = {4e-6, 1e-6, 100e9},
        [TRANSPORT_TCP] = {25e-6, 8e-6, 10e9},
    };

    fabric->transport = transport;
    fabric->hop_seconds = guesses[transport].hop;
    fabric->chunk_seconds = guesses[transport].chunk;
    fabric->link_rate = guesses[transport].bit_rate / 8;
}

int fabric_add_vertex(struct fabric *fabric, const char *name, const char *address, uint16_t port)
{
    struct vertex *vertices = room_for_one(fabric->vertices, fabric->n_vertices, sizeof(*vertices));

    if (!vertices)
        return -ENOMEM;
    fabric->vertices = vertices;

    int rc = names_add(fabric->names, name);
    if (rc < 0)
        return rc;

    uint32_t index = fabric->n_vertices++;
    vertices[index] = (struct vertex){.name = fabric->names->items[index], .port = port};
    if (!address)
        return 0;
    fabric->n_daemons++;
    vertices[index].address = strdup(address);
    return vertices[index].address ? 0 : -ENOMEM;
}

int cables_add(struct cables *cables, uint32_t a, uint32_t b, double rate)
{
    struct cable *items = room_for_one(cables->items, cables->count, sizeof(*items));

    if (!items)
        return -ENOMEM;
    cables->items = items;
    items[cables->count++] = (struct cable){.a = a, .b = b, .rate = rate};
    return 0;
}

static void place_arcs(struct fabric *fabric, const struct cables *cables)
{
    struct vertex *vertices = fabric->vertices;

    for (uint32_t i = 0; i < cables->count; i++) {
        vertices[cables->items[i].a].n_arcs++;
        vertices[cables->items[i].b].n_arcs++;
    }
    for (uint32_t v = 0; v < fabric->n_vertices; v++) {
        vertices[v].first_arc = fabric->n_arcs;
        fabric->n_arcs += vertices[v].n_arcs;
        vertices[v].n_arcs = 0;
    }
    for (uint32_t i = 0; i < cables->count; i++) {
        const struct cable *cable = &cables->items[i];
        uint32_t out = vertices[cable->a].first_arc + vertices[cable->a].n_arcs++;
        uint32_t back = vertices[cable->b].first_arc + vertices[cable->b].n_arcs++;

        fabric->arcs[out] = (struct arc){cable->a, cable->b, back, cable->rate};
        fabric->arcs[back] = (struct arc){cable->b, cable->a, out, cable->rate};
    }
}

int fabric_connect(struct fabric *fabric, const struct cables *cables)
{
    fabric->arcs = calloc(2 * cables->count + 1, sizeof(*fabric->arcs));
    if (!fabric->arcs)
        return -ENOMEM;
    place_arcs(fabric, cables);
    fabric->routes = routes_create(fabric);
    fabric->segments = segments_create(fabric);
    return fabric->routes && fabric->segments ? 0 : -ENOMEM;
}

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = hash_mix(hash, ((const uint8_t *)bytes)[i]);
    return hash;
}

/* Single precision, so that two spellings of a value agree despite rounding. */
static uint64_t hash_real(uint64_t hash, double value)
{
    union {
        float real;
        uint32_t bits;
    } rounded = {.real = (float)value};

    return hash_mix(hash, rounded.bits);
}

static uint64_t digest_settings(const struct fabric *fabric)
{
    const uint64_t words[] = {
        fabric->kind,    fabric->transport, fabric->overlay, fabric->rate_known,
        fabric->n_hosts, fabric->n_daemons, fabric->n_dims,  fabric->n_networks,
    };
    uint64_t hash = 0;

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        hash = hash_mix(hash, words[i]);
    for (unsigned i = 0; i < fabric->n_dims; i++)
        hash = hash_mix(hash_mix(hash, fabric->dims[i]), fabric->down[i]);
    for (unsigned i = 0; i < fabric->n_networks; i++) {
        const struct network *network = &fabric->networks[i];

        hash = hash_bytes(hash, &network->address, sizeof(network->address));
        hash = hash_mix(hash, network->prefix_bits);
    }
    hash = hash_real(hash, fabric->link_rate);
    return hash_real(hash_real(hash, fabric->hop_seconds), fabric->chunk_seconds);
}

void fabric_seal(struct fabric *fabric)
{
    uint64_t hash = digest_settings(fabric);

    for (uint32_t v = 0; v < fabric->n_vertices; v++) {
        const struct vertex *vertex = &fabric->vertices[v];

        hash = hash_name(hash_name(hash, vertex->name), vertex->address ? vertex->address : "");
        hash = hash_mix(hash_mix(hash, vertex->port), vertex->n_arcs);
    }
    for (uint32_t a = 0; a < fabric->n_arcs; a++)
        hash = hash_real(hash_mix(hash, fabric->arcs[a].to), fabric->arcs[a].rate);
    fabric->digest = policy_digest(hash, fabric->policy, fabric->n_daemons);
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    for (uint32_t v = 0; v < fabric->n_vertices; v++)
        free(fabric->vertices[v].address);
    if (fabric->names)
        names_clear(fabric->names);
    free(fabric->names);
    free(fabric->vertices);
    free(fabric->arcs);
    free(fabric->networks);
    policy_free(fabric->policy);
    routes_free(fabric->routes);
    segments_free(fabric->segments);
    free(fabric);
}

uint32_t fabric_find(const struct fabric *fabric, const char *name)
{
    return names_find(fabric->names, name);
}

bool fabric_same_networks(const struct fabric *a, const struct fabric *b)
{
    for (unsigned i = 0; i < a->n_networks && i < b->n_networks; i++)
        if (a->networks[i].prefix_bits != b->networks[i].prefix_bits ||
            memcmp(&a->networks[i].address, &b->networks[i].address, sizeof(struct sockaddr_in6)) !=
                0)
            return false;
    return a->n_networks == b->n_networks;
}
