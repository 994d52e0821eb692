/* What Cartesian and graph communicators share. Vertex v of a topology becomes its rank v.
 * Functions return COLL_OK or a code with the sentence in last_error. Those that take the parent
 * are collective over it, and one that fails on a single rank has failed the others too. */
#ifndef CLIENT_TOPOLOGY_H
#define CLIENT_TOPOLOGY_H

#include "libcoll/client/comm.h"

struct role {
    uint32_t vertex; /* that this process takes */
    uint32_t taker;  /* of the vertex that has this process's number, in the parent */
};

/* Refuses on all ranks, in the words of 'name' and 'what', unless all give the same digest. */
int topology_agree(coll_comm *parent, uint64_t digest, const char *name, const char *what);

/* Whether so many edges may be reordered; otherwise refuses. Local. */
int topology_check_size(uint64_t n_edges, const char *name);

/* Deals the vertices to the processes so that the edges are short. Only rank 0's edges matter. */
int topology_cast(coll_comm *parent, const struct weighted_edge *edges, size_t n_edges,
                  struct role *role);

/* Forms the communicator, and takes over edges.all. A process with no vertex passes NO_RANK, and
 * gets NULL. 'degree' is the most sources or destinations of any vertex. */
int topology_form(coll_comm *parent, uint32_t vertex, struct edges edges, uint32_t degree,
                  coll_comm **formed);

/* For a collective that has no memory: takes its place in the order, and refuses. */
int topology_out_of_memory(coll_comm *parent);

#endif
