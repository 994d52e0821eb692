#include "libcoll/mpi/transfer.h"

#include "libcoll/mpi/report.h"

#define TRY(expression)                                                                            \
    do {                                                                                           \
        int failure = (expression);                                                                \
        if (__builtin_expect(failure != MPI_SUCCESS, 0))                                           \
            return failure;                                                                        \
    } while (0)

static bool is_empty(const struct side *side, bool wide, int ranks)
{
    for (int rank = 0; side->counts && rank < ranks; rank++)
        if (side_count(side, wide, rank))
            return false;
    return side->count == 0;
}

static bool overlap(const struct buffer *a, const struct buffer *b)
{
    return spans_overlap(a->data, a->span, b->data, b->span);
}

static int find_layout(MPI_Datatype type, struct layout *layout)
{
    if (type == MPI_DATATYPE_NULL)
        return error_make(MPI_ERR_TYPE, "the datatype is MPI_DATATYPE_NULL");
    if (!layout_of(type, layout))
        return error_make(MPI_ERR_NO_MEM, "out of memory to inspect a datatype");
    return MPI_SUCCESS;
}

static int open_side(struct transfer *t, const struct call *call, struct buffer *buffer,
                     const struct side *side, enum extent extent)
{
    const struct shape shape = shape_of(call->kind);

    if (side_is_in_place(side))
        return error_make(MPI_ERR_BUFFER, "MPI_%s does not take MPI_IN_PLACE there on rank %d",
                          shape.name, t->channel->rank);
    if (extent == VARIED_BLOCKS && (!side->counts || (!side->displs && !shape.reduces)))
        return error_make(MPI_ERR_ARG, "MPI_%s was given a null array", shape.name);
    /* A reduction's layout is known by now. MPICH lets an empty buffer go without a datatype. */
    if (!shape.reduces && !is_empty(side, call->wide, t->channel->size))
        TRY(find_layout(side->type, &buffer->layout));
    TRY(buffer_open(buffer, side, extent, call->wide, t->channel->size));
    if (buffer->bytes > t->bytes)
        t->bytes = buffer->bytes;
    if (!buffer->bytes)
        return MPI_SUCCESS;
    if (!buffer->layout.dense)
        return buffer_stage(buffer);
    if (!buffer->data)
        return error_make(MPI_ERR_BUFFER, "MPI_%s was given a null buffer for %zu bytes",
                          shape.name, buffer->bytes);
    return MPI_SUCCESS;
}

static struct fabric_buffer as_given_to_libcoll(const struct buffer *buffer)
{
    return (struct fabric_buffer){buffer->data, buffer->counts, buffer->displs};
}

static int fill_send(struct transfer *t)
{
    t->call.in = as_given_to_libcoll(&t->send);
    return t->send.staged ? buffer_pack(&t->send, 0, t->send.blocks, t->channel->comm)
                          : MPI_SUCCESS;
}

static int open_send(struct transfer *t, const struct call *call, const struct side *side)
{
    TRY(open_side(t, call, &t->send, side, shape_of(call->kind).send));
    return fill_send(t);
}

/* MPI lets the blocks of two buffers interleave, and libcoll does not. Scattered blocks may even
 * have a staged copy between them. */
static int separate(struct transfer *t)
{
    if (!t->recv.staged)
        TRY(buffer_stage(&t->recv));
    if (!overlap(&t->send, &t->recv))
        return MPI_SUCCESS;
    TRY(buffer_stage(&t->send));
    return fill_send(t);
}

static int open_recv(struct transfer *t, const struct call *call, const struct side *side)
{
    TRY(open_side(t, call, &t->recv, side, shape_of(call->kind).recv));
    if (overlap(&t->send, &t->recv))
        TRY(separate(t));
    t->call.out = as_given_to_libcoll(&t->recv);
    return MPI_SUCCESS;
}

/* The bytes that this rank sends to itself, or would. */
static size_t own_bytes(const struct transfer *t, const struct buffer *buffer)
{
    return buffer_block_bytes(buffer, t->channel->rank);
}

/* The input is in the receive buffer: this rank's block of it if gathering, or else all of it. */
static int open_in_place(struct transfer *t, const struct call *call)
{
    const struct shape shape = shape_of(call->kind);
    bool gathers = shape.send != shape.recv;
    int first = gathers ? t->channel->rank : 0;

    TRY(open_recv(t, call, call->recv));
    t->call.in = t->call.out;
    if (gathers)
        t->call.in.data = buffer_block(&t->recv, first);
    if (!t->recv.staged)
        return MPI_SUCCESS;
    return buffer_pack(&t->recv, first, gathers ? first + 1 : t->recv.blocks, t->channel->comm);
}

