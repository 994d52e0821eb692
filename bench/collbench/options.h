/* The command line. */
#ifndef COLLBENCH_OPTIONS_H
#define COLLBENCH_OPTIONS_H

#include "libcoll/core/call.h"

#define EXIT_USAGE 2

enum place {
    OUT_OF_PLACE,
    IN_PLACE,
    PLACES,
};

struct options {
    uint32_t kinds, types, ops, places; /* one bit for each that is to run */
    uint64_t min_bytes, max_bytes, factor;
    uint64_t iterations; /* 0: as many as take 'seconds' */
    uint64_t warmups;
    uint64_t root;
    uint64_t groups;
    const char *order;  /* ranks with commas between, or NULL */
    const char *script; /* a file's name, or NULL */
    double seconds;
    double sleep_seconds; /* for 'overlap'; 0: as long as the call takes alone */
    bool nonblocking, overlap;
    bool library_memory;
    bool json;
};

/* Exits after --help, or with a message on wrong usage. */
void options_parse(int argc, char **argv, struct options *options);

/* Where a rank stands in the order. Some rank gets -1 unless it has each of 'size' ranks once. */
int options_position(const struct options *options, int rank, int size);

static inline bool chosen(uint32_t set, unsigned member)
{
    return set >> member & 1;
}

#endif
