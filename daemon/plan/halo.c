#include "daemon/plan/halo.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/plan/grid.h"

#define SLICE_MIN_BYTES 512
#define SLICE_MAX_BYTES (128 * KIB)
#define HOST_SLICE_BYTES (4 * MIB) /* one slice of all of a host's blocks */
#define HOST_WINDOW_BYTES (16 * MIB)
#define STAGES_PER_LINK 7

/* ---- The blocks ---- */

/* An edge with one end on this host. Its sender's rank and block name it at both ends. */
struct crossing {
    uint32_t side, host, sender, sent_as;
    struct halo_block block;
};

static int compare_crossings(const void *left, const void *right)
{
    const struct crossing *a = left, *b = right;
    uint64_t x = (uint64_t)a->host << 1 | a->side, y = (uint64_t)b->host << 1 | b->side;

    if (x == y) {
        x = (uint64_t)a->sender << 32 | a->sent_as;
        y = (uint64_t)b->sender << 32 | b->sent_as;
    }
    return (x > y) - (x < y);
}

/* Stores a seat's edges that leave the host, and returns how many. */
static uint32_t list_crossings(const struct local *local, const struct view *view, uint32_t seat,
                               struct crossing *crossings)
{
    uint32_t me = local->ranks[seat], n = 0;

    for (enum side side = SIDE_IN; side <= SIDE_OUT; side++)
        for (uint32_t i = 0; i < local->edges[seat].n[side]; i++) {
            struct edge edge = local_edge(local, seat, side, i);
            struct edge sender = side == SIDE_IN ? (struct edge){me, i} : edge;

            if (edge.rank != NO_RANK && view->member_of[edge.rank] != view->member_of[me])
                crossings[n++] =
                    (struct crossing){side,
                                      view->rank_at[view->first[view->member_of[edge.rank]]],
                                      sender.rank,
                                      sender.block,
                                      {seat, i}};
        }
    return n;
}

static struct halo *lay_out(const struct crossing *sorted, uint32_t n)
{
    struct halo *halo = calloc(1, sizeof(*halo) + n * sizeof(*halo->blocks));
    uint32_t n_links = 0;

    if (!halo)
        return nullptr;
    for (uint32_t i = 0; i < n; i++) {
        halo->n_sent += sorted[i].side == SIDE_IN;
        n_links += i == 0 || sorted[i].host != sorted[i - 1].host;
    }
    halo->n_blocks = n;
    halo->links = calloc(n_links + 1, sizeof(*halo->links));
    if (!halo->links) {
        free(halo);
        return nullptr;
    }

    uint32_t next[2] = {0, halo->n_sent};

    for (const struct crossing *c = sorted; c < sorted + n; c++) {
        if (c == sorted || c->host != c[-1].host)
            halo->links[halo->n_links++] =
                (struct halo_link){c->host, {{next[0], next[0]}, {next[1], next[1]}}};
        halo->blocks[next[c->side]++] = c->block;
        halo->links[halo->n_links - 1].blocks[c->side].hi++;
    }
    return halo;
}

struct halo *halo_create(const struct local *local, const struct view *view)
{
    size_t edges = 1;
    uint32_t n = 0;

    for (uint32_t seat = 0; seat < local->n_seats; seat++)
        edges += local->edges[seat].n[SIDE_IN] + local->edges[seat].n[SIDE_OUT];

    struct crossing *crossings = malloc(edges * sizeof(*crossings));

    if (!crossings)
        return nullptr;
    for (uint32_t seat = 0; seat < local->n_seats; seat++)
        n += list_crossings(local, view, seat, crossings + n);
    qsort(crossings, n, sizeof(*crossings), compare_crossings);

    struct halo *halo = lay_out(crossings, n);

    free(crossings);
    return halo;
}

void halo_free(struct halo *halo)
{
    if (halo)
        free(halo->links);
    free(halo);
}

/* ---- The plan ---- */

struct draft {
    struct plan *plan;
    uint32_t n_inputs, n_spans;
    uint32_t *awaited, n_awaited; /* the gate's inputs, which come first */
};

static uint32_t add(struct draft *draft, struct stage stage, uint32_t input)
{
    if (input != NO_STAGE) {
        stage.first_input = draft->n_inputs;
        stage.n_inputs = 1;
        stage.first_span = draft->plan->stages[input].first_span;
        stage.n_spans = draft->plan->stages[input].n_spans;
        draft->plan->inputs[draft->n_inputs++] = input;
    }
    draft->plan->stages[draft->plan->n_stages] = stage;
    return draft->plan->n_stages++;
}