/* In place, MPI wants the result at the start of the input, so it comes through a staged copy. */
static int open_reduce_scatter(struct transfer *t, const struct call *call)
{
    struct side send = *call->send, recv = *call->recv;

    if (side_is_in_place(&send))
        send.base = recv.base;
    TRY(open_send(t, call, &send));
    if (send.counts)
        recv.count = side_count(&send, call->wide, t->channel->rank);
    TRY(open_recv(t, call, &recv));
    /* libcoll takes these in elements. The input is packed, so nothing needs them in bytes. */
    for (int rank = 0; send.counts && rank < t->channel->size; rank++)
        t->send.counts[rank] >>= t->send.layout.element->log2_unit;
    return MPI_SUCCESS;
}

static int open_buffers(struct transfer *t, const struct call *call)
{
    const struct shape shape = shape_of(call->kind);
    int rank = t->channel->rank;
    bool sends = call_sends(call, rank), receives = call_receives(call, rank);

    if (shape.reduces && shape.send != ONE_BLOCK)
        return open_reduce_scatter(t, call);
    if (receives && !shape.root_sends && side_is_in_place(call->send))
        return open_in_place(t, call);
    if (sends)
        TRY(open_send(t, call, call->send));
    if (sends && shape.root_sends && side_is_in_place(call->recv)) {
        t->call.out.data = buffer_block(&t->send, rank);
        return MPI_SUCCESS;
    }
    if (!receives || (call->kind == EXSCAN && rank == 0))
        return MPI_SUCCESS;
    TRY(open_recv(t, call, call->recv));
    if (sends && own_bytes(t, &t->send) != own_bytes(t, &t->recv))
        return error_make(MPI_ERR_TRUNCATE,
                          "in MPI_%s, rank %d sends itself %zu bytes but expects %zu; MPI needs "
                          "the two to be equal",
                          shape.name, rank, own_bytes(t, &t->send), own_bytes(t, &t->recv));
    return MPI_SUCCESS;
}

static int prepare(struct transfer *t, const struct call *call)
{
    const struct shape shape = shape_of(call->kind);
    unsigned log2_unit = 0;

    if (call->kind == BARRIER)
        return MPI_SUCCESS;
    if (shape.reduces) {
        TRY(find_layout(call->send->type, &t->send.layout));
        t->reason = reduction_of(t->send.layout.element, call->op, &t->call.op);
        if (t->reason != OFFLOADED)
            return MPI_SUCCESS;
        layout_count_padding(&t->send.layout);
        t->recv.layout = t->send.layout;
        t->call.type = t->send.layout.element->type;
        log2_unit = t->send.layout.element->log2_unit;
    }
    if (call->root < 0 || call->root >= t->channel->size)
        return error_make(MPI_ERR_ROOT, "MPI_%s was given root %d, but the ranks are 0 to %d",
                          shape.name, call->root, t->channel->size - 1);
    TRY(open_buffers(t, call));
    t->call.count = own_bytes(t, t->recv.blocks ? &t->recv : &t->send) >> log2_unit;
    return MPI_SUCCESS;
}

static void close_buffers(struct transfer *t)
{
    buffer_close(&t->send);
    buffer_close(&t->recv);
}

int transfer_open(struct transfer *t, const struct call *call, struct channel *channel)
{
    coll_request *none;

    transfer_init(t, channel,
                  &(struct fabric_call){.kind = call->kind, .root = call->root, .type = COLL_U8},
                  0);

    int error = prepare(t, call);

    if (error != MPI_SUCCESS) {
        close_buffers(t);
        /* An invalid call is how libcoll tells the other ranks, if theirs were valid. */
        coll_ibcast(channel->coll, nullptr, 0, COLL_U8, -1, &none);
    }
    return error;
}

int transfer_finish(struct transfer *t, int result)
{
    int error = MPI_SUCCESS;

    if (result != COLL_OK)
        error = error_from_coll(result);
    else if (t->recv.staged)
        error = buffer_unpack(&t->recv, t->channel->comm);
    close_buffers(t);
    return error;
}
