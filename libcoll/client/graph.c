/* Graph communicators. Each rank describes one vertex. The ranks check that both ends know of each
 * edge, and learn which block is at its other end. */
#include <stdlib.h>
#include <string.h>

#include "libcoll/client/topology.h"

#define NAME "coll_graph_create"

struct builder {
    coll_comm *comm;
    struct edges edges; /* of the vertex that this rank describes, and later of the one it takes */
    const size_t *weights;
    size_t *counts[2], *scratch; /* by rank; the first by side too */
    uint32_t *blocks[2];         /* by side: indexes, grouped by the rank at the other end */
};

static struct edge *edges_of(const struct builder *b, enum side side)
{
    return b->edges.all + (side == SIDE_OUT ? b->edges.n[SIDE_IN] : 0);
}

static int check_list(const coll_comm *comm, const char *what, int n, const int *ranks)
{
    if (n < 0 || n > COLL_NEIGHBORS_MAX || (n && !ranks))
        return refuse(COLL_EINVAL, NAME ": rank %u gives %d %s; pass a list of 0 to %d", comm->rank,
                      n, what, COLL_NEIGHBORS_MAX);
    for (int i = 0; i < n; i++)
        if ((unsigned)ranks[i] >= comm->local.size && ranks[i] != COLL_NO_RANK)
            return refuse(COLL_EINVAL, NAME ": %s[%d] of rank %u is %d; the ranks are 0 to %u",
                          what, i, comm->rank, ranks[i], comm->local.size - 1);
    return COLL_OK;
}

/* Lists one side's edges, and groups their indexes by rank, each rank's in their own order. */
static void read_list(struct builder *b, enum side side, const int *ranks)
{
    size_t *next = b->scratch, total = 0;

    for (uint32_t i = 0; i < b->edges.n[side]; i++) {
        edges_of(b, side)[i].rank = (uint32_t)ranks[i];
        if (ranks[i] != COLL_NO_RANK)
            b->counts[side][ranks[i]]++;
    }
    for (uint32_t rank = 0; rank < b->comm->local.size; total += b->counts[side][rank++])
        next[rank] = total;
    for (uint32_t i = 0; i < b->edges.n[side]; i++)
        if (ranks[i] != COLL_NO_RANK)
            b->blocks[side][next[ranks[i]]++] = i;
}

/* Refuses on all ranks, for the lowest one whose sources are not those that send to it. */
static int check_both_ends(struct builder *b)
{
    coll_comm *comm = b->comm;
    const size_t *sent = b->scratch, *expected = b->counts[SIDE_OUT];
    uint64_t fault = UINT64_MAX; /* 20 bits for each rank, and 1 for the end that has more */
    int code = coll_alltoall(comm, b->counts[SIDE_IN], b->scratch, sizeof(size_t), COLL_U8);

    for (uint32_t from = 0; !code && from < comm->local.size; from++)
        if (sent[from] != expected[from])
            fault = min_u64(fault, ((uint64_t)comm->rank * RANKS_MAX + from) << 1 |
                                       (sent[from] > expected[from]));
    if (code || (code = coll_allreduce(comm, &fault, &fault, 1, COLL_U64, COLL_MIN)) ||
        fault == UINT64_MAX)
        return code;

    uint32_t to = (uint32_t)((fault >> 1) / RANKS_MAX), from = (uint32_t)((fault >> 1) % RANKS_MAX);

    return refuse(COLL_EINVAL,
                  NAME ": rank %u lists rank %u as a destination %s often than rank %u lists rank "
                       "%u as a source; both ends must list each edge",
                  from, to, fault & 1 ? "more" : "less", to, from);
}

/* As in MPI, the k-th edge to a rank is that rank's k-th edge from this one. */
static int match_blocks(struct builder *b)
{
    uint32_t sent_as[COLL_NEIGHBORS_MAX];
    size_t n = 0;
    int code = coll_alltoallv(b->comm, b->blocks[SIDE_IN], b->counts[SIDE_IN], nullptr, sent_as,
                              b->counts[SIDE_OUT], nullptr, COLL_U32);

    for (uint32_t rank = 0; rank < b->comm->local.size; rank++)
        n += b->counts[SIDE_OUT][rank];
    for (size_t i = 0; !code && i < n; i++)
        edges_of(b, SIDE_OUT)[b->blocks[SIDE_OUT][i]].block = sent_as[i];
    return code;
}

static int gather_and_cast(struct builder *b, const struct weighted_edge *mine, size_t bytes,
                           struct role *role)
{
    coll_comm *comm = b->comm;
    size_t total = 0;
    int code = coll_allgather(comm, &bytes, b->scratch, sizeof(bytes), COLL_U8);

    for (uint32_t rank = 0; !code && rank < comm->local.size; rank++)
        total += b->scratch[rank];
    if (code || (code = topology_check_size(total / sizeof(*mine), NAME)))
        return code;

