/* The common call: predefined datatypes, in buffers that libcoll can use as they are. Compiled into
 * each entry point, where the kind is constant, this comes to a few comparisons. Whatever it
 * declines, errors included, goes to transfer_open(). Both make the same libcoll call, so ranks
 * need not take the same way. */
#ifndef MPI_SHORTCUT_H
#define MPI_SHORTCUT_H

#include <limits.h>

#include "libcoll/mpi/channel.h"
#include "libcoll/mpi/datatype.h"
#include "libcoll/mpi/fabric_call.h"

#define SHORTCUT_RANKS 256 /* for varied blocks, whose arrays are on the stack */

struct shortcut_arrays {
    size_t counts[SHORTCUT_RANKS], displs[SHORTCUT_RANKS];
};

/* A buffer's lengths, in libcoll's units. */
struct reach {
    size_t own, all, span;
};

ALWAYS_INLINE bool is_small(MPI_Count number)
{
    return number >= 0 && number <= INT_MAX;
}

ALWAYS_INLINE bool shortcut_varied(const struct side *side, bool wide,
                                   const struct channel *channel, size_t scale,
                                   struct shortcut_arrays *arrays, struct reach *reach)
{
    if (channel->size > SHORTCUT_RANKS || !side->counts || !side->displs)
        return false;
    for (int rank = 0; rank < channel->size; rank++) {
        MPI_Count count = side_count(side, wide, rank), displ = side_displ(side, wide, rank);

        if (!is_small(count) || !is_small(displ))
            return false;
        arrays->counts[rank] = count * scale;
        arrays->displs[rank] = displ * scale;
        reach->all += count * scale;
        if ((displ + count) * scale > reach->span)
            reach->span = (displ + count) * scale;
    }
    reach->own = side_count(side, wide, channel->rank) * scale;
    return true;
}

ALWAYS_INLINE bool shortcut_side(const struct call *call, const struct side *side,
                                 enum extent extent, const struct channel *channel,
                                 struct shortcut_arrays *arrays, struct fabric_buffer *buffer,
                                 struct reach *reach)
{
    const struct element *element = element_of(side->type);

    if (!element || element->size != element->extent || !side->base || side_is_in_place(side))
        return false;

    size_t scale = element->size >> (shape_of(call->kind).reduces ? element->log2_unit : 0);

    buffer->data = (void *)side->base;
    if (extent == VARIED_BLOCKS) {
        buffer->counts = arrays->counts;
        buffer->displs = arrays->displs;
        return shortcut_varied(side, call->wide, channel, scale, arrays, reach);
    }
    reach->own = side->count * scale;
    reach->all = reach->span = reach->own * (extent == EQUAL_BLOCKS ? channel->size : 1);
    return is_small(side->count);
}

/* Fills in 'c' and the bytes of the larger buffer, or declines. */
ALWAYS_INLINE bool shortcut(const struct call *call, const struct channel *channel,
                            struct shortcut_arrays arrays[2], struct fabric_call *c, size_t *bytes)
{
    const struct shape shape = shape_of(call->kind);
    bool sends = call_sends(call, channel->rank), receives = call_receives(call, channel->rank);
    struct reach in = {0, 0, 0}, out = {0, 0, 0};
    unsigned log2_unit = 0;

    *c = (struct fabric_call){.kind = call->kind, .root = call->root, .type = COLL_U8};
    *bytes = 0;
    if (call->kind == BARRIER)
        return true;
    if (call->kind == ALLTOALLW || call->root < 0 || call->root >= channel->size)
        return false;
    if (shape.reduces) {
        const struct element *element = element_of(call->send->type);

        if (reduction_of(element, call->op, &c->op) != OFFLOADED)
            return false;
        c->type = element->type;
        log2_unit = element->log2_unit;
    }
    if (receives &&
        !shortcut_side(call, call->recv, shape.recv, channel, &arrays[1], &c->out, &out))
        return false;
    c->count = out.own;
    *bytes = out.all << log2_unit;
    if (receives && !shape.root_sends && shape.send == shape.recv && side_is_in_place(call->send)) {
        c->in = c->out;
        return true;
    }
    if (!sends)
        return true;
    if (!shortcut_side(call, call->send, shape.send, channel, &arrays[0], &c->in, &in))
        return false;
    c->count = in.own;
    if (in.all > out.all)
        *bytes = in.all << log2_unit;
    return !receives || (in.own == out.own && !spans_overlap(c->in.data, in.span << log2_unit,
                                                             c->out.data, out.span << log2_unit));
}

#endif
