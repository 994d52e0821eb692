#include "daemon/fabric/sort.h"

#include <stdlib.h>

static int compare_keys(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

size_t sort_distinct(uint64_t *keys, size_t n)
{
    size_t sorted = 1, kept = 0;

    while (sorted < n && keys[sorted - 1] <= keys[sorted])
        sorted++;
    if (sorted < n)
        qsort(keys, n, sizeof(*keys), compare_keys);
    for (size_t i = 0; i < n; i++)
        if (!kept || keys[i] != keys[kept - 1])
            keys[kept++] = keys[i];
    return kept;
}

size_t sort_rank(const uint64_t *keys, size_t n, uint64_t key)
{
    size_t lo = 0;

    while (lo < n) {
        size_t middle = lo + (n - lo) / 2;

        if (keys[middle] < key)
            lo = middle + 1;
        else
            n = middle;
    }
    return lo;
}