    struct weighted_edge *all = malloc(comm->rank == 0 ? total + 1 : 1);

    if (!all)
        return topology_out_of_memory(comm);
    code = coll_gatherv(comm, mine, bytes, all, b->scratch, nullptr, COLL_U8, 0);
    if (!code)
        code = topology_cast(comm, all, total / sizeof(*all), role);
    free(all);
    return code;
}

static int cast(struct builder *b, struct role *role)
{
    struct weighted_edge *mine = calloc(b->edges.n[SIDE_IN] + 1, sizeof(*mine));
    size_t n = 0;

    if (!mine)
        return topology_out_of_memory(b->comm);
    for (uint32_t i = 0; i < b->edges.n[SIDE_IN]; i++)
        if (b->edges.all[i].rank != NO_RANK)
            mine[n++] = (struct weighted_edge){b->comm->rank, b->edges.all[i].rank,
                                               b->weights ? b->weights[i] : 1};

    int code = gather_and_cast(b, mine, n * sizeof(*mine), role);

    free(mine);
    return code;
}

/* Sends to the taker of this rank's vertex, and receives from the describer of the one it takes. */
static int pass_on(struct builder *b, struct role role, const void *in, size_t in_bytes, void *out,
                   size_t out_bytes)
{
    for (enum side side = SIDE_IN; side <= SIDE_OUT; side++)
        memset(b->counts[side], 0, b->comm->local.size * sizeof(size_t));
    b->counts[SIDE_IN][role.taker] = in_bytes;
    b->counts[SIDE_OUT][role.vertex] = out_bytes;
    return coll_alltoallv(b->comm, in, b->counts[SIDE_IN], nullptr, out, b->counts[SIDE_OUT],
                          nullptr, COLL_U8);
}

static size_t bytes_of(struct edges edges)
{
    return (edges.n[SIDE_IN] + edges.n[SIDE_OUT]) * sizeof(struct edge);
}

static int take_role(struct builder *b, struct role role)
{
    struct edges taken = {};
    int code = pass_on(b, role, b->edges.n, sizeof(taken.n), taken.n, sizeof(taken.n));

    if (code)
        return code;
    if (!(taken.all = malloc(bytes_of(taken) + 1)))
        return topology_out_of_memory(b->comm);
    code = pass_on(b, role, b->edges.all, bytes_of(b->edges), taken.all, bytes_of(taken));
    free(b->edges.all);
    b->edges = taken;
    return code;
}

static int build(struct builder *b, bool reorder, coll_comm **graph)
{
    coll_comm *comm = b->comm;
    struct role role = {comm->rank, comm->rank};
    uint32_t degree = (uint32_t)max_u64(b->edges.n[SIDE_IN], b->edges.n[SIDE_OUT]);
    int code;

    if ((code = topology_agree(comm, reorder, NAME, "reorder")) || (code = check_both_ends(b)) ||
        (code = match_blocks(b)) ||
        (code = coll_allreduce(comm, &degree, &degree, 1, COLL_U32, COLL_MAX)) ||
        (reorder && ((code = cast(b, &role)) || (code = take_role(b, role)))))
        return code;

    struct edges edges = b->edges;

    b->edges.all = nullptr;
    return topology_form(comm, role.vertex, edges, degree, graph);
}

int coll_graph_create(coll_comm *comm, int n_sources, const int *sources, int n_destinations,
                      const int *destinations, const size_t *weights, bool reorder,
                      coll_comm **graph)
{
    int code = comm_check(comm);

    if (graph)
        *graph = nullptr;
    if (code)
        return code;
    if (!graph)
        code = refuse(COLL_EINVAL, NAME ": graph is NULL; pass where to store it");
    if (code || (code = check_list(comm, "sources", n_sources, sources)) ||
        (code = check_list(comm, "destinations", n_destinations, destinations)))
        return comm_skip_call(comm, code);

    size_t size = comm->local.size, n = (size_t)n_sources + (size_t)n_destinations + 1;
    size_t *counts = calloc(3 * size, sizeof(*counts));
    uint32_t *blocks = calloc(n, sizeof(*blocks));
    struct builder b = {.comm = comm, .edges.n = {n_destinations, n_sources}, .weights = weights};

    b.edges.all = calloc(n, sizeof(*b.edges.all));
    if (counts && blocks && b.edges.all) {
        b.counts[SIDE_IN] = counts;
        b.counts[SIDE_OUT] = counts + size;
        b.scratch = counts + 2 * size;
        b.blocks[SIDE_IN] = blocks;
        b.blocks[SIDE_OUT] = blocks + n_destinations;
        read_list(&b, SIDE_IN, destinations);
        read_list(&b, SIDE_OUT, sources);
        code = build(&b, reorder, graph);
    } else {
        code = topology_out_of_memory(comm);
    }
    free(b.edges.all);
    free(blocks);
    free(counts);
    return code;
}
