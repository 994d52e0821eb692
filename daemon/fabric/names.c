#include "daemon/fabric/names.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define COMPARED_MAX 32 /* leading characters that count toward nearness */

uint64_t hash_name(uint64_t hash, const char *name)
{
    for (; *name; name++)
        hash = hash_mix(hash, tolower((unsigned char)*name));
    return hash_mix(hash, 0);
}

/* The slot that holds the name, or the empty one where it belongs. */
static uint32_t *slot_of(const struct names *names, const char *name)
{
    for (uint64_t at = hash_name(0, name);; at++) {
        uint32_t *slot = &names->slots[at & (names->n_slots - 1)];

        if (*slot == NO_NAME || strcasecmp(names->items[*slot], name) == 0)
            return slot;
    }
}

static int grow(struct names *names)
{
    uint32_t n_slots = names->n_slots ? 2 * names->n_slots : 16;
    char **items = reallocarray(names->items, n_slots / 2, sizeof(*items));

    if (!items)
        return -ENOMEM;
    names->items = items;

    uint32_t *slots = reallocarray(names->slots, n_slots, sizeof(*slots));
    if (!slots)
        return -ENOMEM;
    names->slots = memset(slots, 0xff, n_slots * sizeof(*slots));
    names->n_slots = n_slots;
    for (uint32_t i = 0; i < names->count; i++)
        *slot_of(names, items[i]) = i;
    return 0;
}

int names_add(struct names *names, const char *name)
{
    if (names->count == names->n_slots / 2 && grow(names) < 0)
        return -ENOMEM;

    uint32_t *slot = slot_of(names, name);
    if (*slot != NO_NAME)
        return -EEXIST;
    names->items[names->count] = strdup(name);
    if (!names->items[names->count])
        return -ENOMEM;
    *slot = names->count++;
    return 0;
}

uint32_t names_find(const struct names *names, const char *name)
{
    return names->count ? *slot_of(names, name) : NO_NAME;
}

void names_clear(struct names *names)
{
    for (uint32_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    free(names->slots);
    *names = (struct names){};
}

/* Insertions and deletions that turn one into the other. Counting a substitution as both keeps
 * "rate" nearer to "link_rate" than to any unrelated short word. */
static unsigned edit_distance(const char *a, const char *b)
{
    size_t n_a = strnlen(a, COMPARED_MAX), n_b = strnlen(b, COMPARED_MAX);
    unsigned common[COMPARED_MAX + 1] = {};

    for (size_t i = 0; i < n_a; i++) {
        unsigned diagonal = 0;

        for (size_t j = 0; j < n_b; j++) {
            unsigned above = common[j + 1];
            bool same = tolower((unsigned char)a[i]) == tolower((unsigned char)b[j]);

            common[j + 1] = same ? diagonal + 1 : max_u64(above, common[j]);
            diagonal = above;
        }
    }
    return n_a + n_b - 2 * common[n_b];
}

const char *nearest_name(const char *word, const char *const *candidates, size_t count)
{
    const char *best = nullptr;
    double least = 0;

    for (size_t i = 0; i < count; i++) {
        double distance = edit_distance(word, candidates[i]) /
                          (1.0 + strnlen(word, COMPARED_MAX) + strlen(candidates[i]));

        if (!best || distance < least) {
            best = candidates[i];
            least = distance;
        }
    }
    return best;
}
