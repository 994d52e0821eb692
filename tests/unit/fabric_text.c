#include "tests/unit/fabric_text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static int parse_formatted(struct fabric **fabric, struct error *err, const char *format,
                           va_list args)
{
    char *text;
    int length = vasprintf(&text, format, args);

    assert_true(length >= 0);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';

    int rc = fabric_parse(text, length, "test.conf", fabric, err);
    free(text);
    return rc;
}

int try_fabric(struct fabric **fabric, struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int rc = parse_formatted(fabric, err, format, args);
    va_end(args);
    return rc;
}

struct fabric *must_fabric(const char *format, ...)
{
    struct fabric *fabric;
    struct error err;
    va_list args;

    va_start(args, format);
    int rc = parse_formatted(&fabric, &err, format, args);
    va_end(args);
    if (rc < 0)
        fail_msg("%s", err.text);
    return fabric;
}

struct fabric *must_shape(const char *shape)
{
    struct fabric *fabric;
    struct error err;

    if (fabric_from_shape(shape, &fabric, &err) < 0)
        fail_msg("%s", err.text);
    return fabric;
}