static uint32_t add_source(struct draft *draft, struct stage stage, struct span blocks)
{
    stage.first_span = draft->n_spans;
    stage.n_spans = 1;
    draft->plan->spans[draft->n_spans++] = blocks;
    return add(draft, stage, NO_STAGE);
}

/* Data goes under tag 0, and a token under tag 1. */
static void add_sends(struct draft *draft, struct stage send, struct span blocks, uint32_t proof)
{
    struct stage token = send;

    token.tag = 1;
    if (proof)
        add(draft, token, add(draft, (struct stage){.kind = STAGE_OWN, .tag = proof}, NO_STAGE));
    add(draft, send, add_source(draft, (struct stage){.kind = STAGE_OWN}, blocks));
}

static void add_receives(struct draft *draft, uint32_t peer, struct span blocks, bool token)
{
    uint32_t data = add_source(draft, (struct stage){.kind = STAGE_RECV, .peer = peer}, blocks);

    add(draft, (struct stage){.kind = STAGE_RESULT}, data);
    draft->awaited[draft->n_awaited++] =
        token ? add(draft, (struct stage){.kind = STAGE_RECV, .peer = peer, .tag = 1}, NO_STAGE)
              : data;
}

/* Both ends of a stream must slice alike, so this uses only what all hosts know. */
static void choose_slices(const struct view *view, const struct call *call, struct plan *plan)
{
    uint64_t seats = 1, size = type_size(call->type), window = view_window(view, call);

    for (uint32_t member = 0; member < view->n_members; member++)
        seats = max_u64(seats, view_member_ranks(view, member));

    unsigned blocks_shift = log2_ceil(seats * call_blocks(call, view->n_ranks));
    uint64_t bytes =
        min_u64(max_u64(HOST_SLICE_BYTES >> blocks_shift, SLICE_MIN_BYTES), SLICE_MAX_BYTES);

    plan->slice = min_u64(bytes >> log2_floor(size), window / 2);
    plan->slices_at_once =
        (uint32_t)min_u64(min_u64(window / plan->slice, SLICES_IN_FLIGHT_MAX),
                          max_u64((HOST_WINDOW_BYTES >> blocks_shift) / (plan->slice * size), 2));
}

static struct plan *empty_plan(size_t links)
{
    size_t stages = links * STAGES_PER_LINK + 2;
    struct plan *plan = malloc(sizeof(*plan) + 2 * links * sizeof(struct span) +
                               stages * (sizeof(struct stage) + sizeof(uint32_t)));

    if (!plan)
        return nullptr;
    *plan = (struct plan){.algorithm = "halo", .parts = 1, .spans = (struct span *)(plan + 1)};
    plan->stages = (struct stage *)(plan->spans + 2 * links);
    plan->inputs = (uint32_t *)(plan->stages + stages);
    return plan;
}

int halo_plan(const struct halo *halo, const struct view *view, const struct call *call,
              uint32_t vertex, struct plan **plan)
{
    if (!(*plan = empty_plan(halo->n_links)))
        return -ENOMEM;

    struct draft draft = {*plan, .n_inputs = halo->n_links + 1, .awaited = (*plan)->inputs};
    bool tokens = call->count == 0;

    choose_slices(view, call, *plan);
    draft.awaited[draft.n_awaited++] = add(&draft, (struct stage){.kind = STAGE_OWN}, NO_STAGE);
    for (uint32_t l = 0; l < halo->n_links; l++) {
        const struct span *blocks = halo->links[l].blocks;
        uint32_t peer = view->members[view->member_of[halo->links[l].rank]];
        struct stage send = {.kind = STAGE_SEND,
                             .ties = (uint8_t)grid_fair_ties(view->fabric, vertex, peer),
                             .peer = peer};

        if (blocks[SIDE_IN].lo < blocks[SIDE_IN].hi)
            add_sends(&draft, send, blocks[SIDE_IN], tokens ? 1 + l : 0);
        if (blocks[SIDE_OUT].lo < blocks[SIDE_OUT].hi)
            add_receives(&draft, peer, blocks[SIDE_OUT], tokens);
    }
    (*plan)->gate =
        add(&draft, (struct stage){.kind = STAGE_REDUCE, .n_inputs = draft.n_awaited}, NO_STAGE);
    return 0;
}
