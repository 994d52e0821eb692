#include "libcoll/mpi/buffer.h"

#include <limits.h>
#include <pthread.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/mpi/report.h"

/* No address space is larger, and sums of such lengths over all ranks cannot overflow unseen. */
#define BYTES_MAX ((size_t)1 << 56)
#define PIECE_BYTES (1 << 30)

static int bad_count(MPI_Count count)
{
    return error_make(MPI_ERR_COUNT, "a count of %lld is %s", (long long)count,
                      count < 0 ? "negative" : "more than memory can hold");
}

static int no_memory(size_t bytes)
{
    return error_make(MPI_ERR_NO_MEM, "out of memory for %zu bytes to lay out a buffer", bytes);
}

/* Gives the bytes in 'count' items, and adds that many 'times' to the buffer's total. */
static bool measure(struct buffer *buffer, MPI_Count count, int times, size_t *bytes)
{
    size_t all;

    if (count < 0 || ckd_mul(bytes, count, buffer->layout.size) || ckd_mul(&all, *bytes, times) ||
        all > BYTES_MAX)
        return false;
    buffer->bytes += all;
    return buffer->bytes <= BYTES_MAX;
}

/* MPI's displacements may be negative and libcoll's may not, so 'data' is the lowest block. */
static void point_at_blocks(struct buffer *buffer)
{
    MPI_Aint low = PTRDIFF_MAX;

    for (int i = 0; i < buffer->blocks; i++)
        if (buffer->counts[i] && buffer->offsets[i] < low)
            low = buffer->offsets[i];
    for (int i = 0; i < buffer->blocks; i++) {
        buffer->displs[i] = buffer->counts[i] ? buffer->offsets[i] - low : 0;
        if (buffer->displs[i] + buffer->counts[i] > buffer->span)
            buffer->span = buffer->displs[i] + buffer->counts[i];
    }
    if (buffer->bytes)
        buffer->data = buffer->base + low;
}

static int open_varied(struct buffer *buffer, const struct side *side, bool wide)
{
    size_t blocks = buffer->blocks, room = blocks * (2 * sizeof(size_t) + sizeof(MPI_Aint));
    MPI_Aint next = 0;

    if (!(buffer->counts = malloc(room)))
        return no_memory(room);
    buffer->displs = buffer->counts + blocks;
    buffer->offsets = (MPI_Aint *)(buffer->displs + blocks);
    for (int i = 0; i < buffer->blocks; i++) {
        MPI_Count count = side_count(side, wide, i);
        MPI_Aint displ = side->displs ? side_displ(side, wide, i) : next;

        if (!measure(buffer, count, 1, &buffer->counts[i]))
            return bad_count(count);
        if (ckd_mul(&buffer->offsets[i], displ, buffer->layout.extent) && count)
            return error_make(MPI_ERR_ARG, "a displacement of %td is outside memory", displ);
        next += count;
    }
    point_at_blocks(buffer);
    return MPI_SUCCESS;
}

int buffer_open(struct buffer *buffer, const struct side *side, enum extent extent, bool wide,
                int ranks)
{
    buffer->data = buffer->base = (char *)side->base;
    buffer->type = side->type;
    buffer->blocks = extent == ONE_BLOCK ? 1 : ranks;
    if (extent == VARIED_BLOCKS)
        return open_varied(buffer, side, wide);
    if (!measure(buffer, side->count, buffer->blocks, &buffer->block_bytes))
        return bad_count(side->count);
    buffer->span = buffer->bytes;
    return MPI_SUCCESS;
}

int buffer_stage(struct buffer *buffer)
{
    size_t next = 0;

    if (!(buffer->data = malloc(buffer->bytes)))
        return no_memory(buffer->bytes);
    buffer->staged = true;
    buffer->span = buffer->bytes;
    for (int i = 0; buffer->counts && i < buffer->blocks; i++) {
        buffer->displs[i] = next;
        next += buffer->counts[i];
    }
    return MPI_SUCCESS;
}

/* A run of items in the program's memory, and the same in the staged copy. */
struct run {
    char *items, *packed;
    MPI_Count count;
    size_t bytes;
};

static MPI_Datatype type_of_bytes(size_t bytes)
{
    int lengths[] = {(int)(bytes / PIECE_BYTES), (int)(bytes % PIECE_BYTES)};
    MPI_Aint starts[] = {0, (MPI_Aint)bytes - lengths[1]};
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE}, whole;

    PMPI(Type_contiguous)(PIECE_BYTES, MPI_BYTE, &parts[0]);
    PMPI(Type_create_struct)(2, lengths, starts, parts, &whole);
    PMPI(Type_commit)(&whole);
    PMPI(Type_free)(&parts[0]);
    return whole;
}

