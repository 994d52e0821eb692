/* Test data, and a serial reference that shares nothing with the library's kernels. Values are
 * small whole numbers, so every order of combination gives the same bits. */
#ifndef COLLBENCH_VALUES_H
#define COLLBENCH_VALUES_H

#include "libcoll/core/kernel.h"

/* The reduction of what ranks 'first' to 'last' put in one block of their input. With first ==
 * last, that is the rank's input itself. */
struct pattern {
    coll_type type;
    coll_op op;
    uint32_t ranks; /* in the job */
    uint32_t first, last;
    uint32_t block;
    uint32_t round; /* gives each check data of its own */
};

void pattern_fill(const struct pattern *pattern, void *buffer, size_t count);

/* How many elements differ from the pattern. */
uint64_t pattern_count_wrong(const struct pattern *pattern, const void *buffer, size_t count);

#endif
