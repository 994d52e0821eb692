/* Members of the objects in a daemon's answer. One that is missing reads as false, 0 or "". */
#ifndef COLLCTL_ANSWER_H
#define COLLCTL_ANSWER_H

#include <jansson.h>

#include "admin/collctl/terminal.h"

static inline bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Safe to print. */
static inline struct error text_of(const json_t *object, const char *key)
{
    return printable(json_string_value(json_object_get(object, key)));
}

#endif
