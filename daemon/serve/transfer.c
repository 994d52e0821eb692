#include "daemon/serve/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/serve/sparse.h"

/* One block of one rank's buffer. */
struct place {
    uint32_t seat; /* not below n_seats if the rank is on another node */
    enum side side;
    uint32_t block;
};

/* Where a block of the plan is in the ranks' buffers, on its sender's side or its receiver's. */
static struct place place_of(const struct transfer *transfer, enum side side, uint64_t block)
{
    const struct local_call *c = &transfer->c;
    uint32_t size = c->local->size, mine = (uint32_t)block, other = (uint32_t)block;
    bool many = side == SIDE_IN ? c->traits.in_blocks : c->traits.out_blocks;

    if (c->traits.base == CALL_ALLTOALL) {
        mine = (uint32_t)(side == SIDE_IN ? block / size : block % size);
        other = (uint32_t)(side == SIDE_IN ? block % size : block / size);
    } else if (many || !(c->traits.in_blocks || c->traits.out_blocks)) {
        uint32_t seat = many && c->traits.rooted ? c->root : c->keeper;

        return (struct place){seat, side, many ? transfer->view->rank_at[other] : 0};
    }
    return (struct place){mine - transfer->first_position, side,
                          many ? transfer->view->rank_at[other] : 0};
}

static struct place scan_place(const struct transfer *transfer, enum side side, uint64_t run)
{
    const struct host *host = transfer->host;
    uint32_t seat =
        transfer->view->position_of[transfer->view->run_first[run]] - transfer->first_position;

    if (side == SIDE_OUT || seat >= host->local.n_seats)
        return (struct place){seat, SIDE_PREFIX, 0};
    return (struct place){transfer->c.keeper, side, host->occupants[seat].run};
}

static char *locate(struct site *site, bool result, uint64_t block, uint64_t from, uint64_t count)
{
    const struct transfer *transfer = transfer_of(site);
    const struct local_call *c = &transfer->c;
    struct place place = (c->traits.base == CALL_SCAN ? scan_place : place_of)(
        transfer, result ? SIDE_OUT : SIDE_IN, block);

    if (place.seat >= c->local->n_seats)
        return nullptr;
    if (!result && c->combines)
        place.side = SIDE_PARTIAL;

    struct stretch stretch = local_locate(c, place.seat, place.side, place.block, from, count);

    return stretch.count == count ? stretch.at : nullptr;
}

/* A side with a block for each rank has one row of lengths, except in alltoallv. */
static size_t lengths_per_side(const struct local_call *c)
{
    return (size_t)c->local->size * (c->traits.base == CALL_ALLTOALL ? c->local->n_seats : 1);
}

static size_t length_index(const struct local_call *c, struct place place)
{
    size_t first = place.side * lengths_per_side(c);
    bool many = place.side == SIDE_IN ? c->traits.in_blocks : c->traits.out_blocks;

    if (c->traits.base == CALL_ALLTOALL)
        return first + (size_t)place.seat * c->local->size + place.block;
    return first + (many ? place.block : place.seat);
}

static uint64_t block_length(struct site *site, uint64_t block)
{
    const struct transfer *transfer = transfer_of(site);
    const struct local_call *c = &transfer->c;
    struct place place = place_of(transfer, SIDE_IN, block);

    if (place.seat >= c->local->n_seats)
        place = place_of(transfer, SIDE_OUT, block);
    return place.seat < c->local->n_seats ? transfer->lengths[length_index(c, place)] : 0;
}

static struct pool *pool_of(const struct transfer *transfer)
{
    return cluster_pool(transfer->host->server->cluster);
}

static size_t lengths_bytes(const struct host *host, const struct local_call *c)
{
    if (c->traits.sparse)
        return sparse_bytes(host, c);
    return c->traits.counts == COUNTS_EQUAL ? 0 : 2 * lengths_per_side(c) * sizeof(uint64_t);
}

static void copy_lengths(struct transfer *transfer, enum side side)
{
    const struct local_call *c = &transfer->c;
    uint32_t seats = c->local->n_seats;
    uint64_t limit =
        c->traits.counts == COUNTS_SHARED ? c->call.count : CALL_BUFFER_MAX_BYTES / c->size;

    for (uint32_t seat = 0; seat < seats; seat++) {
        uint32_t blocks = local_user_blocks(c, seat, side);

        /* Shared counts are the same in every seat, but only the keeper publishes its output's. */
        if (c->traits.counts == COUNTS_SHARED && blocks > 1 && seat != c->keeper)
            continue;
        for (uint32_t block = 0; block < blocks; block++) {
            uint64_t length = min_u64(local_block_length(c, seat, side, block), limit);

            transfer->lengths[length_index(c, (struct place){seat, side, block})] = length;
            transfer->site.length = max_u64(transfer->site.length, length);
        }
    }
}

static bool learn_lengths(struct transfer *transfer)
{
    size_t bytes = lengths_bytes(transfer->host, &transfer->c);

    if (bytes && !(transfer->lengths = pool_take(pool_of(transfer), bytes)))
        return false;
    if (bytes)
        memset(transfer->lengths, 0, bytes);
    if (transfer->c.traits.sparse)
        return sparse_open(transfer);
    for (enum side side = SIDE_IN; bytes && side <= SIDE_OUT; side++)
        copy_lengths(transfer, side);
    return true;
}

