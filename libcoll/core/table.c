#include "libcoll/core/table.h"

#include <stdlib.h>

static size_t home_of(const struct table *table, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (table->capacity - 1);
}

static struct table_entry *find(const struct table *table, uint64_t key)
{
    size_t at = home_of(table, key);

    while (table->entries[at].value && table->entries[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->entries[at];
}

void *table_get(const struct table *table, uint64_t key)
{
    return table->count ? find(table, key)->value : nullptr;
}

static bool grow(struct table *table)
{
    struct table larger = {.capacity = max_u64(8, table->capacity * 2), .count = table->count};

    larger.entries = calloc(larger.capacity, sizeof(*larger.entries));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].value)
            *find(&larger, table->entries[i].key) = table->entries[i];
    free(table->entries);
    *table = larger;
    return true;
}

bool table_put(struct table *table, uint64_t key, void *value)
{
    if (table->count * 2 >= table->capacity && !grow(table))
        return false;
    *find(table, key) = (struct table_entry){key, value};
    table->count++;
    return true;
}

void table_remove(struct table *table, uint64_t key)
{
    if (!table_get(table, key))
        return;

    size_t at = (size_t)(find(table, key) - table->entries);

    table->entries[at].value = nullptr;
    table->count--;
    /* The entries behind the gap may have probed past it. */
    while (table->entries[at = (at + 1) & (table->capacity - 1)].value) {
        struct table_entry moved = table->entries[at];

        table->entries[at].value = nullptr;
        *find(table, moved.key) = moved;
    }
}

void *table_next(const struct table *table, size_t *at)
{
    while (*at < table->capacity)
        if (table->entries[(*at)++].value)
            return table->entries[*at - 1].value;
    return nullptr;
}

void table_clear(struct table *table)
{
    free(table->entries);
    *table = (struct table){};
}
