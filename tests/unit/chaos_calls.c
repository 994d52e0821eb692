/* Element i of a block is the block's own factor times 2i + 1, in 32 bits. So a sum's factor is the
 * sum of the factors, and any element that is lost, stale, misplaced or counted twice shows. */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/unit/chaos_world.h"

#define ABSENT UINT64_MAX
#define EVERY_RANK UINT32_MAX

struct block {
    uint64_t length;
    uint64_t at[2];     /* of its input and result in the transfer's data, or ABSENT */
    uint32_t factor[2]; /* likewise */
    bool due;           /* the engine must deliver the result */
};

struct transfer {
    struct site site;
    struct list in_host;
    struct model_host *host;
    struct run *run;
    uint64_t seq, fed, feed_ns;
    uint32_t *data;
    uint32_t n_blocks;
    struct block blocks[];
};

/* ---- The program's calls ---- */

struct call call_draw(uint32_t n_ranks, bool small)
{
    struct call call = {.kind = chaos_draw(3) ? chaos_draw(CALL_INVALID) : CALL_ALLREDUCE,
                        .type = COLL_U32};
    const struct call_traits *traits = &call_traits[call.kind];
    /* A small job's calls may pass the window of 64 slices. */
    uint64_t slices = 1 + (world.chunk_bytes > KIB ? 24 / n_ranks : 400 / (n_ranks * n_ranks));
    uint64_t chunk = world.chunk_bytes / sizeof(uint32_t);

    call.count = 1 + chaos_draw(small ? 8 : slices * chunk);
    if (traits->in_blocks || traits->out_blocks)
        call.count = div_ceil(call.count, traits->base == CALL_ALLTOALL ? n_ranks : 2);
    call.op = traits->reduces ? COLL_SUM : 0;
    call.root = traits->rooted ? chaos_draw(n_ranks) : 0;
    return call;
}

static struct call call_meant(const struct comm *comm, uint64_t seq)
{
    struct call call = comm->job->calls[hash_mix(comm->id, seq) % ARRAY_LEN(comm->job->calls)];

    call.root %= comm->size;
    return call;
}

static bool has_erred(const struct comm *comm, uint32_t rank, uint64_t seq)
{
    return rank == comm->size - 1 && seq >= comm->odd_seq;
}

struct call call_made(const struct comm *comm, uint32_t rank, uint64_t seq)
{
    struct call call = call_meant(comm, seq);

    if (has_erred(comm, rank, seq) && seq == comm->odd_seq)
        return (struct call){call.count + 1, 0, CALL_ALLREDUCE, COLL_U32, COLL_SUM, 0};
    if (call.kind == CALL_BARRIER || call_traits[call.kind].counts == COUNTS_PAIRED)
        call.count = 0;
    return call;
}

uint32_t call_signature(const struct comm *comm, uint32_t rank, uint64_t seq)
{
    return (uint32_t)hash_mix(seq, has_erred(comm, rank, seq));
}

/* ---- Blocks ---- */

struct layout {
    const struct comm *comm;
    const struct view *view;
    struct call call;
    uint64_t seq, used;
    uint32_t member;
};

static bool is_here(const struct layout *layout, uint32_t rank)
{
    return rank == EVERY_RANK || layout->view->member_of[rank] == layout->member;
}

/* Of what the ranks in [lo, hi), or only those of them on this host, have for rank 'to'. */
static uint32_t factor(const struct layout *layout, uint32_t lo, uint32_t hi, uint32_t to,
                       bool only_here)
{
    uint32_t sum = 0;

    for (uint32_t rank = lo; rank < hi; rank++)
        if (!only_here || is_here(layout, rank))
            sum += (uint32_t)hash_mix(layout->comm->id + layout->seq, (uint64_t)rank << 32 | to);
    return sum;
}

