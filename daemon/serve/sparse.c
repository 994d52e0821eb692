#include "daemon/serve/sparse.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/plan/halo.h"

/* Sorting this many, for the first call, takes a few turns of the event loop. */
#define NODE_EDGES_MAX 65536
#define EDGE_BYTES 64 /* its copy, its place in the halo, and a share of the plans */

/* ---- Edges ---- */

static bool edges_are_sound(const struct edge *edges, uint32_t n, uint32_t size)
{
    for (const struct edge *edge = edges; edge < edges + n; edge++)
        if ((edge->rank >= size && edge->rank != NO_RANK) || edge->block >= COLL_NEIGHBORS_MAX)
            return false;
    return true;
}

static int copy_edges(struct occupant *occupant, const struct request *request, struct edges *edges,
                      struct error *err)
{
    uint32_t n = request->edges.n[SIDE_IN] + request->edges.n[SIDE_OUT];
    size_t bytes = n * sizeof(struct edge);
    const char *shared = arena_at(&occupant->member->arena, request->edges.offset, bytes);
    struct edge *copy = malloc(bytes + 1);

    if (!copy)
        return fail(err, COLL_ENOMEM, "the daemon is out of memory");
    if (!shared || !edges_are_sound(memcpy(copy, shared, bytes), n, occupant->host->local.size)) {
        free(copy);
        return fail(err, COLL_EINVAL, "the daemon cannot read a sound list of neighbours");
    }
    *edges = (struct edges){{request->edges.n[SIDE_IN], request->edges.n[SIDE_OUT]}, copy};
    occupant->host->n_edges += n;
    occupant->host->user->bytes += (uint64_t)n * EDGE_BYTES;
    return COLL_OK;
}

int sparse_learn_edges(struct occupant *occupant, const struct request *request, struct error *err)
{
    struct host *host = occupant->host;
    struct local *local = &host->local;
    const uint32_t *n = request->edges.n;
    size_t seat = (size_t)(occupant - host->occupants);

    if (n[SIDE_IN] > COLL_NEIGHBORS_MAX || n[SIDE_OUT] > COLL_NEIGHBORS_MAX || host->halo ||
        (local->edges && local->edges[seat].all))
        return fail(err, COLL_EINVAL, "a rank names up to %d neighbours each way, and only once",
                    COLL_NEIGHBORS_MAX);
    if (host->n_edges + n[SIDE_IN] + n[SIDE_OUT] > NODE_EDGES_MAX)
        return fail(err, COLL_EINVAL,
                    "the ranks on node %s have more than %d sources and destinations in all; "
                    "spread them over more nodes, or use coll_alltoallv",
                    server_name(host->server), NODE_EDGES_MAX);
    if (!user_has_memory(host->user, (uint64_t)(n[SIDE_IN] + n[SIDE_OUT]) * EDGE_BYTES, err))
        return COLL_ENOMEM;
    if (!local->edges && !(local->edges = calloc(local->n_seats, sizeof(*local->edges))))
        return fail(err, COLL_ENOMEM, "the daemon is out of memory");
    return copy_edges(occupant, request, &local->edges[seat], err);
}

void sparse_forget_edges(struct host *host)
{
    host->user->bytes -= (uint64_t)host->n_edges * EDGE_BYTES;
    halo_free(host->halo);
    local_free_edges(&host->local);
}

/* ---- Calls ---- */

/* Without a count: a length for each block, and the proofs. */
size_t sparse_bytes(const struct host *host, const struct local_call *c)
{
    return c->call.count ? 0 : (2 * (size_t)host->n_edges + 1) * sizeof(uint64_t);
}

static uint64_t copy_length(struct transfer *transfer, uint64_t number)
{
    const struct local_call *c = &transfer->c;
    const struct halo *halo = transfer->host->halo;
    struct halo_block block = halo->blocks[number];
    enum side side = number < halo->n_sent ? SIDE_IN : SIDE_OUT;
    uint64_t length = min_u64(local_block_length(c, block.seat, side, block.index),
                              CALL_BUFFER_MAX_BYTES / c->size);

    transfer->site.length = max_u64(transfer->site.length, length);
    return transfer->lengths[number] = length;
}

