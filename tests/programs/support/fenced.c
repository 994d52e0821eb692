#include "tests/programs/support/fenced.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/support/expect.h"

#define FENCE_BYTES 128
#define HUGE_BYTES (32 << 20)

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void map_between_pages(struct fenced *buffer, size_t offset, size_t bytes)
{
    size_t page = page_size(), span = ((offset + bytes) / page + 1) * page;
    unsigned char *all =
        mmap(nullptr, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(all != MAP_FAILED && mprotect(all + page, span, PROT_READ | PROT_WRITE) == 0);
    buffer->start = all + page;
    buffer->span = span;
    buffer->data =
        buffer->start + (buffer->memory == MEMORY_AFTER_PAGE ? offset : span - bytes - offset);
}

void fenced_alloc(struct fenced *buffer, coll_comm *comm, enum memory memory, size_t offset,
                  size_t bytes)
{
    *buffer = (struct fenced){.memory = memory, .span = offset + bytes + 2 * FENCE_BYTES};
    if (memory >= MEMORY_AFTER_PAGE) {
        map_between_pages(buffer, offset, bytes);
    } else {
        void *start;

        if (memory == MEMORY_SHARED)
            EXPECT_OK(coll_mem_alloc(comm, buffer->span, &start));
        else
            EXPECT(posix_memalign(&start, FENCE_BYTES, buffer->span) == 0);
        buffer->start = start;
        buffer->data = buffer->start + FENCE_BYTES + offset;
    }
    /* Page faults would take most of the time of a test with gigabytes. */
    if (bytes >= HUGE_BYTES)
        madvise(buffer->start - (uintptr_t)buffer->start % page_size(), buffer->span,
                MADV_HUGEPAGE);
    memset(buffer->start, FENCE_BYTE, buffer->span);
}

bool fenced_is_blank(const struct fenced *buffer)
{
    return !buffer->start || (buffer->start[0] == FENCE_BYTE &&
                              memcmp(buffer->start, buffer->start + 1, buffer->span - 1) == 0);
}

void fenced_free(struct fenced *buffer)
{
    if (buffer->memory == MEMORY_HEAP)
        free(buffer->start);
    else if (buffer->memory == MEMORY_SHARED)
        EXPECT_OK(coll_mem_free(buffer->start));
    else
        munmap(buffer->start - page_size(), buffer->span + 2 * page_size());
}
