/* An intrusive, circular, doubly linked list. */
#ifndef CORE_LIST_H
#define CORE_LIST_H

#include "libcoll/core/util.h"

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

/* For an element: whether it is on no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

/* Inserts 'item' before 'at'. With a list's head as 'at', that appends. */
static inline void list_add(struct list *at, struct list *item)
{
    item->prev = at->prev;
    item->next = at;
    at->prev->next = item;
    at->prev = item;
}

/* Safe to repeat. */
static inline void list_remove(struct list *item)
{
    item->prev->next = item->next;
    item->next->prev = item->prev;
    list_init(item);
}

/* Declares 'item' and walks the list. The body may remove 'item', and no other element. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define LIST_EACH(item, head, type, member)                                                        \
    for (struct list *item##_at = (head)->next, *item##_next = item##_at->next,                    \
                     *item##_go = nullptr;                                                         \
         item##_at != (head) && !item##_go;                                                        \
         item##_at = item##_next, item##_next = item##_at->next)                                   \
        for (typeof(type) *item = CONTAINER_OF(item##_go = item##_at, type, member); item##_go;    \
             item##_go = nullptr)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
