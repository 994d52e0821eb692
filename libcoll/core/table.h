/* A hash table from 64-bit keys to pointers. A zeroed one is empty. */
#ifndef CORE_TABLE_H
#define CORE_TABLE_H

#include "libcoll/core/util.h"

struct table {
    struct table_entry {
        uint64_t key;
        void *value; /* NULL in a free entry */
    } *entries;
    size_t capacity, count;
};

void *table_get(const struct table *table, uint64_t key);
/* 'key' must be absent and 'value' not NULL. False when out of memory. */
bool table_put(struct table *table, uint64_t key, void *value);
void table_remove(struct table *table, uint64_t key);
/* Walks the values: start *at at 0, and stop at NULL. The table must not change meanwhile. */
void *table_next(const struct table *table, size_t *at);
void table_clear(struct table *table);

#endif
