/* For LD_PRELOAD: each allocation appends one byte to the file that ALLOCATIONS names. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int tally = -1;

static void __attribute__((constructor)) open_tally(void)
{
    const char *path = getenv("ALLOCATIONS");

    if (path)
        tally = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

static void *counted(void *memory)
{
    if (tally >= 0 && write(tally, "", 1) != 1)
        abort();
    return memory;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-*): glibc's names */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t bytes);

void *malloc(size_t bytes)
{
    return counted(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t size)
{
    return counted(__libc_calloc(count, size));
}

void *realloc(void *memory, size_t bytes)
{
    return counted(__libc_realloc(memory, bytes));
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-*) */
