/* Members of the objects in a daemon's answer. One that is missing reads as false, 0 or "". */
#ifndef COLLCTL_ANSWER_H
#define COLLCTL_ANSWER_H

#include <jansson.h>
#include <string.h>

#include "admin/collctl/terminal.h"

/* Declares 'item', and walks the array that is the member 'key'. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define EACH_OF(item, object, key) EACH_ITEM (item, json_object_get(object, key))
#define EACH_ITEM(item, array)                                                                     \
    for (struct walk item##_walk = {array, 0}; item##_walk.items; item##_walk.items = nullptr)     \
        for (json_t * item; (item = json_array_get(item##_walk.items, item##_walk.next++));)
/* NOLINTEND(bugprone-macro-parentheses) */

struct walk {
    const json_t *items;
    size_t next;
};

static inline bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline double real_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline size_t count_of(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

/* As it is, to compare or look up. */
static inline const char *string_of(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));

    return string ? string : "";
}

static inline bool says(const json_t *object, const char *key, const char *value)
{
    return strcmp(string_of(object, key), value) == 0;
}

/* Safe to print. */
static inline struct error text_of(const json_t *object, const char *key)
{
    return printable(string_of(object, key));
}

/* The object under 'key', which is made if it is missing. */
json_t *entry_of(json_t *index, const char *key);

/* Does nothing if 'from' has no such member. */
void copy_member(json_t *to, const json_t *from, const char *key);
void add_number(json_t *object, const char *key, long long amount);

/* A new array of the values of an object or array. */
typedef int order_fn(const json_t *a, const json_t *b);
json_t *sorted_values(json_t *values, order_fn *order);

/* For an order_fn. */
static inline int ascending(double a, double b)
{
    return (a > b) - (a < b);
}

/* An array of nodes' names as a hostlist, in order: cut to fit a line, or whole, for the caller to
 * free. */
struct name_list names_in(const json_t *names);
char *hostlist_of(const json_t *names);

/* A new object whose keys are the "silent" nodes. */
json_t *silent_set(const json_t *survey);

/* Names the daemons that did not answer a survey, on standard error. */
void warn_of_silence(const json_t *survey);

#endif