/* Only staging qualifies: the application may write to its own memory once a call has failed. */
static struct loan lend(struct site *site, const char *at, size_t bytes)
{
    const struct transfer *transfer = transfer_of(site);
    const struct local *local = transfer->c.local;
    uint64_t offset;

    for (uint32_t seat = 0; !(transfer->flags & SLOT_DIRECT) && seat < local->n_seats; seat++)
        if (arena_offset(local->arenas[seat], at, bytes, &offset))
            return (struct loan){offset, local->arenas[seat]->fd, true};
    return (struct loan){};
}

static bool is_followed(const struct transfer *transfer)
{
    return local_is_followed(&transfer->c, transfer->site.length, transfer->flags);
}

static void progress(struct site *site, uint64_t delivered, uint64_t consumed)
{
    struct transfer *transfer = transfer_of(site);
    struct slot *slot = local_slot(transfer->c.local, transfer->c.keeper, transfer->c.seq);

    if (delivered != transfer->delivered || is_followed(transfer))
        host_has_news(transfer->host, NEWS_STEP);
    transfer->delivered = delivered;
    transfer->consumed = consumed;
    shared_store(&slot->consumed, consumed);
    shared_store(&slot->delivered, delivered);
}

static void recycle(struct transfer *transfer)
{
    size_t bytes = lengths_bytes(transfer->host, &transfer->c);

    transfer->host->user->bytes -= bytes;
    pool_give(pool_of(transfer), transfer->lengths, bytes);
    list_remove(&transfer->in_host);
    list_add(&transfer->host->spare_transfers, &transfer->in_host);
    transfer->host->n_transfers--;
}

static void release(struct site *site)
{
    recycle(transfer_of(site));
    host_settle(transfer_of(site)->host);
}

static struct transfer *new_transfer(struct host *host)
{
    if (list_empty(&host->spare_transfers))
        return malloc(sizeof(struct transfer));

    struct list *spare = host->spare_transfers.prev;

    list_remove(spare);
    return CONTAINER_OF(spare, struct transfer, in_host);
}

static bool start(struct host *host, const struct local_call *c, const struct roll_call *roll)
{
    static const struct site_ops ops = {block_length, locate,  progress, release,
                                        lend,         nullptr, nullptr};
    static const struct site_ops sparse_ops = {
        sparse_block_length, sparse_locate, progress, release, lend, sparse_plan, sparse_refute};
    const struct view *view = flow_next_view(host->flow);
    struct transfer *transfer = new_transfer(host);

    if (!transfer)
        return false;
    *transfer = (struct transfer){
        .site = {.ops = c->traits.sparse ? &sparse_ops : &ops,
                 .length = c->call.count,
                 .proof = local_proof(c),
                 .takes_result = c->traits.base == CALL_SCAN || local_keeps_result(c, c->keeper),
                 .exposed = roll->any & SLOT_EXPOSED,
                 .in_place = roll->any & SLOT_IN_PLACE},
        .host = host,
        .view = view,
        .first_position = view->position_of[c->local->ranks[0]],
        .c = *c,
        .flags = roll->any};
    list_add(&host->transfers, &transfer->in_host);
    host->n_transfers++;
    host->user->bytes += lengths_bytes(host, c);
    if (local_is_served(roll->any, roll->any))
        host->needs_help_before = c->seq + 1;
    if (learn_lengths(transfer))
        transfer->run = flow_start(host->flow, &c->call, roll->signature, &transfer->site);
    if (!transfer->run)
        recycle(transfer);
    return transfer->run != nullptr;
}

bool transfer_start(struct host *host, const struct local_call *c, const struct roll_call *roll,
                    struct error *err)
{
    if (lengths_bytes(host, c) && !user_has_memory(host->user, lengths_bytes(host, c), err))
        return fail(err, false, "node %s: %s", server_name(host->server), err->text);
    if (start(host, c, roll))
        return true;
    server_explain_shortage(host->server, "a call's plan", ENOMEM, err);
    return false;
}

bool transfer_feed(struct transfer *transfer, unsigned *budget)
{
    const struct local_call *c = &transfer->c;

    if (transfer->fed == ALL_ELEMENTS)
        return false;
    while (c->combines && *budget && local_combine(c, transfer->flags)) {
        host_spend(transfer->host, budget);
        transfer->host->news |= is_followed(transfer) ? NEWS_STEP : 0;
    }

    uint64_t ready = min_u64(c->combines ? local_combined(c) : local_staged(c),
                             local_result_room(c, transfer->flags));

    /* Slices whose blocks all stay on the node wait for nothing, and could fill a whole turn. */
    if (c->traits.counts != COUNTS_EQUAL && transfer->site.length > 2 * c->window &&
        transfer->consumed < transfer->site.length - 2 * c->window)
        ready = min_u64(ready, transfer->consumed + 2 * c->window);
    if (ready <= transfer->fed)
        return false;
    transfer->fed = ready;
    run_feed(transfer->run, ready);
    return true;
}
