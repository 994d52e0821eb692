/* The fabric: one graph of vertices and links, whatever shape generated it. Immutable once made. */
#ifndef FABRIC_FABRIC_H
#define FABRIC_FABRIC_H

#include <sys/socket.h>

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

#define FABRIC_HOSTS_MAX 65536
#define FABRIC_ROUTERS_MAX 65536
#define FABRIC_VERTICES_MAX (1u << 20)
#define FABRIC_CABLES_MAX (1u << 21)
#define FABRIC_DIMS_MAX 16 /* dimensions of a grid, and levels of a fat tree */
#define FABRIC_DEFAULT_PORT 7471
#define NO_VERTEX UINT32_MAX
#define NO_ARC UINT32_MAX

enum fabric_kind {
    FABRIC_SWITCHED,
    FABRIC_MESH,
    FABRIC_TORUS,
    FABRIC_FAT_TREE,
    FABRIC_GRAPH,
};

enum fabric_transport {
    TRANSPORT_AUTO,
    TRANSPORT_RDMA,
    TRANSPORT_TCP,
};

struct vertex {
    char *name;
    char *address; /* a host name or IP address; NULL for a passive switch */
    uint16_t port;
    uint32_t first_arc, n_arcs; /* the arcs that leave it */
};

/* One direction of one cable. A torus side of 2 has one cable, not two. */
struct arc {
    uint32_t from, to;
    uint32_t reverse;
    double rate; /* bytes per second */
};

struct network {
    struct sockaddr_storage address;
    unsigned prefix_bits;
};

struct fabric {
    enum fabric_kind kind;
    enum fabric_transport transport;
    bool overlay;    /* links share each daemon's one NIC, whose rate is link_rate */
    bool rate_known; /* false: the config gave none, and rates are a guess */
    double link_rate;
    double hop_seconds;   /* from one daemon to the next, for a small frame */
    double chunk_seconds; /* a daemon's work for each frame */

    /* Hosts come first, then routers, then passive switches. The switches or routers of a fat tree
     * go level by level, and within a level by subtree and then replica. A fat-tree vertex's arcs
     * are its up ports and then its down ports. */
    uint32_t n_hosts, n_daemons, n_vertices, n_arcs;
    struct vertex *vertices;
    struct arc *arcs;

    /* A grid's sides, last dimension fastest; or a fat tree's levels, from the hosts up. */
    unsigned n_dims;
    uint32_t dims[FABRIC_DIMS_MAX];
    uint32_t down[FABRIC_DIMS_MAX], up[FABRIC_DIMS_MAX], cables[FABRIC_DIMS_MAX];

    unsigned n_networks;
    struct network *networks;
    struct policy *policy;     /* the config's trees and rules, never NULL; see policy.h */
    struct routes *routes;     /* private to route.c */
    struct segments *segments; /* private to neighbours.c */
    struct names *names;       /* owns the vertices' names */

    uint64_t digest; /* of the meaning, not the spelling: daemons with equal digests plan alike */
};

static inline bool is_grid(const struct fabric *fabric)
{
    return fabric->kind == FABRIC_MESH || fabric->kind == FABRIC_TORUS;
}

/* 'origin' names the text in errors, which give its line, the cause and a remedy. */
int fabric_parse(const char *text, size_t length, const char *origin, struct fabric **fabric,
                 struct error *err);
int fabric_load(const char *path, struct fabric **fabric, struct error *err);
/* From a shape such as "torus:4x4". Hosts are n0, n1, ..., and routers continue the numbering. */
int fabric_from_shape(const char *shape, struct fabric **fabric, struct error *err);
void fabric_free(struct fabric *fabric);

/* The vertex of that name, in any letter case, or NO_VERTEX. */
uint32_t fabric_find(const struct fabric *fabric, const char *name);

bool fabric_same_networks(const struct fabric *a, const struct fabric *b);

/* As fabric.conf spells them; each list ends with NULL. */
extern const char *const fabric_kind_names[];
extern const char *const fabric_transport_names[];

/* One level of a fat tree; level 0 is the hosts. Its vertices are first + subtree * replicas +
 * replica, and each subtree has 'span' hosts. */
struct fabric_level {
    uint32_t first, count;
    uint32_t span, replicas;
};

struct fabric_level fabric_level(const struct fabric *fabric, unsigned level);

/* Whether two daemons may connect: over a cable, through passive switches alone, or in an overlay.
 */
bool fabric_adjacent(const struct fabric *fabric, uint32_t a, uint32_t b);

/* Whether a real cable joins two vertices directly. */
bool fabric_cabled(const struct fabric *fabric, uint32_t a, uint32_t b);

/* The daemons that 'daemon' always stays connected to, for liveness and control messages: those at
 * the other end of its cables, and O(log n) of those behind passive switches. Symmetric, ascending,
 * and together a connected graph that survives a few losses wherever the fabric does. Returns how
 * many there are, and stores the first 'max'. */
uint32_t fabric_neighbours(const struct fabric *fabric, uint32_t daemon, uint32_t *out,
                           uint32_t max);

#endif
