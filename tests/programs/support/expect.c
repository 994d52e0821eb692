#include "tests/programs/support/expect.h"

#include <stdio.h>
#include <stdlib.h>

void expect_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s; the last error was \"%s\"\n", file, line, condition,
            coll_last_error());
    _Exit(1);
}

void *expect_memory(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    EXPECT(memory);
    return memory;
}
