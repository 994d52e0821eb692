/* How this layer's files put a fabric together. Other layers use fabric.h.
 *
 * In order: fabric_create(), the vertices, the cables, fabric_connect(), the policy, and
 * fabric_seal(). After a failure at any step, fabric_free() cleans up. */
#ifndef FABRIC_BUILD_H
#define FABRIC_BUILD_H

#include <errno.h>

#include "daemon/fabric/fabric.h"
#include "daemon/fabric/names.h"

#define out_of_memory(err) fail(err, -ENOMEM, "out of memory")

struct cable {
    uint32_t a, b;
    double rate;
    uint32_t copy; /* which of the parallel cables between a and b it is */
};

struct cables {
    struct cable *items;
    uint32_t count;
};

/* An empty switched fabric with default settings, or NULL. */
struct fabric *fabric_create(const char *origin);
void fabric_set_transport(struct fabric *fabric, enum fabric_transport transport);

/* Adds a daemon, or a passive switch when 'address' is NULL. The caller keeps the order of
 * fabric.h and sets n_hosts. Returns 0, -EEXIST or -ENOMEM. */
int fabric_add_vertex(struct fabric *fabric, const char *name, const char *address, uint16_t port);

/* Returns 0 or -ENOMEM. */
int cables_add(struct cables *cables, uint32_t a, uint32_t b, double rate);

/* Makes the arcs, each vertex's in the order of its cables, and all that routes and adjacency
 * need. Returns 0 or -ENOMEM. */
int fabric_connect(struct fabric *fabric, const struct cables *cables);

/* Computes the digest. */
void fabric_seal(struct fabric *fabric);

/* shapes.c: how many hosts the grid or fat tree that 'fabric' describes has, and how many switches.
 * Fails with -E2BIG past a limit. */
int shape_measure(const struct fabric *fabric, uint32_t *n_hosts, uint32_t *n_switches,
                  struct error *err);
/* Adds the passive switches of any kind but a graph, and connects it. Returns 0 or -ENOMEM. */
int shape_connect(struct fabric *fabric);

/* neighbours.c: by vertex, the lowest vertex of its connected part, when only the vertices from
 * 'first' on count. The caller frees it; NULL when out of memory. */
uint32_t *fabric_parts(const struct fabric *fabric, uint32_t first);
/* Follows 'of' to the vertex that is its own entry, and shortens the way for next time. */
uint32_t find_root(uint32_t *of, uint32_t vertex);

/* The parts of a fabric that other files own. Each constructor returns NULL when out of memory. */
struct routes *routes_create(const struct fabric *fabric);
void routes_free(struct routes *routes);
struct segments *segments_create(const struct fabric *fabric);
void segments_free(struct segments *segments);
uint64_t policy_digest(uint64_t hash, const struct policy *policy, uint32_t n_daemons);
void policy_free(struct policy *policy);

#endif
