/* A set of names that remembers their order. As with host names, letter case does not matter. */
#ifndef FABRIC_NAMES_H
#define FABRIC_NAMES_H

#include "libcoll/core/util.h"

#define NO_NAME UINT32_MAX

/* All zeros is the empty set. */
struct names {
    char **items;
    uint32_t count;
    uint32_t n_slots; /* 0 or a power of two, at least twice 'count' */
    uint32_t *slots;
};

/* Appends a copy. Returns 0, -EEXIST or -ENOMEM. */
int names_add(struct names *names, const char *name);
/* The name's index in 'items', or NO_NAME. */
uint32_t names_find(const struct names *names, const char *name);
void names_clear(struct names *names);

uint64_t hash_name(uint64_t hash, const char *name);

/* The candidate that the fewest typing errors would turn into 'word'; NULL if 'count' is 0. */
const char *nearest_name(const char *word, const char *const *candidates, size_t count);

#endif
