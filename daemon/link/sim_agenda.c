#include "daemon/link/sim_agenda.h"

#include <stdlib.h>

static bool precedes(const struct appointment *a, const struct appointment *b)
{
    return a->time < b->time || (a->time == b->time && a->order < b->order);
}

bool agenda_reserve(struct agenda *agenda, size_t count)
{
    if (count <= agenda->capacity)
        return true;

    struct appointment *heap = reallocarray(agenda->heap, 2 * count, sizeof(*heap));

    if (heap) {
        agenda->heap = heap;
        agenda->capacity = 2 * count;
    }
    return heap != nullptr;
}

void agenda_add(struct agenda *agenda, double time, void (*fire)(void *context), void *context)
{
    struct appointment added = {time, agenda->added++, fire, context};
    size_t at = agenda->count++;

    for (; at && precedes(&added, &agenda->heap[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->heap[at] = agenda->heap[(at - 1) / 2];
    agenda->heap[at] = added;
}

struct appointment agenda_take(struct agenda *agenda)
{
    struct appointment *heap = agenda->heap, first = heap[0], last = heap[--agenda->count];
    size_t at = 0;

    for (size_t child = 1; child < agenda->count; at = child, child = 2 * at + 1) {
        child += child + 1 < agenda->count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

void agenda_clear(struct agenda *agenda)
{
    free(agenda->heap);
    *agenda = (struct agenda){};
}
