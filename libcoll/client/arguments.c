#include "libcoll/client/arguments.h"

#include <stdlib.h>

static const char *const side_names[] = {"input", "output"};

static const char *name_of(const struct arguments *a)
{
    return call_traits[a->kind].name;
}

static int too_large(const struct arguments *a)
{
    return refuse(COLL_EINVAL,
                  "%s: a buffer would be larger than the limit of 4 TiB; check for a negative or "
                  "uninitialised count",
                  name_of(a));
}

/* Counts that all ranks know are compared through their largest and a digest. */
static int read_shared_counts(const coll_comm *comm, const struct arguments *a, struct call *call)
{
    const size_t *counts = a->in.counts ? a->in.counts : a->out.counts;
    uint64_t digest = 0;

    if (!counts)
        return refuse(COLL_EINVAL, "%s: counts is NULL; pass one for each rank", name_of(a));
    for (uint32_t rank = 0; rank < comm->local.size; rank++) {
        call->count = max_u64(call->count, counts[rank]);
        digest = hash_mix(digest, counts[rank]);
    }
    call->root = (uint32_t)digest;
    return COLL_OK;
}

static int read_call(const coll_comm *comm, const struct arguments *a, struct call *call)
{
    const struct call_traits *traits = &call_traits[a->kind];
    uint32_t size = comm->local.size;

    if ((unsigned)a->type >= TYPE_COUNT)
        return refuse(COLL_EINVAL, "%s: %d is no type; pass a coll_type such as COLL_F32",
                      name_of(a), (int)a->type);
    if ((unsigned)a->op >= OP_COUNT)
        return refuse(COLL_EINVAL, "%s: %d is no operation; pass a coll_op such as COLL_SUM",
                      name_of(a), (int)a->op);
    if (traits->reduces && !kernel_find(a->type, a->op))
        return refuse(COLL_EINVAL,
                      "%s: type %s has no operation %s; bitwise and logical operations take "
                      "integers, and minloc and maxloc alone take the _LOC types",
                      name_of(a), type_name(a->type), op_name(a->op));
    if ((unsigned)a->root >= size)
        return refuse(COLL_EINVAL, "%s: root %d is out of range; the ranks are 0 to %u", name_of(a),
                      a->root, size - 1);
    if (traits->sparse && !comm->local.edges)
        return refuse(COLL_EINVAL, "%s: " NO_TOPOLOGY, name_of(a));
    *call = (struct call){
        a->count, traits->sparse ? comm->degree : (uint32_t)a->root, a->kind, a->type, a->op, 0};

    int code = traits->counts == COUNTS_SHARED ? read_shared_counts(comm, a, call) : COLL_OK;

    return code || call_fits(call, size) ? code : too_large(a);
}

/* What a block adds to its rank's proof. */
static uint64_t proof_of(const coll_request *request, enum side side, uint32_t block,
                         uint64_t count)
{
    const struct local_call *c = &request->c;
    uint32_t me = request->comm->rank, seat = request->comm->seat;
    uint32_t other = local_block_partner(c, seat, side, block);

    if (!c->traits.sparse)
        return side == SIDE_IN ? local_pair_proof(me, other, count)
                               : -local_pair_proof(other, me, count);
    if (side == SIDE_IN)
        return count * local_edge_weight(me, block);
    return -count * local_edge_weight(other, local_edge(c->local, seat, side, block).block);
}

static int read_table(coll_request *request, const struct arguments *a, enum side side,
                      struct user_block *table)
{
    const struct local_call *c = &request->c;
    const struct buffer_arguments *buffer = side == SIDE_IN ? &a->in : &a->out;
    const struct buffer_arguments *other = side == SIDE_IN ? &a->out : &a->in;
    bool many = c->traits.sparse  ? buffer->varies
                : side == SIDE_IN ? c->traits.in_blocks
                                  : c->traits.out_blocks;
    uint32_t me = request->comm->rank;
    uint64_t packed = 0, limit = CALL_BUFFER_MAX_BYTES / c->size;

    if (many && !buffer->counts)
        return refuse(COLL_EINVAL, "%s: the %s counts are NULL; pass one for each %s", name_of(a),
                      side_names[side], c->traits.sparse ? "neighbour" : "rank");
    for (uint32_t i = 0; i < request->blocks[side]; i++) {
        uint64_t count = many                                ? buffer->counts[i]
                         : c->traits.counts == COUNTS_SHARED ? other->counts[me]
                                                             : buffer->count;
        uint64_t start = many && buffer->displs && count ? buffer->displs[i] : packed;

        if (count > limit - packed || start > limit - count)
            return too_large(a);
        packed += buffer->repeats ? 0 : count;
        if (c->traits.sparse && local_edge(c->local, request->comm->seat, side, i).rank == NO_RANK)
            count = 0;
        table[i] = (struct user_block){start * c->size, count};
        if (count)
            request->spans[side] = max_u64(request->spans[side], (start + count) * c->size);
        request->length = max_u64(request->length, count);
        request->proof += proof_of(request, side, i, count);
    }
    request->user[side].blocks = table;
    return COLL_OK;
}

static struct tables *tables_take(coll_comm *comm, uint32_t n)
{
    comm_lock(comm);
    struct tables *tables = comm->spare_tables;