/* MPI_Pack counts bytes in an int, but a message to oneself can be of any length. */
static int convert_by_message(MPI_Datatype type, const struct run *run, bool packing)
{
    struct side items = {run->items, type, run->count, nullptr, nullptr};
    struct side packed = {run->packed, type_of_bytes(run->bytes), 1, nullptr, nullptr};
    const struct side *from = packing ? &items : &packed, *to = packing ? &packed : &items;
    static pthread_mutex_t self_lock = PTHREAD_MUTEX_INITIALIZER;
    MPI_Comm alone;

    pthread_mutex_lock(&self_lock);

    int error = PMPI(Comm_split)(MPI_COMM_SELF, 0, 0, &alone);

    pthread_mutex_unlock(&self_lock);
    if (error == MPI_SUCCESS) {
        error = PMPI(Sendrecv)(from->base, (int)from->count, from->type, 0, 0, (void *)to->base,
                               (int)to->count, to->type, 0, 0, alone, MPI_STATUS_IGNORE);
        PMPI(Comm_free)(&alone);
    }
    PMPI(Type_free)(&packed.type);
    return error;
}

static int convert_by_packing(MPI_Datatype type, const struct run *run, bool packing, MPI_Comm comm)
{
    int count = (int)run->count, bytes = (int)run->bytes, position = 0;

    if (packing)
        return PMPI(Pack)(run->items, count, type, run->packed, bytes, &position, comm);
    return PMPI(Unpack)(run->packed, bytes, &position, run->items, count, type, comm);
}

/* MPICH's MPI_Pack refuses MPI_BOTTOM, so this describes the same items from another address. */
static int convert_absolute(MPI_Datatype type, const struct run *run, bool packing, MPI_Comm comm)
{
    struct run anchored = {run->packed, run->packed, 1, run->bytes};
    MPI_Aint back = -(MPI_Aint)anchored.items;
    MPI_Datatype shifted;

    PMPI(Type_create_hindexed_block)(1, (int)run->count, &back, type, &shifted);
    PMPI(Type_commit)(&shifted);

    int error = convert_by_packing(shifted, &anchored, packing, comm);

    PMPI(Type_free)(&shifted);
    return error;
}

static int convert_run(const struct buffer *buffer, const struct run *run, bool packing,
                       MPI_Comm comm)
{
    if (buffer->layout.dense) {
        memcpy(packing ? run->packed : run->items, packing ? run->items : run->packed, run->bytes);
        return MPI_SUCCESS;
    }
    if (run->bytes > INT_MAX)
        return convert_by_message(buffer->type, run, packing);
    return (run->items ? convert_by_packing : convert_absolute)(buffer->type, run, packing, comm);
}

/* Converts 'bytes' in runs that MPI_Pack can count, or else one item at a time. */
static int convert(const struct buffer *buffer, int block, size_t bytes, bool packing,
                   MPI_Comm comm)
{
    const struct layout *layout = &buffer->layout;
    size_t left = bytes / layout->size, most = layout->size > INT_MAX ? 1 : INT_MAX / layout->size;
    MPI_Aint stride = (MPI_Aint)(buffer->block_bytes / layout->size) * layout->extent;
    struct run run = {
        .items = buffer->base + (buffer->offsets ? buffer->offsets[block] : block * stride),
        .packed = buffer_block(buffer, block),
    };
    int error = MPI_SUCCESS;

    for (; left && error == MPI_SUCCESS; left -= run.count) {
        run.count = (MPI_Count)(left < most ? left : most);
        run.bytes = run.count * layout->size;
        error = convert_run(buffer, &run, packing, comm);
        run.items += run.count * layout->extent;
        run.packed += run.bytes;
    }
    return error;
}

static int convert_blocks(const struct buffer *buffer, int first, int end, bool packing,
                          MPI_Comm comm)
{
    int error = MPI_SUCCESS;

    if (!buffer->counts)
        return convert(buffer, first, (end - first) * buffer->block_bytes, packing, comm);
    for (int block = first; block < end && error == MPI_SUCCESS; block++)
        error = convert(buffer, block, buffer->counts[block], packing, comm);
    return error;
}

int buffer_pack(const struct buffer *buffer, int first, int end, MPI_Comm comm)
{
    return convert_blocks(buffer, first, end, true, comm);
}

int buffer_unpack(const struct buffer *buffer, MPI_Comm comm)
{
    return convert_blocks(buffer, 0, buffer->blocks, false, comm);
}

int buffer_keep_type(struct buffer *buffer)
{
    if (!buffer->staged || buffer->layout.dense)
        return MPI_SUCCESS;

    /* MPI_Type_dup would run the program's attribute callbacks. */
    int error = PMPI(Type_contiguous)(1, buffer->type, &buffer->type);

    buffer->owns_type = error == MPI_SUCCESS;
    return error ? error : PMPI(Type_commit)(&buffer->type);
}

void buffer_close(struct buffer *buffer)
{
    if (buffer->owns_type)
        PMPI(Type_free)(&buffer->type);
    if (buffer->staged)
        free(buffer->data);
    if (buffer->counts)
        free(buffer->counts);
}