static uint64_t length_of(const struct layout *layout, uint32_t from, uint32_t to)
{
    uint64_t longest = call_meant(layout->comm, layout->seq).count;
    uint32_t owner = from == EVERY_RANK ? to : from;

    if (call_traits[layout->call.kind].counts == COUNTS_EQUAL)
        return layout->call.count;
    return owner == 0 ? longest : hash_mix(from, (uint64_t)to << 32) % (longest + 1);
}

static struct block lay_block(struct layout *layout, uint32_t index)
{
    const struct call_traits *traits = &call_traits[layout->call.kind];
    const struct view *view = layout->view;
    uint32_t n = view->n_ranks, rank = view->rank_at[index % n];
    uint32_t hub = traits->rooted ? layout->call.root : EVERY_RANK;
    uint32_t from = traits->reduces ? EVERY_RANK : traits->out_blocks ? rank : hub;
    uint32_t to = traits->in_blocks ? rank : traits->base == CALL_BCAST ? EVERY_RANK : hub;

    if (traits->base == CALL_ALLTOALL)
        from = view->rank_at[index / n];

    uint32_t lo = from == EVERY_RANK ? 0 : from, hi = from == EVERY_RANK ? n : from + 1;
    struct block block = {length_of(layout, from, to),
                          {ABSENT, ABSENT},
                          {factor(layout, lo, hi, to, true), factor(layout, lo, hi, to, false)},
                          traits->reduces || !is_here(layout, from)};

    if (traits->base == CALL_SCAN) {
        from = to = view->run_first[index];
        block.factor[0] = factor(layout, from, view->run_first[index + 1], 0, false);
        block.factor[1] = factor(layout, 0, from, 0, false);
        block.due = index > 0;
    }
    for (unsigned side = 0; side < 2; side++)
        if (is_here(layout, side ? to : from)) {
            block.at[side] = layout->used;
            layout->used += block.length;
        }
    if (block.at[0] == ABSENT && block.at[1] == ABSENT)
        block.length = 0;
    return block;
}

static uint32_t count_blocks(const struct call_traits *traits, const struct view *view)
{
    if (traits->base == CALL_SCAN)
        return view->n_runs;
    if (traits->base == CALL_BARRIER)
        return 0;
    return (traits->in_blocks ? view->n_ranks : 1) * (traits->out_blocks ? view->n_ranks : 1);
}

/* ---- The site ---- */

static struct transfer *transfer_of(struct site *site)
{
    return CONTAINER_OF(site, struct transfer, site);
}

static uint64_t block_length(struct site *site, uint64_t block)
{
    return transfer_of(site)->blocks[block].length;
}

static char *locate(struct site *site, bool result, uint64_t index, uint64_t from, uint64_t count)
{
    const struct transfer *transfer = transfer_of(site);
    const struct block *block = &transfer->blocks[index];

    if (index >= transfer->n_blocks || block->at[result] == ABSENT ||
        from + count > min_u64(block->length, transfer->fed))
        broken("n%u reaches outside a call's buffers", transfer->host->node->index);
    return (char *)(transfer->data + block->at[result] + from);
}

static void check_results(const struct transfer *transfer)
{
    for (const struct block *block = transfer->blocks;
         block < transfer->blocks + transfer->n_blocks; block++)
        for (uint32_t i = 0; block->due && block->at[1] != ABSENT && i < block->length; i++)
            if (transfer->data[block->at[1] + i] != block->factor[1] * (2 * i + 1))
                broken("n%u has wrong bits in call %" PRIu64 ", block %td, element %u",
                       transfer->host->node->index, transfer->seq, block - transfer->blocks, i);
}

static void progress(struct site *site, uint64_t delivered, [[maybe_unused]] uint64_t consumed)
{
    const struct transfer *transfer = transfer_of(site);
    struct model_host *host = transfer->host;

    if (delivered != UINT64_MAX)
        return;
    check_results(transfer);
    TRACE("n%u has call %" PRIu64 " of group %04x", host->node->index, transfer->seq,
          (uint16_t)host->comm->id);
    host->delivered[transfer->seq] = true;
    node_stir(host->node);
}