    if (tables)
        comm->spare_tables = tables->next;
    comm_unlock(comm);
    if (tables && tables->room >= n)
        return tables;
    free(tables);
    tables = malloc(sizeof(*tables) + n * sizeof(*tables->blocks));
    if (tables)
        tables->room = n;
    return tables;
}

static int read_tables(coll_request *request, const struct arguments *a)
{
    uint32_t n_in = request->blocks[SIDE_IN], n_out = request->blocks[SIDE_OUT];

    request->tables = tables_take(request->comm, n_in + n_out);
    if (!request->tables)
        return refuse(COLL_ENOMEM, "%s: out of memory", name_of(a));

    struct user_block *blocks = request->tables->blocks;
    int code = n_in ? read_table(request, a, SIDE_IN, blocks) : COLL_OK;

    return code || !n_out ? code : read_table(request, a, SIDE_OUT, blocks + n_in);
}

static struct stretch whole_block(const coll_request *request, enum side side, uint32_t block)
{
    return local_locate_user(&request->c, &request->user[side], block, 0, ALL_ELEMENTS);
}

static bool stretches_meet(const coll_request *request, struct stretch a, struct stretch b)
{
    return a.count && b.count && (uintptr_t)a.at < (uintptr_t)b.at + b.count * request->c.size &&
           (uintptr_t)b.at < (uintptr_t)a.at + a.count * request->c.size;
}

/* For buffers whose spans overlap: whether they do so in one of the in-place ways, or only through
 * the gaps between blocks. Of two buffers with many blocks, each pair of like index is compared. */
static bool overlap_is_sound(const coll_request *request)
{
    const struct call_traits *traits = &request->c.traits;
    uint32_t blocks = (uint32_t)max_u64(request->blocks[SIDE_IN], request->blocks[SIDE_OUT]);

    if (traits->counts == COUNTS_EQUAL && traits->in_blocks == traits->out_blocks)
        return request->user[SIDE_IN].start == request->user[SIDE_OUT].start;
    for (uint32_t i = 0; i < blocks; i++) {
        struct stretch in = whole_block(request, SIDE_IN, traits->in_blocks ? i : 0);
        struct stretch out = whole_block(request, SIDE_OUT, traits->out_blocks ? i : 0);
        bool own = traits->in_blocks == traits->out_blocks || i == request->comm->rank;

        if (stretches_meet(request, in, out) && !(own && in.at == out.at))
            return false;
    }
    return true;
}

/* A halo exchange may send from the inside of an array and receive into its rim. */
static int check_blocks_apart(coll_request *request, const struct arguments *a)
{
    request->in_place = false;
    for (uint32_t out = 0; out < request->blocks[SIDE_OUT]; out++)
        for (uint32_t in = 0; in < request->blocks[SIDE_IN]; in++)
            if (stretches_meet(request, whole_block(request, SIDE_IN, in),
                               whole_block(request, SIDE_OUT, out)))
                return refuse(COLL_EINVAL,
                              "%s: input block %u of rank %u overlaps its output block %u; "
                              "neighbour collectives do not work in place",
                              name_of(a), in, request->comm->rank, out);
    return COLL_OK;
}

static int check_buffers(coll_request *request, const struct arguments *a)
{
    uintptr_t in = (uintptr_t)a->in.start, out = (uintptr_t)a->out.start;
    const uint64_t *spans = request->spans;

    if ((spans[SIDE_IN] && !in) || (spans[SIDE_OUT] && !out))
        return refuse(COLL_EINVAL, "%s: the %s buffer of rank %u is NULL, but its count is not 0",
                      name_of(a), side_names[in || !spans[SIDE_IN]], request->comm->rank);
    request->in_place = spans[SIDE_IN] && spans[SIDE_OUT] && in < out + spans[SIDE_OUT] &&
                        out < in + spans[SIDE_IN];
    if (request->in_place && request->c.traits.sparse)
        return check_blocks_apart(request, a);
    if (request->in_place && !overlap_is_sound(request))
        return refuse(COLL_EINVAL,
                      "%s: the input and output buffers overlap; to work in place, pass the same "
                      "buffer or this rank's block of it",
                      name_of(a));
    return COLL_OK;
}

int arguments_read(coll_request *request, coll_comm *comm, const struct arguments *a)
{
    const struct local_call *c = &request->c;
    struct call call;

    *request =
        (coll_request){.comm = comm, .user = {{(char *)a->in.start}, {(char *)a->out.start}}};

    int code = read_call(comm, a, &call);

    if (code)
        return code;
    local_call_init(&request->c, &comm->local, 0, &call);
    request->length = call.count;
    for (enum side side = SIDE_IN; side <= SIDE_OUT; side++) {
        request->blocks[side] = local_user_blocks(c, comm->seat, side);
        if (c->traits.counts == COUNTS_EQUAL)
            request->spans[side] = request->blocks[side] * call.count * c->size;
    }
    /* An empty call waits as a barrier does, so that it too fails if the ranks disagree. */
    if (!request->blocks[SIDE_OUT] && (c->traits.base != CALL_BARRIER || a->kind == CALL_INVALID))
        request->drained = ALL_ELEMENTS;
    if (c->traits.counts != COUNTS_EQUAL)
        code = read_tables(request, a);
    if (code || (code = check_buffers(request, a)))
        free(request->tables);
    return code;
}
