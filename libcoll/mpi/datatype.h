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

/* Finds libcoll's operation, and counts a pair's padding into the layout, since libcoll does.
 * Depends only on 'op' and the type signature, which MPI makes all ranks share. */
enum reason layout_reduction(struct layout *layout, MPI_Op op, coll_op *found);

#endif