static void release(struct site *site)
{
    struct transfer *transfer = transfer_of(site);
    struct model_host *host = transfer->host;

    list_remove(&transfer->in_host);
    free(transfer->data);
    free(transfer);
    host_review(host);
}

static void fill(struct transfer *transfer, struct layout *layout)
{
    struct site *site = &transfer->site;

    for (uint32_t i = 0; i < transfer->n_blocks; i++) {
        struct block *block = &transfer->blocks[i];

        *block = lay_block(layout, i);
        site->length = max_u64(site->length, block->length);
        site->takes_result |= block->at[1] != ABSENT;
        if (site->in_place)
            block->at[1] = block->at[0];
    }
    transfer->data = allocate((layout->used + 1) * sizeof(uint32_t));
    for (struct block *block = transfer->blocks; block < transfer->blocks + transfer->n_blocks;
         block++)
        for (uint32_t i = 0; block->at[0] != ABSENT && i < block->length; i++)
            transfer->data[block->at[0] + i] = block->factor[0] * (2 * i + 1);
}

void call_start(struct model_host *host)
{
    static const struct site_ops ops = {
        .block_length = block_length, .locate = locate, .progress = progress, .release = release};
    struct flow *flow = group_flow(host->group);
    const struct view *view = flow_next_view(flow);
    uint32_t rank = host->seats[0].number;
    struct layout layout = {host->comm,     view, call_made(host->comm, rank, host->next_seq),
                            host->next_seq, 0,    view->member_of[rank]};
    uint32_t n_blocks = count_blocks(&call_traits[layout.call.kind], view);
    struct transfer *transfer = allocate(sizeof(*transfer) + n_blocks * sizeof(struct block));

    TRACE("n%u starts call %" PRIu64 " of group %04x, %s of %" PRIu64 ", on view %u",
          host->node->index, layout.seq, (uint16_t)host->comm->id,
          call_traits[layout.call.kind].name, layout.call.count, view->number);
    judge_view(host, view);
    transfer->site =
        (struct site){.ops = &ops, .length = layout.call.count, .exposed = chaos_draw(2)};
    transfer->site.in_place = layout.call.kind == CALL_ALLREDUCE && chaos_draw(2);
    transfer->host = host;
    transfer->seq = layout.seq;
    transfer->n_blocks = n_blocks;
    fill(transfer, &layout);
    list_add(&host->transfers, &transfer->in_host);
    transfer->run = flow_start(flow, &layout.call, call_signature(host->comm, rank, layout.seq),
                               &transfer->site);
    if (!transfer->run)
        broken("n%u cannot start a call", host->node->index);
}

static void stir(void *node)
{
    node_stir(node);
}

/* Ranks stage their input piece by piece. */
void calls_feed(struct model_host *host)
{
    LIST_EACH (transfer, &host->transfers, struct transfer, in_host) {
        if (transfer->fed == UINT64_MAX || transfer->seq >= host->failure.seq ||
            transfer->feed_ns > world.now_ns)
            continue;
        transfer->fed =
            chaos_draw(3) ? UINT64_MAX : transfer->fed + chaos_draw(transfer->site.length + 1);
        transfer->feed_ns = world.now_ns + (1 + chaos_draw(4)) * world.latency_ns;
        if (transfer->fed >= max_u64(transfer->site.length, 1))
            transfer->fed = UINT64_MAX;
        else
            after(transfer->feed_ns - world.now_ns, stir, host->node);
        run_feed(transfer->run, transfer->fed);
    }
}

uint64_t calls_oldest(const struct model_host *host)
{
    return list_empty(&host->transfers)
               ? host->next_seq
               : CONTAINER_OF(host->transfers.next, struct transfer, in_host)->seq;
}
