#include "admin/collctl/answer.h"

#include <stdlib.h>

#include "admin/collctl/command.h"
#include "daemon/fabric/hostlist.h"

json_t *entry_of(json_t *index, const char *key)
{
    if (!json_object_get(index, key))
        json_object_set_new(index, key, json_object());
    return json_object_get(index, key);
}

void copy_member(json_t *to, const json_t *from, const char *key)
{
    if (json_object_get(from, key))
        json_object_set(to, key, json_object_get(from, key));
}

void add_number(json_t *object, const char *key, long long amount)
{
    json_object_set_new(object, key, json_integer(number_of(object, key) + amount));
}

static int compare(const void *a, const void *b, void *order)
{
    return (*(order_fn **)order)(*(json_t *const *)a, *(json_t *const *)b);
}

json_t *sorted_values(json_t *values, order_fn *order)
{
    json_t **items = allocate(json_object_size(values) + json_array_size(values), sizeof(void *));
    json_t *array = json_array();
    size_t n = 0;

    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at))
        items[n++] = json_object_iter_value(at);
    EACH_ITEM (item, values)
        items[n++] = item;
    qsort_r(items, n, sizeof(void *), compare, &order);
    for (size_t i = 0; i < n; i++)
        json_array_append(array, items[i]);
    free(items);
    return array;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* The distinct strings of an array, in order. The caller frees the list. */
static const char **sorted_names(const json_t *names, size_t *count)
{
    const char **sorted = allocate(json_array_size(names), sizeof(*sorted));
    size_t n = 0, distinct = 0;

    EACH_ITEM (name, names)
        n += !!(sorted[n] = json_string_value(name));
    qsort(sorted, n, sizeof(*sorted), by_name);
    for (size_t i = 0; i < n; i++)
        if (!distinct || strcmp(sorted[i], sorted[distinct - 1]) != 0)
            sorted[distinct++] = sorted[i];
    *count = distinct;
    return sorted;
}

struct name_list names_in(const json_t *names)
{
    size_t count;
    const char **sorted = sorted_names(names, &count);
    struct name_list list = name_list(sorted, count);

    free(sorted);
    return list;
}

char *hostlist_of(const json_t *names)
{
    size_t count;
    const char **sorted = sorted_names(names, &count);
    char *text = allocated(hostlist_text(sorted, count));

    free(sorted);
    return text;
}

json_t *silent_set(const json_t *survey)
{
    json_t *silent = json_object();

    EACH_OF (name, survey, "silent")
        json_object_set(silent, json_string_value(name), name);
    return silent;
}

void warn_of_silence(const json_t *survey)
{
    size_t n = count_of(survey, "silent");

    if (n)
        print_complaint("%zu node%s did not answer: %s; see collctl status", n, plural(n),
                        names_in(json_object_get(survey, "silent")).text);
}