static void copy_lengths(struct transfer *transfer)
{
    const struct local_call *c = &transfer->c;
    const struct halo *halo = transfer->host->halo;

    uint64_t *proofs = transfer->lengths + halo->n_blocks;

    proofs[0] = transfer->site.proof;
    for (uint32_t l = 0; l < halo->n_links; l++) {
        struct span sent = halo->links[l].blocks[SIDE_IN];

        for (uint64_t b = sent.lo; b < sent.hi; b++)
            proofs[1 + l] +=
                copy_length(transfer, b) *
                local_edge_weight(c->local->ranks[halo->blocks[b].seat], halo->blocks[b].index);
        proofs[0] -= proofs[1 + l];
    }
    for (uint32_t b = halo->n_sent; b < halo->n_blocks; b++)
        copy_length(transfer, b);
    /* Blocks that stay on the node are drained as the run advances, too. */
    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        transfer->site.length =
            min_u64(max_u64(transfer->site.length,
                            shared_load(&local_slot(c->local, seat, c->seq)->length)),
                    CALL_BUFFER_MAX_BYTES / c->size);
    transfer->site.proofs = proofs;
}

bool sparse_open(struct transfer *transfer)
{
    struct host *host = transfer->host;

    if (!host->halo && !(host->halo = halo_create(&host->local, transfer->view)))
        return false;
    if (transfer->c.call.count)
        transfer->site.proof = 0;
    else
        copy_lengths(transfer);
    return true;
}

uint64_t sparse_block_length(struct site *site, uint64_t block)
{
    const struct transfer *transfer = transfer_of(site);

    return transfer->lengths ? transfer->lengths[block] : transfer->c.call.count;
}

char *sparse_locate(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count)
{
    const struct transfer *transfer = transfer_of(site);
    struct halo_block place = transfer->host->halo->blocks[block];
    struct stretch stretch = local_locate(&transfer->c, place.seat, result ? SIDE_OUT : SIDE_IN,
                                          place.index, from, count);

    return stretch.count == count ? stretch.at : nullptr;
}

int sparse_plan(struct site *site, struct plan **plan)
{
    const struct transfer *transfer = transfer_of(site);
    const struct view *view = transfer->view;

    return halo_plan(transfer->host->halo, view, &transfer->c.call,
                     view->members[view->member_of[transfer->c.local->ranks[0]]], plan);
}

/* ---- Counts that differ ---- */

/* Modulo 2^64. Each step doubles the number of right bits. */
static uint64_t inverse_of_odd(uint64_t x)
{
    uint64_t inverse = x;

    while (x * inverse != 1)
        inverse *= 2 - x * inverse;
    return inverse;
}

/* If one block is wrong, the proof is its weight times the difference. For any other block, that
 * division gives a count beyond the limit, but for a chance of one in millions. */
static bool blame_one_block(const struct local_call *c, uint64_t proof, struct error *err)
{
    for (uint32_t seat = 0; seat < c->local->n_seats; seat++)
        for (uint32_t i = 0; i < c->local->edges[seat].n[SIDE_OUT]; i++) {
            struct edge from = local_edge(c->local, seat, SIDE_OUT, i);
            uint64_t expected = local_block_length(c, seat, SIDE_OUT, i);
            uint64_t sent =
                expected + proof * inverse_of_odd(local_edge_weight(from.rank, from.block));

            if (from.rank != NO_RANK && sent <= CALL_BUFFER_MAX_BYTES)
                return fail(err, true,
                            "rank %u sends count %" PRIu64 ", but rank %u expects count %" PRIu64
                            " from it",
                            from.rank, sent, c->local->ranks[seat], expected);
        }
    return false;
}

void sparse_refute(struct site *site, uint64_t proof)
{
    const struct transfer *transfer = transfer_of(site);
    const struct local_call *c = &transfer->c;
    struct failure failure = {.seq = c->seq, .code = COLL_EMISMATCH};
    char call[128];

    if (!blame_one_block(c, proof, &failure.error))
        error_set(&failure.error,
                  "several blocks for rank %u%s on node %s are not as long as expected",
                  c->local->ranks[0], c->local->n_seats > 1 ? " or the others" : "",
                  server_name(transfer->host->server));
    call_describe(&c->call, call, sizeof(call));
    error_set(&failure.error,
              "%s: the ranks' counts do not match in %s, call %" PRIu64 " of this communicator",
              failure.error.text, call, c->seq + 1);
    group_fail(transfer->host->group, &failure);
}
