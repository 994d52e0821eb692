/* One buffer of a call, as the plain bytes that libcoll moves. Where the program's memory is not
 * that already, a staged copy stands in for it. Functions return MPI codes, not yet raised. */
#ifndef MPI_BUFFER_H
#define MPI_BUFFER_H

#include "libcoll/mpi/datatype.h"

struct buffer {
    char *data;
    size_t span;             /* bytes from 'data' to the end of its last block */
    size_t bytes;            /* in all blocks */
    size_t block_bytes;      /* for equal blocks */
    size_t *counts, *displs; /* for varied blocks, in bytes */

    /* The program's memory. */
    char *base;
    MPI_Aint *offsets; /* of varied blocks, in bytes */
    MPI_Datatype type;
    struct layout layout;
    int blocks;
    bool staged, owns_type;
};

/* Makes a buffer that this rank does not use. Field by field, since compilers clear a whole
 * struct with a string instruction that is slow to start. */
static inline void buffer_init(struct buffer *buffer)
{
    buffer->data = nullptr;
    buffer->span = buffer->bytes = buffer->block_bytes = 0;
    buffer->counts = buffer->displs = nullptr;
    buffer->offsets = nullptr;
    buffer->layout.size = buffer->layout.extent = 0;
    buffer->blocks = 0;
    buffer->staged = buffer->owns_type = false;
}

/* Describes the program's memory, by a layout that the caller has set. Varied blocks without
 * displacements follow one another. */
int buffer_open(struct buffer *buffer, const struct side *side, enum extent extent, bool wide,
                int ranks);

/* Points 'data' at a copy with no gaps, which is not filled yet. */
int buffer_stage(struct buffer *buffer);

/* Copy blocks 'first' to 'end' - 1 into the staged copy, and all blocks out of it. */
int buffer_pack(const struct buffer *buffer, int first, int end, MPI_Comm comm);
int buffer_unpack(const struct buffer *buffer, MPI_Comm comm);

/* Lets the program free its datatype before buffer_unpack(). */
int buffer_keep_type(struct buffer *buffer);

void buffer_close(struct buffer *buffer);

static inline size_t buffer_block_bytes(const struct buffer *buffer, int block)
{
    return buffer->counts ? buffer->counts[block] : buffer->block_bytes;
}

static inline char *buffer_block(const struct buffer *buffer, int block)
{
    return buffer->data + (buffer->displs ? buffer->displs[block] : block * buffer->block_bytes);
}

#endif
