#include "libcoll/core/copy.h"

#include <string.h>

#include "libcoll/core/util.h"

#define AHEAD_BYTES KIB

/* libc uses a string instruction for a few KiB and more. On AMD that is several times slower when
 * the two addresses are a few bytes apart within their pages, as malloc()'s and ours are. */
static bool libc_is_slow(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

void payload_copy(void *to, const void *from, size_t bytes)
{
    char *out = to;
    const char *in = from;

    if (bytes < 2 * AHEAD_BYTES || !libc_is_slow() ||
        (uintptr_t)to - (uintptr_t)from + bytes < 2 * bytes) {
        memmove(to, from, bytes);
        return;
    }

    size_t at = -(uintptr_t)to % LINE_BYTES;

    memcpy(out, in, LINE_BYTES);
    for (; at + AHEAD_BYTES < bytes; at += LINE_BYTES) {
        __builtin_prefetch(in + at + AHEAD_BYTES);
        prefetch_to_write(out + at + AHEAD_BYTES);
        memcpy(out + at, in + at, LINE_BYTES);
    }
    memcpy(out + at, in + at, bytes - at);
}
