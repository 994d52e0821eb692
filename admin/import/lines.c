#include "admin/import/lines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/fabric/build.h"

static int refuse_size(const struct lines *lines)
{
    return fail(lines->err, -E2BIG, "%s is past the limit of %zu MiB; is it the right file?",
                lines->origin, LINES_FILE_MAX / MIB);
}

int lines_open(struct lines *lines, FILE *file, const char *origin, struct error *err)
{
    struct stat status;

    *lines = (struct lines){file, origin, err, .text = malloc(LINES_LINE_MAX + 1)};
    if (fstat(fileno(file), &status) == 0 && status.st_size > (off_t)LINES_FILE_MAX)
        return refuse_size(lines);
    return lines->text ? 0 : out_of_memory(err);
}

void lines_close(struct lines *lines)
{
    free(lines->text);
}

/* The next byte, with '\n' for any line end. Returns before a '\n' are part of it, however many,
 * since a file may have been converted twice. */
static int next_byte(struct lines *lines)
{
    if (lines->returns == 0) {
        int c;

        while ((c = getc_unlocked(lines->file)) == '\r' && lines->returns < LINES_LINE_MAX)
            lines->returns++;
        if (lines->returns == 0 || c == '\n') {
            lines->bytes += lines->returns;
            lines->returns = 0;
            return c;
        }
        ungetc(c, lines->file);
    }
    lines->returns--;
    return '\n';
}

int lines_next(struct lines *lines, size_t keep)
{
    char *start = lines->text + keep;
    size_t length = keep;
    int c = next_byte(lines);
    bool ended = c == EOF;

    lines->number += !ended;
    for (; c != EOF && c != '\n'; c = next_byte(lines)) {
        if (c == '\0')
            return lines_fail(lines, "a NUL byte is not text; save the file as UTF-8");
        if (length == LINES_LINE_MAX)
            return lines_fail(lines, "this line is past the limit of %zu MiB; shorten it",
                              LINES_LINE_MAX / MIB);
        lines->text[length++] = (char)c;
    }
    if (ferror(lines->file))
        return fail(lines->err, -EIO, "cannot read %s: %s", lines->origin, strerror(errno));
    lines->bytes += length - keep + !ended;
    if (lines->bytes > LINES_FILE_MAX)
        return refuse_size(lines);
    lines->text[length] = '\0';

    size_t mark = byte_order_mark(start); /* on any line, since files may have been joined */

    if (mark)
        memmove(start, start + mark, length - keep - mark + 1);
    return !ended;
}
