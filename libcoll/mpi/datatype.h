/* What the adapter needs to know of MPI's datatypes and operations. */
#ifndef MPI_DATATYPE_H
#define MPI_DATATYPE_H

#include <coll.h>

#include "libcoll/mpi/call.h"

/* A predefined datatype that libcoll can reduce. */
struct element {
    MPI_Datatype handle;
    coll_type type;
    unsigned ops;       /* a bit for each coll_op */
    unsigned log2_unit; /* of the bytes in one 'type'; a complex number is two of those */
    size_t size, extent;
};

struct layout {
    size_t size; /* bytes that one item takes on the fabric */
    MPI_Aint extent;
    bool dense;                    /* an array of items is those bytes, in order, from its base */
    const struct element *element; /* what all of it is made of, or NULL */
};

/* Learns the predefined handles. MPI must have started. */
void datatypes_learn(void);

/* Describes any datatype but MPI_DATATYPE_NULL. Returns false if memory runs out. */
bool layout_of(MPI_Datatype type, struct layout *layout);

/* For a reduction: libcoll takes a pair with its padding. */
void layout_count_padding(struct layout *layout);

#define ELEMENT_SLOT_BITS 8
#define ELEMENT_SLOTS (1u << ELEMENT_SLOT_BITS)

/* Read through the functions below. The first is a hash table, where a slot with no 'ops' is empty.
 */
extern struct element elements[ELEMENT_SLOTS];
extern MPI_Op operations[COLL_MAXLOC + 1];

static inline struct element *element_slot(MPI_Datatype type)
{
    size_t slot =
        (uint64_t)(uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ELEMENT_SLOT_BITS);

    while (elements[slot].handle != type && elements[slot].ops)
        slot = (slot + 1) % ELEMENT_SLOTS;
    return &elements[slot];
}

/* NULL for any other datatype. */
static inline const struct element *element_of(MPI_Datatype type)
{
    const struct element *element = element_slot(type);

    return element->ops ? element : nullptr;
}

/* Finds libcoll's operation. That depends only on what MPI makes all ranks share. */
static inline enum reason reduction_of(const struct element *element, MPI_Op op, coll_op *found)
{
    for (unsigned index = 0; index < ARRAY_LEN(operations); index++)
        if (operations[index] == op) {
            *found = (coll_op)index;
            return element && element->ops >> index & 1 ? OFFLOADED : UNKNOWN_REDUCTION;
        }
    return USER_OPERATION;
}

#endif
