#include "libcoll/client/topology.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RETRY_MICROSECONDS 5000

int topology_out_of_memory(coll_comm *parent)
{
    return comm_skip_call(parent, refuse(COLL_ENOMEM, "out of memory for a topology"));
}

int topology_agree(coll_comm *parent, uint64_t digest, const char *name, const char *what)
{
    struct {
        int64_t value;
        int32_t rank;
    } ends[2] = {{(int64_t)digest, (int32_t)parent->rank},
                 {(int64_t)~digest, (int32_t)parent->rank}};
    int code = coll_allreduce(parent, ends, ends, 2, COLL_I64_LOC, COLL_MINLOC);

    if (code || ends[0].value == ~ends[1].value)
        return code;
    return refuse(COLL_EINVAL, "%s: rank %d and rank %d differ in %s; all ranks must give the same",
                  name, ends[0].rank, ends[1].rank, what);
}

int topology_check_size(uint64_t n_edges, const char *name)
{
    return n_edges <= REORDER_EDGES_MAX
               ? COLL_OK
               : refuse(COLL_EINVAL,
                        "%s: %" PRIu64 " edges are too many to reorder, and the limit is %u; pass "
                        "reorder = false, and place the job with collctl map",
                        name, n_edges, REORDER_EDGES_MAX);
}

/* Makes a request whose list the daemon reads from this process's arena. */
static int call_with_list(coll_comm *comm, struct request request, const void *list, size_t bytes,
                          int *fd)
{
    struct extent *extent = heap_take(&comm->session->heap, bytes);

    if (!extent)
        return refuse(COLL_ENOMEM, "no shared memory for a topology; check ulimit -v");
    if (bytes)
        memcpy(extent->start, list, bytes);
    extent->next = nullptr;
    request.handle = comm->handle;
    request.edges.offset = extent->offset;

    int code = session_call(comm->session, request, abortable_limit(comm->timeout_ns, comm, 0), fd);

    heap_give(&comm->session->heap, extent);
    return code;
}

static int ask_for_order(coll_comm *parent, const struct weighted_edge *edges, size_t n_edges,
                         uint32_t *takers)
{
    struct request request = {.kind = REQUEST_REORDER, .edges.n = {(uint32_t)n_edges}};
    size_t bytes = parent->local.size * sizeof(*takers);
    uint64_t deadline = abortable_limit(parent->timeout_ns, parent, 0).deadline_ns;
    int code, fd;

    while ((code = call_with_list(parent, request, edges, n_edges * sizeof(*edges), &fd)) ==
               COLL_ETIMEOUT &&
           clock_ns() < deadline)
        usleep(RETRY_MICROSECONDS);
    if (code)
        return code;
    if (pread(fd, takers, bytes, 0) != (ssize_t)bytes)
        code = refuse(COLL_ENOMEM, "cannot read the daemon's order of the ranks");
    close(fd);
    return code;
}

static int lead_casting(coll_comm *parent, const struct weighted_edge *edges, size_t n_edges,
                        struct role *role)
{
    uint32_t size = parent->local.size, *takers = calloc(size, sizeof(*takers));
    struct role *roles = calloc(size, sizeof(*roles));
    int code = takers && roles ? ask_for_order(parent, edges, n_edges, takers)
                               : refuse(COLL_ENOMEM, "out of memory for a topology");

    for (uint32_t vertex = 0; !code && vertex < size; vertex++) {
        roles[vertex].taker = takers[vertex];
        roles[takers[vertex]].vertex = vertex;
    }
    code = code ? comm_skip_call(parent, code) : coll_scatter(parent, roles, role, 2, COLL_U32, 0);
    free(takers);
    free(roles);
    return code;
}

int topology_cast(coll_comm *parent, const struct weighted_edge *edges, size_t n_edges,
                  struct role *role)
{
    *role = (struct role){parent->rank, parent->rank};
    if (local_alone(&parent->local))
        return COLL_OK;
    return parent->rank == 0 ? lead_casting(parent, edges, n_edges, role)
                             : coll_scatter(parent, nullptr, role, 2, COLL_U32, 0);
}

/* The barrier keeps every rank from calling before its daemon has all the node's edges. */
static int install_edges(coll_comm *comm, struct edges edges)
{
    struct request request = {.kind = REQUEST_EDGES, .edges.n = {edges.n[0], edges.n[1]}};
    size_t bytes = (edges.n[0] + edges.n[1]) * sizeof(struct edge);

    comm->local.edges = calloc(comm->local.n_seats, sizeof(edges));
    if (!comm->local.edges) {
        free(edges.all);
        return refuse(COLL_ENOMEM, "out of memory for a topology");
    }
    comm->local.edges[comm->seat] = edges;

    int code = call_with_list(comm, request, edges.all, bytes, nullptr);

    return code ? code : coll_barrier(comm);
}

int topology_form(coll_comm *parent, uint32_t vertex, struct edges edges, uint32_t degree,
                  coll_comm **formed)
{
    int code = coll_split(parent, vertex == NO_RANK ? -1 : 0, (int)vertex, formed);

    if (code || !*formed) {
        free(edges.all);
        return code;
    }
    (*formed)->degree = degree;
    code = install_edges(*formed, edges);
    if (code) {
        coll_comm_free(*formed);
        *formed = nullptr;
    }
    return code;
}

int coll_neighbors(const coll_comm *comm, coll_direction direction, int *ranks, int max)
{
    int code = comm_check(comm);
    enum side side = direction == COLL_SOURCES ? SIDE_OUT : SIDE_IN;

    if (code)
        return code;
    if (!comm->local.edges)
        return refuse(COLL_EINVAL, "coll_neighbors: " NO_TOPOLOGY);
    if ((direction != COLL_SOURCES && direction != COLL_DESTINATIONS) || (max > 0 && !ranks))
        return refuse(COLL_EINVAL, "coll_neighbors: pass COLL_SOURCES or COLL_DESTINATIONS, and "
                                   "room for 'max' ranks");

    int n = (int)comm->local.edges[comm->seat].n[side];

    for (int i = 0; i < n && i < max; i++)
        ranks[i] = (int)local_edge(&comm->local, comm->seat, side, (uint32_t)i).rank;
    return n;
}
