#include "daemon/system/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "libcoll/core/error.h"

static const char *node_name = "";

void log_open(const char *node)
{
    node_name = node;
}

void log_line(const char *format, ...)
{
    struct error line;
    va_list args;

    va_start(args, format);
    vsnprintf(line.text, sizeof(line.text), format, args);
    va_end(args);
    error_set(&line, "colld%s%s: %s", *node_name ? " " : "", node_name, line.text);
    fprintf(stderr, "%s\n", line.text);
}
