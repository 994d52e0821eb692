/* Buffers with known bytes, or unmapped pages, on both sides. */
#ifndef SUPPORT_FENCED_H
#define SUPPORT_FENCED_H

#include <coll.h>

#define FENCE_BYTE 0xa5

enum memory {
    MEMORY_HEAP,
    MEMORY_SHARED,      /* from coll_mem_alloc() */
    MEMORY_AFTER_PAGE,  /* begins 'offset' bytes after a page that cannot be touched */
    MEMORY_BEFORE_PAGE, /* ends 'offset' bytes before one */
    MEMORY_KINDS,
};

struct fenced {
    enum memory memory;
    unsigned char *data;
    unsigned char *start; /* of all that may be touched */
    size_t span;
};

/* Everything starts as FENCE_BYTE. 'data' is 'offset' bytes off a well aligned address. */
void fenced_alloc(struct fenced *buffer, coll_comm *comm, enum memory memory, size_t offset,
                  size_t bytes);

/* Whether everything is FENCE_BYTE. These two accept a zeroed buffer. */
bool fenced_is_blank(const struct fenced *buffer);
void fenced_free(struct fenced *buffer);

#endif
